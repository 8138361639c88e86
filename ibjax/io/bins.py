"""Cutting a column of measurements into bins that hold about equally many samples.

A bin's label, such as "[1.5, 4.0)", gives its edges exactly, so a saved encoder can bin new rows.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ibjax.io.columns import EMPTY, NumberColumn
from ibjax.io.labels import quoted
from ibjax.io.numbers import any_number, to_number
from ibjax.io.rows import Note, Records, distinct
from ibjax.labelled.bins import FEW_VALUES, bin_edges
from ibjax.labelled.totals import says_total

_SAMPLE_ROWS = 500_000


class BinnedColumn:
    """Gives each row of a column the code of the bin [low, high) that holds its value."""

    def __init__(
        self, rows: Records, position: int, bounds: Sequence[tuple[float, float]], note: Note
    ) -> None:
        self._position = position
        self._numbers = NumberColumn(rows, note)
        self._lows, self._highs = np.array(bounds).T
        self.labels = [f"[{float(low)!r}, {float(high)!r})" for low, high in bounds]

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """The code of each row's bin; EMPTY for an empty cell, or a value that is in no bin."""
        values = self._numbers.values(frame[[self._position]])[:, 0]
        codes = np.searchsorted(self._lows, values, side="right") - 1
        return np.where((codes >= 0) & (values < self._highs[codes]), codes, EMPTY).astype(np.int32)


def bounds_of(labels: Sequence[str]) -> list[tuple[float, float]] | None:
    """The bins that these labels name, in rising order; None unless every label was made by binning."""
    number = r"(-?inf|-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
    found = [re.fullmatch(rf"\[{number}, {number}\)", label) for label in labels]
    bounds = sorted((float(match[1]), float(match[2])) for match in found if match)
    return bounds if len(bounds) == len(labels) and bounds[0][0] == -math.inf else None


def measurement_kind(labels: Sequence[str]) -> str | None:
    """ "decimal" or "whole" if these distinct labels are many and nearly all numbers; otherwise None."""
    if len(labels) <= FEW_VALUES:
        return None
    labels = [label for label in labels if label]
    sample = labels[:: max(len(labels) // 1000, 1)]
    numbers = [value for value in map(any_number, sample) if math.isfinite(value)]
    if len(numbers) < 0.9 * len(sample):
        return None
    with_comma = (to_number(label, ",") for label in sample if "," in label)
    return "decimal" if any(value % 1 > 0 for value in (*numbers, *with_comma)) else "whole"


def equal_count_bounds(
    rows: Records, position: int, used: Sequence[int], weight: int | None, count: int
) -> list[tuple[float, float]]:
    """Up to `count` bins of about equal weight that cover all numbers. Ties can leave fewer.

    A row with an empty cell or a total in one of the `used` columns has no say in the edges.
    """
    values, weights = _sample(rows, position, used, weight)
    if not weights.sum() > 0:
        raise ValueError(f"column {quoted(rows.names[position])} has no numbers to put in bins")
    edges = bin_edges(values, count, weights)
    return list(pairwise([-math.inf, *edges.tolist(), math.inf]))


def _sample(
    rows: Records, position: int, used: Sequence[int], weight: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The column's values and their weights; of a long file, a seeded random sample."""

    def quiet(message: str) -> None:
        """The counting pass reads the same cells and gives the same notes."""

    numbers, weights = NumberColumn(rows, quiet), NumberColumn(rows, quiet, weights=True)
    random = np.random.default_rng(0)
    kept = np.empty((0, 3))
    empty = {"", *rows.layout.missing}
    for frame in rows.chunks(used if weight is None else [*used, weight]):
        for other in set(used) - {position}:
            codes, texts = distinct(frame[other])
            frame = frame[~np.array([text in empty or says_total(text) for text in texts], bool)[codes]]
        mass = np.ones((len(frame), 1)) if weight is None else weights.values(frame[[weight]])
        chunk = np.hstack([numbers.values(frame[[position]]), mass, random.random((len(frame), 1))])
        kept = np.vstack([kept, chunk[np.isfinite(chunk[:, 0]) & (chunk[:, 1] > 0)]])
        if len(kept) > _SAMPLE_ROWS:
            kept = kept[np.argpartition(kept[:, 2], _SAMPLE_ROWS)[:_SAMPLE_ROWS]]
    return kept[:, 0], kept[:, 1]
