"""Finding the rows of a new file among the labels of a saved solution."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ibjax.io.ambiguity import are_one
from ibjax.io.labels import clean, fold, plural, quoted, to_number
from ibjax.io.numbers import NumberReader
from ibjax.io.request import Layout
from ibjax.io.rows import Records, mapped
from ibjax.io.typed import cell_text
from ibjax.labelled.bins import binned

UNSEEN = -1
_BIN = re.compile(r"\[{0}, {0}\)".format(r"(-?inf|-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"))


class Lookup:
    """Gives each row the index of its label among `labels`, or UNSEEN; and counts the unseen."""

    def __init__(
        self, labels: Sequence, rows: Records, names: Sequence[str], similar: bool, mass: Any = None
    ):
        # A label with no `mass` has a row in the encoder, but nothing was learnt of it.
        self._index = {
            label if isinstance(label, tuple) else (label,): at if mass is None or mass[at] else UNSEEN
            for at, label in enumerate(labels)
        }
        self._positions, parts = [rows.position(name) for name in names], [*zip(*self._index, strict=True)]
        if len(names) != len(parts):
            raise ValueError(
                f"the saved labels are made of {plural(len(parts), 'column')}, but {len(names)} were named"
            )
        self._readers = [
            _reader(part, rows, at, similar) for part, at in zip(parts, self._positions, strict=True)
        ]
        self.unseen, self.first_unseen = 0, ""

    def indices(self, frame: pd.DataFrame) -> np.ndarray:
        labels = zip(*(read(frame) for read in self._readers), strict=True)
        found = np.array([self._index.get(label, UNSEEN) for label in labels], dtype=np.int64)
        missed = np.flatnonzero(found == UNSEEN)
        if len(missed) and not self.unseen:
            self.first_unseen = " / ".join(quoted(frame[at].iloc[missed[0]]) for at in self._positions)
        self.unseen += len(missed)
        return found


def _reader(known: Sequence, rows: Records, at: int, similar: bool) -> Callable[[pd.DataFrame], np.ndarray]:
    """Reads one column as saved labels. Those saved from Python may be numbers, dates or intervals."""
    known, layout, measurements = [*dict.fromkeys(known)], rows.layout, NumberReader(rows)
    exact = {clean(str(label)): label for label in known}
    exact |= {cell_text(label, Layout()): label for label in known if isinstance(label, datetime)}
    folded = {fold(text): text for text in exact}
    numbers = {label: label for label in known if type(label) in (int, float)}
    intervals = [label for label in known if isinstance(label, pd.Interval)]
    bins = [found.groups() for found in map(_BIN.fullmatch, exact) if found]
    edges = np.setdiff1d(np.array(bins, float), [-math.inf, math.inf])

    def match(text: str) -> Hashable:
        """The saved label, or NaN, which equals none."""
        if text in layout.missing:
            return math.nan
        for written in (text, rows.former_texts.get(text)):
            if written in exact:
                return exact[written]
        if numbers or intervals:
            value = to_number(
                text, layout.decimal or ("," if "," in text and layout.separator == ";" else ".")
            )
            return numbers.get(value, next((span for span in intervals if value in span), math.nan))
        other = folded.get(fold(text))
        return exact[other] if other is not None and (similar or are_one([text, other], exact)) else math.nan

    def read(frame: pd.DataFrame) -> np.ndarray:
        if len(bins) < len(exact) or mapped(frame[at], exact.__contains__, bool).any():
            return mapped(frame[at], match)
        codes, labels = binned(measurements.read(frame[[at]])[:, 0], edges)
        return mapped([*labels, ""], match)[codes]

    return read
