"""Encoders that know their counts: P(u|x) ∝ q(u)·exp(t·Σ n(x,y,z)·log d(y|u,z)).

Each value has a β of its own, in proportion to the labels seen with it. At t = 1 this is EM for a mixture
of multinomials. A prediction is the value's own counts plus s samples of what its clusters predict.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ibjax.estimators._encoders import Tally
from ibjax.estimators._naive_bayes import TaskRows, class_prior, log_probabilities
from ibjax.tables.kernel import softmax_with_norm

CLUSTERS = np.array([4, 8, 16])
TEMPERATURES = np.array([0.35, 0.6, 1.0])
SHRINKAGES = np.array([0.05, 0.25, 0.5, 1, 2, 4, 8, 16, 40, 100, 400, 1e4])
POWERS = np.array([1, 0.75, 0.5, 0.3])
"""On the evidence of several columns together, which naive Bayes overstates where they repeat each other."""
N_STARTS, N_STEPS = 4, 40
PSEUDO_SAMPLES = 2.0
"""Of p(y|z), in each decoder."""
SHARP_LOSS = 2.0
"""The nats of held-out loss, over all of a task's labels, that cut a setting's say by the factor e."""


class Settings(NamedTuple):
    n_clusters: np.ndarray
    temperature: np.ndarray = TEMPERATURES
    shrinkage: np.ndarray = SHRINKAGES
    power: np.ndarray = POWERS[:1]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self))


def cells_a_row(grid: Settings, n_classes: int) -> int:
    """The numbers that a fit holds for each value."""
    return int(
        len(grid.temperature) * max(N_STARTS * grid.n_clusters.max(), len(grid.n_clusters) * n_classes)
    )


class Mixtures(NamedTuple):
    """Of one column."""

    tally: Tally
    predictions: np.ndarray
    """[clusters, temperatures, X, K]: the mean over the starts of Σ_u P(u|x)·d(y|u,z)."""
    encoders: list[np.ndarray]
    """For each number of clusters, [temperatures, U, distinct rows]: those of the first start."""
    row: np.ndarray
    """[X]: each value's distinct row."""

    def evidence(
        self, setting: tuple[int, int], shrinkage: np.ndarray, rows: np.ndarray | slice
    ) -> np.ndarray:
        """[S, rows, K]: log p(y|x,z) / p(y|z) at each shrinkage; 0 for a value with no labels."""
        counts, strength = self.tally.counts[rows], shrinkage[:, None, None]
        chances = counts + strength * self.predictions[setting][rows]
        chances /= (self.tally.side_totals(counts) + strength) * np.maximum(class_prior(self.tally), 1e-300)
        return np.log(np.maximum(chances, 1e-300)) * (
            counts.any(1, keepdims=True) & (class_prior(self.tally) > 0)
        )


def fit_mixtures(tally: Tally, weights: np.ndarray, grid: Settings, seed: int) -> Mixtures:
    """`weights` [K] is what a label counts for in the encoders."""
    # Equal rows are encoded alike, and a column of many rare values has few distinct ones.
    counts, row, repeats = np.unique(tally.counts, axis=0, return_inverse=True, return_counts=True)
    repeats, prior, rng = repeats * counts.any(1), class_prior(tally), np.random.default_rng(seed)
    exponents, totals = (counts * weights).T, counts * repeats[:, None]
    heat, predictions, encoders = np.repeat(grid.temperature, N_STARTS)[:, None, None], [], []

    def decoded(pooled: np.ndarray) -> np.ndarray:
        return (pooled + PSEUDO_SAMPLES * prior) / (tally.side_totals(pooled) + PSEUDO_SAMPLES)

    for limit in grid.n_clusters:
        width = min(limit, np.count_nonzero(repeats))
        chance = np.sqrt(counts.sum(1)) * repeats
        seeds = counts[[rng.choice(len(counts), width, False, chance / chance.sum()) for _ in heat]]
        decoder = decoded(PSEUDO_SAMPLES * seeds / np.maximum(tally.side_totals(seeds), 1e-300))
        share = np.ones((len(heat), width, 1))
        for _ in range(N_STEPS):
            scores = (heat * np.log(decoder + 1e-300)).reshape(-1, len(prior)) @ exponents
            encoder: Any = softmax_with_norm(scores.reshape(len(heat), width, -1) + np.log(share))[0]
            decoder = decoded((encoder.reshape(-1, len(counts)) @ totals).reshape(decoder.shape))
            share = encoder @ repeats[:, None] + 1e-9
        mean = (encoder.transpose(0, 2, 1) @ decoder).reshape(-1, N_STARTS, *counts.shape).mean(1)
        predictions.append(mean[:, row.ravel()])
        encoders.append(encoder[::N_STARTS])
    return Mixtures(tally, np.array(predictions), encoders, row.ravel())


def fit_columns(samples: TaskRows, grid: Settings, seed: int) -> list[Mixtures]:
    weights = (samples.task_weights * len(samples.task_weights))[samples.task]
    return [fit_mixtures(tally, weights, grid, seed) for tally in samples.tallies()]


class Fold(NamedTuple):
    held_out: np.ndarray
    columns: list[Mixtures]


def fit_folds(samples: TaskRows, splits: Sequence, grid: Settings, seed: int) -> Iterator[Fold]:
    for train, held_out in splits:
        if (part := samples.take(train)).labels.sum():
            yield Fold(held_out, fit_columns(part, grid, seed))


def held_out_losses(samples: TaskRows, fold: Fold, grid: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Each task's summed log-loss in nats, [*grid.shape, tasks]; and its number of labels."""
    codes, labels = samples.take(fold.held_out).distinct()
    prior, starts = class_prior(fold.columns[0].tally), np.flatnonzero(np.diff(samples.task, prepend=-1))
    # A class that the training part lacks costs every setting the same, without bound.
    labels, losses = labels * (prior > 0), np.zeros((*grid.shape, len(starts)))
    for setting in np.ndindex(grid.shape[:2]):
        parts = zip(fold.columns, codes, strict=True)
        total = sum(column.evidence(setting, grid.shrinkage, rows) for column, rows in parts)  # type: ignore[arg-type]
        for index, power in enumerate(grid.power):
            log_chances = log_probabilities(prior, power * total, samples.task)
            losses[setting][:, index] = -np.add.reduceat((labels * log_chances).sum(1), starts, axis=-1)
    return losses, np.add.reduceat(labels.sum(0), starts)


def cross_validate(samples: TaskRows, folds: Iterable[Fold], grid: Settings) -> tuple[np.ndarray, np.ndarray]:
    """`held_out_losses`, summed over the folds."""
    n_tasks = len(samples.task_weights)
    losses, counts = np.zeros((*grid.shape, n_tasks)), np.zeros(n_tasks)
    for fold in folds:
        more_losses, more_counts = held_out_losses(samples, fold, grid)
        losses, counts = losses + more_losses, counts + more_counts
    return losses, counts


def say_of(losses: np.ndarray) -> np.ndarray:
    """[*grid.shape, tasks]: the weight of each setting. Those that nearly tie share it, which is steadier."""
    say = np.exp((losses.min((0, 1, 2, 3)) - losses) / SHARP_LOSS)
    say[say < 0.01] = 0
    return say / say.sum((0, 1, 2, 3))


def chosen_evidence(column: Mixtures, grid: Settings, say: np.ndarray) -> np.ndarray:
    """[X + 1, K], with a last row of zeros for an unseen value."""
    weights = (say * grid.power[:, None]).sum(3)[..., column.tally.side]
    evidence = np.zeros(column.tally.counts.shape)
    for setting in np.ndindex(grid.shape[:2]):
        if (used := weights[setting].any(1)).any():
            parts = column.evidence(setting, grid.shrinkage[used], slice(None))  # type: ignore[arg-type]
            evidence += np.einsum("sxk,sk->xk", parts, weights[setting][used])
    return np.pad(evidence, [(0, 1), (0, 0)])
