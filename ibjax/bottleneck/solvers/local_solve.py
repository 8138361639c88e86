"""The local solve inside a search: converging to a state with no redundant clusters, by falling mass."""

from typing import NamedTuple

from jax import Array

from ibjax.bottleneck.model.merging import is_redundant, leaders, link, pool, rank
from ibjax.bottleneck.model.rule import DirectRule, growth_of
from ibjax.fixed_point.trust_region import accelerate
from ibjax.fixed_point.update import Limits, Point, Progress
from ibjax.numerics import flow, xp

MERGE_EVERY = 16
"""Newton iterations between merges. Duplicates and dying clusters slow the iteration down."""


class LocalOptimum(NamedTuple):
    state: Array
    merit: Array
    log_norm: Array
    """log N(x), per row."""
    growth: Array
    """The largest log c of its own clusters."""
    converged: Array
    is_flat: Array


def merge_and_prune(point: Point, beta: Array, tol: Array, limit: Array) -> tuple[Array, Array, Array]:
    """Merge the redundant clusters, then the cheapest ones down to `limit`, and order by falling mass.

    Returns the state, whether any merged, and whether the limit forced that.
    """
    links = link(point.state, beta, point.image, tol)
    redundant = is_redundant(links, tol)
    merged = redundant | (rank(links.cost) >= limit)
    leader = leaders(links, merged)
    place = rank(xp.weighted_sum(links.mass, xp.one_hot(leader, len(leader), links.mass.dtype)))[leader]
    state = pool(point.state, place, flow.fit(xp.count(~merged), len(leader)))
    return state, xp.any(leader != xp.arange(len(leader), leader)), xp.any(merged & ~redundant)


def local_solve(
    rule: DirectRule, state: Array, limits: Limits, progress: Progress, limit: int
) -> tuple[LocalOptimum, Array, Progress]:
    """Converge to at most `limit` clusters. Any more compete first, and the weakest then go.

    Also returns whether any had to go.
    """

    def advance(carry: tuple) -> tuple[tuple, tuple]:
        state, swapped, progress, _ = carry
        point, converged, progress, is_flat = accelerate(rule, state, limits, progress, MERGE_EVERY)
        is_final = converged | (progress.steps >= limits.max_steps)
        allowed = xp.where(is_final, limit, state.shape[-1])
        state, merged, forced = merge_and_prune(point, rule.beta, limits.tol, allowed)
        # A merge moves the state, so the loop ends only on a turn that has none.
        goes_on = (merged | ~is_final) & xp.isfinite(point.merit)
        return (state, swapped | forced, progress, goes_on), (
            point.merit,
            point.cache.log_norm,
            growth_of(point),
            converged,
            is_flat,
        )

    first = state, xp.FALSE, progress, xp.TRUE
    (state, swapped, progress, _), facts = flow.do_while(advance, lambda carry: carry[3], first)
    return LocalOptimum(state, *facts), swapped, progress
