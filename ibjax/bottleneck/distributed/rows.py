"""A frame's columns as levels, and its rows as the tables that the search works on."""

import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ibjax.bottleneck.distributed.fixed_point import ColumnTable
from ibjax.bottleneck.model.counts import Counts
from ibjax.labelled.bins import (
    FEW_VALUES,
    SAMPLES_A_LABEL,
    bin_edges,
    binned,
    in_bins,
    numbers_of,
    seldom_repeat,
)
from ibjax.labelled.coding import check_kinds, combinations, factor
from ibjax.labelled.text import quoted

BLOCK_ROWS, TILE_ROWS = 4096, 256
"""A block's products stay in the cache, and a tile is long enough for a quick matrix product."""
FINE_BINS = 128
"""A threshold is then placed to within 0.4% of the samples."""
MAX_LEVELS, RARE = 1000, "(rare)"
"""The search holds a decoder for each level of a column, so the rarest beyond so many become one."""


class Column(NamedTuple):
    """The `levels` of a column. A measurement's are the bins between `edges`; None is the missing value."""

    name: Hashable
    levels: tuple
    edges: np.ndarray | None = None
    is_stepped: bool = False
    """Whether its encoder changes only at the edges that the search has chosen."""

    def steps(self, encoder: np.ndarray) -> np.ndarray:
        """For each level, its place among those that the encoder [K, X] may tell apart."""
        is_new = (np.diff(encoder) != 0).any(0) | (not self.is_stepped)
        is_new[-1] |= self.levels[-1] is None
        return np.r_[0, np.cumsum(is_new)]

    def codes(self, values: Any) -> np.ndarray:
        """Each value's level, or −1 if it has none."""
        if self.edges is None:
            given = factor(values, keep_missing=True)
            fitted, new = ({*labels} - {RARE} for labels in (self.levels, given.labels))
            check_kinds(f"column {quoted(self.name)}", fitted, new)
            codes = given.codes_in(self.levels)
            return np.where(codes < 0, self.levels.index(RARE), codes) if RARE in self.levels else codes
        if (numbers := numbers_of(values)) is None:
            raise ValueError(f"column {quoted(self.name)} was fitted as numbers, but now holds labels")
        codes = binned(numbers, self.edges).codes
        return np.where(codes < 0, len(self.edges) + 1, codes) if None in self.levels else codes


def column_of(name: Hashable, values: Any, weights: np.ndarray, n_samples: float, is_stepped: bool) -> Column:
    """Measurements get bins. Labels that seldom repeat become one, since each would seem to tell y."""
    n_values, numbers = values.nunique(), numbers_of(values)
    is_numbering = numbers is None or np.array_equal((ordered := np.sort(numbers))[1:], ordered[:-1] + 1)
    if FEW_VALUES < n_values == len(values) and is_numbering:
        warnings.warn(f"left out column {quoted(name)}: it names each row, as an id does", stacklevel=4)
        return Column(name, (RARE,))
    if numbers is not None and n_values > FEW_VALUES:
        # Without steps each bin's cluster is learnt from its own samples, so it needs many.
        is_fine = is_stepped or (n_values <= FINE_BINS and not seldom_repeat(n_values, n_samples))
        edges = bin_edges(numbers, FINE_BINS if is_fine else int(np.clip(n_samples**0.5 / 4, 4, 64)), weights)
        return Column(name, in_bins(numbers, edges).labels, edges, is_stepped)
    codes, labels = factor(values, keep_missing=True)
    if seldom_repeat(len(labels), n_samples) or len(labels) > MAX_LEVELS:
        mass = np.bincount(codes, weights) / weights.sum()
        common = np.sort(np.argsort(-mass, kind="stable")[: MAX_LEVELS - 1])
        kept = [labels[at] for at in common if mass[at] >= (SAMPLES_A_LABEL - 0.5) / n_samples]
        warnings.warn(f"joined {len(labels) - len(kept):,} rare levels of {quoted(name)}", stacklevel=4)
        labels = (*kept, RARE)
    return Column(name, labels)


class CodedRows:
    """An entry for each row and task that has a weight: its `levels` [columns, n], `outcome` and `mass`."""

    def __init__(self, columns: Sequence[Column], codes: np.ndarray, counts: Counts) -> None:
        mass, (_, y, z), (_, n_labels, n_sides), _ = counts.cells(np.dtype(float))
        self.row, self.outcome = counts.entries()[0][mass > 0], (z * n_labels + y)[mass > 0]
        self.columns, self.levels, self.mass = columns, codes[:, self.row], mass[mass > 0] / mass.sum()
        self.outcomes = np.bincount(self.outcome, self.mass, n_sides * n_labels).reshape(n_sides, n_labels)
        self.n_labels = counts.n_labels

    def table(self, used: dict[int, np.ndarray]) -> ColumnTable:
        """Of the columns `used`, each with the `steps` that its levels become. Equal rows are added up."""
        sizes, (n_sides, n_labels) = [steps[-1] + 1 for steps in used.values()], self.outcomes.shape
        keys = every = [self.outcome, *(steps[self.levels[at]] for at, steps in used.items())]
        if math.prod(shape := (self.outcomes.size, *sizes)) < 2**62:
            keys = [np.ravel_multi_index(keys, shape)]
        cell, examples = combinations(keys)
        mass, outcome = np.bincount(cell, self.mass), self.outcome[examples]
        levels = np.array([own[examples] for own in every])[1:]
        margins = tuple(
            np.bincount(own * n_sides + outcome // n_labels, mass, size * n_sides).reshape(size, n_sides)
            for own, size in zip(levels, sizes, strict=True)
        )
        counts = np.bincount(outcome)
        width = int(np.clip(len(mass) // (4 * np.count_nonzero(counts)), 1, TILE_ROWS))
        padding = -counts % width
        place = np.arange(len(mass)) + (np.cumsum(padding) - padding)[outcome]
        n_blocks, n_tiles = place[-1] // BLOCK_ROWS + 1, place[-1] // width + 1
        source = np.full((n_blocks, -(-n_tiles // n_blocks), width), -1)
        source.ravel()[place] = np.arange(len(mass))
        tiled = np.ascontiguousarray(levels[:, source].swapaxes(0, 1))
        blocks = tiled, mass[source] * (source >= 0), outcome[source[..., 0]]
        return ColumnTable(blocks, margins, self.outcomes)  # type: ignore[arg-type]
