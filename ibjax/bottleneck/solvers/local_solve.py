"""Converging to a state with no redundant clusters, in order of falling mass."""

from typing import NamedTuple

from jax import Array

from ibjax.bottleneck.model.merging import is_redundant, leaders, link, pool, rank
from ibjax.bottleneck.model.rule import DirectRule, growth_of
from ibjax.fixed_point.trust_region import accelerate
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics import flow, xp

TIDY_EVERY = 16
"""Newton iterations between merges. Duplicates and dying clusters slow the iteration down."""


class Settled(NamedTuple):
    state: Array
    growth: Array
    """[U]: the factor by which one more step would change each cluster's mass."""
    merit: Array
    log_norm: Array
    """log N(x), per row."""
    converged: Array
    is_flat: Array


def merge_and_prune(
    state: Array, growth: Array, beta: Array, tol: Array, limit: Array
) -> tuple[Array, Array, Array, Array]:
    """Merge the redundant clusters, then the cheapest ones down to `limit`, and order by falling mass.

    Returns the state, each cluster's place in it, whether any merged, and whether the limit forced that.
    """
    links = link(state, beta, growth, tol)
    redundant = is_redundant(links, tol)
    merged = redundant | (rank(links.cost) >= limit)
    leader = leaders(links, merged)
    place = rank(xp.weighted_sum(links.mass, xp.one_hot(leader, len(leader), links.mass.dtype)))[leader]
    state = pool(state, place, flow.fit(xp.count(~merged), len(leader)))
    return state, place, xp.any(leader != xp.arange(len(leader), leader)), xp.any(merged & ~redundant)


def settle(
    rule: DirectRule, state: Array, limits: Limits, progress: Progress, limit: int
) -> tuple[Settled, Array, Progress]:
    """Converge to at most `limit` clusters. Any more compete first, and the weakest then go.

    Also returns whether any had to go.
    """

    def advance(carry: tuple) -> tuple[tuple, Settled]:
        state, swapped, progress, _ = carry
        point, converged, progress, is_flat = accelerate(rule, state, limits, progress, TIDY_EVERY)
        is_final = converged | (progress.steps >= limits.max_steps)
        allowed, growth = xp.where(is_final, limit, state.shape[-1]), growth_of(point.state, point.image)
        state, place, merged, forced = merge_and_prune(point.state, growth, rule.beta, limits.tol, allowed)
        # A merge moves the state, so the loop ends only on a turn that has none.
        goes_on = (merged | ~is_final) & xp.isfinite(point.merit)
        growth = xp.weighted_sum(growth, xp.one_hot(place, state.shape[-1], state.dtype))
        settled = Settled(state, growth, point.merit, point.cache.log_norm, converged, is_flat)
        return (state, swapped | forced, progress, goes_on), settled

    first = state, xp.FALSE, progress, xp.TRUE
    (_, swapped, progress, _), settled = flow.do_while(advance, lambda carry: carry[3], first)
    return settled, swapped, progress
