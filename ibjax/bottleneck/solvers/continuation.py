"""What one point of a sweep hands to the next: its state, a predictor of it, and its best candidates.

On a fine grid, such as the colour model's, the last two each save about a third of the time.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import is_repeated, nearest_distance, overlaps, unit_roots
from ibjax.bottleneck.model.rule import DirectRule, count_live
from ibjax.bottleneck.pricing.price import REFINING_STEPS, SAME_PEAK, SMALL_BATCH
from ibjax.bottleneck.pricing.starts import batch_parts
from ibjax.fixed_point.ascent import Ascent
from ibjax.numerics import xp
from ibjax.numerics.safe import normalise, safe_log

FINE_GRID = 32
"""Fewer points than this lie too far apart to learn more from the last one than its state."""
DEPTH = 6
"""The points that the predictor uses. The oldest only tests the polynomial through the others."""
LARGEST_MOVE = 1.0
"""In the log of an entry: no further than a Newton step may go."""
PEAKS, LIGHTEST = 12, 4
"""So many of the best candidates go on, and of the lightest clusters: a long step can lose one of those."""
FULL_STRIDE, LEAST_STEPS = 0.05, 8
"""Candidates take all their steps over this change of log(β − 1), and at least so many at each point."""


class Predictor(NamedTuple):
    """A polynomial in log β through each cluster's last few log q."""

    roots: Array
    """Of the state that it last took in."""
    differences: Array
    """[DEPTH − 1, Y, Z, U]: Newton's divided differences of log q, up to that state."""
    places: Array
    """[DEPTH]: log β of the point that is being solved, and of those before it; NaN where there were none."""

    @classmethod
    def blank(cls, state: Array) -> "Predictor":
        differences = xp.zeros_like(state, shape=(DEPTH - 1, *state.shape))
        return cls(unit_roots(state), differences, xp.full_like(state, np.nan, shape=DEPTH))

    def resized(self, width: int) -> "Predictor":
        return Predictor(xp.resized(self.roots, width), xp.resized(self.differences, width), self.places)

    def onward(self, state: Array, beta: Array) -> tuple[Array, "Predictor"]:
        """From the state that has just been found: the one to expect at `beta`."""
        # Clusters change their order, so each takes the past of the one that it is most like.
        roots, found = unit_roots(state), [safe_log(state)]
        older = self.differences.take(xp.argmax(overlaps(self.roots, roots)), -1)
        for order in range(DEPTH - 1):
            found.append((found[-1] - older[order]) * (1 / (self.places[0] - self.places[order + 1])))
        differences, place = xp.stack(found), xp.log(beta)
        terms = differences[1:] * (place - self.places[:-1]).cumprod()[:, None, None, None]
        # A cluster takes terms for as long as they shrink. After a merge or a split they do not.
        sizes = xp.sum(state[None] * terms**2, (1, 2), True)
        move = xp.sum(xp.where((sizes[1:] < sizes[:-1]).cumprod(0) > 0, terms[:-1], 0), 0)
        expected = normalise(state * xp.exp(xp.clip(move, -LARGEST_MOVE, LARGEST_MOVE)))
        return expected, Predictor(roots, differences[:-1], xp.concatenate([place[None], self.places[:-1]]))


class WarmCandidates(NamedTuple):
    """Those that one pricing hands to the next, so that along a sweep their ascents add up."""

    shapes: Array
    """[Y, Z, S]; zeros at first."""
    beta: Array

    @classmethod
    def of(cls, rule: DirectRule, state: Array, candidates: Ascent) -> "WarmCandidates":
        """`candidates` come by falling promise."""
        shapes, value = candidates.best[..., :SMALL_BATCH], candidates.value[:SMALL_BATCH]
        away = rule.beta * nearest_distance(unit_roots(state), shapes)
        promise = xp.where(away > SAME_PEAK, value / away, -np.inf)
        best = xp.argsort(-promise)[: 2 * PEAKS]
        best = best[xp.argsort(is_repeated(shapes[..., best], promise[best], SAME_PEAK / rule.beta))[:PEAKS]]
        lightest = state[..., xp.maximum(count_live(state) - 1 - xp.arange(LIGHTEST, state), 0)]
        return cls(xp.concatenate([shapes[..., best], normalise(lightest, (0, 1))], -1), rule.beta)

    def steps_to(self, beta: Array) -> Array:
        """How many steps refine the candidates at `beta`."""
        share = abs(xp.log((beta - 1) / (self.beta - 1))) / FULL_STRIDE
        return xp.maximum((xp.where(share < 1, share, 1) * REFINING_STEPS).astype(np.int32), LEAST_STEPS)


class WarmStart(NamedTuple):
    state: Array
    """[Y, Z, U]; zeros at first."""
    is_trivial: Array = xp.FALSE
    """Whether the constant encoder was best at a larger β, and so is best here."""
    predictor: Predictor | None = None
    candidates: WarmCandidates | None = None

    @classmethod
    def blank(cls, n_rows: int, state: Array, n_points: int) -> "WarmStart":
        if n_points < FINE_GRID:
            return cls(state)
        candidates = WarmCandidates(xp.resized(state, PEAKS + LIGHTEST), xp.ones_like(state, shape=()))
        # On a short table every row's candidate is refined anyway.
        is_screened = sum(batch_parts(n_rows, 1)) > SMALL_BATCH
        return cls(state, xp.FALSE, Predictor.blank(state[..., :1]), candidates if is_screened else None)
