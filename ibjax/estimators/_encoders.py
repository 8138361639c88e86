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

MAX_CELLS = 2**28
SHORT_TABLE = 128
CANDIDATES = 8
"""Rows tried for each seed."""
BLUR = 1e-3
"""A cluster that lacks a label could never take a row that has it, so the start is a little soft."""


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
    n_rows, side = len(cluster), tally.side
    label = np.arange(len(side)) - np.searchsorted(side, side)
    # A short table's steps cost less than compiling them, so it is padded more freely.
    n_sides = bucket(int(side.max()) + 1, 4 if n_rows <= SHORT_TABLE else 1)
    shape = (bucket(n_rows, 16), bucket(int(label.max()) + 1, 4), n_sides)
    table = np.zeros(shape, np.float32)
    table[:n_rows, label, side] = tally.counts / tally.counts.sum()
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


def by_falling_mass(encoder: np.ndarray, row_mass: np.ndarray) -> np.ndarray:
    """In float64, with rows that sum to one."""
    encoder = encoder[:, np.argsort(-row_mass @ encoder, kind="stable")].astype(float)
    return encoder / encoder.sum(1, keepdims=True)
