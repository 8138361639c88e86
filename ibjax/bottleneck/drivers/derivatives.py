"""Giving a finished solution its derivatives, which are those of the fixed point that it lies at.

The solver runs on inputs whose derivatives are stopped. So JAX never transforms its loops, and outside
`jit` the solve behind a derivative is a plain one.
"""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.drivers.report import report
from ibjax.bottleneck.model.evaluation import Evaluation
from ibjax.bottleneck.model.merging import pool
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Outcome
from ibjax.fixed_point.implicit import implicit_state
from ibjax.numerics.checks import is_traced
from ibjax.numerics.safe import safe_divide
from ibjax.numerics.status import Status
from ibjax.tables.base import Table

Fields = dict[str, Any]
_MOVING = (*(field.name for field in fields(Evaluation)), "objective", "_encoder")


def held(inputs: Any) -> Any:
    """What to hand the solver. Concrete inputs stay as they are, so that this compiles nothing."""
    return lax.stop_gradient(inputs) if is_traced(inputs) else inputs


def with_derivatives(solution: Solution, outcome: Outcome, table: Table, tradeoff: Tradeoff) -> Solution:
    """The solution, or sweep, for `held` inputs, as a function of the inputs themselves."""
    known = {name: getattr(solution, name) for name in _MOVING}
    return replace(
        solution, **_follow(known, table, tradeoff, outcome, solution.status), **tradeoff._asdict()
    )


@jax.custom_jvp
def _follow(known: Fields, table: Table, tradeoff: Tradeoff, outcome: Outcome, status: Array) -> Fields:
    return known


@_follow.defjvp
def _follow_jvp(primals: Any, tangents: Any) -> tuple[Fields, Fields]:
    known, table, tradeoff, outcome, status = primals
    # The values stay those of the solve, whichever way it ran.
    return _follow(*primals), _changes(
        (table, tradeoff), tangents[1:3], outcome, status, known["decoder"].shape
    )


@jax.jit(static_argnames="decoder_shape")
def _changes(inputs: Any, changes: Any, outcome: Outcome, status: Array, decoder_shape: tuple) -> Fields:
    """The change of each field, given those of the table and the trade-off."""
    again = partial(_report_again, outcome=outcome, status=status, decoder_shape=decoder_shape)
    # With the checkpoint, reverse mode compiles one program and not two.
    return jax.checkpoint(lambda inputs, changes: jax.jvp(again, inputs, changes)[1])(inputs, changes)


def _report_again(
    table: Table, tradeoff: Tradeoff, outcome: Outcome, status: Array, decoder_shape: tuple
) -> Fields:
    if status.ndim:
        one = partial(_report_again, table, decoder_shape=decoder_shape[1:])
        return lax.map(lambda own: one(*own), (tradeoff, outcome, status))

    # Bad input must not pass for a zero derivative. A product, unlike `where`, carries NaN both ways.
    def spoil(leaf: Array) -> Array:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return leaf * jnp.where(status == Status.BAD_INPUT.value, jnp.nan, 1).astype(leaf.dtype)

    found = jax.tree.map(spoil, _report(*jax.tree.map(spoil, (table, tradeoff)), outcome))
    return {**found, "decoder": found["decoder"].reshape(decoder_shape)}


@jax.custom_jvp
def _report(table: Table, tradeoff: Tradeoff, outcome: Outcome) -> Fields:
    return report(DirectRule.of(table, tradeoff), tradeoff, outcome.state, outcome.encoder)[0]


@_report.defjvp
def _report_jvp(primals: Any, tangents: Any) -> tuple[Fields, Fields]:
    (table, tradeoff, outcome), (table_change, tradeoff_change, _) = primals, tangents
    outcome = lax.stop_gradient(outcome)

    # With the checkpoint, reverse mode keeps only the state of each point of a sweep.
    @jax.checkpoint
    def follow(table: Table, tradeoff: Tradeoff) -> tuple[Fields, Array, Array]:
        rule = DirectRule.of(table, tradeoff)
        state = _moving_state(rule, outcome)
        return *report(rule, tradeoff, state, outcome.encoder, moving=True), state

    (found, noise, state), (change, *_) = jax.jvp(follow, (table, tradeoff), (table_change, tradeoff_change))

    # The objective is stationary in the state, so its first derivative needs no linear solve.
    @jax.checkpoint
    def merit(table: Table) -> Array:
        rule = DirectRule.of(table, tradeoff)
        return rule.in_bits(rule(state).merit)

    slope = found["rate"] + (1 - tradeoff.alpha) * noise + found["relevance"]
    by_table = jax.jvp(merit, (table,), (table_change,))[1]
    by_tradeoff = slope * tradeoff_change.lam + tradeoff.cost * noise * tradeoff_change.alpha
    return found, {**change, "objective": by_table + by_tradeoff}


def _moving_state(rule: DirectRule, outcome: Outcome) -> Array:
    """The state that was found, with the derivatives of the fixed point.

    Duplicates make the implicit system singular, so they are solved as one and keep their shares.
    """
    merged = pool(outcome.state, outcome.leader)
    growth = safe_divide(implicit_state(rule, merged) - merged, merged)
    return outcome.state * (1 + growth[..., outcome.leader])
