"""What the estimators of a frame's columns share: reading X, its measurements, y and the folds."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from ibjax.estimators._encoders import one_hot
from ibjax.estimators._inputs import as_columns, as_weights
from ibjax.estimators._naive_bayes import MIXTURE_GRID, SHARP_LOSS, TaskRows, fit_mixtures, folds_of
from ibjax.labelled.bins import FEW_VALUES, bin_edges, in_bins, numbers_of
from ibjax.labelled.coding import Factor, check_kinds, factor, joined
from ibjax.numerics.checks import as_count, as_masses

SURE_REPEATS = 10
"""Where chance should give so many repeats, it gives none in under 1 of 20,000 columns."""


class CategoricalEstimator(TransformerMixin, BaseEstimator):
    groups: Any
    cv: Any
    task_weights: Any
    _fit: Callable
    """Takes the arguments of `fit`, and whether to return the cross-fitted outputs."""
    _bins: dict[int, tuple[Any, Any]] = {}  # noqa: RUF012
    """By a measured column's position: its edges, and a few of its values to tell their kind."""
    # As with scikit-learn's group splitters, routed groups are wanted unless the user says otherwise.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """From columns [n, columns] and targets [n, tasks] or [n]. A weight counts as so many samples.

        A missing y (None or NaN) leaves that row out of that task. A missing input is a value of its own.
        Rows with equal `groups` [n], such as a subject's, stay in one fold.
        """
        self._fit(X, y, sample_weight, groups, cross_fit=False)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Any:
        """Fit, and encode each row from the other folds, so that its output does not hold its own targets."""
        return self._fit(X, y, sample_weight, groups, cross_fit=True)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[list, list[Factor], list, np.ndarray]:
        """The columns of X as given and as coded, those of y, and the weights. Sets `groups_`."""
        columns, coded = self._columns(X, reset=True)
        weights = as_weights(sample_weight, len(columns[0]))
        targets = as_columns("y", y, len(weights))
        for index, target in enumerate(targets):
            if not weights[target.notna()].any():
                raise ValueError(f"column {index} of y has no label: every entry is missing (None or NaN)")
        self.groups_ = _column_groups(self.groups, getattr(self, "feature_names_in_", ()), len(columns))
        return columns, coded, targets, weights

    def _columns(self, X: Any, reset: bool) -> tuple[list, list[Factor]]:
        columns = as_columns("X", X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        try:
            return columns, [factor(column, keep_missing=True) for column in columns]
        except TypeError as error:
            raise TypeError(f"each value of the X argument must be a string or a number: {error}") from None

    def _grouped(self, coded: Any) -> list[Factor]:
        return [joined([coded[index] for index in group]) for group in self.groups_]

    def _codes(self, X: Any) -> list[np.ndarray]:
        """For each group, each sample's place in `categories_`, or −1 if it is unseen."""
        names, (columns, coded) = self._group_names(), self._columns(X, reset=False)
        for name, group, fitted in zip(names, self.groups_, self.categories_, strict=True):
            for at, own in zip(group, zip(*fitted, strict=True) if group[1:] else [fitted], strict=True):
                known, examples = self._bins.get(at, (own, own))
                check_kinds(name, examples, coded[at].labels)
                codes, labels = coded[at] = _matched(name, columns[at], coded[at], known)
                if at in self._bins:
                    coded[at] = in_bins(numbers_of(pd.Series(labels, dtype=object))[codes], known)
        return list(map(Factor.codes_in, self._grouped(coded), self.categories_))

    def _group_names(self, input_features: Any = None) -> list[str]:
        check_is_fitted(self, "classes_")
        names = _check_feature_names_in(self, input_features)
        return ["+".join(names[list(group)]) for group in self.groups_]

    def _weights(self, n_tasks: int) -> np.ndarray:
        """[tasks], with a mean of one."""
        given = np.ones(n_tasks) if self.task_weights is None else self.task_weights
        if len(weights := as_masses("task_weights", given, 1)) != n_tasks or not weights.any():
            raise ValueError(f"task_weights needs one weight for each of the {n_tasks} tasks, not all zero")
        return weights / weights.mean()

    def _splits(self, strata: np.ndarray, groups: Any, seed: int, cross_fit: bool) -> np.ndarray:
        """[splits, 2, n]: how much of each row is trained on, and how much is held out."""
        if isinstance(self.cv, Integral):
            return shuffled_splits(as_count("cv", self.cv, 2), row_groups(groups, len(strata)), seed)
        if isinstance(self.cv, Iterator):
            # A generator would be empty at the next fit.
            self.cv = list(self.cv)
        if groups is None and get_routing_for_object(self.cv).consumes("split", ["groups"]):
            raise ValueError(
                f"{type(self.cv).__name__} needs each row's group, as in fit(X, y, groups=subjects); "
                "the constructor's groups joins columns"
            )
        splits = _as_shares(check_cv(self.cv).split(strata, strata, groups), len(strata))
        if not splits[:, 1].any() or splits.all(1).any():
            raise ValueError("cv must hold out some rows, and no row in a split that trains on it")
        if cross_fit and not splits[:, 1].any(0).all():
            raise ValueError("fit_transform needs a cv that holds out every row, as a partition does")
        return splits

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = tags.target_tags.required = True
        return tags


def row_groups(groups: Any, n_samples: int) -> np.ndarray:
    """[n]: a code for each row's group; with none given, each row is its own."""
    if groups is None:
        return np.arange(n_samples)
    return joined([factor(own, keep_missing=True) for own in as_columns("groups", groups, n_samples)]).codes


def shuffled_splits(n_folds: int, groups: np.ndarray, seed: int) -> np.ndarray:
    """As `_splits`, with each group in one fold. A row of the group −1 is in none."""
    distinct, codes = np.unique(groups, return_inverse=True)
    n_folds = min(n_folds, len(used := np.flatnonzero(distinct >= 0)))
    folds = KFold(n_folds, shuffle=True, random_state=seed).split(used) if n_folds > 1 else []
    return _as_shares(([used[part] for part in fold] for fold in folds), len(distinct))[..., codes]


def _as_shares(splits: Any, n_samples: int) -> np.ndarray:
    parts = (np.arange(n_samples)[part] for split in splits for part in split)
    return np.reshape([np.bincount(part, minlength=n_samples) for part in parts], (-1, 2, n_samples))


def _column_groups(groups: Any, names: Sequence[str], n_columns: int) -> list[tuple[int, ...]]:
    """The named groups as positions, then every other column alone."""
    position = {name: at for keys in (range(n_columns), names) for at, name in enumerate(keys)}
    found = []
    for group in () if groups is None else groups if np.iterable(groups) else [groups]:
        if np.ndim(group) != 1 or not len(group):
            raise ValueError(f"groups must be a list of lists of columns, but it holds {group!r}")
        for column in group:
            if column not in position:
                raise ValueError(f"groups names the column {column!r}, which X does not have")
        found.append(tuple(position[column] for column in group))
    grouped = [column for group in found for column in group]
    if len(set(grouped)) < len(grouped):
        raise ValueError("groups names a column twice, so its evidence would count twice")
    return found + [(column,) for column in range(n_columns) if column not in grouped]


def _matched(name: str, column: Any, given: Factor, fitted: Any) -> Factor:
    """With each float replaced by the fitted number that it equals in float32, or in its own float16."""
    dtype = np.asarray(column.dropna()[:1]).dtype
    narrow = np.float16 if dtype == np.float16 else np.float32
    with np.errstate(all="ignore"):
        # A whole number of full width is exact, and its neighbour is another code.
        numbers = {own for own in fitted if isinstance(own, int | float) and (own % 1 or dtype == narrow)}
        floats = {own for own in given.labels if isinstance(own, float | np.floating)} - numbers
        rounded = {narrow(own): own for own in numbers}
        near = {own: rounded.get(narrow(own), own) for own in floats}
    if dtype == narrow and len(rounded) < len(numbers):
        raise ValueError(f"{name} comes as {dtype}, in which some of its fitted values are equal; widen it")
    return Factor(given.codes, tuple(near.get(own, own) for own in given.labels))


def are_measured(values: np.ndarray, column: Factor, samples: TaskRows, splits: np.ndarray) -> bool:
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
    folds, grid = folds_of(lambda _: both, splits), MIXTURE_GRID | {"n_clusters": one, "temperature": one}
    as_codes, as_bins = (fit_mixtures(both, folds, at, grid, 0)[1].max((0, 1, 2)) for at in (0, 1))
    return (as_codes - as_bins) @ samples.task_weights < SHARP_LOSS
