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

from ibjax.bottleneck.drivers.point import report
from ibjax.bottleneck.model.evaluation import Evaluation
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Outcome
from ibjax.fixed_point.implicit import implicit_state
from ibjax.numerics import xp
from ibjax.numerics.devices import on_callers_mesh
from ibjax.numerics.safe import safe_divide, with_value
from ibjax.tables.base import Table

Fields = dict[str, Any]
_MOVING = (*(field.name for field in fields(Evaluation)), "objective", "_encoder")


def with_derivatives(solution: Solution, outcome: Outcome, table: Table, tradeoff: Tradeoff) -> Solution:
    """The solution, or sweep, for inputs without derivatives, as a function of the inputs themselves."""
    tradeoff = jax.tree.map(jnp.asarray, tradeoff.astype(table.dtype))
    known = {name: getattr(solution, name) for name in _MOVING}
    moving = on_callers_mesh(_follow, known, table, tradeoff, outcome, solution.converged)
    return replace(solution, **moving, **tradeoff._asdict())


@jax.custom_jvp
def _follow(known: Fields, table: Table, tradeoff: Tradeoff, outcome: Outcome, converged: Array) -> Fields:
    return known


@_follow.defjvp
def _follow_jvp(primals: Any, tangents: Any) -> tuple[Fields, Fields]:
    known, table, tradeoff, outcome, converged = primals
    # The values stay those of the solve, whichever way it ran.
    changes = _changes((table, tradeoff), tangents[1:3], outcome, converged, known["_decoder"].shape)
    return _follow(*primals), changes


@jax.jit(static_argnames="decoder_shape")
def _changes(inputs: Any, changes: Any, outcome: Outcome, converged: Array, decoder_shape: tuple) -> Fields:
    """The change of each field, given those of the table and the trade-off."""

    def of_point(inputs: Any, changes: Any, outcome: Outcome, converged: Array) -> Fields:
        changes = _spoiled_unless(converged, changes)
        found = _report_changes(inputs, changes, lax.stop_gradient(outcome))
        # Every field is tied to every input, so that NaN also reaches those that a mask would keep at zero.
        tie = jnp.where(converged, 0, sum(leaf.sum() for leaf in jax.tree.leaves(changes) if _is_float(leaf)))
        return _spoiled_unless(
            converged, jax.tree.map(lambda leaf: leaf + tie if _is_float(leaf) else leaf, found)
        )

    # With the checkpoint, reverse mode compiles one program and not two. Under a caller's `jit`, XLA may
    # still share its values with the solution's.
    @partial(jax.checkpoint, prevent_cse=False)
    def of_all(inputs: Any, changes: Any) -> Fields:
        if not converged.ndim:
            return of_point(inputs, changes, outcome, converged)
        return lax.map(
            lambda own: of_point((inputs[0], own[0]), (changes[0], own[1]), *own[2:]),
            (inputs[1], changes[1], outcome, converged),
        )

    found = of_all(inputs, changes)
    return {**found, "_decoder": found["_decoder"].reshape(decoder_shape)}


def _is_float(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)


def _spoiled_unless(converged: Array, changes: Any) -> Any:
    """NaN for each change that is not zero, in forward and in reverse mode.

    A product with NaN would spoil zeros too, and through a shared table the other points of a sweep.
    """

    def spoil(_: Any, change: Array) -> Array:
        return jnp.where(converged | (change == 0), change, jnp.nan)

    def linear(leaf: Array) -> Array:
        return lax.custom_linear_solve(lambda change: change, leaf, spoil, symmetric=True)

    return jax.tree.map(lambda leaf: linear(leaf) if _is_float(leaf) else leaf, changes)


def _report_changes(inputs: tuple[Table, Tradeoff], changes: Any, outcome: Outcome) -> Fields:
    (table, tradeoff), (table_change, tradeoff_change) = inputs, changes

    def follow(table: Table, tradeoff: Tradeoff) -> tuple[Fields, Array, Array]:
        rule = DirectRule.of(table, tradeoff)
        state = _moving_state(rule, outcome)
        return *report(rule, tradeoff, outcome._replace(state=state), moving=True), state

    (found, noise, state), (change, *_) = jax.jvp(follow, inputs, changes)

    # The objective is stationary in the state, so its first derivative needs no linear solve.
    def merit(table: Table) -> Array:
        rule = DirectRule.of(table, tradeoff)
        return rule.in_bits(rule(state).merit)

    slope = found["rate"] + (1 - tradeoff.alpha) * noise + found["relevance"]
    by_table = jax.jvp(merit, (table,), (table_change,))[1]
    by_table = jnp.where(tradeoff.beta == jnp.inf, change["relevance"], by_table)
    by_tradeoff = slope * tradeoff_change.lam + tradeoff.cost * noise * tradeoff_change.alpha
    return {**change, "objective": by_table + by_tradeoff}


def _moving_state(rule: DirectRule, outcome: Outcome) -> Array:
    """The state that was found, with the derivatives of the fixed point.

    Duplicates make the implicit system singular, so they are solved as one and keep their shares.
    """
    membership = xp.one_hot(outcome.leader, len(outcome.leader), outcome.state.dtype)
    merged = xp.matmul(outcome.state, membership)
    growth = safe_divide(implicit_state(rule, merged) - merged, merged)
    return with_value(outcome.state * xp.matmul(growth, membership.T), outcome.state)
