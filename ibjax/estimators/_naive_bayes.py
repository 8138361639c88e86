"""Naive Bayes for several tasks, and its cross-validation. Its K columns are the tasks' classes, end to end.

A column's evidence is log p(y|x,z) / p(y|z). A grid lists the values to try of each setting: the number of
clusters, a second that shapes the encoder, and a smoothing.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ibjax.estimators._encoders import Tally, by_side, check_size, one_hot, refine, seed_clusters
from ibjax.labelled.coding import Factor, combinations
from ibjax.tables.kernel import softmax_with_norm

Grid = dict[str, np.ndarray]
MIXTURE_GRID = {
    "n_clusters": np.array([4, 8, 16]),
    "temperature": np.array([0.35, 0.6, 1.0]),
    "shrinkage": np.array([0.05, 0.25, 0.5, 1, 2, 4, 8, 16, 40, 100, 400, 1e4]),
}
N_STARTS, EM_STEPS, PSEUDO_SAMPLES = 4, 40, 2.0
"""The last are of p(y|z), in each decoder. All were tuned, with the grid, as the sharing study describes."""
SHARP_LOSS = 2.0
"""The nats of held-out loss, over all of a task's labels, that cut a setting's weight by the factor e."""
DIRECT_STEPS = 100
"""More than the word clusters take, since duplicate clusters must come close enough to be merged."""


class TaskRows(NamedTuple):
    inputs: list[Any]
    """For each group of columns, one-hot and sparse [n, X]."""
    labels: Any
    """Sparse [n, K], with the sample's weight for each label that is not missing."""
    task: np.ndarray
    """[K]: each class's task."""
    task_weights: np.ndarray
    smooth: Sequence[np.ndarray] = ()
    """For each group, [X]: how far a value's effect is expected to be like its neighbours', from 0 to 1."""

    @classmethod
    def of(cls, groups: list[Factor], tasks: list, weights: np.ndarray, task_weights: Any) -> "TaskRows":
        """From each task's labels [n, classes]. A value that only rows of no weight have stays unseen."""
        task = np.repeat(np.arange(len(tasks)), [own.shape[1] for own in tasks])
        labels = sparse.csr_array(sparse.hstack(tasks) * weights[:, None])
        return cls([one_hot(own.codes) for own in groups], labels, task, task_weights)

    def take(self, shares: np.ndarray, classes: Any = True) -> "TaskRows":
        """Those shares [n] of the rows, with only the labels of the classes marked."""
        rows = np.flatnonzero(shares)
        labels = sparse.csr_array(self.labels[rows] * shares[rows, None] * classes)
        return self._replace(inputs=[group[rows] for group in self.inputs], labels=labels)

    def tally(self, group: int) -> Tally:
        check_size(self.inputs[group].shape[1], len(self.task) * len(MIXTURE_GRID["shrinkage"]))
        return Tally((self.inputs[group].T @ self.labels).toarray(), self.task)

    def prior(self) -> np.ndarray:
        return Tally(self.labels.sum(0)[None], self.task).prior()

    def joint(self, group: int) -> Tally:
        """p(x, y, task), in which a task keeps its weight when labels are missing."""
        sizes = by_side(self.labels.sum(0), self.task)
        counts = self.tally(group).counts * (self.task_weights / np.where(sizes > 0, sizes, 1))[self.task]
        return Tally(counts / counts.sum(), self.task)


class Fold(NamedTuple):
    train: TaskRows
    held_out: TaskRows
    shares: np.ndarray
    """[2, n]: how much of each row is in either."""


def folds_of(code: Callable[[np.ndarray], TaskRows], splits: np.ndarray) -> list[Fold]:
    """The splits that have labels to train on. `code` gives all the rows, in bins fitted to those shares."""
    folds = []
    for shares in splits:
        train = (samples := code(shares[0])).take(shares[0])
        if train.prior() @ train.task_weights[train.task] and shares[1].any():
            # A class that the training part lacks costs every setting the same, without bound.
            folds.append(Fold(train, samples.take(shares[1], train.prior() > 0), shares))
    return folds


class Mixtures:
    """Encoders that know their counts: P(u|x) ∝ q(u)·exp(t·Σ n(x,y,z)·log d(y|u,z)).

    Each value has a β of its own, in proportion to the labels seen with it. At t = 1 this is EM for a mixture
    of multinomials. A prediction is the value's own counts plus s samples of what its clusters predict.
    """

    def __init__(self, samples: TaskRows, group: int, grid: Grid, seed: int) -> None:
        self.tally = tally = samples.tally(group)
        counts, self.row, repeats = _distinct_rows(tally.counts * samples.task_weights[samples.task])
        # Values with no labels take no part, unless there are no others.
        repeats = repeats * (counts.any(1) == counts.any())
        prior, rng = tally.prior(), np.random.default_rng(seed)
        temperature, found = np.repeat(grid["temperature"], N_STARTS)[:, None, None], {}
        totals, chance = one_hot(self.row).T @ tally.counts, np.sqrt(counts.sum(1) + 1e-300) * repeats
        # The steps run in float32, at twice the speed.
        exponents, narrow = counts.T.astype(np.float32), totals.astype(np.float32)
        for width in np.unique(widths := np.minimum(grid["n_clusters"], np.count_nonzero(repeats))):
            check_size(len(counts), len(temperature) * width)
            drawn = [rng.choice(len(counts), width, False, chance / chance.sum()) for _ in temperature]
            decoder, log_share = tally.decoder(tally.decoder(counts[drawn]) + prior), 0
            for _ in range(EM_STEPS if width > 1 else 1):
                scores = (temperature * np.log(decoder + 1e-300)).astype(np.float32) @ exponents
                encoder: Any = softmax_with_norm(scores + log_share)[0]
                decoder = tally.decoder(encoder @ narrow + PSEUDO_SAMPLES * prior)
                log_share = np.log(encoder @ repeats[:, None].astype(np.float32) + 1e-9)
            chances = encoder.mT @ tally.decoder(encoder @ totals + PSEUDO_SAMPLES * prior)
            found[width] = chances.reshape(-1, N_STARTS, *counts.shape).mean(1)
        self.shrinkage, self.predictions = grid["shrinkage"], [found[width] for width in widths]

    def evidence(self, setting: tuple, rows: Any = slice(None)) -> np.ndarray:
        """[shrinkages, rows, K]; 0 for a value with no labels."""
        counts, prior = self.tally.counts[rows], self.tally.prior()
        pooled = self.predictions[setting[0]][setting[1]][self.row[rows]]
        chances = self.tally.decoder(counts + self.shrinkage[:, None, None] * pooled)
        return np.log((chances + 1e-300) / (prior + 1e-300)) * counts.any(1, keepdims=True)

    def averaged_evidence(self, gains: np.ndarray) -> np.ndarray:
        """[X, K]: over the settings that nearly tie in `gains`, which is steadier than the best one's."""
        weights = np.exp((gains - gains.max((0, 1, 2))) / SHARP_LOSS)
        weights[weights < 0.01] = 0
        weights = (weights / weights.sum((0, 1, 2)))[..., None, self.tally.side]
        return np.sum([(self.evidence(at) * weights[at]).sum(0) for at in np.ndindex(gains.shape[:2])], 0)


class SharedTradeoff:
    """The bottleneck's own encoders, with one λ for all values and tasks."""

    def __init__(self, samples: TaskRows, group: int, grid: Grid, seed: int) -> None:
        self.tally, self.smoothing = samples.tally(group), grid["smoothing"]
        counts, self.row, repeats = _distinct_rows(samples.joint(group).counts)
        table = Tally(counts * repeats[:, None], samples.task)
        widths = grid["n_clusters"].clip(1, len(counts)).tolist()
        starts = {width: seed_clusters(table, width, seed) for width in set(widths)}
        found = {width: refine(table, own, width, grid["lam"], DIRECT_STEPS) for width, own in starts.items()}
        self.encoders = [found[width] for width in widths]

    def evidence(self, setting: tuple, rows: Any = slice(None)) -> np.ndarray:
        """[smoothings, rows, K]; 0 for a value with no labels.

        The pseudo-counts go to each x, before it is encoded. So duplicate clusters change nothing, and with
        no compression this is Laplace's smoothing.
        """
        (counts, side), seen = self.tally, self.tally.counts.any(1, keepdims=True)
        encoder = self.encoders[setting[0]][setting[1]][self.row].astype(float)
        pooled = encoder.T @ counts + self.smoothing[:, None, None] * (encoder.T @ seen)
        likelihood = pooled / pooled.sum(1, keepdims=True)
        marginal = by_side(likelihood * self.tally.prior(), side)[..., side]
        ratio = np.divide(likelihood, marginal, out=np.ones_like(marginal), where=marginal > 0)
        return np.log(encoder[rows] @ ratio) * counts[rows].any(1, keepdims=True)


def _distinct_rows(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Equal rows are encoded alike, and a column of many rare values has few distinct ones."""
    distinct, row, repeats = np.unique(counts, axis=0, return_inverse=True, return_counts=True)
    return distinct, row.ravel(), repeats


def log_probabilities(prior: np.ndarray, total_evidence: np.ndarray, task: np.ndarray) -> np.ndarray:
    """[..., K]: log p(y | inputs, task). A class with no samples is all but impossible."""
    scores = total_evidence + np.log(np.maximum(prior, 1e-300))
    scores -= by_side(scores, task, np.maximum)[..., task]
    return scores - np.log(by_side(np.exp(scores), task))[..., task]


def cross_validate(samples: TaskRows, folds: list[Fold], models: dict[int, list], grid: Grid) -> np.ndarray:
    """[*settings, tasks]: the held-out nats that some groups save. Each has a model of each fold."""
    gains = np.zeros((*map(len, grid.values()), len(samples.task)))
    for at, (train, held_out, _) in enumerate(folds):
        distinct, examples = combinations([held_out.inputs[group].indices for group in models])
        labels, prior = (one_hot(distinct).T @ held_out.labels).toarray(), train.prior()
        parts = [(own[at], held_out.inputs[group].indices[examples]) for group, own in models.items()]
        baseline = log_probabilities(prior, 0 * prior, samples.task)
        for setting in np.ndindex(gains.shape[:2]):
            total: Any = sum(model.evidence(setting, rows) for model, rows in parts)
            gains[setting] += (labels * (log_probabilities(prior, total, samples.task) - baseline)).sum(1)
    return by_side(gains, samples.task)


def fit_mixtures(samples: TaskRows, folds: list[Fold], group: int, grid: Grid, seed: int) -> tuple:
    """One group's models, of the folds and then of all samples; and their held-out gains."""
    models = [Mixtures(part, group, grid, seed) for part in (*(fold.train for fold in folds), samples)]
    return models, cross_validate(samples, folds, {group: models}, grid)
