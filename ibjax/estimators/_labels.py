"""Columns of labels of any kind, as the estimators take and return them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from ibjax.labelled.coding import factor
from ibjax.numerics.frames import as_pandas


class Column(NamedTuple):
    codes: np.ndarray
    """[n]: each sample's index in `classes`, or −1 if its label is missing."""
    classes: np.ndarray


def as_columns(name: str, value: Any, *, allow_1d: bool) -> tuple[list[np.ndarray], int]:
    """The columns of an array, list or data frame, each with its own types; and the input's rank."""
    value = as_pandas(value)
    if isinstance(value, pd.Series) and allow_1d and len(value):
        return [value.to_numpy(object)], 1
    if isinstance(value, pd.DataFrame) and value.size:
        return [column.to_numpy(object) for _, column in value.items()], 2
    # As objects, a list's numbers do not turn into strings beside its words.
    dtype = object if isinstance(value, list | tuple) else None
    array = check_array(value, dtype=dtype, ensure_2d=not allow_1d, ensure_all_finite=False, input_name=name)
    return list(array.reshape(len(array), -1).T), array.ndim


def label_columns(name: str, value: Any, n_samples: int) -> tuple[list[np.ndarray], int]:
    if value is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    values, rank = as_columns(name, value, allow_1d=True)
    if len(values[0]) != n_samples:
        raise ValueError(f"inconsistent numbers of samples: X has {n_samples}, {name} has {len(values[0])}")
    return values, rank


def as_labels(
    name: str, value: Any, n_samples: int, *, allow_missing: bool = False
) -> tuple[list[Column], int]:
    """The coded columns of labels [n] or [n, columns], and the input's rank."""
    values, rank = label_columns(name, value, n_samples)
    columns = [as_column(name, column) for column in values]
    for codes, _ in columns:
        if not allow_missing and codes.min() < 0:
            raise ValueError(f"{name}[{codes.argmin()}] is missing (None or NaN); drop that sample")
    return columns, rank


def as_column(name: str, values: np.ndarray) -> Column:
    codes, labels = factor(values)
    for label in labels:
        if isinstance(label, float | np.floating) and not label.is_integer():
            raise ValueError(f"Unknown label type: {name} must hold classes, but {label} looks continuous")
    plain = len(set(map(type, labels))) == 1 and isinstance(labels[0], str | int | float | np.generic)
    return Column(codes, np.array(labels) if plain else np.fromiter(labels, object, len(labels)))


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """[n, columns], as objects if NumPy would otherwise convert a label."""
    alike = len({column.dtype.kind for column in columns}) == 1
    return np.column_stack(columns if alike else [column.astype(object) for column in columns])


def compare(y: Any, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two masks [n, columns]: the labels that were predicted, and those that are not missing."""
    predicted = predicted.reshape(len(predicted), -1).astype(object)
    columns, _ = as_labels("y", y, len(predicted), allow_missing=True)
    if len(columns) != predicted.shape[1]:
        raise ValueError(f"y has {len(columns)} columns, but it had {predicted.shape[1]} in fit")
    known = np.column_stack([codes >= 0 for codes, _ in columns])
    truth = np.column_stack([np.pad(classes.astype(object), (0, 1))[codes] for codes, classes in columns])
    return known & (truth == predicted), known
