"""Predicting a sweep's next state, by a polynomial in log β through each cluster's last few log q."""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import overlaps, unit_roots
from ibjax.numerics import xp
from ibjax.numerics.safe import normalise, safe_log

DEPTH = 6
"""The points that count. The oldest only tests the polynomial through the others."""
LARGEST_MOVE = 1.0
"""In the log of an entry."""


class Predictor(NamedTuple):
    roots: Array
    """Of the state that it last took in."""
    differences: Array
    """[DEPTH − 1, Y, Z, U]: Newton's divided differences of log q, up to that state."""
    places: Array
    """[DEPTH]: log β of the point that is being solved, and of those before it; NaN where there were none."""

    @classmethod
    def blank(cls, state: Array) -> "Predictor":
        return cls(
            unit_roots(state), xp.stack([state] * (DEPTH - 1)), xp.full_like(state, np.nan, shape=DEPTH)
        )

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
