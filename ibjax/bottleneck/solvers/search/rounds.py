"""One round of the cluster search: converge, tidy, look for better clusters, and add them."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.gap.landscape import landscape_of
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
STEPS_A_SWAP = 25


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
    strict: Array
    """Whether rough convergence has stopped paying."""
    closing: Array
    """Whether it only remains to converge `best`."""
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
    return Search(state, state, -endless, no, endless, demand, full, no, no, zero, zero, zero, no, progress)


class _Settled(NamedTuple):
    state: Array
    merit: Array
    """From before the last merges, so −inf if the limit forced one."""
    converged: Array
    swapped: Array
    progress: Progress
    started: Array


def _settle(plan: Plan, run: Search, tol: Array, seed: Array, daring: Array) -> _Settled:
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


def advance(plan: Plan, run: Search) -> Search:
    rule, limits = plan.rule, plan.limits
    seed = reseed(plan.seed, run.rounds)
    tol = jnp.where(run.coarse, jnp.maximum(limits.tol, COARSE), limits.tol)
    daring = jnp.minimum(run.stalls, 4).astype(tol.dtype)
    now = _settle(plan, run, tol, reseed(seed, 0), daring)

    worse = (now.merit < run.best_merit - rule.rounding - tol / 10) & ~run.closing
    state = jnp.where(worse, run.best, now.state)
    done = kernel.assign(rule.source.rows, rule.weights(state))
    merit = done.mean_log_norm
    improved = merit > run.best_merit + rule.rounding + jnp.where(now.swapped, tol / 10, 0)
    precise = jnp.where(worse, run.best_is_precise, now.converged & (tol <= limits.tol))
    at_limit = (moves.count_live(state) >= plan.limit) & (plan.limit < rule.source.rows.n_rows)
    # A rough round merges light newcomers away, so it does not count against them.
    was_fair = (run.demand > moves.count_live(run.best)) & (at_limit | ~run.coarse)
    stalls = jnp.where(improved, 0, run.stalls + (was_fair | worse).astype(jnp.int32))
    swaps = run.swaps + now.swapped.astype(jnp.int32)
    out_of_steps = (now.progress.steps >= limits.max_steps) | ~jnp.isfinite(merit)
    # Soft encoders have slow rounds and few local optima, so a budget of steps suits both kinds.
    budget = jnp.minimum(300 + STEPS_A_SWAP * plan.swap_patience, limits.max_steps // 2)
    swaps_spent = (stalls >= plan.swap_patience) | (swaps >= 3 * plan.swap_patience)
    swaps_spent |= (stalls >= 2) & (now.progress.steps > budget)
    closing = run.closing | out_of_steps | jnp.where(at_limit, swaps_spent, run.strict & (stalls >= PATIENCE))

    landscape, forgiven = landscape_of(rule, done.log_norm, tol)
    resolution = rule.rounding + tol / 10
    growth = growth_of(Point(state, done.joint, merit, None))

    def is_worthy(probes: Probes) -> Array:
        # A cluster that is still growing has c > 1 itself, and so do the probes that fall into it.
        own_growth = growth[nearest_cluster(probes.shape, state)[0]]
        return probes.value > resolution + 2 * jnp.maximum(own_growth - 1, 0)

    probes, worthy, steps = search(landscape, state, reseed(seed, 1), closing, resolution, is_worthy, precise)

    def by_adding() -> tuple[Array, Array, Array]:
        return (
            *moves.add(
                landscape, state, probes, worthy, reseed(seed, 2), jnp.minimum(stalls, 4).astype(tol.dtype)
            ),
            jnp.int32(0),
        )

    def by_splitting() -> tuple[Array, Array, Array]:
        return moves.split(rule, state, done.encoder, reseed(seed, 3), resolution)

    grown, wanted, more_steps = lax.cond(worthy.any(), by_adding, by_splitting)
    if plan.limit < rule.source.rows.n_rows and plan.swap_patience > 1:
        # Swaps keep leading back to the same clusters, so every other retry starts further away.
        grown = jnp.where(at_limit & (stalls % 2 == 1), moves.shake(rule, state, reseed(seed, 4)), grown)
    finished = closing | (wanted == 0)
    excess = jnp.maximum(probes.value.max(), 0)
    strict = run.strict | finished | (~improved & ~at_limit)
    return Search(
        state=jnp.where(finished, state, grown),
        best=state,
        best_merit=merit,
        best_is_precise=precise,
        bound=merit + forgiven + excess,
        demand=moves.count_live(state) + jnp.where(finished, 0, wanted),
        coarse=~finished & (at_limit | (~strict & (excess > 0.03))),
        strict=strict,
        closing=closing,
        stalls=stalls,
        swaps=swaps,
        rounds=run.rounds + 1,
        done=out_of_steps | (finished & precise),
        progress=now.progress.advanced(steps + more_steps),
    )
