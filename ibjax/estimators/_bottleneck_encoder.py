"""Numeric columns from categorical ones, for any model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from ibjax.estimators._categorical import CategoricalEstimator, row_groups, shuffled_splits
from ibjax.estimators._encoders import one_hot
from ibjax.estimators._inputs import as_classes, as_seed
from ibjax.estimators._naive_bayes import MIXTURE_GRID, TaskRows, fit_mixtures, folds_of
from ibjax.labelled.bins import FEW_VALUES, bin_edges, binned, numbers_of
from ibjax.labelled.coding import Factor

LEVELS = ndtr(np.linspace(-2.25, 2.25, 10))
"""The quantiles at which a continuous target is cut, to cluster the values. Its tails get narrow bins."""
TILT = 1e-3
"""A continuous target is also a coin, tilted from fair by up to this. The coin's log-odds are then linear in
the mean of y, and its log-loss is the squared error, both to six digits."""
INNER_FOLDS = 3
"""Choose the settings within each training part of `fit_transform`; few, since their fits multiply."""
MOST_CLASS_CODES = 50
"""Every whole number from 0 or 1 up to so many may be a class, as letters or states are; more are scores."""
TARGET_TYPES = ("auto", "continuous", "binary", "multiclass")


@dataclass(eq=False, repr=False, kw_only=True)
class BottleneckEncoder(CategoricalEstimator):
    """Replaces each categorical column by what it says of the targets, like scikit-learn's `TargetEncoder`.

    A rare value borrows from the values that resemble it, in all tasks and classes together. For two
    classes the output is the shift in the log-odds of the second; for more, log p(y|x) / p(y) of each;
    and for a continuous target, its expected shift from the mean. An unseen value gives zeros.

    `fit_transform` encodes each row by a whole fit of its own on the other folds. So it differs from
    `fit(X, y).transform(X)`, which would leak the targets into the next model.

    Args:
        target_type: "auto" takes a task as continuous if it has fractions, or over 20 whole numbers (over
            50, if they are all from 0 or 1 up); or "continuous", "binary" or "multiclass" for all tasks.
        groups, task_weights, cv, random_state: as in `MultiTaskClassifier`.

    Attributes:
        classes_: for each task, its classes, or None if it is continuous.
        groups_, categories_, encodings_: each group's column positions, values [X] and outputs [X, outputs].

    >>> X, y = [["sun"], ["rain"]] * 10, ["walk", "read"] * 10
    >>> np.sign(BottleneckEncoder().fit(X, y).transform([["sun"], ["rain"], ["fog"]])).ravel().tolist()
    [1.0, -1.0, 0.0]
    """

    target_type: str = "auto"
    groups: Any = None
    task_weights: Any = None
    cv: Any = 5
    random_state: Any = None

    def transform(self, X: Any) -> np.ndarray:
        """[n, groups × outputs]."""
        parts = zip(self._codes(X), self.encodings_, strict=True)
        return np.hstack([np.pad(encoding, [(0, 1), (0, 0)])[codes] for codes, encoding in parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The column's name; the task's number if there are several; the class if it has over two."""
        names = self._group_names(input_features)
        endings = [
            f"_{task}" * (len(self.classes_) > 1) + ending
            for task, classes in enumerate(self.classes_)
            for ending in ([""] if classes is None or len(classes) < 3 else [f"_{name}" for name in classes])
        ]
        return np.array([name + end for name in names for end in endings], object)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, cross_fit: bool) -> np.ndarray:
        if self.target_type not in TARGET_TYPES:
            raise ValueError(f"target_type must be one of {TARGET_TYPES}, not {self.target_type!r}")
        _, coded, targets, weights = self._read(X, y, sample_weight)
        tasks, inputs = [self._as_task(target, weights) for target in targets], self._grouped(coded)
        first, seed = tasks[0], as_seed(self.random_state)
        strata = first if isinstance(first, Factor) else binned(first, bin_edges(first, LEVELS, weights))
        splits = self._splits(strata.codes, groups, seed, cross_fit)
        self.categories_ = [list(group.labels) for group in inputs]
        self.encodings_ = self._encodings(inputs, tasks, weights, splits, seed)
        self.classes_ = [task.labels if isinstance(task, Factor) else None for task in tasks]
        outputs = np.zeros((len(weights) * cross_fit, sum(own.shape[1] for own in self.encodings_)))
        for train, held_out in splits if cross_fit else ():
            inner = shuffled_splits(INNER_FOLDS, np.where(train, row_groups(groups, len(train)), -1), seed)
            parts = zip(self._encodings(inputs, tasks, weights * train, inner, seed), inputs, strict=True)
            outputs[held_out > 0] = np.hstack([own[group.codes[held_out > 0]] for own, group in parts])
        return outputs

    def _as_task(self, values: Any, weights: np.ndarray) -> Factor | np.ndarray:
        """Its classes; or if it is continuous, its numbers [n] with NaN for a missing one."""
        plain, is_declared = values.astype(object), self.target_type == "continuous"
        numbers = numbers_of(pd.to_numeric(plain).astype(float) if is_declared else plain)
        if numbers is None or self.target_type in ("binary", "multiclass"):
            return as_classes(values)
        if np.isinf(numbers).any():
            raise ValueError("y contains infinity")
        seen = np.unique(numbers[~np.isnan(numbers) & (weights > 0)])
        are_codes = seen[0] in (0, 1) and np.ptp(seen) == len(seen) - 1
        are_few = len(seen) <= (MOST_CLASS_CODES if are_codes else FEW_VALUES)
        are_classes = not np.any(seen % 1) and (are_few or values.dtype == "category")
        return as_classes(values) if are_classes and not is_declared else numbers

    def _encodings(self, inputs: list[Factor], tasks: list, weights: Any, splits: Any, seed: int) -> list:
        """Each group's outputs [X, outputs]. Rows of no weight have no say in anything."""
        labels, bins, units = [], [], np.ones(len(tasks))
        for at, task in enumerate(tasks):
            if isinstance(task, Factor):
                labels.append(one_hot(task.codes))
                continue
            known = (weights > 0) & ~np.isnan(task)
            deviation = np.where(known, task - np.mean(task[known]) if known.any() else 0, 0)
            units[at] = (abs(deviation).max() or 1) / (4 * TILT)
            tilts = np.outer(deviation / (4 * units[at]), [-1, 1])
            labels.append(sparse.csr_array(known[:, None] / 2 + tilts))
            bins.append(one_hot(binned(task, bin_edges(task, LEVELS, weights)).codes))
        # The bins cluster the values, and the coins are only predicted.
        given, coins = self._weights(len(tasks)), np.array([not isinstance(own, Factor) for own in tasks])
        samples = TaskRows.of(inputs, labels + bins, weights, np.r_[given * ~coins, given[coins]])
        folds, found = folds_of(lambda _: samples, splits), []
        for group in range(len(inputs)):
            (*_, model), gains = fit_mixtures(samples, folds, group, MIXTURE_GRID, seed)
            # A squared error has no scale on which to nearly tie, so the least one wins.
            gains[..., np.flatnonzero(coins)] *= 1e30
            evidence = model.averaged_evidence(gains)
            parts = (evidence[:, samples.task == at] * unit for at, unit in enumerate(units))
            found.append(np.hstack([own if own.shape[1] > 2 else own[:, -1:] - own[:, :1] for own in parts]))
        return found
