"""Numeric columns from categorical ones, for any model."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ibjax.estimators import _mixtures as mixtures
from ibjax.estimators._categorical import CategoricalEstimator
from ibjax.estimators._encoders import check_size
from ibjax.estimators._inputs import as_seed, as_weights
from ibjax.estimators._labels import Column, as_column, label_columns
from ibjax.estimators._naive_bayes import class_prior, log_probabilities

LEVELS = ndtr(np.linspace(-2.25, 2.25, 10))
"""The quantiles at which a continuous target is cut. Narrow bins in the tails keep the mean."""
TARGET_TYPES = ("auto", "continuous", "binary", "multiclass")


class BottleneckEncoder(TransformerMixin, CategoricalEstimator):
    """Replaces each categorical column by what it says of the targets, like scikit-learn's `TargetEncoder`.

    A rare value borrows from the values that resemble it, in all tasks and classes together. For two
    classes the output is the shift in the log-odds of the second; for more, log p(y|x) / p(y) of each;
    and for a continuous target, its expected shift from the mean. An unseen value gives zeros.

    `fit_transform` is cross-fitted: no row's output depends on its own labels. So it differs from
    `fit(X, y).transform(X)`, which would leak them into the next model.

    Args:
        target_type: "auto" takes a task as continuous if it has fractions; or "continuous", "binary" or
            "multiclass" for all tasks.
        groups, task_weights, cv, random_state: as in `MultiTaskClassifier`.

    Attributes:
        classes_: for each task, its classes, or None if it is continuous.
        groups_, categories_, encodings_: each group's column positions, values [X] and outputs [X, outputs].

    >>> X, y = [["sun"], ["rain"]] * 10, ["walk", "read"] * 10
    >>> np.sign(BottleneckEncoder().fit(X, y).transform([["sun"], ["rain"], ["fog"]])).ravel().tolist()
    [1.0, -1.0, 0.0]
    """

    def __init__(
        self,
        *,
        target_type: str = "auto",
        groups: Any = None,
        task_weights: Any = None,
        cv: Any = 5,
        random_state: Any = None,
    ) -> None:
        self.target_type = target_type
        self.groups = groups
        self.task_weights = task_weights
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BottleneckEncoder":
        """From categories [n, columns] and targets [n] or [n, tasks], which may be missing (None or NaN)."""
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and encode each row from the other folds. A row that no fold holds out gets zeros."""
        return self._fit(X, y, sample_weight)

    def transform(self, X: Any) -> np.ndarray:
        """[n, groups × outputs]."""
        codes = self._codes(X)
        parts = zip(self.encodings_, codes, strict=True)
        return np.hstack([np.pad(encoding, [(0, 1), (0, 0)])[code] for encoding, code in parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The column's name; the task's number if there are several; the class if it has over two."""
        check_is_fitted(self, "classes_")
        endings = [
            f"_{task}" * (len(self.classes_) > 1) + ending
            for task, classes in enumerate(self.classes_)
            for ending in ([""] if classes is None or len(classes) < 3 else [f"_{name}" for name in classes])
        ]
        return np.array([name + end for name in self._group_names(input_features) for end in endings], object)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> np.ndarray:
        if self.target_type not in TARGET_TYPES:
            raise ValueError(f"target_type must be one of {TARGET_TYPES}, not {self.target_type!r}")
        columns = self._columns(X, reset=True)
        weights = as_weights(sample_weight, len(columns[0]))
        targets = [self._as_task(values, weights) for values in label_columns("y", y, len(weights))[0]]
        tasks, seed = [task for task, _ in targets], as_seed(self.random_state)
        samples, splits = self._samples(columns, tasks, weights), self._splits(tasks[0].codes, seed)
        self.classes_ = [None if is_continuous else task.classes for task, is_continuous in targets]
        grid, self.encodings_, crossed = mixtures.Settings(mixtures.CLUSTERS), [], []
        for inputs in samples.inputs:
            check_size(inputs.shape[1], samples.task, mixtures.cells_a_row(grid, len(samples.task)))
            own = samples._replace(inputs=[inputs])
            folds = list(mixtures.fit_folds(own, splits, grid, seed))
            say = mixtures.say_of(mixtures.cross_validate(own, folds, grid)[0])
            self.encodings_.append(self._outputs(mixtures.fit_columns(own, grid, seed)[0], grid, say, tasks))
            crossed.append(np.zeros((len(weights), self.encodings_[-1].shape[1])))
            for fold in folds:
                crossed[-1][fold.held_out] = inputs[fold.held_out] @ self._outputs(
                    fold.columns[0], grid, say, tasks
                )
        return np.hstack(crossed)

    def _as_task(self, values: np.ndarray, weights: np.ndarray) -> tuple[Column, bool]:
        """Also whether it is continuous. Its classes are then bins, each named by its mean."""
        kind = pd.api.types.infer_dtype(values) if self.target_type == "auto" else self.target_type
        if kind not in ("continuous", "floating", "mixed-integer-float"):
            return as_column("y", values), False
        numbers = pd.to_numeric(pd.Series(values)).to_numpy(float, na_value=np.nan)
        known = ~np.isnan(numbers) & (weights > 0)
        if np.isinf(numbers).any():
            raise ValueError("y contains infinity")
        if not known.any() or (kind != "continuous" and not np.any(numbers[known] % 1)):
            return as_column("y", values), False
        edges = np.quantile(numbers[known], LEVELS, weights=weights[known], method="inverted_cdf")
        codes = np.full(len(numbers), -1)
        codes[known] = np.unique(np.searchsorted(edges, numbers[known]), return_inverse=True)[1]
        means = np.bincount(codes[known], (weights * numbers)[known]) / np.bincount(
            codes[known], weights[known]
        )
        return Column(codes, means), True

    def _outputs(
        self, column: mixtures.Mixtures, grid: mixtures.Settings, say: np.ndarray, tasks: list[Column]
    ) -> np.ndarray:
        evidence, prior = mixtures.chosen_evidence(column, grid, say)[:-1], class_prior(column.tally)
        shift, outputs = np.exp(log_probabilities(prior, evidence, column.tally.side)) - prior, []
        for index, (task, classes) in enumerate(zip(tasks, self.classes_, strict=True)):
            own = evidence[:, column.tally.side == index]
            if classes is None:
                outputs.append(shift[:, column.tally.side == index] @ task.classes[:, None])
            else:
                outputs.append(own if len(classes) > 2 else own[:, -1:] - own[:, :1])
        return np.hstack(outputs)
