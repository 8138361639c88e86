"""Fitting encoders for prediction: a good start, then a fixed number of steps of the direct rule.

A classifier gains nothing from the last digits of a fixed point, and these steps, in NumPy, compile nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax, xlogy

from ibjax.tables.kernel import softmax_with_norm

MAX_CELLS = 2**28
"""2 GiB in float64, of which a fit holds several."""
CANDIDATES = 8
"""Rows tried for each seed: about the 2 + ln(clusters) of scikit-learn's k-means++, at 400 clusters."""
FLOOR = 1e-18
"""The least mass in a logarithm. A cluster with no more is empty, and stays so."""
BLUR = 1e-3
"""A cluster that lacks a label could never take a row that has it, so the start is a little soft."""


class Tally(NamedTuple):
    """A table whose columns are the pairs (y, z) that occur, in order of z."""

    counts: np.ndarray
    """[X, K]."""
    side: np.ndarray
    """[K]: each column's z."""

    def table(self) -> np.ndarray:
        """[X, Y, Z], padded with zeros."""
        label = np.arange(len(self.side)) - np.searchsorted(self.side, self.side)
        check_size(len(self.counts), (label.max() + 1) * (self.side.max() + 1))
        table = np.zeros((len(self.counts), label.max() + 1, self.side.max() + 1))
        table[:, label, self.side] = self.counts
        return table

    def prior(self) -> np.ndarray:
        """[K]: p(y|z)."""
        return self.decoder(self.counts.sum(0))

    def decoder(self, counts: np.ndarray) -> np.ndarray:
        """p(y|z) of each row of counts [..., K]; zeros for a z that it lacks."""
        return counts / np.maximum(by_side(counts, self.side)[..., self.side], 1e-300)

    def risk(self, counts: np.ndarray) -> float:
        """H(Y|row,Z) of rows of counts [rows, K], in nats."""
        return float(-xlogy(counts, self.decoder(counts)).sum() / counts.sum())


def by_side(values: np.ndarray, side: np.ndarray, reduction: np.ufunc = np.add) -> np.ndarray:
    """[..., Z] from [..., K]: the sum, or another reduction, over the columns of each z."""
    return reduction.reduceat(values, side.searchsorted(np.arange(side[-1] + 1)), axis=-1)


def one_hot(codes: np.ndarray) -> Any:
    """Sparse [n, codes]; a code of −1 gives an empty row."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), codes.max() + 1))


def check_size(n_rows: int, cells_a_row: int) -> None:
    if n_rows * cells_a_row > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} inputs, each with {cells_a_row:,} numbers for its classes or its clusters, pass the "
            f"limit of {MAX_CELLS:,} cells; drop rare inputs, lower n_clusters, or look for an identifier"
        )


def seed_clusters(tally: Tally, n_clusters: int, seed: int) -> np.ndarray:
    """[X]: each row's first cluster, by greedy k-means++ under the divergence between rows' p(y|x,z)."""
    mass, rng = tally.counts.sum(1), np.random.default_rng(seed)
    if np.count_nonzero(mass) <= n_clusters:
        return np.maximum(np.cumsum(mass > 0) - 1, 0)
    rows = tally.counts / np.where(mass > 0, mass, 1)[:, None]
    # Drawn towards the prior, a seed is at a finite distance from every row.
    seeds = np.log(tally.decoder(0.9 * rows + 0.1 * tally.counts.sum(0) / mass.sum() + 1e-30))
    rows, seeds, own = (part.astype(np.float32) for part in (rows, seeds, (rows * seeds).sum(1)))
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


def refine(tally: Tally, cluster: np.ndarray, n_clusters: int, lams: np.ndarray, n_steps: int) -> np.ndarray:
    """[L, X, U]: the encoder at each λ [L], by `ibjax.step`'s direct rule from hard clusters [X]."""
    check_size(len(cluster), len(lams) * n_clusters)
    counts, prior = (tally.counts / tally.counts.sum()).astype(np.float32), tally.prior().clip(FLOOR)
    rows, lams, is_hard = counts.T / counts.sum(1).clip(FLOOR), lams[:, None, None], lams == 1
    start = cluster == (clusters := np.arange(n_clusters)[:, None])
    encoder: Any = np.float32(start + BLUR * (lams < 1) * (start.mean(1, keepdims=True) - start))
    for _ in range(n_steps):
        joint = (encoder @ counts).astype(float).clip(FLOOR)
        mass = by_side(joint, tally.side)[..., tally.side]
        # Dividing by p(y|z) changes no encoder, and keeps the logits small enough for float32.
        logits = np.float32(np.log(mass) + lams / (1 - lams).clip(1e-9) * np.log(joint / mass / prior)) @ rows
        logits[joint.max(2) <= FLOOR] = -np.inf
        encoder = softmax_with_norm(logits)[0]
        encoder[is_hard] = logits[is_hard].argmax(1, keepdims=True) == clusters
    return np.where(lams > 0.5, encoder, clusters == 0).mT


def reencode(tally: Tally, encoder: np.ndarray, lam: float, prior: np.ndarray) -> np.ndarray:
    """[X, U]: one step from `encoder` on another tally, so that its clusters keep their places.

    A row that the tally lacks gets `prior`. A trace of p(y|z) in each decoder keeps its logarithm finite.
    """
    rows = tally.counts / np.maximum(tally.counts.sum(1, keepdims=True), 1e-300)
    decoder = tally.decoder(encoder.T @ tally.counts + 1e-3 * tally.prior() + 1e-30)
    with np.errstate(divide="ignore"):
        return softmax(lam / max(1 - lam, 1e-9) * rows @ np.log(decoder).T + np.log(prior), axis=1)


class Compression:
    """An encoder of a column's evidence [X, K], and that evidence as it is read back from P(u|x).

    The clusters are few and hard where that leaves a mean squared error within `tolerance`. Otherwise there
    are `limit` of them, with half the values' variance, and log P(u|x) is linear in the evidence. It then
    loses nothing once the clusters outnumber the classes.
    """

    def __init__(self, evidence: np.ndarray, tally: Tally, limit: int, tolerance: float) -> None:
        mass = tally.counts.sum(1) / tally.counts.sum()
        points, root = evidence - mass @ evidence, np.sqrt(mass)[:, None]
        self.centres, distance = 0 * points[:1], (points**2).sum(1)
        # k-means, grown from the value that is served worst.
        for _ in range(limit - 1):
            if mass @ distance > tolerance:
                centres = np.vstack([self.centres, points[np.argmax(mass * distance)]])
                members = one_hot(cdist(points, centres).argmin(1)).T * mass
                self.centres = (members @ points)[(total := members.sum(1)) > 0] / total[total > 0, None]
                distance = cdist(points, self.centres, "sqeuclidean").min(1)
        is_soft = mass @ distance > tolerance
        self.width = (mass @ points**2).sum() / 2 if is_soft else 1e-12
        self.centres = self.centres[np.argsort(-mass @ self._soft_nearest(points), kind="stable")]
        self.prior = mass @ self._soft_nearest(points)
        self.encoder = self.encode(evidence, tally)
        read = np.hstack([self.encoder, is_soft * points @ (self.centres - self.centres[0]).T])
        self.evidence = (root > 0) * read @ np.linalg.lstsq(root * read, root * evidence, 1e-9)[0]

    def encode(self, evidence: np.ndarray, tally: Tally) -> np.ndarray:
        """[X, U], of the column's evidence on any samples. A value that they lack gets the prior q(u)."""
        points = evidence - np.average(evidence, 0, mass := tally.counts.sum(1))
        return np.where(mass[:, None] > 0, self._soft_nearest(points), self.prior)

    def _soft_nearest(self, points: np.ndarray) -> np.ndarray:
        return softmax(-cdist(points, self.centres, "sqeuclidean") / self.width, axis=1)


def by_falling_mass(encoder: np.ndarray, row_mass: np.ndarray) -> np.ndarray:
    """In float64, with rows that sum to one. A row of no mass gets the prior q(u)."""
    encoder = encoder[:, np.argsort(-row_mass @ encoder, kind="stable")].astype(float)
    encoder = np.where(row_mass[:, None] > 0, encoder, row_mass @ encoder)
    return encoder / encoder.sum(1, keepdims=True)
