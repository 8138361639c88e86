"""Giving a finished solution its derivatives.

The solver runs on inputs whose derivatives are stopped. So JAX never transforms its loops, and outside
`jit` every derivative of a solve reuses the program that a plain solve compiled.
"""

from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.drivers.report import Report, report
from ibjax.bottleneck.model.evaluation import Evaluation
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Found
from ibjax.numerics.checks import is_traced
from ibjax.numerics.status import Status
from ibjax.tables.base import Table


class Solved(NamedTuple):
    """One point, or a sweep's points along a leading axis."""

    solution: Solution
    found: Found


def held(inputs: Any) -> Any:
    """What to hand the solver. Concrete inputs stay as they are, so that this compiles nothing."""
    return lax.stop_gradient(inputs) if is_traced(inputs) else inputs


def with_derivatives(solved: Solved, table: Table, tradeoff: Tradeoff, has_side: bool) -> Solution:
    """The solution for `held` inputs, as a function of the inputs themselves."""
    solution, found = solved
    if not is_traced(table, tradeoff):
        return solution
    figures = Evaluation(*(getattr(solution, field.name) for field in fields(Evaluation)))
    known = Report(figures, solution.objective, solution._encoder)  # type: ignore[arg-type]
    figures, objective, encoder = _follow(known, table, tradeoff, found, solution.status, has_side)
    changed: dict[str, Any] = {**vars(figures), **tradeoff._asdict(), "_encoder": encoder}
    return replace(solution, objective=objective, **changed)


@partial(jax.custom_jvp, nondiff_argnums=(5,))
def _follow(
    known: Report, table: Table, tradeoff: Tradeoff, found: Found, status: Array, has_side: bool
) -> Report:
    return known


@_follow.defjvp
def _follow_jvp(has_side: bool, primals: Any, tangents: Any) -> tuple[Report, Report]:
    known, table, tradeoff, found, status = primals
    explicit = not isinstance(known.encoder, tuple)
    again = partial(_report_again, found=found, status=status, has_side=has_side, explicit=explicit)
    return jax.jvp(again, (table, tradeoff), tangents[1:3])


@jax.jit(static_argnames=("has_side", "explicit"))
def _report_again(
    table: Table, tradeoff: Tradeoff, found: Found, status: Array, has_side: bool, explicit: bool
) -> Report:
    if status.ndim:
        return lax.map(lambda own: _report_again(table, *own, has_side, explicit), (tradeoff, found, status))

    # Bad input must not pass for a zero derivative. A product, unlike `where`, carries NaN both ways.
    def spoil(leaf: Array) -> Array:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return leaf * jnp.where(status == Status.BAD_INPUT.value, jnp.nan, 1).astype(leaf.dtype)

    table, tradeoff = jax.tree.map(spoil, (table, tradeoff))
    return jax.tree.map(spoil, report(table, tradeoff, found, has_side, explicit))
