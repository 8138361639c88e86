"""Scoring several tasks whose labels may be missing."""

from typing import Any

import numpy as np

from ibjax.estimators._inputs import as_weights
from ibjax.estimators._labels import as_labels

LEAST_CHANCE = 2.0**-50


def neg_log_loss(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Minus the tasks' mean log-loss in bits: a scorer, as in `GridSearchCV(..., scoring=neg_log_loss)`.

    A missing label is skipped, and one that `fit` never saw costs 50 bits. The tasks weigh the same.

    >>> from ibjax.estimators import MultiTaskClassifier
    >>> X, y = [["a"]] * 4, [["p", 0], ["q", 1], ["p", None], ["q", None]]
    >>> round(neg_log_loss(MultiTaskClassifier().fit(X, y), X, y), 6)
    -1.0
    """
    chances, classes = estimator.predict_proba(X), estimator.classes_
    if not isinstance(chances, list):
        chances, classes = [chances], [classes]
    tasks, _ = as_labels("y", y, len(chances[0]), allow_missing=True)
    if len(tasks) != len(chances):
        raise ValueError(f"y has {len(tasks)} columns, but it had {len(chances)} in fit")
    weights, means = as_weights(sample_weight, len(chances[0])), []
    for task, own, names in zip(tasks, chances, classes, strict=True):
        place = {name: index for index, name in enumerate(names.tolist())}
        if len(rows := np.flatnonzero((task.codes >= 0) & (weights > 0))):
            columns = np.array([place.get(name, -1) for name in task.classes.tolist()])[task.codes[rows]]
            chance = np.where(columns < 0, 0, own[rows, columns])
            means.append(np.average(np.log2(np.maximum(chance, LEAST_CHANCE)), weights=weights[rows]))
    if not means:
        raise ValueError("y has no label to score")
    return float(np.mean(means))
