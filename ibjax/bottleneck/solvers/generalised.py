"""The default solver where α < 1: the generalised and the deterministic bottleneck.

The cluster search's bound holds only at α = 1. Its answer there is one start, the best hard encoder is
another, and hops from the better of them look for more.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.model.merging import is_redundant, leaders, link, pool
from ibjax.bottleneck.model.rule import DirectRule, growth_of, is_live
from ibjax.bottleneck.model.tradeoff import TINY_ALPHA, as_alpha
from ibjax.bottleneck.solvers.hard.hopping import Settled, hop
from ibjax.bottleneck.solvers.hard.search import best_partition, by_falling_mass
from ibjax.bottleneck.solvers.protocol import Found, Outcome, Solver, Start
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.fixed_point.loop import accelerate
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics.checks import is_traced

TIDY_EVERY = 16
"""Newton iterations between merges of duplicate clusters."""


def solver_for(solver: Any, alpha: Any) -> Any:
    """`solver`; but the default gives way to one that serves any α, unless α is known to be 1."""
    is_default = solver is None or isinstance(solver, ClusterSearch)
    return _GeneralisedSearch() if is_default and (is_traced(alpha) or as_alpha(alpha) < 1) else solver


@dataclass(frozen=True)
class _GeneralisedSearch(Solver):
    default_max_steps: ClassVar[int] = ClusterSearch.default_max_steps
    continues: ClassVar[bool] = True

    def _run(self, rule: DirectRule, start: Start, limits: Limits, progress: Progress) -> Outcome:
        source, width = rule.source, start.state.shape[-1]
        is_plain, is_soft = rule.alpha == 1, rule.alpha > TINY_ALPHA
        plain_rule = rule._replace(alpha=jnp.ones_like(rule.alpha))
        share = jnp.where(is_plain, limits.max_steps, limits.max_steps // 3)
        plain = ClusterSearch()._run(plain_rule, start, limits._replace(max_steps=share), progress)

        limits = limits._replace(max_steps=jnp.where(is_plain, 0, limits.max_steps))
        given = start.state if start.encoder is None else source.joint_of(source.rows.pad(start.encoder))
        starts = [source.constant_state(width), plain.found.state, given]
        hard = best_partition(plain_rule, starts, limits, plain.progress.steps, start.seed)
        soft = hop(
            rule,
            lambda state, steps: _settle(rule, state, limits, steps),
            [hard.state, *starts[1:]],
            hard.steps,
            jnp.where(is_soft, limits.max_steps, 0),
            start.seed,
        )
        state, _, converged, steps = jax.tree.map(lambda a, b: jnp.where(is_soft, a, b), soft, hard)

        steps = jnp.minimum(steps, limits.max_steps)
        history = jnp.full_like(progress.history, jnp.nan).at[:1].set(0)
        progress = Progress(steps - 1, history).recorded(rule.in_bits(rule(state).merit))
        found = Found(by_falling_mass(state), None, jnp.arange(width, dtype=jnp.int32))
        outcome = Outcome(found, is_live(state).sum(dtype=jnp.int32), converged, plain.bound, progress)
        return jax.tree.map(lambda a, b: jnp.where(is_plain, a, b), plain, outcome)


def _settle(rule: DirectRule, state: Array, limits: Limits, steps: Array) -> Settled:
    def advance(now: Settled) -> Settled:
        end = accelerate(rule, now.state, limits, Progress(now.steps, jnp.zeros(0, state.dtype)), TIDY_EVERY)
        links = link(end.state, rule.beta, growth_of(end.point), limits.tol)
        tidied = pool(end.state, leaders(links, is_redundant(links, limits.tol)))
        # A duplicate costs entropy, so merging it moves the fixed point.
        same = is_live(tidied).sum() == is_live(end.state).sum()
        return Settled(tidied, end.point.merit, end.converged & same, end.progress.steps)

    def running(now: Settled) -> Array:
        return ~now.converged & (now.steps < limits.max_steps) & ~jnp.isnan(now.merit)

    return lax.while_loop(running, advance, Settled(state, -rule.beta * jnp.inf, jnp.array(False), steps))
