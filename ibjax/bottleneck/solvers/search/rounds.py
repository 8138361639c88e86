"""One round of the cluster search: converge, accept, price and grow."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.gap.landscape import Landscape, landscape_of
from ibjax.bottleneck.gap.probes import Probes, nearest_cluster, search
from ibjax.bottleneck.model.rule import DirectRule, growth_of, is_live
from ibjax.bottleneck.solvers.search import moves
from ibjax.fixed_point.loop import accelerate
from ibjax.fixed_point.update import Limits, Point, Progress
from ibjax.numerics.noise import reseed
from ibjax.tables import kernel

COARSE = 3e-4
"""The tolerance while the clusters are still changing."""
TIDY_EVERY = 16
"""Newton iterations between merges. Duplicates and dying clusters slow the iteration down."""
PATIENCE = 2
"""Rounds that may add clusters to no gain before the search ends."""
FIRST_SWAP_STEPS, STEPS_A_SWAP = 300, 25
"""Soft encoders have slow rounds and few local optima, so swaps also have a budget of steps."""
MOST_DARING = 4
FAR_EXCESS = 0.03
"""While a candidate's log c is above this, the clusters are still changing."""

GROWING, REFINING, CLOSING = range(3)
"""The phases: rounds may be rough; rough rounds have stopped paying; it only remains to converge."""


class Plan(NamedTuple):
    """What stays fixed during a search."""

    rule: DirectRule
    limits: Limits
    seed: Array
    limit: int
    swap_patience: int


class Search(NamedTuple):
    state: Array
    best: Array
    best_merit: Array
    best_is_precise: Array
    bound: Array
    demand: Array
    """The slots that the next round could fill."""
    coarse: Array
    """Whether the next round converges only roughly."""
    phase: Array
    stalls: Array
    swaps: Array
    rounds: Array
    done: Array
    progress: Progress


def begin(plan: Plan, state: Array, progress: Progress) -> Search:
    live, no, zero = moves.count_live(state), jnp.array(False), jnp.int32(0)
    endless = jnp.asarray(jnp.inf, state.dtype)
    full = (live >= plan.limit) & (plan.limit < plan.rule.source.rows.n_rows)
    # Empty rows or a user's start may leave empty slots among the live ones.
    demand = (is_live(state).ravel() * jnp.arange(1, state.shape[-1] + 1, dtype=jnp.int32)).max()
    return Search(state, state, -endless, no, endless, demand, full, zero, zero, zero, zero, no, progress)


class _Settled(NamedTuple):
    state: Array
    merit: Array
    """From before the last merges, so −inf if the limit forced one."""
    converged: Array
    swapped: Array
    progress: Progress
    started: Array


def converge(plan: Plan, run: Search, tol: Array, seed: Array, daring: Array) -> _Settled:
    """Converge to a state within the limit. Clusters past it compete first, and the weakest then go."""
    limits = plan.limits._replace(tol=tol)

    def unsettled(now: _Settled) -> Array:
        return ~now.started | (
            ~now.converged & (now.progress.steps < limits.max_steps) & jnp.isfinite(now.state.sum())
        )

    def advance(now: _Settled) -> _Settled:
        end = accelerate(plan.rule, now.state, limits, now.progress, TIDY_EVERY)
        enforce = end.converged | (end.progress.steps >= limits.max_steps)
        limit = jnp.where(enforce, plan.limit, now.state.shape[-1])
        # Measured afresh: a light cluster may have shrunk to its right mass only in the last step.
        point = plan.rule(end.state)
        state, forced = moves.tidy(end.state, plan.rule.beta, growth_of(point), tol, limit, seed, daring)
        merit, converged = jnp.where(forced, -jnp.inf, point.merit), end.converged & ~forced
        return _Settled(state, merit, converged, now.swapped | forced, end.progress, jnp.array(True))

    no = jnp.array(False)
    return lax.while_loop(unsettled, advance, _Settled(run.state, run.best_merit, no, no, run.progress, no))


class Accepted(NamedTuple):
    run: Search
    evaluated: kernel.Pass
    improved: Array
    at_limit: Array


class Prices(NamedTuple):
    landscape: Landscape
    probes: Probes
    worthy: Array
    bound: Array
    steps: Array


def advance(plan: Plan, run: Search) -> Search:
    seed = reseed(plan.seed, run.rounds)
    tol = jnp.where(run.coarse, jnp.maximum(plan.limits.tol, COARSE), plan.limits.tol)
    settled = converge(plan, run, tol, reseed(seed, 0), _daring(run))
    accepted = accept(plan, run, settled, tol)
    return grow(plan, accepted, price(plan, accepted, tol, reseed(seed, 1)), tol, seed)


def _daring(run: Search) -> Array:
    return jnp.minimum(run.stalls, MOST_DARING).astype(run.state.dtype)


def accept(plan: Plan, run: Search, now: _Settled, tol: Array) -> Accepted:
    """Keep the new state unless it is worse than the best, and decide whether the search should close."""
    rule, limits = plan.rule, plan.limits
    worse = (now.merit < run.best_merit - rule.rounding - tol / 10) & (run.phase != CLOSING)
    state = jnp.where(worse, run.best, now.state)
    evaluated = kernel.assign(rule.source.rows, rule.weights(state))
    merit = evaluated.mean_log_norm
    improved = merit > run.best_merit + rule.rounding + jnp.where(now.swapped, tol / 10, 0)
    at_limit = (moves.count_live(state) >= plan.limit) & (plan.limit < rule.source.rows.n_rows)
    # A rough round merges light newcomers away, so it does not count against them.
    tried_newcomers = (run.demand > moves.count_live(run.best)) & (at_limit | ~run.coarse)
    stalls = jnp.where(improved, 0, run.stalls + (tried_newcomers | worse).astype(jnp.int32))
    swaps = run.swaps + now.swapped.astype(jnp.int32)
    out_of_steps = (now.progress.steps >= limits.max_steps) | ~jnp.isfinite(merit)
    budget = jnp.minimum(FIRST_SWAP_STEPS + STEPS_A_SWAP * plan.swap_patience, limits.max_steps // 2)
    swaps_spent = (stalls >= plan.swap_patience) | (swaps >= 3 * plan.swap_patience)
    swaps_spent |= (stalls >= PATIENCE) & (now.progress.steps > budget)
    closes = out_of_steps | jnp.where(at_limit, swaps_spent, (run.phase == REFINING) & (stalls >= PATIENCE))
    run = run._replace(
        best=state,
        best_merit=merit,
        best_is_precise=jnp.where(worse, run.best_is_precise, now.converged & (tol <= limits.tol)),
        phase=jnp.where(closes, CLOSING, run.phase),
        stalls=stalls,
        swaps=swaps,
        done=out_of_steps,
        progress=now.progress,
    )
    return Accepted(run, evaluated, improved, at_limit)


def price(plan: Plan, accepted: Accepted, tol: Array, seed: Array) -> Prices:
    """Look for clusters that would raise the merit. The best one found also bounds the optimum."""
    run, evaluated = accepted.run, accepted.evaluated
    landscape, allowance = landscape_of(plan.rule, evaluated.log_norm, tol)
    resolution = plan.rule.rounding + tol / 10
    growth = growth_of(Point(run.best, evaluated.joint, run.best_merit, None))

    def is_worthy(probes: Probes) -> Array:
        # A cluster that is still growing has c > 1 itself, and so do the probes that fall into it.
        own_growth = growth[nearest_cluster(probes.shape, run.best)[0]]
        return probes.value > resolution + 2 * jnp.maximum(own_growth - 1, 0)

    probes, worthy, steps = search(
        landscape, run.best, seed, run.phase == CLOSING, resolution, is_worthy, run.best_is_precise
    )
    bound = run.best_merit + allowance + jnp.maximum(probes.value.max(), 0)
    return Prices(landscape, probes, worthy, bound, steps)


def grow(plan: Plan, accepted: Accepted, prices: Prices, tol: Array, seed: Array) -> Search:
    """Add the worthy clusters; with none, split the unstable ones."""
    rule, (run, evaluated, improved, at_limit) = plan.rule, accepted

    def by_adding() -> tuple[Array, Array, Array]:
        added = moves.add(
            prices.landscape, run.best, prices.probes, prices.worthy, reseed(seed, 2), _daring(run)
        )
        return *added, jnp.int32(0)

    def by_splitting() -> tuple[Array, Array, Array]:
        return moves.split(rule, run.best, evaluated.encoder, reseed(seed, 3), rule.rounding + tol / 10)

    grown, wanted, steps = lax.cond(prices.worthy.any(), by_adding, by_splitting)
    if plan.limit < rule.source.rows.n_rows and plan.swap_patience > 1:
        # Swaps keep leading back to the same clusters, so every other retry starts further away.
        grown = jnp.where(
            at_limit & (run.stalls % 2 == 1), moves.shake(rule, run.best, reseed(seed, 4)), grown
        )
    finished = (run.phase == CLOSING) | (wanted == 0)
    phase = jnp.maximum(run.phase, jnp.where(finished | (~improved & ~at_limit), REFINING, GROWING))
    is_far = prices.probes.value.max() > FAR_EXCESS
    return run._replace(
        state=jnp.where(finished, run.best, grown),
        bound=prices.bound,
        demand=moves.count_live(run.best) + jnp.where(finished, 0, wanted),
        coarse=~finished & (at_limit | ((phase == GROWING) & is_far)),
        phase=phase,
        rounds=run.rounds + 1,
        done=run.done | (finished & run.best_is_precise),
        progress=run.progress.advanced(prices.steps + steps),
    )
