"""What the estimators of categorical columns share: reading X, y and the folds."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from ibjax.estimators._categories import code_group, column_groups, look_up
from ibjax.estimators._labels import Column, as_columns
from ibjax.estimators._naive_bayes import TaskRows
from ibjax.numerics.checks import as_count, as_masses


class CategoricalEstimator(BaseEstimator):
    groups: Any
    cv: Any
    task_weights: Any

    def _samples(self, columns: list[np.ndarray], tasks: list[Column], weights: np.ndarray) -> TaskRows:
        """Sets `groups_` and `categories_`. A value that only rows of no weight have stays unseen."""
        for index, task in enumerate(tasks):
            if not weights[task.codes >= 0].any():
                raise ValueError(f"column {index} of y has no label: every entry is missing (None or NaN)")
        self.groups_ = column_groups(self.groups, getattr(self, "feature_names_in_", ()), len(columns))
        coded = [code_group([columns[i] for i in group]) for group in self.groups_]
        self.categories_ = [categories for _, categories in coded]
        labels = [task.codes for task in tasks]
        return TaskRows.of([codes for codes, _ in coded], labels, self._weights(len(tasks)), weights)

    def _group_names(self, input_features: Any = None) -> list[str]:
        names = _check_feature_names_in(self, input_features)
        return ["+".join(names[list(group)]) for group in self.groups_]

    def _columns(self, X: Any, reset: bool) -> list[np.ndarray]:
        columns, _ = as_columns("X", X, allow_1d=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return columns

    def _codes(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self, "classes_")
        columns = self._columns(X, reset=False)
        parts = zip(self.groups_, self.categories_, self._group_names(), strict=True)
        return [look_up([columns[i] for i in group], categories, name) for group, categories, name in parts]

    def _weights(self, n_tasks: int) -> np.ndarray:
        weights = (
            np.ones(n_tasks) if self.task_weights is None else as_masses("task_weights", self.task_weights, 1)
        )
        if len(weights) != n_tasks or not weights.any():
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
