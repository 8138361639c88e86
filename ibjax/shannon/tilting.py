"""Tilting a softmax against a cost: by a given slope, or by the slope that meets a target.

Meeting the target inside each step, and not by a search around the solver, reaches the inside of a
straight stretch of the curve, where one slope has many solutions.
"""

import math
from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.numerics import flow, xp
from ibjax.numerics.safe import epsilon, floor, safe_divide, safe_log
from ibjax.tables.kernel import softmax_with_norm

AT_SLOPE, AT_COST, AT_RATE = range(3)
MAX_TRIALS = 100


def slope_range(dtype: np.dtype) -> tuple[float, float]:
    """The slopes that stand for zero and for infinity, with costs in [0, 1]."""
    return epsilon(dtype), 1 / floor(dtype)


class Tilted(NamedTuple):
    encoder: Array
    slope: Array
    binds: Array
    """Whether a target sets the slope, which then moves with the logits."""
    mean_log_norm: Array
    cost: Array
    deviation: Array
    """Each cost less its row's mean."""
    variance: Array

    @property
    def rate(self) -> Array:
        """The mean divergence of the encoder from exp(logits), in nats."""
        return -self.mean_log_norm - self.slope * self.cost

    def slope_change(self, covariance: Array | float) -> Array:
        """The change of slope that undoes a change of the logits with this covariance with the cost."""
        return xp.where(self.binds, safe_divide(covariance, self.variance), 0)


class CostGoal(NamedTuple):
    """What is minimised is rate + slope·cost, in nats."""

    mass: Array
    """[rows]."""
    excess: Array
    """[rows, U]: the cost over its row's least, in [0, 1]."""
    allowed: Array
    kind: Array
    value: Array
    """The slope, the most mean excess, or the most rate."""
    guess: Array
    """A slope near the one that is sought."""
    found: Array | None = None
    """The slope itself, once it is known. A second search would differ from the first by rounding."""

    def tilt(self, logits: Array) -> Tilted:
        lowest, highest = slope_range(logits.dtype)
        fixed, fixed_logits = xp.stop_gradient((self, logits))
        found = fixed._search(fixed_logits) if fixed.found is None else fixed.found
        binds = (self.kind != AT_SLOPE) & (found > 2 * lowest) & (found < highest / 2)
        # In units of the slope that was found, the derivative of the miss is of moderate size.
        factor = flow.root(lambda factor: self._miss(self._at(logits, factor * found))[0], 0 * found + 1)
        given = xp.where(self.value < highest, self.value, highest)
        slope = xp.where(self.kind == AT_SLOPE, given, found * xp.where(binds, factor, 1))
        return self._at(logits, slope)._replace(binds=binds)

    def merit(self, tilted: Tilted) -> Array:
        """The dual function, which a step never lowers: minus the least objective, cost or rate."""
        by_rate = self.kind == AT_RATE
        scaled = (tilted.mean_log_norm + self.value) * self.guess / xp.where(by_rate, tilted.slope, 1)
        return xp.where(
            by_rate,
            scaled,
            tilted.mean_log_norm + xp.where(self.kind == AT_COST, tilted.slope * self.value, 0),
        )

    def _at(self, logits: Array, slope: Array) -> Tilted:
        endless = slope >= slope_range(logits.dtype)[1] / 2
        penalty = slope * xp.where(endless, xp.stop_gradient(self.excess), self.excess)
        encoder, log_norm = softmax_with_norm(xp.where(self.allowed, logits - penalty, -np.inf))
        row_cost = (encoder * self.excess).sum(1)
        deviation = self.excess - row_cost[:, None]
        spread = (encoder * deviation**2).sum(1)
        mean_log_norm, cost, variance = ((self.mass * part).sum() for part in (log_norm, row_cost, spread))
        return Tilted(encoder, slope, xp.FALSE, mean_log_norm, cost, deviation, variance)

    def _miss(self, tilted: Tilted) -> tuple[Array, Array]:
        """A function that rises with the slope and is zero at the target, and its derivative in log slope."""
        by_rate = self.kind == AT_RATE
        reached = xp.where(by_rate, tilted.rate, tilted.cost)
        miss = xp.where(by_rate, 1, -1) * (safe_log(reached) - safe_log(self.value))
        rise = tilted.slope * tilted.variance * xp.where(by_rate, tilted.slope, 1)
        return miss, safe_divide(rise, reached)

    def _search(self, logits: Array) -> Array:
        """Newton's method on the log of the slope, kept within a bracket and within the slopes' range."""
        lowest, highest = map(math.log, slope_range(logits.dtype))
        eps = epsilon(logits.dtype)

        def advance(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            at, low, high, _, trials = carry
            miss, rise = self._miss(self._at(logits, xp.exp(at)))
            low, high = xp.where(miss < 0, at, low), xp.where(miss < 0, high, at)
            reach = (1 << xp.minimum(trials, 8)).astype(at.dtype)
            step = xp.clip(safe_divide(-miss, rise, xp.where(miss < 0, reach, -reach)), -reach, reach)
            close = abs(step) <= eps**0.5
            inside = close | ((at + step > low) & (at + step < high))
            moved = xp.clip(xp.where(inside, at + step, (low + high) / 2), lowest, highest)
            done = close | (abs(moved - at) <= 4 * eps * (1 + abs(at)))
            return moved, low, high, done, trials + 1

        costless = (self.kind == AT_COST) & (self.value <= floor(logits.dtype))
        first = xp.where(costless, highest, xp.clip(safe_log(self.guess), lowest, highest))
        endless = first + np.inf
        start: tuple[Array, ...] = (
            first,
            -endless,
            endless,
            costless | (self.kind == AT_SLOPE),
            xp.int32(0),
        )
        return xp.exp(flow.while_loop(lambda carry: ~carry[3] & (carry[4] < MAX_TRIALS), advance, start)[0])


def excess_over_least(cost: Array, allowed: Array, magnitude: Array) -> tuple[Array, Array, Array]:
    """`cost` [rows, U] as least [rows] + unit·excess. `magnitude` is that of the terms in each cost."""
    least = xp.stop_gradient(xp.where(allowed, cost, np.inf).min(1))
    excess = xp.where(allowed, cost - least[:, None], 0)
    # A tie must stay one, however steep the slope.
    excess -= xp.stop_gradient(xp.where(excess <= 4 * epsilon(cost.dtype) * magnitude, excess, 0))
    top = xp.stop_gradient(excess.max())
    unit = xp.where(top > 0, top, 1)
    return least, unit, excess / unit


def slope_in_bits(tilted: Tilted, unit: Array) -> Array:
    """The slope that a target gave, in bits for each unit of the caller's cost."""
    at_an_end = xp.where(tilted.slope > 1, np.inf, 0)
    return xp.where(tilted.binds, xp.where(tilted.binds, tilted.slope, 0) / unit / math.log(2), at_an_end)
