"""Measurements: telling them from labels, and cutting them into bins of about equal weight.

Edges are a plain array, so those fitted on some rows can be kept and applied to others.
"""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ibjax.labelled.coding import Factor

FEW_VALUES = 20
"""So few numbers may be codes or the points of a scale, however seldom they repeat."""
SAMPLES_A_LABEL = 5
"""The usual rule for the least count at which a cell's frequency means something."""


def seldom_repeat(n_labels: int, n_samples: float) -> bool:
    """Whether numbers that stand as labels are too many for their samples, as measurements are."""
    return n_labels > FEW_VALUES and n_samples < SAMPLES_A_LABEL * n_labels


def refuse_measurements(name: str, labels: Sequence[Hashable], n_samples: float, advice: str = "") -> None:
    """Each such label would be a class of its own, and seem to tell all about the other variable."""
    if seldom_repeat(len(labels), n_samples):
        floats = [label for label in labels if isinstance(label, float) and math.isfinite(label)]
        if len(floats) >= 0.9 * len(labels) and any(label % 1 for label in floats):
            advice = advice or "Group them with pandas.qcut, or keep each as a label with .astype(str)"
            raise ValueError(
                f"{name} looks like measurements: it has {len(labels):,} different numbers in "
                f"{n_samples:,.0f} samples. {advice}"
            )


def bin_edges(values: np.ndarray, bins: int | np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The least value of each bin but the first. NaN and rows of no weight have no say.

    `bins` is the most bins, or the rising quantiles at which to cut. A tied value that would fill a bin gets
    one of its own, as far as that many bins allow, and the other values share the rest.

    >>> bin_edges(np.array([1, 2, 3, 4] + [9] * 16), 3).tolist()
    [3.0, 9.0]
    """
    weights = np.ones(len(values)) if weights is None else weights
    counted = ~np.isnan(values) & (weights > 0)
    distinct, codes = np.unique(values[counted].astype(float), return_inverse=True)
    n_bins = len(bins) + 1 if isinstance(bins, np.ndarray) else bins
    if len(distinct) <= n_bins:
        return distinct[1:]
    mass = np.bincount(codes, weights[counted])
    levels = np.r_[0, bins, 1] if isinstance(bins, np.ndarray) else np.linspace(0, 1, bins + 1)
    # Working from the heavier end gives y and −y the same bins, however ties between two cuts are broken.
    if (excess := mass - mass[::-1])[np.argmax(excess != 0)] < 0:
        return distinct[len(mass) - _cuts(mass[::-1], 1 - levels[::-1])[::-1]]
    return distinct[_cuts(mass, levels)]


def _cuts(mass: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """How many of the distinct values lie below each edge."""
    n_bins = len(levels) - 1
    # No value counts for more than a bin: the share of what is left once the heavier values have theirs.
    share = (np.cumsum(np.sort(mass))[-n_bins:] / np.arange(1, n_bins + 1)).min()
    below = np.r_[0, np.cumsum(np.minimum(mass, share))]
    place = np.interp(below / below[-1], levels.round(12), np.arange(n_bins + 1))
    beside_ties = (np.flatnonzero(mass >= share * (1 - 1e-9))[:, None] + [0, 1]).ravel()
    cuts = np.union1d(np.searchsorted((place[:-1] + place[1:]) / 2, np.arange(n_bins + 1)), beside_ties)
    while len(cuts) > n_bins + 1:
        # The narrowest neighbours are joined first, and a tie last.
        widths = np.diff(place[cuts]) + 1e-12
        cost = 1 / (1 / widths[:-1] + 1 / widths[1:]) + n_bins * np.isin(cuts[1:-1], beside_ties)
        cuts = np.delete(cuts, 1 + cost.argmin())
    return cuts[1:-1]


def binned(values: np.ndarray, edges: np.ndarray) -> Factor:
    """Each value's bin; −1 for NaN. A label gives its bin's edges exactly.

    >>> binned(np.array([0, 4, np.nan]), np.array([4.0]))
    Factor(codes=array([ 0,  1, -1]), labels=('[-inf, 4.0)', '[4.0, inf)'))
    """
    labels = tuple(f"[{low!r}, {high!r})" for low, high in pairwise([-math.inf, *edges.tolist(), math.inf]))
    return Factor(np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right")), labels)


def numbers_of(column: Any) -> Any:
    """[n] floats, with times in seconds and NaN where missing; or None for any other kind of column."""
    import pandas as pd

    kind = pd.api.types.infer_dtype(column)
    if kind.startswith("date"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if kind.startswith(("date", "timedelta")):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy()
    is_numeric = kind in ("integer", "floating", "mixed-integer-float", "decimal") or column.isna().all()
    return column.astype(object).fillna(np.nan).to_numpy(float) if is_numeric else None


def in_bins(values: np.ndarray, edges: np.ndarray) -> Factor:
    """A missing value is the last label, None."""
    codes, labels = binned(values, edges)
    return Factor(codes % (len(labels) + 1), labels + (None,) * bool(codes.min() < 0))
