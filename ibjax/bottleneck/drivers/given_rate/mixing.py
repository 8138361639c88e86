"""Mixing two encoders so that they meet a goal, with as few clusters as that takes.

Side by side, scaled by 1 − w and w, their figures mix linearly. Clusters that both have are then merged.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import brentq
from scipy.special import rel_entr, xlogy

from ibjax.bottleneck.drivers.given_rate.bracket import Goal
from ibjax.bottleneck.model.evaluation import joint_and_row_mass
from ibjax.bottleneck.model.merging import overlaps, unit_roots
from ibjax.numerics.safe import LN2
from ibjax.tables.base import Table

MERGE_DISTANCES = (np.inf, 1e-2, 1e-4, 1e-7, 1e-11, -np.inf)
"""Clusters of the two encoders that are closer than each of these in turn are tried as one."""


@dataclass(frozen=True)
class Clusters:
    """An encoder on the host, in float64, as a set of clusters whose figures add up."""

    encoder: np.ndarray  # [X, U]
    state: Any  # [Y, Z, U], q(y,z,u)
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

    def live(self) -> "Clusters":
        return Clusters(self.encoder[:, self.mass > 0], self.state[..., self.mass > 0], self.row_mass)

    def pooled(self, slot: np.ndarray, width: int) -> "Clusters":
        """Adds each cluster to the slot [U] named for it."""
        membership = np.eye(width)[slot]
        return Clusters(self.encoder @ membership, self.state @ membership, self.row_mass)

    def __add__(self, other: "Clusters") -> "Clusters":
        return Clusters(self.encoder + other.encoder, self.state + other.state, self.row_mass)

    def distances(self, other: "Clusters") -> np.ndarray:
        """[U, other's U]: squared Hellinger distances between the clusters' laws of (y, z)."""
        return np.asarray(2 - 2 * overlaps(unit_roots(self.state), unit_roots(other.state)))

    @cached_property
    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's [U] in the rate and in the relevance. It scales with its column of the encoder."""
        by_task, prior = self.state.sum(0), self.state.sum(-1, keepdims=True)
        tasks = rel_entr(by_task, prior.sum(0)).sum(0)
        rate = self.row_mass @ xlogy(self.encoder, self.encoder) - tasks
        return rate / LN2, (rel_entr(self.state, prior).sum((0, 1)) - tasks) / LN2

    @property
    def rate(self) -> float:
        return float(self.terms[0].sum())

    @property
    def relevance(self) -> float:
        return float(self.terms[1].sum())


def mixtures(low: Clusters, high: Clusters, goal: Goal) -> Iterator[Clusters]:
    """Mixtures as near to the goal as each can come, by rising number of clusters. The last merges none."""
    distances = low.distances(high)
    plans = {}
    for limit in MERGE_DISTANCES:
        for host, guest, apart in ((high, low, distances), (low, high, distances.T)):
            stays = apart.min(1) > limit
            slot = np.where(stays, len(host) + np.cumsum(stays) - 1, apart.argmin(1))
            plans[len(host) + int(stays.sum()), host is low] = host, guest, slot
    for (width, _), (host, guest, slot) in sorted(plans.items()):
        yield _meet(host.pooled(np.arange(len(host)), width), guest.pooled(slot, width), goal).live()


def _meet(first: Clusters, second: Clusters, goal: Goal) -> Clusters:
    if goal.room(first) * goal.room(second) >= 0:
        return min(first, second, key=lambda end: abs(goal.room(end)))

    def mix(weight: float) -> Clusters:
        return first.scaled(1 - weight) + second.scaled(weight)

    return mix(brentq(lambda weight: goal.room(mix(weight)), 0, 1, xtol=1e-17, maxiter=200, disp=False))


def independent(clusters: Clusters, goal: Goal) -> Clusters:
    """At most X + 1 of the clusters, rescaled so that the limited figure stays and the other is no worse.

    This is Carathéodory's construction: each linear dependence among the clusters removes one.
    """
    (rate, relevance), size = clusters.terms, clusters.encoder.max(0)
    limited, score = (rate, relevance) if goal.on_rate else (relevance, -rate)
    kept = np.vstack([clusters.encoder[clusters.row_mass > 0], limited]) / size
    free, weights = null_space(np.linalg.qr(kept, mode="r"), rcond=1e-14), size.copy()
    while free.shape[1]:
        move = free[:, 0] if free[:, 0] @ (score / size) >= 0 else -free[:, 0]
        reach = np.divide(weights, -move, out=np.full(len(move), np.inf), where=move < 0)
        gone = reach.argmin()
        weights = np.maximum(weights + reach[gone] * move, 0)
        pivot = np.abs(free[gone]).argmax()
        free = np.delete(free - np.outer(free[:, pivot], free[gone] / free[gone, pivot]), pivot, axis=1)
        weights[gone] = free[gone] = 0
    return clusters.scaled(weights / size).live()
