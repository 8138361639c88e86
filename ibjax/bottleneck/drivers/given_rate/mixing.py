"""Mixing two encoders so that they meet a goal, with as few clusters as that takes.

Side by side, scaled by 1 − w and w, their figures mix linearly. Clusters that both have are then merged.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import brentq

from ibjax.bottleneck.drivers.given_rate.clusters import Clusters
from ibjax.bottleneck.drivers.given_rate.goal import Goal

MERGE_DISTANCES = (np.inf, 1e-2, 1e-4, 1e-7, 1e-11, -np.inf)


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
    parts, size = clusters.parts, clusters.encoder.max(0)
    limited, score = (parts.rate, parts.relevance) if goal.on_rate else (parts.relevance, -parts.rate)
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
