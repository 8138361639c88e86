"""Finding the rows of a new file among the labels of a saved solution."""

import math
from collections.abc import Collection, Hashable, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from ibjax.io.bins import BinnedColumn, bounds_of
from ibjax.io.labels import clean, fold, plural, quoted
from ibjax.io.numbers import to_number
from ibjax.io.request import Layout
from ibjax.io.rows import Note, Records, distinct
from ibjax.io.spelling import are_one
from ibjax.io.typed import cell_text

UNSEEN = -1


class Lookup:
    """Gives each row the index of its label among `labels`, or UNSEEN; and counts the unseen."""

    def __init__(
        self, labels: Sequence[Hashable], rows: Records, positions: Sequence[int], similar: bool, note: Note
    ) -> None:
        width = len(labels[0]) if isinstance(labels[0], tuple) else 1
        if len(positions) != width:
            raise ValueError(
                f"the saved labels are made of {plural(width, 'column')}, but {len(positions)} were named"
            )
        parts = [label if isinstance(label, tuple) else (label,) for label in labels]
        self._columns = [
            _Column(list(dict.fromkeys(known)), rows, position, similar, note)
            for known, position in zip(zip(*parts, strict=True), positions, strict=True)
        ]
        self._index = {part: index for index, part in enumerate(parts)}
        self._positions = positions
        self.unseen, self.first_unseen = 0, ""

    def forget(self, indices: Collection[int]) -> None:
        """Count these labels as unseen too."""
        self._index = {part: index for part, index in self._index.items() if index not in indices}

    def indices(self, frame: pd.DataFrame) -> np.ndarray:
        parts = zip(*(column.labels(frame) for column in self._columns), strict=True)
        found = np.array([self._index.get(part, UNSEEN) for part in parts], dtype=np.int64)
        missed = np.flatnonzero(found == UNSEEN)
        if len(missed) and not self.unseen:
            self.first_unseen = " / ".join(quoted(frame[at].iloc[missed[0]]) for at in self._positions)
        self.unseen += len(missed)
        return found


class _Column:
    """Reads one column as saved labels. Those saved from Python may be numbers, dates or intervals."""

    def __init__(self, known: list, rows: Records, position: int, similar: bool, note: Note) -> None:
        self._position, self._layout = position, rows.layout
        self._exact = {clean(str(label)): label for label in known}
        self._exact |= {cell_text(label, Layout()): label for label in known if isinstance(label, datetime)}
        self._folded = {fold(text): text for text in self._exact}
        self._similar, self._former_texts = similar, rows.former_texts
        self._numbers = {label: label for label in known if type(label) in (int, float)}
        self._intervals = [label for label in known if isinstance(label, pd.Interval)]
        bounds = bounds_of(list(self._exact))
        self._bins = None if bounds is None else BinnedColumn(rows, position, bounds, note)

    def labels(self, frame: pd.DataFrame) -> list:
        codes, texts = distinct(frame[self._position])
        if self._bins is not None and not any(text in self._exact for text in texts):
            codes, texts = self._bins.codes(frame), [*self._bins.labels, ""]
        found = [self._match(text) for text in texts]
        return [found[code] for code in codes.tolist()]

    def _match(self, text: str) -> Hashable:
        """The saved label, or NaN, which equals none."""
        if text in self._layout.missing:
            return math.nan
        if text in self._exact:
            return self._exact[text]
        if self._former_texts.get(text) in self._exact:
            return self._exact[self._former_texts[text]]
        if self._numbers or self._intervals:
            value = to_number(
                text, self._layout.decimal or ("," if "," in text and self._layout.separator == ";" else ".")
            )
            return self._numbers.get(
                value, next((span for span in self._intervals if value in span), math.nan)
            )
        known = self._folded.get(fold(text))
        is_same = known is not None and (self._similar or are_one([text, known], self._exact))
        return self._exact[known] if is_same else math.nan  # type: ignore[index]
