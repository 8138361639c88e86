"""Naive Bayes for several tasks over compressed inputs. Its K columns are the tasks' classes, end to end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ibjax.estimators._encoders import SHORT_TABLE, Encoders, Tally, one_hot, refine, seed_clusters
from ibjax.labelled.coding import combinations

N_STEPS = 100


class TaskRows(NamedTuple):
    inputs: list[Any]
    """For each group of columns, one-hot and sparse [n, X]."""
    labels: Any
    """Sparse [n, K], with the sample's weight for each label that is not missing."""
    task: np.ndarray
    """[K]: each class's task."""
    task_weights: np.ndarray

    @classmethod
    def of(
        cls,
        inputs: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        task_weights: np.ndarray,
        weights: np.ndarray,
    ) -> "TaskRows":
        """From the codes [n] of each group and of each task."""
        groups, tasks = ([one_hot(codes, codes.max() + 1) for codes in part] for part in (inputs, labels))
        task = np.repeat(np.arange(len(tasks)), [classes.shape[1] for classes in tasks])
        return cls(groups, sparse.csr_array(sparse.hstack(tasks) * weights[:, None]), task, task_weights)

    def take(self, rows: np.ndarray) -> "TaskRows":
        return self._replace(inputs=[group[rows] for group in self.inputs], labels=self.labels[rows])

    def distinct(self) -> tuple[list[np.ndarray], np.ndarray]:
        """Each group's codes in the distinct rows of inputs, and those rows' counts of labels [rows, K]."""
        codes = [group.indices for group in self.inputs]
        row, examples = combinations(codes)
        return [own[examples] for own in codes], (one_hot(row, len(examples)).T @ self.labels).toarray()

    def tallies(self) -> list[Tally]:
        return [Tally((group.T @ self.labels).toarray(), self.task) for group in self.inputs]

    def label_weights(self) -> np.ndarray:
        """[K]: what one label weighs, so that a task keeps its weight when labels are missing."""
        sizes = np.bincount(self.task, self.labels.sum(0))
        return (self.task_weights / np.where(sizes > 0, sizes, 1))[self.task]


class Grid(NamedTuple):
    """The settings to choose from."""

    n_clusters: np.ndarray
    lam: np.ndarray
    smoothing: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self))


def fit_encoders(samples: TaskRows, limits: np.ndarray, lams: np.ndarray, seed: int) -> list[list[Encoders]]:
    """For each limit on clusters and each group, the encoder that all tasks share, at each λ."""
    weights = samples.label_weights()
    by_group = [
        _fit_group(tally._replace(counts=tally.counts * weights), limits, lams, seed)
        for tally in samples.tallies()
    ]
    return list(map(list, zip(*by_group, strict=True)))


def _fit_group(tally: Tally, limits: np.ndarray, lams: np.ndarray, seed: int) -> list[Encoders]:
    row: Any = slice(None)
    if len(tally.counts) > SHORT_TABLE:
        # Equal rows are encoded alike, and a column of many rare values has few distinct ones.
        distinct, inverse, repeats = np.unique(tally.counts, axis=0, return_inverse=True, return_counts=True)
        tally, row = tally._replace(counts=distinct * repeats[:, None]), inverse.ravel()
    widths, found = np.minimum(limits, len(tally.counts)).tolist(), {}
    for width in set(widths):
        sweep = refine(tally, seed_clusters(tally, width, np.random.default_rng(seed)), width, lams, N_STEPS)
        found[width] = sweep._replace(encoder=sweep.encoder[:, row])
    return [found[width] for width in widths]


def class_prior(tally: Tally) -> np.ndarray:
    """[K]: p(y|task)."""
    totals = tally.counts.sum(0)
    return totals / np.maximum(tally.side_totals(totals), 1e-300)


def evidence(tally: Tally, encoder: np.ndarray, smoothings: np.ndarray) -> np.ndarray:
    """[S, X, K]: log of Σ_u P(u|x)·d(y|u) / p(y), for each smoothing [S]; 0 for an x with no samples.

    The pseudo-counts go to each x, before it is encoded. So duplicate clusters change nothing, and with no
    compression this is Laplace's smoothing.
    """
    seen = tally.counts.sum(1, keepdims=True) > 0
    encoder = encoder.astype(float)
    pooled = encoder.T @ tally.counts + smoothings[:, None, None] * (encoder.T @ seen)
    likelihood = pooled / pooled.sum(1, keepdims=True)
    marginal = tally.side_totals(likelihood * class_prior(tally))
    ratio = np.divide(likelihood, marginal, out=np.ones_like(marginal), where=marginal > 0)
    return np.log(encoder @ ratio) * seen


def log_probabilities(prior: np.ndarray, total_evidence: np.ndarray, task: np.ndarray) -> np.ndarray:
    """[..., K]: log p(y | inputs, task). A class with no samples is all but impossible."""
    scores = total_evidence + np.log(np.maximum(prior, 1e-300))
    starts = np.flatnonzero(np.diff(task, prepend=-1))
    scores -= np.maximum.reduceat(scores, starts, axis=-1)[..., task]
    return scores - np.log(np.add.reduceat(np.exp(scores), starts, axis=-1))[..., task]


def cross_validate(samples: TaskRows, splits: Any, grid: Grid, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each task's summed held-out log-loss in nats, [*grid.shape, tasks]; and its number of labels."""
    losses, counts = np.zeros((*grid.shape, len(samples.task))), np.zeros(len(samples.task))
    for rows in splits:
        train, held_out = map(samples.take, rows)
        if not train.labels.sum(0) @ train.label_weights():
            continue
        tallies, inputs = train.tallies(), sparse.hstack(held_out.inputs, format="csr")
        prior = class_prior(tallies[0])
        # A class that the training part lacks costs every setting the same, without bound.
        labels = held_out.labels.toarray() * (prior > 0)
        counts += labels.sum(0)
        sweeps = fit_encoders(train, grid.n_clusters, grid.lam, seed)
        for limit, point in np.ndindex(grid.shape[:2]):
            groups = zip(tallies, sweeps[limit], strict=True)
            parts = [evidence(tally, sweep.encoder[point], grid.smoothing) for tally, sweep in groups]
            for index, stacked in enumerate(np.concatenate(parts, axis=1)):
                log_chances = log_probabilities(prior, inputs @ stacked, train.task)
                losses[limit, point, index] -= (labels * log_chances).sum(0)
    starts = np.flatnonzero(np.diff(samples.task, prepend=-1))
    return np.add.reduceat(losses, starts, axis=-1), np.add.reduceat(counts, starts)


def merge_duplicates(encoder: np.ndarray, tally: Tally) -> np.ndarray:
    """Without its empty clusters, and with those that say the same joined."""
    joint = encoder.T @ tally.counts
    live = np.flatnonzero(joint.sum(1) > 1e-7 * joint.sum())
    roots = np.sqrt(joint[live] / joint[live].sum(1, keepdims=True))
    leaders, target = np.unique((roots @ roots.T > 1 - 1e-8).argmax(1), return_inverse=True)
    merged = encoder[:, live] @ one_hot(target, len(leaders))
    # A row too light to keep its own cluster alive must still sum to one.
    return merged + np.maximum(1 - merged.sum(1, keepdims=True), 0) * (np.arange(len(leaders)) == 0)
