"""From a solver's final state to the figures of a solution, with their implicit derivatives."""

from functools import partial
from typing import Any, NamedTuple

import jax
from jax import Array

from ibjax.bottleneck.encoder import Recipe, finish
from ibjax.bottleneck.evaluation import Evaluation, measure
from ibjax.bottleneck.merging import pool
from ibjax.bottleneck.rule import DirectRule
from ibjax.bottleneck.tradeoff import Tradeoff
from ibjax.fixed_point.implicit import implicit_state
from ibjax.numerics.safe import normalise, safe_divide
from ibjax.tables.base import Table


class Found(NamedTuple):
    state: Array
    encoder: Array | None
    """Per row, from a solver that carries its own; otherwise the state gives the encoder."""
    leader: Array
    """[U]: the cluster that each is a duplicate of, or itself."""


class Report(NamedTuple):
    figures: Evaluation
    objective: Array
    encoder: Array | Recipe


def _report(
    table: Table, tradeoff: Tradeoff, found: Found, has_side: bool, explicit: bool
) -> tuple[Report, Array]:
    """Also returns H(U|X)."""
    rule = DirectRule.of(table, tradeoff)
    rows = rule.source.rows
    recipe = Recipe(rule.weights(found.state), normalise(found.state.sum((0, 1))), tradeoff.is_hard)

    def encode(block: Any, own: Array | None) -> Array:
        return recipe.encode(block) if own is None else finish(block, own, recipe.prior, recipe.hard)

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
    return _report(table, tradeoff, found, has_side, explicit)[0]


@report.defjvp
def _report_jvp(has_side: bool, explicit: bool, primals: Any, tangents: Any) -> tuple[Report, Report]:
    (table, tradeoff, found), (table_change, tradeoff_change, _) = primals, tangents

    def stationary(table: Table, tradeoff: Tradeoff) -> Array:
        return _stationary_state(DirectRule.of(table, tradeoff), found)

    def smooth(table: Table, tradeoff: Tradeoff) -> tuple[Report, Array]:
        return _report(
            table, tradeoff, Found(stationary(table, tradeoff), None, found.leader), has_side, explicit
        )

    # Reverse mode then keeps only the state of each point of a sweep.
    (near, noise), (change, _) = jax.jvp(
        jax.checkpoint(smooth), (table, tradeoff), (table_change, tradeoff_change)
    )

    # The objective is stationary in the state, so its first derivative needs no linear solve.
    state = stationary(table, tradeoff)

    def merit(table: Table) -> Array:
        rule = DirectRule.of(table, tradeoff)
        return rule.in_bits(rule(state).merit)

    slope = near.figures.rate + (1 - tradeoff.alpha) * noise + near.figures.relevance
    by_table = jax.jvp(jax.checkpoint(merit), (table,), (table_change,))[1]
    by_tradeoff = slope * tradeoff_change.lam + tradeoff.cost * noise * tradeoff_change.alpha
    return report(table, tradeoff, found, has_side, explicit), change._replace(
        objective=by_table + by_tradeoff
    )


def _stationary_state(rule: DirectRule, found: Found) -> Array:
    """Duplicates make the implicit system singular, so they are solved as one and keep their shares."""
    merged = pool(found.state, found.leader)
    share = safe_divide(found.state.sum((0, 1)), merged.sum((0, 1))[found.leader])
    return implicit_state(rule, merged)[..., found.leader] * share[None, None, :]
