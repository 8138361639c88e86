"""Points one after another, each from the one before it."""

from dataclasses import replace
from typing import Any, NamedTuple

from ibjax.bottleneck.drivers.lanes import solve_lanes
from ibjax.bottleneck.drivers.point import solve_point
from ibjax.bottleneck.drivers.predictor import Predictor
from ibjax.bottleneck.model.rule import trimmed
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import epsilon
from ibjax.numerics.status import Status
from ibjax.tables.base import Table

LEAST_PREDICTED = 32
"""Fewer points than this lie too far apart to predict one from the others."""


class Chain(NamedTuple):
    """What one point hands to the next."""

    options: Options
    predictor: Predictor | None

    @classmethod
    def begin(cls, options: Options, lanes: tuple[int, ...], n_points: int) -> "Chain":
        """For a sweep of `n_points` in all, with an axis of `lanes` or with none."""
        if lanes:
            state, is_trivial = (
                xp.broadcast_to(part, lanes + part.shape) for part in (options.state, options.is_trivial)
            )
            return cls(replace(options, state=state, is_trivial=is_trivial, candidates=None), None)
        predicts = options.solver.continues and n_points >= LEAST_PREDICTED
        return cls(options, Predictor.blank(options.state) if predicts else None)

    def at_full_width(self) -> "Chain":
        """As compiled code takes it. NumPy keeps only the live clusters' predictor."""
        return self._replace(predictor=self.predictor and self.predictor.resized(self.options.n_clusters))


def solve_chain(
    table: Table, points: Tradeoff, chain: Chain, keeps_outcomes: bool
) -> tuple[Chain, tuple[Solution, Outcome | None]]:
    """`points` are [turns] or [turns, lanes], and so are the results."""

    def turn(chain: Chain, point: Tradeoff) -> tuple[Chain, Any]:
        options, predictor = _predicted(chain, point)
        solution, outcome = (solve_lanes if point.lam.ndim else solve_point)(table, point, options)
        onward = Chain(_following(options, solution, outcome), predictor)
        return onward, (solution, outcome if keeps_outcomes else None)

    return flow.scan(turn, chain, points)


def _predicted(chain: Chain, point: Tradeoff) -> Chain:
    """With the last point's state moved on to this one."""
    options, predictor = chain
    if predictor is None:
        return chain
    state, predictor = predictor.onward(trimmed(options.state, options.n_clusters), point.beta)
    return Chain(replace(options, state=xp.resized(state, options.n_clusters)), predictor)


def _following(options: Options, solution: Solution, outcome: Outcome) -> Options:
    if not options.solver.continues:
        return options
    is_usable = (solution.status != Status.NON_FINITE.value) & (solution.status != Status.BAD_INPUT.value)
    is_trivial = (
        solution.converged & (solution.n_active == 1) & (solution.gap <= 4 * epsilon(solution.gap.dtype))
    )
    state = xp.where(is_usable[..., None, None, None], outcome.state, options.state)
    candidates = outcome.candidates and flow.select(is_usable, outcome.candidates, options.candidates)
    return replace(options, state=state, is_trivial=is_trivial, candidates=candidates)
