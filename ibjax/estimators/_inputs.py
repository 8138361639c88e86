"""Checking the estimators' input, and padding it so that similar shapes share compiled code."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_non_negative, validate_data

from ibjax.numerics.checks import as_masses


def as_counts(estimator: Any, counts: Any, *, reset: bool) -> Any:
    """Non-negative counts [n, features] as a float64 `csr_array`. `reset` is true in `fit`."""
    checked = validate_data(estimator, counts, accept_sparse="csr", dtype=np.float64, reset=reset)
    check_non_negative(checked, f"{type(estimator).__name__} (input X)")
    return sparse.csr_array(checked)


def as_weights(sample_weight: Any, n_samples: int) -> np.ndarray:
    """[n]: how many samples each row stands for."""
    if sample_weight is None:
        return np.ones(n_samples)
    weights = as_masses("sample_weight", sample_weight, 1).astype(float)
    if len(weights) != n_samples:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n_samples} rows")
    if not weights.any():
        raise ValueError("sample_weight is all zero; at least one weight must be above zero")
    return weights


def as_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def bucket(size: int, least: int = 1) -> int:
    """The padded length of an axis. Small axes are cheap to pad, so their buckets are wider."""
    if size <= least:
        return least
    step = 2 ** ((size - 1).bit_length() - (0 if size <= 16 * least else 3))
    return -(-size // step) * step


def padded(array: np.ndarray, *lengths: int) -> np.ndarray:
    """With zeros after its first axes, up to these lengths."""
    lengths = (*lengths, *array.shape[len(lengths) :])
    return np.pad(array, [(0, length - size) for length, size in zip(lengths, array.shape, strict=True)])
