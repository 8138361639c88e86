"""Encoders on the host, in float64, as sets of clusters whose figures add up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import rel_entr, xlogy

from ibjax.bottleneck.model.evaluation import joint_and_row_mass
from ibjax.numerics.safe import LN2
from ibjax.tables.base import Table


@dataclass(frozen=True)
class Clusters:
    encoder: np.ndarray  # [X, U]
    state: np.ndarray  # [Y, Z, U], q(y,z,u)
    row_mass: np.ndarray  # [X], p(x)

    @classmethod
    def of(cls, table: Table, encoder: np.ndarray) -> "Clusters":
        return cls(np.asarray(encoder, float), *joint_and_row_mass(table, encoder))

    def __len__(self) -> int:
        return self.encoder.shape[1]

    @property
    def mass(self) -> np.ndarray:
        return self.state.sum((0, 1))

    def scaled(self, factors: np.ndarray | float) -> "Clusters":
        return Clusters(self.encoder * factors, self.state * factors, self.row_mass)

    def take(self, which: np.ndarray) -> "Clusters":
        return Clusters(self.encoder[:, which], self.state[..., which], self.row_mass)

    def live(self) -> "Clusters":
        return self.take(self.mass > 0)

    def pooled(self, slot: np.ndarray, width: int) -> "Clusters":
        """Adds each cluster to the slot [U] named for it."""
        membership = np.eye(width)[slot]
        return Clusters(self.encoder @ membership, self.state @ membership, self.row_mass)

    def __add__(self, other: "Clusters") -> "Clusters":
        return Clusters(self.encoder + other.encoder, self.state + other.state, self.row_mass)

    def distances(self, other: "Clusters") -> np.ndarray:
        """[U, other's U]: squared Hellinger distances between the clusters' laws of (y, z)."""
        mine, theirs = (np.sqrt(part.state / part.mass).reshape(-1, len(part)) for part in (self, other))
        return 2 - 2 * mine.T @ theirs

    @cached_property
    def parts(self) -> "Parts":
        by_task, prior = self.state.sum(0), self.state.sum(-1, keepdims=True)
        tasks = rel_entr(by_task, prior.sum(0)).sum(0)
        rate = self.row_mass @ xlogy(self.encoder, self.encoder) - tasks
        return Parts(rate / LN2, (rel_entr(self.state, prior).sum((0, 1)) - tasks) / LN2)

    @property
    def rate(self) -> float:
        return float(self.parts.rate.sum())

    @property
    def relevance(self) -> float:
        return float(self.parts.relevance.sum())


@dataclass(frozen=True)
class Parts:
    """Each cluster's term [U] in the figures, in bits. It scales with the cluster's column of the encoder."""

    rate: np.ndarray
    relevance: np.ndarray
