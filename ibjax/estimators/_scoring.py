"""Scoring several tasks whose labels may be missing."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from ibjax.estimators._inputs import as_classes, as_columns, as_weights

LEAST_CHANCE = 2.0**-50
"""About the precision of a probability in float64, where scikit-learn's `log_loss` clips too."""


def neg_log_loss(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Minus the tasks' mean log-loss in bits: a scorer, as in `GridSearchCV(..., scoring=neg_log_loss)`.

    A missing label is skipped, and one that `fit` never saw costs 50 bits. The tasks weigh the same. Under
    metadata routing it requests `sample_weight`; `set_score_request` returns a scorer with another request.

    >>> from ibjax.estimators import MultiTaskClassifier
    >>> X, y = [["a"]] * 4, [["p", 0], ["q", 1], ["p", None], ["q", None]]
    >>> round(neg_log_loss(MultiTaskClassifier().fit(X, y), X, y), 6)
    -1.0
    """
    tasks = by_task(estimator.predict_proba(X))
    truth, weights = true_classes(estimator, y, len(tasks[0]), sample_weight)
    rows = np.arange(truth.shape[1])
    chances = [own[rows, codes] * (codes >= 0) for own, codes in zip(tasks, truth, strict=True)]
    return mean_over_tasks(np.log2(np.maximum(chances, LEAST_CHANCE)), weights)


def _routed(scorer: Any = None, *, sample_weight: bool | str | None) -> Any:
    """With the methods by which scikit-learn's routing knows a scorer."""
    scorer, request = scorer or partial(neg_log_loss), MetadataRequest(owner="neg_log_loss")
    request.score.add_request(param="sample_weight", alias=sample_weight)
    scorer.get_metadata_routing, scorer.set_score_request = partial(get_routing_for_object, request), _routed
    # Without routing, a search with several scorers asks this of each.
    scorer._accept_sample_weight = partial(bool, True)
    return scorer


_routed(neg_log_loss, sample_weight=True)


def by_task(value: Any) -> list:
    """A classifier's probabilities or classes, as a list even if y was [n]."""
    return value if isinstance(value, list) else [value]


def true_classes(estimator: Any, y: Any, n_samples: int, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """[tasks, n] each: a label's place in `classes_`, or −1; and its weight, which is 0 if it is missing."""
    tasks, classes = list(map(as_classes, as_columns("y", y, n_samples))), by_task(estimator.classes_)
    if len(tasks) != len(classes):
        raise ValueError(f"y has {len(tasks)} columns, but it had {len(classes)} in fit")
    truth = np.array([task.codes_in(names.tolist()) for task, names in zip(tasks, classes, strict=True)])
    return truth, np.array([task.codes >= 0 for task in tasks]) * as_weights(sample_weight, n_samples)


def mean_over_tasks(scores: np.ndarray, weights: np.ndarray, task_weights: Any = 1) -> float:
    """Of scores [tasks, n]. A task with no label is left out."""
    totals = weights.sum(1)
    if not (task_weights := task_weights * (totals > 0)).any():
        raise ValueError("y has no label to score")
    return float(np.average((scores * weights).sum(1) / np.maximum(totals, 1e-300), weights=task_weights))
