"""Numeric columns from categorical ones, for any model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.base import TransformerMixin

from ibjax.estimators._categorical import CategoricalEstimator
from ibjax.estimators._inputs import as_classes
from ibjax.estimators._naive_bayes import MIXTURE_GRID, Mixtures, cross_validate, fit_folds, log_probabilities
from ibjax.labelled.coding import Factor

LEVELS = ndtr(np.linspace(-2.25, 2.25, 10))
"""The quantiles at which a continuous target is cut. Narrow bins in the tails keep the mean."""
TARGET_TYPES = ("auto", "continuous", "binary", "multiclass")


@dataclass(eq=False, repr=False, kw_only=True)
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

    target_type: str = "auto"
    groups: Any = None
    task_weights: Any = None
    cv: Any = 5
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BottleneckEncoder":
        """From categories [n, columns] and targets [n] or [n, tasks], which may be missing (None or NaN)."""
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and encode each row from the other folds. A row that no fold holds out gets zeros."""
        return self._fit(X, y, sample_weight)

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

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> np.ndarray:
        if self.target_type not in TARGET_TYPES:
            raise ValueError(f"target_type must be one of {TARGET_TYPES}, not {self.target_type!r}")
        samples, tasks, splits, seed = self._read(X, y, sample_weight, self._as_task)
        self.classes_ = [None if isinstance(task.labels, tuple) else task.labels for task in tasks]
        fit, self.encodings_, crossed = partial(Mixtures, grid=MIXTURE_GRID, seed=seed), [], []
        for inputs, tally in zip(samples.inputs, samples.tallies(), strict=True):
            own = samples._replace(inputs=[inputs])
            losses, _ = cross_validate(own, folds := list(fit_folds(fit, own, splits)), MIXTURE_GRID)
            self.encodings_.append(self._outputs(fit(tally, own), losses, tasks))
            crossed.append(np.zeros((inputs.shape[0], self.encodings_[-1].shape[1])))
            for held_out, (model,) in folds:
                crossed[-1][held_out] = inputs[held_out] @ self._outputs(model, losses, tasks)
        return np.hstack(crossed)

    def _as_task(self, values: Any, weights: np.ndarray) -> Factor:
        """A continuous target's labels are a tuple: the means of its bins."""
        kind = (
            pd.api.types.infer_dtype(values.astype(object))
            if self.target_type == "auto"
            else self.target_type
        )
        if kind not in ("continuous", "floating", "mixed-integer-float"):
            return as_classes(values)
        numbers = pd.to_numeric(values.astype(object)).to_numpy(float, na_value=np.nan)
        known = ~np.isnan(numbers) & (weights > 0)
        if np.isinf(numbers).any():
            raise ValueError("y contains infinity")
        if not known.any() or (kind != "continuous" and not np.any(numbers[known] % 1)):
            return as_classes(values)
        edges = np.quantile(numbers[known], LEVELS, weights=weights[known], method="inverted_cdf")
        codes = np.full(len(numbers), -1)
        codes[known] = np.unique(np.searchsorted(edges, numbers[known]), return_inverse=True)[1]
        totals, masses = (np.bincount(codes[known], part[known]) for part in (weights * numbers, weights))
        return Factor(codes, tuple(totals / masses))

    def _outputs(self, model: Mixtures, losses: np.ndarray, tasks: list[Factor]) -> np.ndarray:
        evidence, prior, side = model.averaged_evidence(losses), model.tally.prior(), model.tally.side
        shift, outputs = np.exp(log_probabilities(prior, evidence, side)) - prior, []
        for index, (task, classes) in enumerate(zip(tasks, self.classes_, strict=True)):
            own = evidence[:, side == index]
            if classes is None:
                outputs.append(shift[:, side == index] @ np.array(task.labels)[:, None])
            else:
                outputs.append(own if len(classes) > 2 else own[:, -1:] - own[:, :1])
        return np.hstack(outputs)
