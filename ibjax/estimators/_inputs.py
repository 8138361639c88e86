"""Checking what the estimators are given: counts, weights, settings and columns of labels."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from ibjax.labelled.coding import Factor, as_frame, factor
from ibjax.numerics.checks import as_masses
from ibjax.numerics.frames import as_pandas, is_pandas


class CountsEstimator(BaseEstimator):
    def _counts(self, X: Any, reset: bool = False) -> Any:
        """[n, features] as a float64 `csr_array` that stores each cell once, and no zero."""
        if not reset:
            check_is_fitted(self)
        checked = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=reset)
        check_non_negative(checked, f"{type(self).__name__} (input X)")
        counts = sparse.csr_array(checked, copy=True)
        counts.sum_duplicates()
        counts.eliminate_zeros()
        return counts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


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


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def as_columns(name: str, value: Any, n_samples: int | None = None) -> list[Any]:
    """A pandas series for each column: of X, or of labels [n] or [n, columns] for its `n_samples` rows."""
    if value is None:
        raise ValueError(f"this estimator requires {name} to be passed, but the target {name} is None")
    value, is_x = as_pandas(value), n_samples is None
    if not (is_pandas(value) or np.ma.is_masked(value)) or (is_x and value.ndim == 1):
        # As objects, a list's numbers do not turn into strings beside its words.
        dtype = object if isinstance(value, list | tuple) else None
        value = check_array(value, dtype=dtype, ensure_2d=is_x, ensure_all_finite=False, input_name=name)
    if not is_x and len(value) != n_samples:
        raise ValueError(f"inconsistent numbers of samples: X has {n_samples}, {name} has {len(value)}")
    return [column for _, column in as_frame(name, value).items()]


def as_labels(name: str, value: Any, n_samples: int, pair: bool = False) -> list[Factor]:
    """The column of class labels [n], or the `pair` of them [n, 2]. None may be missing."""
    columns = [as_classes(column, name) for column in as_columns(name, value, n_samples)]
    if len(columns) != 1 + pair:
        wanted = "two columns, (parent, child)" if pair else "one label for each sample"
        raise ValueError(f"{name} must have {wanted}, but it has {len(columns)} columns")
    if (missing := np.any([codes < 0 for codes, _ in columns], axis=0)).any():
        raise ValueError(f"{name}[{missing.argmax()}] is missing (None or NaN); drop that sample")
    return columns


def as_classes(values: Any, name: str = "y") -> Factor:
    """Its labels are an array, of objects if NumPy would otherwise convert one."""
    codes, labels = factor(values)
    for label in labels:
        if isinstance(label, float | np.floating) and not label.is_integer():
            raise ValueError(f"Unknown label type: {name} must hold classes, but {label} looks continuous")
    plain = len(set(map(type, labels))) == 1 and isinstance(labels[0], str | int | float | np.generic)
    return Factor(codes, np.array(labels) if plain else np.fromiter(labels, object, len(labels)))  # type: ignore[arg-type]


def named(classes: list[np.ndarray], codes: Any) -> np.ndarray:
    """The labels [n, tasks] of codes [tasks, n], as objects if NumPy would otherwise convert one."""
    dtype = None if len({names.dtype.kind for names in classes}) == 1 else object
    return np.stack([names[own] for names, own in zip(classes, codes, strict=True)], axis=1, dtype=dtype)
