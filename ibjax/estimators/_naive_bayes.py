"""Naive Bayes for several tasks over compressed inputs. Its K columns are the tasks' classes, end to end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from ibjax.estimators._encoders import Encoders, Tally, one_hot, refine, seed_clusters

N_STEPS = 100


class Samples(NamedTuple):
    inputs: list[Any]
    """For each group of columns, one-hot and sparse [n, X]."""
    labels: Any
    """Sparse [n, K], with a one for each label that is not missing."""
    task: np.ndarray
    """[K]: each class's task."""
    task_weights: np.ndarray

    @classmethod
    def of(cls, inputs: Sequence[np.ndarray], labels: Sequence[np.ndarray], weights: np.ndarray) -> "Samples":
        """From the codes [n] of each group and of each task."""
        groups, tasks = ([one_hot(codes, codes.max() + 1) for codes in part] for part in (inputs, labels))
        task = np.repeat(np.arange(len(tasks)), [classes.shape[1] for classes in tasks])
        return cls(groups, sparse.hstack(tasks, format="csr"), task, weights)

    def take(self, rows: np.ndarray) -> "Samples":
        return self._replace(inputs=[group[rows] for group in self.inputs], labels=self.labels[rows])

    def tallies(self) -> list[Tally]:
        return [Tally((group.T @ self.labels).toarray(), self.task) for group in self.inputs]

    def label_weights(self) -> np.ndarray:
        """[K]: what one label weighs, so that a task keeps its weight when labels are missing."""
        sizes = np.bincount(self.task, self.labels.sum(0))
        return (self.task_weights / np.maximum(sizes, 1))[self.task]


def fit_encoders(samples: Samples, lams: np.ndarray, n_clusters: int, seed: int) -> list[Encoders]:
    """For each group, the encoder that all tasks share, at each λ."""
    weights, found = samples.label_weights(), []
    for tally in samples.tallies():
        weighed, width = tally._replace(counts=tally.counts * weights), min(n_clusters, len(tally.counts))
        cluster = seed_clusters(weighed, width, np.random.default_rng(seed))
        found.append(refine(weighed, cluster, width, lams, N_STEPS))
    return found


def class_prior(tally: Tally) -> np.ndarray:
    """[K]: p(y|task)."""
    totals = tally.counts.sum(0)
    return totals / np.maximum(tally.side_totals(totals), 1)


def evidence(tally: Tally, encoder: np.ndarray, smoothings: np.ndarray) -> np.ndarray:
    """[S, X, K]: log of Σ_u P(u|x)·d(y|u) / p(y), for each smoothing [S]; 0 for an x with no samples.

    The pseudo-counts go to each x, before it is encoded. So duplicate clusters change nothing, and with no
    compression this is Laplace's smoothing.
    """
    seen = tally.counts.any(1)[:, None]
    encoder = encoder.astype(float)
    pooled = encoder.T @ tally.counts + smoothings[:, None, None] * (encoder.T @ seen)
    likelihood = pooled / pooled.sum(1, keepdims=True)
    marginal = tally.side_totals(likelihood * class_prior(tally))
    ratio = np.divide(likelihood, marginal, out=np.ones_like(marginal), where=marginal > 0)
    return np.log(encoder @ ratio) * seen


def log_probabilities(prior: np.ndarray, total_evidence: np.ndarray, task: np.ndarray) -> np.ndarray:
    """[..., K]: log p(y | inputs, task). A class with no samples is all but impossible."""
    scores = total_evidence + np.log(np.maximum(prior, 1e-300))
    tasks = np.split(scores, np.flatnonzero(np.diff(task)) + 1, axis=-1)
    return np.concatenate([log_softmax(part, axis=-1) for part in tasks], axis=-1)


def cross_validate(
    samples: Samples, splits: Any, lams: np.ndarray, smoothings: np.ndarray, n_clusters: int, seed: int
) -> np.ndarray:
    """[L, S]: the weighted mean over tasks of the held-out log-loss in bits; NaN if nothing is held out."""
    losses, counts = np.zeros((len(lams), len(smoothings), len(samples.task))), np.zeros(len(samples.task))
    for rows in splits:
        train, held_out = map(samples.take, rows)
        if train.labels.sum(0) @ train.label_weights() > 0:
            encoders = fit_encoders(train, lams, n_clusters, seed)
            loss, count = _held_out_losses(train, held_out, encoders, smoothings)
            losses, counts = losses + loss, counts + count
    weights = (samples.task_weights / np.maximum(np.bincount(samples.task, counts), 1))[samples.task]
    return losses @ weights / (counts @ weights or np.nan)


def _held_out_losses(
    train: Samples, held_out: Samples, encoders: Sequence[Encoders], smoothings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The summed log-loss [L, S, K] of each class's held-out labels in bits, and how many there are [K]."""
    tallies = train.tallies()
    prior = class_prior(tallies[0])
    # A class that the training part lacks costs every setting the same, without bound.
    labels = held_out.labels.toarray() * (prior > 0)
    inputs = sparse.hstack(held_out.inputs, format="csr")
    losses = np.zeros((len(encoders[0].rate), len(smoothings), len(prior)))
    for point in range(len(losses)):
        parts = [
            evidence(tally, found.encoder[point], smoothings)
            for tally, found in zip(tallies, encoders, strict=True)
        ]
        for index, stacked in enumerate(np.concatenate(parts, axis=1)):
            losses[point, index] = -(labels * log_probabilities(prior, inputs @ stacked, train.task)).sum(0)
    return losses / np.log(2), labels.sum(0)


def merge_duplicates(encoder: np.ndarray, tally: Tally) -> np.ndarray:
    """Without its empty clusters, and with those that say the same joined."""
    joint = encoder.T @ tally.counts
    live = np.flatnonzero(joint.sum(1) > 1e-7 * joint.sum())
    roots = np.sqrt(joint[live] / joint[live].sum(1, keepdims=True))
    leaders, target = np.unique((roots @ roots.T > 1 - 1e-8).argmax(1), return_inverse=True)
    merged = encoder[:, live] @ one_hot(target, len(leaders))
    # A row too light to keep its own cluster alive must still sum to one.
    return merged + np.maximum(1 - merged.sum(1, keepdims=True), 0) * (np.arange(len(leaders)) == 0)
