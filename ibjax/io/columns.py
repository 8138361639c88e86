"""Turning one column of text into label codes or numbers, chunk by chunk."""

import re

import numpy as np
import pandas as pd

from ibjax.io.labels import quoted
from ibjax.io.numbers import NumberReader
from ibjax.io.rows import Note, Records, distinct
from ibjax.io.spelling import NO_NUMBER

EMPTY = -1
_BESIDE_SHARE = re.compile(r"[\d.,]+ ?% ?\((?:n ?= ?)?([\d.,]+)\)|([\d.,]+) ?\([\d.,]+ ?%\)")
"""A count with its percentage, either way round."""


def _count_in(text: str) -> str:
    found = _BESIDE_SHARE.fullmatch(text)
    return found[1] or found[2] if found else text


class LabelColumn:
    """Numbers the labels of a column in the order in which they appear."""

    def __init__(self, rows: Records, position: int) -> None:
        self._position = position
        self._missing = set(rows.layout.missing)
        self._codes: dict[str, int] = {}

    @property
    def labels(self) -> list[str]:
        return list(self._codes)

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """The code of each row's label. A missing one is the empty label."""
        rows, texts = distinct(frame[self._position])
        known = self._codes
        codes = [known.setdefault("" if text in self._missing else text, len(known)) for text in texts]
        return np.array(codes, dtype=np.int32)[rows]


class NumberColumn:
    """Reads numbers from one column, or from several that share a decimal mark."""

    def __init__(self, rows: Records, note: Note, *, weights: bool = False) -> None:
        self._rows = rows
        self._weights = weights
        self._empty = {"", *rows.layout.missing, *NO_NUMBER}
        self._reader = NumberReader(rows.layout, note)

    def values(self, cells: pd.DataFrame) -> np.ndarray:
        """The numbers [rows, columns] in `cells`, NaN where a cell is empty. Anything else is an error."""
        codes, texts = distinct(pd.Series(cells.to_numpy().ravel(), dtype=object))
        if self._weights:
            texts = [_count_in(text) if "%" in text else text for text in texts]
        present = np.flatnonzero([text not in self._empty for text in texts])

        def where(number: int) -> str:
            row, column = divmod(int(np.argmax(codes == present[number])), cells.shape[1])
            name = self._rows.names[cells.columns[column]]
            return f"{self._rows.place(cells.index[row])}, column {quoted(name)}"

        numbers = self._reader.read([texts[place] for place in present], where)
        bad = ~np.isfinite(numbers) | ((numbers < 0) & self._weights)
        if bad.any():
            first = int(np.argmax(bad))
            text = texts[present[first]]
            cause = f"{quoted(text)} is negative" if numbers[first] < 0 else self._reader.complaint(text)
            raise ValueError(f"{where(first)}: {'the weight ' * self._weights}{cause}")
        values = np.full(len(texts), np.nan)
        values[present] = numbers
        return values[codes].reshape(cells.shape)
