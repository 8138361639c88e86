"""Numbers as people write them: with a decimal point or a decimal comma, and with thousands set apart."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from ibjax.io.labels import quoted
from ibjax.io.request import Layout
from ibjax.io.rows import Note

_GROUPING = {".": ", '’", ",": ". '’"}
_FORMS = {
    mark: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{grouping}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, grouping in _GROUPING.items()
}


def to_number(text: str, mark: str) -> float:
    """Read a number that has this decimal mark; NaN if it is not one.

    >>> to_number("1.234,5", ","), to_number("1.234,5", "."), to_number("12,5 %", ",")
    (1234.5, nan, 0.125)
    """
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    digits = text.removesuffix("%").rstrip()
    if not _FORMS[mark].fullmatch(digits):
        return math.nan
    try:
        value = float(re.sub(f"[{_GROUPING[mark]}]", "", digits).replace(mark, "."))
        return value / 100 if text.endswith("%") else value
    except ValueError:
        return math.nan


def any_number(text: str) -> float:
    """Read a number with either decimal mark, for judging what a column holds; NaN if it is not one."""
    value = to_number(text, ".")
    return to_number(text, ",") if math.isnan(value) else value


class NumberReader:
    """Reads one column chunk by chunk, and holds it to one decimal mark."""

    def __init__(self, layout: Layout, note: Note) -> None:
        self.mark = layout.decimal
        self._semicolons = layout.separator == ";"
        self._note = note

    def read(self, texts: Sequence[str], where: Callable[[int], str]) -> np.ndarray:
        """The value of each text, NaN if it is no number. `where(i)` says where `texts[i]` stands."""
        if self.mark == "." or (self.mark is None and not self._semicolons):
            try:
                values = np.array(texts, dtype=object).astype(float)
            except ValueError:
                pass
            else:
                if self.mark is None:
                    self._settle_on_point(texts)
                return values
        if self.mark is None:
            self.mark = self._find_mark(texts, where)
        return np.array([to_number(text, self.mark or ".") for text in texts])

    def _settle_on_point(self, texts: Sequence[str]) -> None:
        pointed = [text for text in texts if "." in text]
        self.mark = "." if pointed else None
        if 0 < len(pointed) < len(texts) and all(math.isfinite(to_number(text, ",")) for text in pointed):
            self._note(f"took the point in {quoted(pointed[0])} as a decimal point (see --decimal)")

    def _find_mark(self, texts: Sequence[str], where: Callable[[int], str]) -> str | None:
        doubtful = []
        for place, text in enumerate(texts):
            with_point, with_comma = to_number(text, "."), to_number(text, ",")
            if math.isnan(with_point) != math.isnan(with_comma):
                return "," if math.isnan(with_point) else "."
            if abs(with_point - with_comma) > 0:
                doubtful.append(place)
        if not doubtful:
            return None
        # Only forms like 1,234 and 1.234 are left. Semicolons go with decimal commas, all else with points.
        usual = "," if self._semicolons else "."
        for place in doubtful:
            if usual not in texts[place]:
                raise ValueError(
                    f"{where(place)}: {quoted(texts[place])} is {to_number(texts[place], '.'):g} with a "
                    f"decimal point and {to_number(texts[place], ','):g} with a decimal comma; "
                    "say which with --decimal . or --decimal ,"
                )
        if self._semicolons:
            self._note(f"took the comma in {quoted(texts[doubtful[0]])} as a decimal comma (see --decimal)")
        return usual

    def complaint(self, text: str) -> str:
        """Say why a text gave no finite number."""
        if math.isfinite(any_number(text)):
            return f"{quoted(text)} is not a number with the decimal mark {self.mark!r} (see --decimal)"
        if re.search(r"\d", text) and not text.startswith("#"):
            return f"{quoted(text)} is not one finite number; write only the number in each such cell"
        return f"{quoted(text)} is not a finite number; if it marks a missing value, give it to --missing"
