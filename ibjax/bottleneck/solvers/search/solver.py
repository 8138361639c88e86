"""The default solver."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live, slots_in_use
from ibjax.bottleneck.model.tradeoff import Tradeoff, largest_beta
from ibjax.bottleneck.pricing.starts import batch_count
from ibjax.bottleneck.solvers.basin_hopping import Perturbation, Trial, basin_hopping
from ibjax.bottleneck.solvers.continuation import WarmCandidates, WarmStart
from ibjax.bottleneck.solvers.hard.lossless import with_lossless
from ibjax.bottleneck.solvers.hard.quantizer import most_relevant
from ibjax.bottleneck.solvers.perturbations import perturb, reseed
from ibjax.bottleneck.solvers.protocol import ClosedForm, Options, Outcome, Solver
from ibjax.bottleneck.solvers.search import rounds
from ibjax.bottleneck.solvers.search.rounds import Round, Search
from ibjax.fixed_point.newton import per_component
from ibjax.fixed_point.update import Limits, Progress, default_tol
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in
from ibjax.numerics.safe import LN2, epsilon
from ibjax.runtime.engine import Work
from ibjax.tables import kernel

QUICK_GROWTH = 64
"""With at most this many rows, a few rounds grow any optimum from one cluster."""
SMOOTHING = 1e-3
"""Of the clusters of single rows: an entry that starts at zero would stay there."""
NEARLY_ALL, NEARLY_HARD = 0.8, 0.05
"""They are the start if they reach this share of the most merit, and leave this much of the mass undecided.
Otherwise merging them takes longer than growing."""
USUAL_CLUSTERS, NARROW_WORK = 64, 2**22
"""Most optima have no more clusters than this. A pass this large first runs in so many slots; a smaller one
would not repay the seconds that it takes to compile the rounds twice."""
TWO_WIDTHS_PROGRAM = 2.5
"""How many times as long such a program takes to compile."""
IDLE_CELLS, IDLE_STATE = 2**19, 2**15
"""In a pass or a state this large, the empty slots undo the compiler's gain."""
HOPPING_WORK, FAILURES_A_CLUSTER, MOST_FAILURES = 3e7, 20, 100
"""Under a limit, √(HOPPING_WORK / the multiplications in a pass) tries may fail, up to so many for each
cluster, and in all. The reliability study measures what that misses."""
FIRST_STEPS, STEPS_A_TRY = 300, 100
"""Soft encoders are slow to converge and have few local optima, so the tries also have a budget of steps."""
MOST_QUANTISED = 2**28
"""The most multiplications in a pass at which the best partition is sought: it takes hundreds of passes."""
PERTURB_EVERY = 3
"""Reseeding clusters suits soft encoders, and perturbing rows suits nearly hard ones."""


@dataclass(frozen=True)
class ClusterSearch(Solver):
    """The global solver: converge, merge, drop, add the clusters that pricing finds, and repeat.

    It ends when no cluster is worth adding, so that `gap` is near zero. Where `n_clusters` binds it swaps
    clusters, reseeds them, and starts again from the encoder of `quantize`; `limit_binds` is then set.
    Clusters come in order of falling mass.

    >>> import ibjax
    >>> found = ibjax.solve([[1, 0, 1], [0, 0, 1], [0, 1, 1]], beta=2.5, solver=ClusterSearch())
    >>> round(float(found.rate), 6), bool(found.gap < 1e-8)
    (0.8, True)
    """

    default_max_steps: ClassVar[int] = 50_000

    def _default_clusters(self, n_rows: int, init: Array | None) -> tuple[int, bool]:
        return max(super()._default_clusters(n_rows, None)[0], 1 if init is None else init.shape[1]), True

    def _limits(self, options: Options) -> Limits:
        """The default tolerance is that of the arithmetic, which may be finer than the caller's."""
        tol, _, is_default = options.limits
        is_coarse = is_default & (options.precision > epsilon(tol.dtype))
        return options.limits._replace(tol=xp.where(is_coarse, default_tol(tol.dtype), tol))

    def _warm_start(self, n_rows: int, state: Array, n_points: int) -> WarmStart:
        return WarmStart.blank(n_rows, state, n_points)

    def _work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        work = super()._work(n_rows, n_columns, n_clusters)
        if n_clusters <= USUAL_CLUSTERS:
            return work
        can_repay = work.cells <= IDLE_CELLS and n_columns * n_clusters <= IDLE_STATE
        program = TWO_WIDTHS_PROGRAM if _starts_narrow(n_rows * n_columns, n_clusters) else 1
        cells = (n_rows + n_columns) * USUAL_CLUSTERS
        return work._replace(cells=cells, can_repay=can_repay, program=program)

    def _closed_form(
        self, rule: DirectRule, tradeoff: Tradeoff, options: Options, warm: WarmStart | None
    ) -> ClosedForm:
        applies, constant, _ = super()._closed_form(rule, tradeoff, options, warm)
        may_mix = (tradeoff.beta == np.inf) & (rule.source.task_mass.size > 1)
        constant = constant._replace(may_mix=may_mix, candidates=warm.candidates if warm else None)
        return with_lossless(
            applies | warm.is_trivial if warm else applies, constant, rule, tradeoff, options
        )

    def _n_batches(self, rule: DirectRule, width: int) -> Array:
        return batch_count(rule.source, width)

    def _run(self, rule: DirectRule, options: Options, warm: WarmStart | None, progress: Progress) -> Outcome:
        rule, limits, width = rule.plain, options.limits, options.n_clusters
        cold = partial(_cold_state, rule, options)
        state = flow.when(~xp.any(warm.state > 0), cold, warm.state) if warm else cold()
        search = Search(rule, limits, width, options.seed, self._n_batches(rule, width), count_live(state))

        def solve(state: Array, progress: Progress, is_perturbed: Array) -> Trial:
            own = search._replace(limits=limits._replace(tol=search.tolerance(is_perturbed)))
            trial, _ = _search(
                own, state, xp.where(is_perturbed, rounds.TRYING, rounds.GROWING), progress, None
            )
            return trial._replace(converged=trial.converged & ~is_perturbed)

        # A default that binds is widened instead.
        if not options.may_widen and (perturbation := _perturbation_at_limit(search)):
            given = [state], perturbation, progress, limits.max_steps, rule.rounding
            end, candidates = basin_hopping(solve, *given), None
        else:
            end, candidates = _search(
                search, state, rounds.GROWING, progress, warm.candidates if warm else None
            )
        progress = end.progress._replace(steps=xp.minimum(end.progress.steps, limits.max_steps))
        return Outcome.of_distinct(
            end.state,
            end.converged,
            end.bound,
            progress,
            limit_active=end.limit_active,
            candidates=candidates,
        )


@dataclass(frozen=True)
class QuickSearch(ClusterSearch):
    """For resampled tables. They are rugged, and vary by far more than one batch of candidates can miss."""

    def _n_batches(self, rule: DirectRule, width: int) -> Array:
        return xp.int32(1)


def _cold_state(rule: DirectRule, options: Options) -> Array:
    """The user's; or one cluster; or, to spare a long growth, one for each row if that is nearly optimal."""
    if (given := options.init_state(rule)) is not None:
        return given
    source, constant = rule.source, rule.source.constant_state(options.n_clusters)
    if not QUICK_GROWTH < source.rows.n_rows <= options.n_clusters:
        return constant
    apart = xp.resized(source.cells(), options.n_clusters)
    done = kernel.assign(
        source.rows, rule.weights(apart + SMOOTHING * per_component(apart) * source.marginal)
    )
    most = (rule.beta - 1) * source.information() * LN2
    suits = (done.mean_log_norm > NEARLY_ALL * most) & (xp.sum(done.variance) < NEARLY_HARD)
    return flow.select(suits, done.joint, constant)


def _search(
    search: Search, state: Array, phase: Array, progress: Progress, candidates: WarmCandidates | None
) -> tuple[Trial, WarmCandidates | None]:
    """Rounds from `state`, until no cluster is worth adding or swapping in."""
    run = rounds.begin(search, state, phase, progress, candidates)
    if _starts_narrow(search.work // search.capacity, search.n_clusters):
        run = _narrow_rounds(search, run)
    run = flow.while_loop(lambda run: ~run.done, partial(rounds.advance, search, search.capacity), run)
    ran_out = (run.phase >= rounds.CLOSING) & (run.progress.steps >= search.limits.max_steps)
    state = xp.resized(run.best.state, search.n_clusters)
    is_full = search.is_at_limit(state) | run.was_crowded | (phase == rounds.TRYING)
    has_room = run.bound - run.best.merit > search.rule.rounding + search.limits.tol
    trial = Trial(state, run.best.merit, run.best.converged & ~ran_out, run.bound, run.progress)
    return trial._replace(limit_active=is_full & has_room & search.can_bind), run.candidates


def _starts_narrow(table_cells: int, n_clusters: int) -> bool:
    return n_clusters > 2 * USUAL_CLUSTERS and table_cells * n_clusters >= NARROW_WORK


def _narrow_rounds(search: Search, run: Round) -> Round:
    """The rounds whose clusters fit in `USUAL_CLUSTERS` slots, with two to spare for newcomers."""

    def resized(run: Round, width: int) -> Round:
        state, best = (
            xp.resized(own, flow.fit(slots_in_use(own), width)) for own in (run.state, run.best.state)
        )
        return run._replace(state=state, best=run.best._replace(state=best))

    def fits(run: Round) -> Array:
        return ~run.done & (run.demand + 2 <= USUAL_CLUSTERS)

    narrow = flow.while_loop(
        fits, partial(rounds.advance, search, USUAL_CLUSTERS), resized(run, USUAL_CLUSTERS)
    )
    return flow.select(fits(run), resized(narrow, search.capacity), run)


def _perturbation_at_limit(search: Search) -> Perturbation | None:
    """At a limit on clusters, the search's swaps keep leading back to the same ones.

    The first try is the partition that `quantize` finds. The others reseed clusters or perturb rows.
    """
    rule, max_steps = search.rule, search.limits.max_steps
    if not search.can_bind or search.n_clusters == 1 or search.work > MOST_QUANTISED:
        return None
    patience = min(
        int((HOPPING_WORK / search.work) ** 0.5), FAILURES_A_CLUSTER * search.n_clusters, MOST_FAILURES
    )
    budget = xp.minimum(FIRST_STEPS + STEPS_A_TRY * patience, max_steps // 2)

    def is_wanted(best: Trial, number: Array, failures: Array, spent: Array) -> Array:
        return best.limit_active & ((number == 0) | ((failures < patience) & (spent < budget)))

    def quantised(best: Trial) -> tuple[Array, Array]:
        hard = rule._replace(beta=0 * rule.beta + largest_beta(rule.beta.dtype))
        limits = search.limits._replace(max_steps=(max_steps - best.progress.steps) // 4 * 3)
        unspent = Progress(xp.int32(0), best.progress.history[:0])
        found = most_relevant(hard, search.n_clusters, limits, unspent, search.seed)
        return found.state, found.progress.steps

    def apply(best: Trial, number: Array) -> tuple[Array, Array]:
        given = rule, best.state, fold_in(search.seed, -number)
        moved = flow.branch(number % PERTURB_EVERY == 0, lambda: perturb(*given), lambda: reseed(*given))
        return flow.when(number == 0, lambda: quantised(best), (moved, xp.int32(0)))

    return Perturbation(apply, is_wanted)
