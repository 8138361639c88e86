"""Fitting encoders for prediction: a good start, then a fixed number of steps of the direct rule.

A classifier gains nothing from the last digits of a fixed point, and this compiles in a fraction of the time.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from scipy import sparse
from scipy.special import xlogy

from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.solvers.blahut_arimoto import step
from ibjax.estimators._inputs import bucket, padded
from ibjax.tables.kernel import softmax_with_norm

MAX_CELLS = 2**28
SHORT_TABLE = 128
CANDIDATES = 8
"""Rows tried for each seed."""
BLUR = 1e-3
"""A cluster that lacks a label could never take a row that has it, so the start is a little soft."""
LEAST_PSEUDO = 1e-3


class Tally(NamedTuple):
    """A table whose columns are the pairs (y, z) that occur, in order of z."""

    counts: np.ndarray
    """[X, K]."""
    side: np.ndarray
    """[K]: each column's z."""

    def side_totals(self, values: np.ndarray) -> np.ndarray:
        """[..., K]: in each column, the sum over the columns of its z."""
        starts = np.flatnonzero(np.diff(self.side, prepend=-1))
        return np.add.reduceat(values, starts, axis=-1)[..., self.side]

    def table(self) -> np.ndarray:
        """[X, Y, Z], padded with zeros."""
        label = np.arange(len(self.side)) - np.searchsorted(self.side, self.side)
        table = np.zeros((len(self.counts), label.max() + 1, self.side.max() + 1))
        table[:, label, self.side] = self.counts
        return table

    def log_decoder(self, counts: np.ndarray) -> np.ndarray:
        """log p(y|z) of each row of counts [..., K]."""
        counts = counts + 1e-30
        return np.log(counts / self.side_totals(counts))

    def risk(self, counts: np.ndarray) -> float:
        """H(Y|row,Z) of rows of counts [rows, K], in nats."""
        return float(-xlogy(counts, np.exp(self.log_decoder(counts))).sum() / counts.sum())


class Encoders(NamedTuple):
    encoder: np.ndarray
    """[L, X, U]."""
    rate: np.ndarray
    relevance: np.ndarray


def one_hot(codes: np.ndarray, width: int) -> Any:
    """Sparse [n, width]; a code of −1 gives an empty row."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), width))


def check_size(n_rows: int, side: np.ndarray, encoder_cells: int) -> None:
    """`encoder_cells` is how many numbers the encoders hold for one row."""
    n_columns = int(np.bincount(side).max() * (side.max() + 1))
    if n_rows * max(n_columns, encoder_cells) > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} inputs, each with {n_columns:,} classes and {encoder_cells:,} of encoder, pass the "
            f"limit of {MAX_CELLS:,} cells; drop rare inputs, lower n_clusters, or look for an identifier"
        )


def seed_clusters(tally: Tally, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """[X]: each row's first cluster, by greedy k-means++ under the divergence between rows' p(y|x,z)."""
    mass = tally.counts.sum(1)
    if np.count_nonzero(mass) <= n_clusters:
        return np.maximum(np.cumsum(mass > 0) - 1, 0)
    rows = tally.counts / np.where(mass > 0, mass, 1)[:, None]
    # Drawn towards the prior, a seed is at a finite distance from every row.
    seeds = tally.log_decoder(0.9 * rows + 0.1 * tally.counts.sum(0) / mass.sum())
    own = (rows * seeds).sum(1)
    rows, seeds, own = (part.astype(np.float32) for part in (rows, seeds, own))
    cluster, distance, chance = np.zeros(len(mass), int), np.full(len(mass), np.inf, np.float32), mass
    for index in range(n_clusters):
        drawn = rng.choice(len(mass), CANDIDATES, p=chance / chance.sum())
        distances = np.minimum(distance, own - seeds[drawn] @ rows.T)
        nearer = distances[np.argmin(distances @ mass)]
        cluster[nearer < distance] = index
        distance, chance = nearer, mass * np.maximum(nearer, 0)
        if not chance.any():
            break
    return cluster


def refine(tally: Tally, cluster: np.ndarray, n_clusters: int, lams: np.ndarray, n_steps: int) -> Encoders:
    """The encoders at each λ [L], side by side, from hard clusters [X]. An empty row gets the prior q(u)."""
    table = tally.table() / tally.counts.sum()
    n_rows, n_labels, n_sides = table.shape
    # A short table's steps cost less than compiling them, so it is padded more freely.
    shape = (bucket(n_rows, 16), bucket(n_labels, 4), bucket(n_sides, 4 if n_rows <= SHORT_TABLE else 1))
    table = padded(table.astype(np.float32), *shape)
    start = np.zeros((shape[0], bucket(n_clusters, 16)), np.float32)
    start[np.arange(shape[0]), padded(cluster, shape[0])] = 1
    encoder, rate, relevance = jax.device_get(_refine(table, start, lams.astype(np.float32), n_steps))
    return Encoders(encoder[:, :n_rows, :n_clusters], rate.astype(float), relevance.astype(float))


@jax.jit
def _refine(table: Array, start: Array, lams: Array, n_steps: Array) -> tuple[Array, Array, Array]:
    problem = Problem.from_joint(table)

    def at(lam: Array) -> tuple[Array, Array, Array]:
        blur = BLUR * (lam < 1).astype(start.dtype)
        first = (1 - blur) * start + blur * start.mean(0, keepdims=True)
        encoder = lax.fori_loop(0, n_steps, lambda _, encoder: step(problem, encoder, lam), first)
        figures = evaluate(problem, encoder)
        return encoder, figures.rate, figures.relevance

    return jax.vmap(at)(lams)


def encoded_anew(
    tally: Tally, encoder: np.ndarray, exponents: np.ndarray, prior: np.ndarray, pseudo: float = LEAST_PSEUDO
) -> np.ndarray:
    """[X, U]: one step from `encoder` on another tally, so that its clusters keep their places.

    `exponents` [X, K] weigh each log d(y|u,z), which gets `pseudo` samples of p(y|z). A row that the tally
    lacks gets `prior`.
    """
    pooled = encoder.T @ tally.counts
    decoder = tally.log_decoder(pooled + pseudo * np.exp(tally.log_decoder(pooled.sum(0))))
    with np.errstate(divide="ignore"):
        moved, _ = softmax_with_norm(exponents @ decoder.T + np.log(prior))  # type: ignore[arg-type]
    return np.where(tally.counts.any(1, keepdims=True), moved, prior)


def by_falling_mass(encoder: np.ndarray, row_mass: np.ndarray) -> np.ndarray:
    """In float64, with rows that sum to one."""
    encoder = encoder[:, np.argsort(-row_mass @ encoder, kind="stable")].astype(float)
    return encoder / encoder.sum(1, keepdims=True)
