"""The probes that one search hands to the next, so that along a sweep their climbs add up."""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import outranks, overlaps, unit_roots
from ibjax.bottleneck.model.rule import DirectRule, count_live
from ibjax.bottleneck.pricing.price import FINAL_STEPS, HOME, SMALL_BATCH, Probes, distance_to
from ibjax.bottleneck.pricing.starts import probe_counts
from ibjax.numerics import xp
from ibjax.numerics.safe import normalise

PEAKS, LIGHTEST = 12, 4
"""So many of the best probes go on, and of the lightest clusters: a long step can lose one that is needed."""
FULL_STRIDE, LEAST_STEPS = 0.05, 8
"""The probes take all their steps over this change of log(β − 1), and at least so many at each point."""


class CarriedCandidates(NamedTuple):
    shapes: Array
    """[Y, Z, S]; zeros at first."""
    beta: Array
    """Of the search that they come from."""

    @classmethod
    def blank(cls, shape: tuple[int, int, int], dtype: np.dtype) -> "CarriedCandidates | None":
        """None for a table so short that each of its rows climbs to the end anyway."""
        if sum(probe_counts(shape[0], 1)) <= SMALL_BATCH:
            return None
        return cls(np.zeros((*shape[1:], PEAKS + LIGHTEST), dtype), np.ones((), dtype))  # type: ignore[arg-type]

    @classmethod
    def of(cls, rule: DirectRule, state: Array, probes: Probes) -> "CarriedCandidates":
        """`probes` come by falling promise."""
        probes = Probes(*(part[..., :SMALL_BATCH] for part in probes))
        away = rule.beta * distance_to(unit_roots(state), probes.shape)
        promise = xp.where(away > HOME, probes.value / away, -np.inf)
        best = xp.argsort(-promise)[: 2 * PEAKS]
        roots = unit_roots(probes.shape[..., best])
        is_copy = xp.any((rule.beta * (2 - 2 * overlaps(roots, roots)) < HOME) & outranks(promise[best]), 0)
        peaks = probes.shape[..., best[xp.argsort(is_copy)[:PEAKS]]]
        lightest = state[..., xp.maximum(count_live(state) - 1 - xp.arange(LIGHTEST, state), 0)]
        return cls(xp.concatenate([peaks, normalise(lightest, (0, 1))], -1), rule.beta)

    def steps_to(self, beta: Array) -> Array:
        """How many steps the finalists take at `beta`."""
        share = abs(xp.log((beta - 1) / (self.beta - 1))) / FULL_STRIDE
        return xp.maximum((xp.where(share < 1, share, 1) * FINAL_STEPS).astype(np.int32), LEAST_STEPS)
