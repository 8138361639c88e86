"""The default solver where α < 1: the generalised and the deterministic bottleneck.

The cluster search's bound holds only at α = 1. Its answer there is one start, the best hard encoder is
another, and basin hopping from the better of them looks for more.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import TINY_ALPHA, as_alpha
from ibjax.bottleneck.solvers.basin_hopping import Trial, basin_hopping
from ibjax.bottleneck.solvers.continuation import WarmStart
from ibjax.bottleneck.solvers.hard.partition import Moves, work_of_moves
from ibjax.bottleneck.solvers.hard.search import best_partition, reseeding
from ibjax.bottleneck.solvers.local_solve import local_solve
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.checks import is_traced
from ibjax.runtime.engine import Work

USUAL_STEPS = 300
"""Of a table large enough for its steps to matter."""
START_TOL = 1e-2
"""Of the solution at α = 1, which is only rounded to a start."""


def solver_for(solver: Any, alpha: Any) -> Any:
    """`solver`; but the default gives way to one that serves any α, unless α is known to be 1."""
    is_default = solver is None or isinstance(solver, ClusterSearch)
    return _GeneralisedSearch() if is_default and (is_traced(alpha) or as_alpha(alpha) < 1) else solver


@dataclass(frozen=True)
class _GeneralisedSearch(ClusterSearch):
    def _warm_start(self, n_rows: int, state: Array, n_points: int) -> WarmStart:
        """A hard encoder moves by jumps, so there is nothing to predict."""
        return WarmStart(state)

    def _work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        work = work_of_moves(n_rows, n_columns, n_clusters, USUAL_STEPS)
        return work._replace(peak=max(work.peak, super()._work(n_rows, n_columns, n_clusters).peak))

    def _run(self, rule: DirectRule, options: Options, warm: WarmStart | None, progress: Progress) -> Outcome:
        limits, is_plain = options.limits, rule.alpha == 1
        rough = limits._replace(tol=xp.maximum(limits.tol, START_TOL), max_steps=limits.max_steps // 3)
        share = flow.select(is_plain, limits, rough)
        plain = super()._run(rule, replace(options, limits=share), warm, progress)
        rest = replace(options, limits=limits._replace(max_steps=xp.where(is_plain, 0, limits.max_steps)))
        return flow.branch(is_plain, lambda: plain, lambda: _harden(rule, rest, warm, plain))


def _harden(rule: DirectRule, options: Options, warm: WarmStart | None, plain: Outcome) -> Outcome:
    limits, width, is_soft = options.limits, options.n_clusters, rule.alpha > TINY_ALPHA
    given = [own for own in (options.init_state(rule), warm.state if warm else None) if own is not None]
    starts = [rule.source.constant_state(width), xp.resized(plain.state, width), *given]
    spent = Progress(plain.progress.steps, plain.progress.history[:0])
    hard = best_partition(rule.plain, starts, limits, spent, options.seed, Moves(joins=True))
    soft_limits = limits._replace(max_steps=xp.where(is_soft, limits.max_steps, 0))

    def solve(state: Array, progress: Progress, _: Array) -> Trial:
        end, _, progress = local_solve(rule, state, soft_limits, progress, width)
        return Trial(xp.resized(end.state, width), end.merit, end.converged, plain.bound, progress)

    def soft() -> Trial:
        max_steps = soft_limits.max_steps
        perturbation = reseeding(rule, width, options.seed, max_steps - hard.progress.steps, joins=True)
        return basin_hopping(
            solve, [hard.state, *starts[1:]], perturbation, hard.progress, max_steps, rule.rounding
        )

    best = flow.branch(is_soft, soft, lambda: hard._replace(labels=None))
    state = best.state[..., xp.argsort(-best.state.sum((0, 1)))]
    # Only the end is recorded.
    history = xp.set_at(xp.full_like(plain.progress.history, np.nan), slice(1), 0)
    progress = Progress(xp.minimum(best.progress.steps, limits.max_steps) - 1, history)
    progress = progress.recorded(lambda: rule.in_bits(rule(state).merit))
    return Outcome.of_distinct(state, best.converged, plain.bound, progress)
