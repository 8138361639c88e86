"""Naive Bayes for several tasks, and its cross-validation. Its K columns are the tasks' classes, end to end.

A column's evidence is log p(y|x,z) / p(y|z). A grid lists the values to try of each setting: the number of
clusters, a second that shapes the encoder, a smoothing, and perhaps a power on all the columns' evidence.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ibjax.estimators._encoders import Tally, by_side, check_size, one_hot, refine, seed_clusters
from ibjax.labelled.coding import combinations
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

    def take(self, rows: np.ndarray) -> "TaskRows":
        return self._replace(inputs=[group[rows] for group in self.inputs], labels=self.labels[rows])

    def tallies(self) -> list[Tally]:
        return [Tally((group.T @ self.labels).toarray(), self.task) for group in self.inputs]

    def label_weights(self) -> np.ndarray:
        """[K]: what one label weighs, so that a task keeps its weight when labels are missing."""
        sizes = by_side(self.labels.sum(0), self.task)
        return (self.task_weights / np.where(sizes > 0, sizes, 1))[self.task]


class Mixtures:
    """Encoders that know their counts: P(u|x) ∝ q(u)·exp(t·Σ n(x,y,z)·log d(y|u,z)).

    Each value has a β of its own, in proportion to the labels seen with it. At t = 1 this is EM for a mixture
    of multinomials. A prediction is the value's own counts plus s samples of what its clusters predict.
    """

    def __init__(self, tally: Tally, samples: TaskRows, grid: Grid, seed: int) -> None:
        self.tally, self.shrinkage, self.encoders, self.predictions = tally, grid["shrinkage"], [], []
        counts, self.row, repeats = _distinct_rows(tally.counts)
        repeats, prior, rng = repeats * counts.any(1), tally.prior(), np.random.default_rng(seed)
        exponents = (counts * samples.task_weights[samples.task] * len(samples.task_weights)).T
        temperature = np.repeat(grid["temperature"], N_STARTS)[:, None, None]
        totals, chance = counts * repeats[:, None], np.sqrt(counts.sum(1)) * repeats
        for width in np.minimum(grid["n_clusters"], np.count_nonzero(repeats)):
            check_size(len(counts), len(temperature) * width)
            drawn = [rng.choice(len(counts), width, False, chance / chance.sum()) for _ in temperature]
            decoder, share = tally.decoder(tally.decoder(counts[drawn]) + prior), np.ones((1, width, 1))
            for _ in range(EM_STEPS):
                scores = (temperature * np.log(decoder + 1e-300)).reshape(-1, len(prior)) @ exponents
                encoder: Any = softmax_with_norm(scores.reshape(len(drawn), width, -1) + np.log(share))[0]
                pooled = (encoder.reshape(-1, len(counts)) @ totals).reshape(decoder.shape)
                decoder = tally.decoder(pooled + PSEUDO_SAMPLES * prior)
                share = encoder @ repeats[:, None] + 1e-9
            encoder = encoder.transpose(0, 2, 1)
            self.encoders.append(encoder[::N_STARTS])
            self.predictions.append((encoder @ decoder).reshape(-1, N_STARTS, *counts.shape).mean(1))

    def evidence(self, setting: tuple, rows: Any = slice(None)) -> np.ndarray:
        """[shrinkages, rows, K]; 0 for a value with no labels."""
        counts, prior = self.tally.counts[rows], self.tally.prior()
        pooled = self.predictions[setting[0]][setting[1]][self.row[rows]]
        chances = self.tally.decoder(counts + self.shrinkage[:, None, None] * pooled)
        return np.log((chances + 1e-300) / (prior + 1e-300)) * counts.any(1, keepdims=True)

    def averaged_evidence(self, losses: np.ndarray, powers: Any = 1) -> np.ndarray:
        """[X, K]: over the settings that nearly tie in `losses`, which is steadier than the best one's."""
        losses = losses.reshape(*losses.shape[:3], -1, losses.shape[-1])
        weights = np.exp((losses.min((0, 1, 2, 3)) - losses) / SHARP_LOSS)
        weights[weights < 0.01] = 0
        weights = (weights * np.reshape(powers, (-1, 1))).sum(3) / weights.sum((0, 1, 2, 3))
        weights = weights[..., None, self.tally.side]
        return np.sum([(self.evidence(at) * weights[at]).sum(0) for at in np.ndindex(losses.shape[:2])], 0)


class SharedTradeoff:
    """The bottleneck's own encoders, with one λ for all values and tasks."""

    def __init__(self, tally: Tally, samples: TaskRows, grid: Grid, seed: int) -> None:
        self.tally, self.smoothing = tally, grid["smoothing"]
        counts, self.row, repeats = _distinct_rows(tally.counts * samples.label_weights())
        table = Tally(counts * repeats[:, None], tally.side)
        widths = np.minimum(grid["n_clusters"], len(counts)).tolist()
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


def fit_folds(fit: Callable, samples: TaskRows, splits: list) -> Iterator[tuple[np.ndarray, list]]:
    """For each split with labels to train on: the rows held out, and a model of each column."""
    for train, held_out in splits:
        if (part := samples.take(train)).labels.sum(0) @ part.label_weights():
            yield held_out, [fit(tally, part) for tally in part.tallies()]


def cross_validate(samples: TaskRows, folds: Iterable, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each task's summed held-out log-loss in nats, [*settings, tasks]; and its number of labels."""
    shape, powers = [len(values) for values in grid.values()], grid.get("power", [1])
    losses, counts = np.zeros((*shape[:3], len(powers), len(samples.task))), np.zeros(len(samples.task))
    for rows, columns in folds:
        held_out, prior = samples.take(rows), columns[0].tally.prior()
        distinct, examples = combinations(codes := [group.indices for group in held_out.inputs])
        # A class that the training part lacks costs every setting the same, without bound.
        labels = (one_hot(distinct).T @ held_out.labels).toarray() * (prior > 0)
        counts += labels.sum(0)
        for setting in np.ndindex(*shape[:2]):
            total: Any = sum(
                own.evidence(setting, x[examples]) for own, x in zip(columns, codes, strict=True)
            )
            for at, power in enumerate(powers):
                log_chances = log_probabilities(prior, power * total, samples.task)
                losses[setting][:, at] -= (labels * log_chances).sum(1)
    return by_side(losses.reshape(*shape, -1), samples.task), by_side(counts, samples.task)
