"""The pricing objective: the worth of a candidate cluster, which is a distribution s over (y,z).

It is c(s) = Σ p(x) exp(A w(s))[x] / N(x). Every cluster of a fixed point has c = 1, a candidate with c > 1
improves it, and the optimum's merit is at most the state's plus log max c. The log N(x) are the dual
variables: the bound holds for any larger ones, at the cost of their mean rise.
"""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.fixed_point.ascent import Ascent
from ibjax.numerics import xp
from ibjax.numerics.safe import safe_divide
from ibjax.tables import kernel
from ibjax.tables.base import Block

LIGHT_ROWS = 1 / 30
"""The share of the tolerance that the bound may give up for rows too light to matter."""
OVERSHOOT, MOST_ADJUSTED = 4, 30
"""A peak shifts as it is pressed down, so it is pressed so many times too far; from this log c at most."""


class PricingObjective(NamedTuple):
    """The function c of one state."""

    rule: DirectRule
    log_norm: Array
    alone: Array
    """Per row: whether it is worth a cluster of its own."""
    allowance: Array
    """The mean rise of `log_norm` over the state's."""

    def scores(self, shapes: Array) -> Callable[[Block, Array], Array]:
        """The logs of the terms of c, [rows, S], for candidates [Y, Z, S]."""
        log_share, label_gain = self.rule.log_factors(shapes, self.rule.source.task_mass)
        weights = kernel.flat(log_share + self.rule.beta * label_gain)
        return lambda block, log_norm: block.average(weights) + (kernel.log_mass(block) - log_norm)[:, None]

    def step(self, shapes: Array) -> tuple[Array, Array]:
        """The next s of each candidate, which is no worse; and log c of the present one."""
        moved, value = kernel.softmax_over_rows(self.rule.source.rows, self.scores(shapes), self.log_norm)
        return moved.reshape(shapes.shape), value

    def support(self, candidates: Ascent) -> Array:
        """[S]: the mass of the rows that each candidate would draw on."""
        scores = self.scores(candidates.best)

        def visit(block: Block, log_norm: Array) -> Array:
            share = xp.exp(scores(block, log_norm) - candidates.value[None, :])
            return xp.weighted_sum(safe_divide(1, block.mass), share * share)

        return safe_divide(1, kernel.total(self.rule.source.rows, visit, self.log_norm))

    def adjusted(self, candidates: Ascent) -> "PricingObjective":
        """With N(x) raised as if the candidates with c > 1 had been added, which brings their c under 1."""
        scores, value = self.scores(candidates.best), candidates.value
        mass = OVERSHOOT * xp.expm1(xp.clip(value, 0, MOST_ADJUSTED)) * self.support(candidates)

        def visit(block: Block, log_norm: Array) -> tuple[Array, Array]:
            added = xp.max(xp.exp(scores(block, log_norm) - value[None, :]) * mass[None, :], 1)
            lift = xp.log1p(safe_divide(added, block.mass))
            return xp.vdot(block.mass, lift), log_norm + lift

        cost, log_norm = self.rule.source.rows.scan(visit, self.log_norm)
        return self._replace(log_norm=log_norm, allowance=self.allowance + cost)


def pricing_objective(rule: DirectRule, log_norm: Array, tol: ArrayLike) -> PricingObjective:
    """A row too light to keep a cluster of its own can still make c enormous.

    So such rows get the largest N(x) that a cluster could give them, if together that costs far under `tol`.
    """
    allowed = LIGHT_ROWS * (1 + rule.beta) * tol

    def visit(block: Block, log_norm: Array) -> tuple[Array, tuple[Array, Array]]:
        task_divergence, label_divergence = rule.source.divergences(block)
        lift = task_divergence + rule.beta * label_divergence - log_norm
        share = kernel.log_mass(block) + lift
        is_light = block.mass * xp.maximum(lift, 1 + rule.beta) < allowed
        light = xp.where(is_light & (share > xp.log(tol)), lift, 0)
        return xp.vdot(block.mass, light), (light, share)

    cost, (lift, share) = rule.source.rows.scan(visit, log_norm)
    lift, cost = xp.where(cost < allowed, lift, 0), xp.where(cost < allowed, cost, 0)
    return PricingObjective(rule, log_norm + lift, share > lift, cost)
