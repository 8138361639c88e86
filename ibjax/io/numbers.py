"""Columns of numbers as people write them: with a decimal point or comma, and with thousands set apart."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ibjax.io.labels import any_number, clean, quoted, to_number
from ibjax.io.rows import Records

_NO_NUMBER = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", ".")
"""In a column of numbers these can only be missing values."""
_BESIDE_SHARE = re.compile(r"^(?:[\d.,]+ ?% ?\((?:n ?= ?)?([\d.,]+)\)|([\d.,]+) ?\([\d.,]+ ?%\))$")
"""A count with its percentage, either way round."""


class NumberReader:
    """Reads one column, or several that share a decimal mark, chunk by chunk."""

    def __init__(self, rows: Records, *, weights: bool = False) -> None:
        self._rows, self._weights, self._mark = rows, weights, rows.request.decimal

    def read(self, cells: pd.DataFrame) -> np.ndarray:
        """The numbers [rows, columns] in `cells`, NaN where a cell is empty. Anything else is an error."""
        codes, distinct = pd.factorize(cells.to_numpy(object).ravel())
        texts, empty = np.array([*map(clean, distinct)], object), {*self._rows.request.missing, *_NO_NUMBER}
        present = np.flatnonzero([text not in empty for text in texts])
        filled = [_BESIDE_SHARE.sub(r"\1\2", t) if self._weights and "%" in t else t for t in texts[present]]

        def where(number: int) -> str:
            return self._rows.place(cells, codes == present[number])

        values = np.full(len(texts), np.nan)
        values[present] = numbers = self._numbers(filled, where)
        if (bad := ~np.isfinite(numbers) | ((numbers < 0) & self._weights)).any():
            text, first = filled[bad.argmax()], int(bad.argmax())
            cause = "is negative" if numbers[first] < 0 else self._complaint(text)
            raise ValueError(f"{where(first)}: {'the weight ' * self._weights}{quoted(text)} {cause}")
        return values[codes].reshape(cells.shape)

    def _numbers(self, texts: Sequence[str], where: Callable[[int], str]) -> np.ndarray:
        """The value of each text, NaN if it is no number. `where(i)` says where `texts[i]` stands."""
        self._mark = self._mark or self._mark_in(texts, where)
        if self._mark != ",":
            with suppress(ValueError):
                return np.array(texts, dtype=object).astype(float)
        return np.array([to_number(text, self._mark or ".") for text in texts])

    def _mark_in(self, texts: Sequence[str], where: Callable[[int], str]) -> str | None:
        ambiguous = {}
        for place, text in ((place, text) for place, text in enumerate(texts) if not text.isdigit()):
            with_point, with_comma = to_number(text, "."), to_number(text, ",")
            if math.isnan(with_point) != math.isnan(with_comma):
                return "," if math.isnan(with_point) else "."
            if abs(with_point - with_comma) > 0:
                ambiguous[place] = text
        # Only forms like 1,234 and 1.234 are left. Semicolons go with decimal commas, all else with points.
        usual, name = (",", "comma") if self._rows.request.separator == ";" else (".", "point")
        for place, text in ambiguous.items():
            if usual not in text:
                raise ValueError(
                    f"{where(place)}: {quoted(text)} is {to_number(text, '.'):g} with a decimal point and "
                    f"{to_number(text, ','):g} with a decimal comma; say which: --decimal . or --decimal ,"
                )
        if ambiguous and (usual == "," or len(ambiguous) < len(texts)):
            example = quoted(texts[min(ambiguous)])
            self._rows.note(f"took the {name} in {example} as a decimal {name} (see --decimal)")
        return usual if ambiguous else None

    def _complaint(self, text: str) -> str:
        if math.isfinite(any_number(text)):
            return f"is not a number with the decimal mark {self._mark!r} (see --decimal)"
        if re.search(r"\d", text) and not text.startswith("#"):
            return "is not one finite number; write only the number in each such cell"
        return "is not a finite number; if it marks a missing value, give it to --missing"
