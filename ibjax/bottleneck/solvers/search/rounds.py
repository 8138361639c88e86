"""One round of the cluster search, which is column generation: solve locally, accept, price and grow."""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live, slots_in_use
from ibjax.bottleneck.pricing.price import Prices, PricingConfig, price
from ibjax.bottleneck.solvers.continuation import WarmCandidates
from ibjax.bottleneck.solvers.local_solve import LocalOptimum, local_solve
from ibjax.bottleneck.solvers.search import moves
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in

ROUGH, FAR_EXCESS = 3e-4, 0.03
"""The tolerance while a candidate's log c is above the second number: the clusters will change anyway."""
CLEARLY_IMPROVING = 0.1
"""A candidate stops at this log c when clusters are wanted: ascending on would bring them all to one peak."""
RESOLUTION = 0.1
"""Times the tolerance: the least gain in merit that counts."""
FLAT_RESOLUTION = 3e-7
"""The same in a flat valley, where ever more clusters would each gain a little."""
PATIENCE = 2
"""Rounds that may add clusters to no gain before the search ends. One alone may have been unlucky."""
MOST_SWAPS = 3
"""At a limit on clusters it ends after this many swaps, or after one that fails. Perturbing does better."""
LEAST_SPARE, MOST_SPARE, CLUSTERS_A_SPARE = 4, 16, 8
"""The slots past the limit, which hold newcomers while they compete."""

GROWING, REFINING, CLOSING, TRYING = map(xp.int32, range(4))
"""The phases, which only rise. Rounds may be rough; rough rounds have stopped paying; it only remains to
converge and to bound the optimum. The last is that of a perturbed state, which is only solved locally."""


class Search(NamedTuple):
    """What stays fixed over the rounds."""

    rule: DirectRule
    limits: Limits
    n_clusters: int
    seed: Array
    n_batches: Array
    """Of candidates, before a converged state is taken to lack nothing."""
    n_expected: Array
    """The clusters at the start, which in a sweep are the last point's."""

    @property
    def capacity(self) -> int:
        return self.n_clusters + max(LEAST_SPARE, min(self.n_clusters // CLUSTERS_A_SPARE, MOST_SPARE))

    @property
    def work(self) -> int:
        """The multiplications in one product with the table, at full capacity."""
        return self.rule.source.rows.n_rows * self.rule.source.marginal.size * self.capacity

    @property
    def can_bind(self) -> bool:
        """An optimum needs no more clusters than rows."""
        return self.n_clusters < self.rule.source.rows.n_rows

    def is_at_limit(self, state: Array) -> Array:
        return count_live(state) >= self.n_clusters if self.can_bind else xp.FALSE

    def tolerance(self, is_rough: Array) -> Array:
        return xp.where(is_rough, xp.maximum(self.limits.tol, ROUGH), self.limits.tol)


class Round(NamedTuple):
    state: Array
    """Where the next round starts."""
    demand: Array
    """The slots that `state` would fill, had there been room."""
    tol: Array
    """The next round's."""
    best: LocalOptimum
    """It counts as converged only at the full tolerance."""
    bound: Array
    candidates: WarmCandidates | None
    phase: Array
    progress: Progress
    done: Array
    stalls: Array = xp.int32(0)
    swaps: Array = xp.int32(0)
    was_crowded: Array = xp.FALSE
    """Whether the demand has passed the limit on clusters."""


def begin(
    search: Search, state: Array, phase: Array, progress: Progress, candidates: WarmCandidates | None
) -> Round:
    # Empty rows or a user's start may leave empty slots among the live ones.
    demand, endless = slots_in_use(state), state.dtype.type(np.inf)
    state = xp.resized(state, flow.fit(demand, search.capacity))
    return Round(
        state=state,
        demand=demand,
        tol=search.tolerance(search.is_at_limit(state)),
        best=LocalOptimum(state, -endless, search.rule.source.row_mass(), endless, xp.FALSE, xp.FALSE),
        bound=endless,
        candidates=candidates,
        phase=phase,
        progress=progress,
        done=search.limits.max_steps <= 0,
    )


def advance(search: Search, width: int, run: Round) -> Round:
    """One round, in at most `width` slots."""
    rule, limits = search.rule, search.limits
    limit = min(search.n_clusters, rule.source.rows.n_rows)
    found, swapped, progress = local_solve(rule, run.state, limits._replace(tol=run.tol), run.progress, limit)
    found = found._replace(converged=found.converged & (run.tol <= limits.tol))
    run, improved = accept(search, run._replace(progress=progress), found, swapped)
    ended = run._replace(state=run.best.state, done=xp.TRUE)

    def extend() -> Round:
        config = pricing_config(search, width, run)
        return grow(search, run, price(rule, run.best.state, run.best.log_norm, config), config, improved)

    return flow.branch(run.phase == TRYING, lambda: ended, extend) if search.can_bind else extend()


def _resolution(search: Search, run: Round) -> Array:
    in_valley = FLAT_RESOLUTION * run.best.is_flat.astype(run.tol.dtype)
    return search.rule.rounding + xp.maximum(RESOLUTION * run.tol, in_valley)


def accept(search: Search, run: Round, found: LocalOptimum, swapped: Array) -> tuple[Round, Array]:
    """Keep what was found unless it is worse than the best, and decide whether to close.

    Also returns whether the merit rose.
    """
    resolution = _resolution(search, run)
    worse = (found.merit < run.best.merit - resolution) & (run.phase < CLOSING)
    best = flow.select(worse, run.best, found)
    least_gain = xp.where(swapped | run.best.is_flat, resolution, search.rule.rounding)
    improved, at_limit = best.merit > run.best.merit + least_gain, search.is_at_limit(best.state)
    # A rough round merges light newcomers away, so it does not count against them.
    tried_newcomers = (run.demand > count_live(run.best.state)) & (at_limit | (run.tol <= search.limits.tol))
    stalls = xp.where(improved, 0, run.stalls + (tried_newcomers | worse).astype(np.int32))
    swaps = run.swaps + swapped.astype(np.int32)
    is_spent = xp.where(
        at_limit, (stalls > 0) | (swaps >= MOST_SWAPS), (run.phase == REFINING) & (stalls >= PATIENCE)
    )
    out_of_steps = (run.progress.steps >= search.limits.max_steps) | ~xp.isfinite(best.merit)
    phase = xp.maximum(run.phase, xp.where(is_spent | out_of_steps, CLOSING, GROWING))
    return run._replace(best=best, phase=phase, stalls=stalls, swaps=swaps, done=out_of_steps), improved


def pricing_config(search: Search, width: int, run: Round) -> PricingConfig:
    resolution = _resolution(search, run)
    # A bound needs the top of each peak, and a perturbed state needs no pricing at all.
    enough = xp.where(run.phase == CLOSING, np.inf, CLEARLY_IMPROVING + resolution)
    config = PricingConfig(
        width=width,
        # Later batches find light clusters, which a rough solve would merge away.
        n_batches=xp.where(run.best.converged & (run.tol < ROUGH), search.n_batches, 1),
        seed=fold_in(search.seed, run.progress.steps),
        tol=run.tol,
        resolution=resolution,
        threshold=resolution,
        enough=xp.where(run.phase == TRYING, -np.inf, enough),
        is_at_rest=run.best.growth < resolution,
    )
    if run.candidates is None:
        return config
    is_as_before = (run.bound == np.inf) & (count_live(run.best.state) == search.n_expected)
    steps = xp.where(is_as_before, run.candidates.steps_to(search.rule.beta), config.refining_steps)
    return config._replace(carried=run.candidates.shapes, refining_steps=steps)


def grow(search: Search, run: Round, prices: Prices, config: PricingConfig, improved: Array) -> Round:
    """Add the improving candidates; with none, split the unstable clusters."""
    rule, state, improving = search.rule, run.best.state, prices.candidates.value > config.threshold
    adds, zero = xp.any(improving), xp.int32(0)
    grown, wanted, steps = flow.when(
        ~adds & (run.phase < CLOSING) & ~run.best.is_flat,
        lambda: moves.split(rule, state, fold_in(config.seed, -3), config.resolution, config.width),
        (state, zero, zero),
    )
    grown, wanted = flow.when(
        adds, lambda: moves.add(prices, state, improving, config.width), (grown, wanted)
    )
    finished, at_limit = (run.phase >= CLOSING) | (wanted == 0), search.is_at_limit(state)
    phase = xp.maximum(run.phase, xp.where(finished | (~improved & ~at_limit), REFINING, GROWING))
    return run._replace(
        state=flow.select(finished, state, grown),
        demand=count_live(state) + xp.where(finished, 0, wanted),
        tol=search.tolerance(~finished & (at_limit | ((phase == GROWING) & (prices.excess > FAR_EXCESS)))),
        bound=run.best.merit + prices.gap,
        candidates=run.candidates and WarmCandidates.of(rule, state, prices.candidates),
        phase=phase,
        progress=run.progress.advanced(prices.steps + steps),
        done=run.done | (finished & run.best.converged),
        was_crowded=run.was_crowded | (count_live(state) + wanted > search.n_clusters),
    )
