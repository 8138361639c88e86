"""What the estimators of categorical columns share: reading X, y and the folds."""

from collections.abc import Callable, Sequence
from numbers import Integral, Number
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from ibjax.estimators._encoders import check_size, one_hot
from ibjax.estimators._inputs import as_columns, as_seed, as_weights
from ibjax.estimators._naive_bayes import MIXTURE_GRID, TaskRows
from ibjax.labelled.coding import Factor, factor, joined
from ibjax.numerics.checks import as_count, as_masses


class CategoricalEstimator(BaseEstimator):
    groups: Any
    cv: Any
    task_weights: Any
    random_state: Any

    def _columns(self, X: Any, reset: bool) -> list[Factor]:
        columns = as_columns("X", X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        try:
            return [factor(column, keep_missing=True) for column in columns]
        except TypeError as error:
            raise TypeError(f"each value of the X argument must be a string or a number: {error}") from None

    def _read(self, X: Any, y: Any, sample_weight: Any, as_task: Callable) -> tuple:
        """The samples, each task's labels as `as_task(column, weights)` gives them, the splits and a seed.

        Sets `groups_` and `categories_`. A value that only rows of no weight have stays unseen.
        """
        columns, seed = self._columns(X, reset=True), as_seed(self.random_state)
        weights = as_weights(sample_weight, len(columns[0].codes))
        tasks = [as_task(column, weights) for column in as_columns("y", y, len(weights))]
        for index, task in enumerate(tasks):
            if not weights[task.codes >= 0].any():
                raise ValueError(f"column {index} of y has no label: every entry is missing (None or NaN)")
        self.groups_ = _column_groups(self.groups, getattr(self, "feature_names_in_", ()), len(columns))
        groups = [joined([columns[i] for i in group]) for group in self.groups_]
        self.categories_ = [list(group.labels) for group in groups]
        labels = sparse.csr_array(sparse.hstack([one_hot(task.codes) for task in tasks]) * weights[:, None])
        check_size(max(map(len, self.categories_)), labels.shape[1] * len(MIXTURE_GRID["shrinkage"]))
        owner = np.repeat(np.arange(len(tasks)), [len(task.labels) for task in tasks])
        samples = TaskRows([one_hot(own.codes) for own in groups], labels, owner, self._weights(len(tasks)))
        return samples, tasks, self._splits(tasks[0].codes, seed), seed

    def _codes(self, X: Any) -> list[np.ndarray]:
        """For each group, each sample's place in `categories_`, or −1 if it is unseen."""
        names, columns, codes = self._group_names(), self._columns(X, reset=False), []
        for name, group, fitted in zip(names, self.groups_, self.categories_, strict=True):
            for index, own in zip(group, zip(*fitted, strict=True) if group[1:] else [fitted], strict=True):
                _check_kinds(name, own, columns[index].labels)
            codes.append(joined([columns[index] for index in group]).codes_in(fitted))
        return codes

    def _group_names(self, input_features: Any = None) -> list[str]:
        check_is_fitted(self, "classes_")
        names = _check_feature_names_in(self, input_features)
        return ["+".join(names[list(group)]) for group in self.groups_]

    def _weights(self, n_tasks: int) -> np.ndarray:
        given = np.ones(n_tasks) if self.task_weights is None else self.task_weights
        if len(weights := as_masses("task_weights", given, 1)) != n_tasks or not weights.any():
            raise ValueError(f"task_weights needs one weight for each of the {n_tasks} tasks, not all zero")
        return weights / weights.sum()

    def _splits(self, first_task: np.ndarray, seed: int) -> list:
        if not isinstance(self.cv, Integral):
            return list(check_cv(self.cv).split(first_task, first_task))
        n_folds = min(as_count("cv", self.cv, 2), len(first_task))
        return list(KFold(n_folds, shuffle=True, random_state=seed).split(first_task)) if n_folds > 1 else []

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = tags.target_tags.required = True
        return tags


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


def _check_kinds(name: str, fitted: Sequence[Any], given: Sequence[Any]) -> None:
    def kinds(values: Sequence[Any]) -> set[str]:
        types = set(map(type, values))
        return {"text" if issubclass(t, str) else "numbers" for t in types if issubclass(t, str | Number)}

    if len(old := kinds(fitted)) == 1 and (new := kinds(given) - old):
        raise ValueError(
            f"{name} was fitted as {old.pop()} but now holds {new.pop()}, so no such value would be "
            "recognised; convert it to the type that it had"
        )
