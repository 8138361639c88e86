"""One round of the cluster search, which is column generation: converge, accept, price and grow."""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import overlaps, unit_roots
from ibjax.bottleneck.model.rule import DirectRule, count_live, slots_in_use
from ibjax.bottleneck.pricing.carried import CarriedCandidates
from ibjax.bottleneck.pricing.objective import PricingObjective, pricing_objective
from ibjax.bottleneck.pricing.price import FINAL_STEPS, Probes, search
from ibjax.bottleneck.solvers.local_solve import Settled, settle
from ibjax.bottleneck.solvers.protocol import Options
from ibjax.bottleneck.solvers.search import moves
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in

ROUGH = 3e-4
"""The tolerance while the clusters are still changing."""
FAR_EXCESS = 0.03
"""While a candidate's log c is above this, they are."""
CLEARLY_WORTH = 0.1
"""A probe stops at this log c when clusters are wanted: climbing on would bring them all to one peak."""
RESOLUTION = 0.1
"""Times the tolerance: the least gain in merit that counts."""
FLAT_RESOLUTION = 3e-7
"""The same in a flat valley, where ever more clusters would each gain a little."""
PATIENCE = 2
"""Rounds that may add clusters to no gain before the search ends."""
MOST_SWAPS = 3
"""At a limit on clusters it ends after this many swaps, or after one that fails; hops then take over."""
LEAST_SPARE, MOST_SPARE, CLUSTERS_A_SPARE = 4, 16, 8
"""The slots past the limit, which hold newcomers while they compete."""

GROWING, REFINING, CLOSING, TRYING = map(xp.int32, range(4))
"""The phases, which only rise. Rounds may be rough; rough rounds have stopped paying; it only remains to
converge and to bound the optimum. The last is that of a hop, which only converges."""


class Search(NamedTuple):
    state: Array
    """Where the next round starts."""
    demand: Array
    """The slots that `state` would fill, had there been room."""
    tol: Array
    """The next round's."""
    best: Settled
    """It counts as converged only at the full tolerance."""
    bound: Array
    candidates: CarriedCandidates | None
    phase: Array
    stalls: Array
    swaps: Array
    was_crowded: Array
    """Whether the demand has passed the limit on clusters."""
    done: Array
    progress: Progress


class Prices(NamedTuple):
    objective: PricingObjective
    probes: Probes
    improving: Array
    excess: Array
    """The highest log c found, or 0."""


def capacity(options: Options) -> int:
    return options.n_clusters + max(LEAST_SPARE, min(options.n_clusters // CLUSTERS_A_SPARE, MOST_SPARE))


def work(rule: DirectRule, options: Options) -> int:
    """The multiplications in one product with the table, at full capacity."""
    return rule.source.rows.n_rows * rule.source.marginal.size * capacity(options)


def can_bind(rule: DirectRule, options: Options) -> bool:
    """An optimum needs no more clusters than rows."""
    return options.n_clusters < rule.source.rows.n_rows


def is_at_limit(rule: DirectRule, options: Options, state: Array) -> Array:
    return count_live(state) >= options.n_clusters if can_bind(rule, options) else xp.FALSE


def begin(rule: DirectRule, options: Options, state: Array, phase: Array, progress: Progress) -> Search:
    # Empty rows or a user's start may leave empty slots among the live ones.
    demand, endless = slots_in_use(state), state.dtype.type(np.inf)
    state = xp.resized(state, flow.fit(demand, capacity(options)))
    _, per_row = rule.source.rows.scan(lambda block: (None, block.mass))
    return Search(
        state=state,
        demand=demand,
        tol=_tolerance(options, is_at_limit(rule, options, state)),
        best=Settled(state, state[0, 0], -endless, per_row, xp.FALSE, xp.FALSE),
        bound=endless,
        candidates=options.candidates,
        phase=phase,
        stalls=xp.int32(0),
        swaps=xp.int32(0),
        was_crowded=xp.FALSE,
        done=options.limits.max_steps <= 0,
        progress=progress,
    )


def advance(rule: DirectRule, options: Options, width: int, run: Search) -> Search:
    """One round, in at most `width` slots."""
    run, settled, swapped = converge(rule, options, run)
    run, improved = accept(rule, options, run, settled, swapped)
    ended = run._replace(state=run.best.state, done=xp.TRUE)

    def extend() -> Search:
        seed = fold_in(options.seed, run.progress.steps)
        priced, prices = price(rule, options, width, run, seed)
        return grow(rule, options, width, priced, prices, improved, fold_in(seed, -1))

    return flow.branch(run.phase == TRYING, lambda: ended, extend) if can_bind(rule, options) else extend()


def _tolerance(options: Options, is_rough: Array) -> Array:
    return xp.where(is_rough, xp.maximum(options.limits.tol, ROUGH), options.limits.tol)


def _resolution(rule: DirectRule, run: Search) -> Array:
    return rule.rounding + xp.maximum(
        RESOLUTION * run.tol, FLAT_RESOLUTION * run.best.is_flat.astype(run.tol.dtype)
    )


def converge(rule: DirectRule, options: Options, run: Search) -> tuple[Search, Settled, Array]:
    """Settle within the limit on clusters. Also returns whether that took a swap."""
    limit, limits = min(options.n_clusters, rule.source.rows.n_rows), options.limits._replace(tol=run.tol)
    settled, swapped, progress = settle(rule, run.state, limits, run.progress, limit)
    settled = settled._replace(converged=settled.converged & (run.tol <= options.limits.tol))
    return run._replace(progress=progress), settled, swapped


def accept(
    rule: DirectRule, options: Options, run: Search, settled: Settled, swapped: Array
) -> tuple[Search, Array]:
    """Keep what was settled unless it is worse than the best, and decide whether to close.

    Also returns whether the merit rose.
    """
    worse = (settled.merit < run.best.merit - _resolution(rule, run)) & (run.phase < CLOSING)
    best = flow.select(worse, run.best, settled)
    improved = best.merit > run.best.merit + xp.where(
        swapped | run.best.is_flat, _resolution(rule, run), rule.rounding
    )
    at_limit = is_at_limit(rule, options, best.state)
    # A rough round merges light newcomers away, so it does not count against them.
    tried_newcomers = (run.demand > count_live(run.best.state)) & (at_limit | (run.tol <= options.limits.tol))
    stalls = xp.where(improved, 0, run.stalls + (tried_newcomers | worse).astype(np.int32))
    swaps = run.swaps + swapped.astype(np.int32)
    is_spent = xp.where(
        at_limit, (stalls > 0) | (swaps >= MOST_SWAPS), (run.phase == REFINING) & (stalls >= PATIENCE)
    )
    out_of_steps = (run.progress.steps >= options.limits.max_steps) | ~xp.isfinite(best.merit)
    phase = xp.maximum(run.phase, xp.where(is_spent | out_of_steps, CLOSING, GROWING))
    return run._replace(best=best, phase=phase, stalls=stalls, swaps=swaps, done=out_of_steps), improved


def price(rule: DirectRule, options: Options, width: int, run: Search, seed: Array) -> tuple[Search, Prices]:
    """Look for clusters that would raise the merit. The best one found also bounds the optimum."""
    best, resolution = run.best, _resolution(rule, run)
    objective = pricing_objective(rule, best.log_norm, run.tol)

    def is_improving(probes: Probes) -> Array:
        def past_growth() -> Array:
            # A cluster that is still growing has c > 1 itself, and so do the probes that fall into it.
            nearest = xp.argmax(overlaps(unit_roots(best.state), unit_roots(probes.shape)))
            return probes.value > resolution + 2 * xp.maximum(best.growth[nearest] - 1, 0)

        is_high = probes.value > resolution
        return is_high

    # A bound needs the top of each peak, and a hop needs no probes at all.
    enough = xp.where(run.phase == CLOSING, np.inf, CLEARLY_WORTH + resolution)
    enough = xp.where(run.phase == TRYING, -np.inf, enough)
    persists = best.converged & (run.phase != TRYING) & options.solver._persists
    handed: tuple = ()
    if run.candidates:
        is_as_before = (run.bound == np.inf) & (count_live(best.state) == count_live(options.state))
        handed = (
            run.candidates.shapes,
            xp.where(is_as_before, run.candidates.steps_to(rule.beta), FINAL_STEPS),
        )
    objective, probes, improving, excess, steps = search(
        objective, best.state, width, seed, resolution, is_improving, enough, persists, *handed
    )
    run = run._replace(candidates=run.candidates and CarriedCandidates.of(rule, best.state, probes))
    run = run._replace(bound=best.merit + objective.allowance + excess, progress=run.progress.advanced(steps))
    return run, Prices(objective, probes, improving, excess)


def grow(
    rule: DirectRule, options: Options, width: int, run: Search, prices: Prices, improved: Array, seed: Array
) -> Search:
    """Add the improving clusters; with none, split the unstable ones."""
    state, adds = run.best.state, xp.any(prices.improving)
    splits = ~adds & (run.phase < CLOSING) & ~run.best.is_flat
    grown, wanted, steps = flow.when(
        splits,
        lambda: moves.split(rule, state, seed, _resolution(rule, run), width),
        (state, xp.int32(0), xp.int32(0)),
    )
    grown, wanted = flow.when(
        adds,
        lambda: moves.add(prices.objective, state, prices.probes, prices.improving, width),
        (grown, wanted),
    )
    finished, at_limit = (run.phase >= CLOSING) | (wanted == 0), is_at_limit(rule, options, state)
    phase = xp.maximum(run.phase, xp.where(finished | (~improved & ~at_limit), REFINING, GROWING))
    return run._replace(
        state=flow.select(finished, state, grown),
        demand=count_live(state) + xp.where(finished, 0, wanted),
        tol=_tolerance(options, ~finished & (at_limit | ((phase == GROWING) & (prices.excess > FAR_EXCESS)))),
        phase=phase,
        was_crowded=run.was_crowded | (count_live(state) + wanted > options.n_clusters),
        done=run.done | (finished & run.best.converged),
        progress=run.progress.advanced(steps),
    )
