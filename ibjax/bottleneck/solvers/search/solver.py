"""The default solver."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, slots_in_use, trimmed
from ibjax.bottleneck.pricing.carried import CarriedCandidates
from ibjax.bottleneck.solvers.basin_hopping import Trial, hop
from ibjax.bottleneck.solvers.protocol import Options, Outcome, Solver
from ibjax.bottleneck.solvers.search import rounds
from ibjax.bottleneck.solvers.search.limited import escapes
from ibjax.bottleneck.solvers.search.rounds import Search
from ibjax.fixed_point.newton import per_component
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import LN2
from ibjax.runtime.engine import Work
from ibjax.tables import kernel

QUICK_GROWTH = 64
"""With at most this many rows, the search always starts from one cluster."""
SMOOTHING = 1e-3
"""Of the clusters of single rows: an entry that starts at zero would stay there."""
NEARLY_ALL, NEARLY_HARD = 0.8, 0.05
"""They are the start if they reach this share of the most merit, and leave this much of the mass in doubt."""
NARROWING, MOST_WIDTHS = 4, 3
NARROW_WORK, LEAST_NARROWED = 2**22, 80
"""Each width costs seconds of compiling, so only a pass this large and this wide gets a narrower one."""
USUAL_CLUSTERS, IDLE_CELLS, IDLE_STATE = 64, 2**19, 2**15
"""Past this many slots most are empty. In a pass or a state this large, they undo the compiler's gain."""
HEADROOM = 2
"""The free slots that a width must leave for newcomers."""
TILE = 16
"""Matrix products work on this many columns at a time, so a width in between costs as much as the next."""


@dataclass(frozen=True)
class ClusterSearch(Solver):
    """The global solver: converge, merge, drop, add the clusters that the gap search finds, and repeat.

    It ends when no cluster is worth adding, so that `gap` is near zero. Where `n_clusters` binds it swaps
    clusters, hops, and starts again from the encoder of `quantize`; `limit_binds` is then set. Clusters come
    in order of falling mass.

    >>> import ibjax
    >>> found = ibjax.solve([[1, 0, 1], [0, 0, 1], [0, 1, 1]], beta=2.5, solver=ClusterSearch())
    >>> round(float(found.rate), 6), bool(found.gap < 1e-8)
    (0.8, True)
    """

    default_max_steps: ClassVar[int] = 50_000
    continues: ClassVar[bool] = True

    def _usual_work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        work = super()._usual_work(n_rows, n_columns, n_clusters)
        if n_clusters <= USUAL_CLUSTERS:
            return work
        can_repay = work.cells <= IDLE_CELLS and n_columns * n_clusters <= IDLE_STATE
        return work._replace(cells=(n_rows + n_columns) * USUAL_CLUSTERS, can_repay=can_repay)

    def _run(self, rule: DirectRule, options: Options, progress: Progress) -> Outcome:
        limits, given = options.limits, options.state
        state = flow.when(~xp.any(given > 0), lambda: _cold_state(rule, options.n_clusters), given)

        def settle(state: Array, progress: Progress, is_hop: Array) -> Trial:
            tol = xp.where(is_hop, xp.maximum(limits.tol, rounds.ROUGH), limits.tol)
            phase = xp.where(is_hop, rounds.TRYING, rounds.GROWING)
            own = replace(options, limits=limits._replace(tol=tol), candidates=None)
            trial, _ = _search(rule, own, state, phase, progress)
            return trial._replace(converged=trial.converged & ~is_hop)

        if hops := escapes(rule, options):
            end, candidates = hop(settle, [state], hops, progress, limits.max_steps, rule.rounding), None
        else:
            end, candidates = _search(rule, options, state, rounds.GROWING, progress)
        progress = end.progress._replace(steps=xp.minimum(end.progress.steps, limits.max_steps))
        found = Outcome.of_distinct(
            trimmed(end.state, options.n_clusters), end.converged, end.bound, progress
        )
        return found._replace(limit_active=end.limit_active, candidates=candidates)


@dataclass(frozen=True)
class QuickSearch(ClusterSearch):
    """For resampled tables. They are rugged, and vary by far more than this search can miss."""

    _persists: ClassVar[bool] = False


def _search(
    rule: DirectRule, options: Options, state: Array, phase: Array, progress: Progress
) -> tuple[Trial, CarriedCandidates | None]:
    """Rounds from `state`, until no cluster is worth adding or swapping in."""
    run = _run_rounds(rule, options, rounds.begin(rule, options, state, phase, progress))
    ran_out = (run.phase >= rounds.CLOSING) & (run.progress.steps >= options.limits.max_steps)
    state = xp.resized(run.best.state, options.n_clusters)
    trial = Trial(state, run.best.merit, run.best.converged & ~ran_out, run.bound, run.progress)
    if not rounds.can_bind(rule, options):
        return trial, run.candidates
    is_full = rounds.is_at_limit(rule, options, state) | run.was_crowded | (phase == rounds.TRYING)
    has_room = run.bound - run.best.merit > rule.rounding + options.limits.tol
    return trial._replace(limit_active=is_full & has_room), run.candidates


def _cold_state(rule: DirectRule, n_clusters: int) -> Array:
    """One cluster; or, to spare a long growth, a cluster for each row if that is nearly the optimum."""
    source, rows, constant = rule.source, rule.source.rows, rule.source.constant_state(n_clusters)
    if not QUICK_GROWTH < rows.n_rows <= n_clusters:
        return constant
    apart = source.joint_of(rows.pad(xp.resized(xp.eye(rows.n_rows, constant), n_clusters)))
    done = kernel.assign(rows, rule.weights(apart + SMOOTHING * per_component(apart) * source.marginal))
    most = (rule.beta - 1) * source.information() * LN2
    suits = (done.mean_log_norm > NEARLY_ALL * most) & (xp.sum(done.variance) < NEARLY_HARD)
    return flow.select(suits, done.joint, constant)


def _widths(capacity: int, work: int) -> list[int]:
    """The numbers of slots that a round may have, rising."""
    widths = [capacity]
    while (
        work * widths[0] >= NARROW_WORK * capacity
        and widths[0] >= LEAST_NARROWED
        and len(widths) < MOST_WIDTHS
    ):
        widths.insert(0, round(widths[0] / (NARROWING * TILE)) * TILE)
    return widths


def _run_rounds(rule: DirectRule, options: Options, run: Search) -> Search:
    """Run each round at the least width that meets its demand.

    A loop for each width, unlike a `switch`, costs nothing under `vmap` where no lane needs that width.
    """
    widths = _widths(rounds.capacity(options), rounds.work(rule, options))
    if len(widths) == 1:
        return flow.while_loop(lambda run: ~run.done, partial(rounds.advance, rule, options, widths[0]), run)

    def at_width(run: Search, width: int) -> Search:
        def cut(array: Array, needed: Array) -> Array:
            return xp.resized(array, flow.fit(needed, width))

        used = slots_in_use(run.best.state)
        best = run.best._replace(state=cut(run.best.state, used), growth=cut(run.best.growth, used))
        return run._replace(state=cut(run.state, slots_in_use(run.state)), best=best)

    def needs(level: int, run: Search) -> Array:
        return ~run.done & (xp.count(run.demand + HEADROOM > np.array(widths[:-1], np.int32)) == level)

    def visit_widths(run: Search) -> Search:
        for level, width in enumerate(widths):
            advance = partial(rounds.advance, rule, options, width)
            ran = flow.while_loop(partial(needs, level), advance, at_width(run, width))
            run = flow.select(needs(level, run), at_width(ran, widths[-1]), run)
        return run

    return flow.while_loop(lambda run: ~run.done, visit_widths, run)
