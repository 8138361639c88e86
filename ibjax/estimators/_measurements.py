"""Columns of numbers or dates, which may be measurements or codes."""

from typing import Any

import numpy as np
import pandas as pd

from ibjax.estimators import _naive_bayes as bayes
from ibjax.estimators._encoders import one_hot
from ibjax.labelled.bins import FEW_VALUES, bin_edges, binned
from ibjax.labelled.coding import Factor

SURE_REPEATS = 10
"""Where chance should give so many repeats, it gives none in under 1 of 20,000 columns."""


def numbers_of(column: Any) -> Any:
    """[n] floats, with times in seconds and NaN where missing; or None for any other kind of column."""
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


def are_measured(values: np.ndarray, column: Factor, samples: bayes.TaskRows, splits: np.ndarray) -> bool:
    """Whether numbers are many, and unless they have fractions, are neither identifiers nor codes."""
    weights = samples.labels.sum(1)
    seen = values[np.isfinite(values) & (weights > 0)]
    if (n_distinct := len(np.unique(seen))) <= FEW_VALUES or np.any(seen % 1):
        return n_distinct > FEW_VALUES
    if n_distinct == len(seen) and len(seen) ** 2 / (2 * np.ptp(seen)) > SURE_REPEATS:
        return False
    # Codes predict held-out labels clearly better one by one than in bins.
    bins, one = in_bins(values, bin_edges(values, FEW_VALUES, weights)), np.ones(1, int)
    both = samples._replace(inputs=[one_hot(column.codes), one_hot(bins.codes)])
    folds, grid = (
        bayes.folds_of(lambda _: both, splits),
        bayes.MIXTURE_GRID | {"n_clusters": one, "temperature": one},
    )
    as_codes, as_bins = (bayes.fit_mixtures(both, folds, at, grid, 0)[1].max((0, 1, 2)) for at in (0, 1))
    return (as_codes - as_bins) @ samples.task_weights < bayes.SHARP_LOSS
