"""From a solver's final state to the figures of a solution, with their implicit derivatives."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.model.encoder import Recipe, finish
from ibjax.bottleneck.model.evaluation import Evaluation, measure
from ibjax.bottleneck.model.merging import pool
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Found
from ibjax.fixed_point.implicit import implicit_state
from ibjax.numerics.safe import normalise, safe_divide, with_value
from ibjax.tables import kernel
from ibjax.tables.base import Block, Table


class Report(NamedTuple):
    figures: Evaluation
    objective: Array
    encoder: Array | Recipe


def _report(
    rule: DirectRule, tradeoff: Tradeoff, found: Found, has_side: bool, explicit: bool, moving: bool = False
) -> tuple[Report, Array]:
    """Also returns H(U|X). With `moving`, a solver's own encoder takes its derivatives from the state."""
    rows = rule.source.rows
    recipe = Recipe(rule.weights(found.state), normalise(found.state.sum((0, 1))), tradeoff.is_hard)

    def encode(block: Block, own: Array | None) -> Array:
        if own is None:
            return recipe.encode(block)
        if moving:
            logits = block.average(kernel.flat(recipe.weights))
            own = with_value(normalise(own * jnp.exp(logits - lax.stop_gradient(logits)), 1), own)
        return finish(block, own, recipe.prior, recipe.hard)

    figures, noise, _ = measure(rule.source, encode, found.encoder, has_side=has_side)
    objective = tradeoff.lam * figures.relevance - tradeoff.cost * (
        figures.rate + (1 - tradeoff.alpha) * noise
    )
    if not explicit:
        return Report(figures, objective, recipe), noise
    _, encoder = rows.scan(lambda block, own: (None, encode(block, own)), found.encoder)
    return Report(figures, objective, rows.unpad(encoder)), noise


@partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def report(table: Table, tradeoff: Tradeoff, found: Found, has_side: bool, explicit: bool) -> Report:
    """The figures of what was found. Their derivatives are those of the fixed point that it lies at."""
    return _report(DirectRule.of(table, tradeoff), tradeoff, found, has_side, explicit)[0]


@report.defjvp
def _report_jvp(has_side: bool, explicit: bool, primals: Any, tangents: Any) -> tuple[Report, Report]:
    (table, tradeoff, found), (table_change, tradeoff_change, _) = primals, tangents
    found = lax.stop_gradient(found)

    # With the checkpoint, reverse mode keeps only the state of each point of a sweep.
    @jax.checkpoint
    def follow(table: Table, tradeoff: Tradeoff) -> tuple[Report, Array, Array]:
        rule = DirectRule.of(table, tradeoff)
        state = _moving_state(rule, found)
        return *_report(rule, tradeoff, found._replace(state=state), has_side, explicit, moving=True), state

    (result, noise, state), (change, *_) = jax.jvp(follow, (table, tradeoff), (table_change, tradeoff_change))

    # The objective is stationary in the state, so its first derivative needs no linear solve.
    @jax.checkpoint
    def merit(table: Table) -> Array:
        rule = DirectRule.of(table, tradeoff)
        return rule.in_bits(rule(state).merit)

    slope = result.figures.rate + (1 - tradeoff.alpha) * noise + result.figures.relevance
    by_table = jax.jvp(merit, (table,), (table_change,))[1]
    by_tradeoff = slope * tradeoff_change.lam + tradeoff.cost * noise * tradeoff_change.alpha
    return result, change._replace(objective=by_table + by_tradeoff)


def _moving_state(rule: DirectRule, found: Found) -> Array:
    """The state that was found, with the derivatives of the fixed point.

    Duplicates make the implicit system singular, so they are solved as one and keep their shares.
    """
    merged = pool(found.state, found.leader)
    growth = safe_divide(implicit_state(rule, merged) - merged, merged)
    return found.state * (1 + growth[..., found.leader])
