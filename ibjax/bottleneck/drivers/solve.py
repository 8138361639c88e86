"""Solving at one trade-off."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.drivers.derivatives import Solved, held, with_derivatives
from ibjax.bottleneck.drivers.options import Setup, as_options
from ibjax.bottleneck.drivers.report import report
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.solution import Solution, attach
from ibjax.bottleneck.model.tradeoff import Tradeoff, as_tradeoff
from ibjax.bottleneck.solvers.generalised import solver_for
from ibjax.bottleneck.solvers.protocol import Found, Outcome, Solver, Start
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics.safe import epsilon
from ibjax.numerics.status import Status, status_of
from ibjax.tables.base import Table

SHORT_TABLE = 64
"""The encoder is stored when the table has at most this many rows, or no more rows than columns."""


def solve(
    problem: Any,
    lam: Any = None,
    *,
    beta: Any = None,
    alpha: Any = 1.0,
    n_clusters: int | None = None,
    solver: Solver | None = None,
    init: Any = None,
    key: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    history: int | None = None,
) -> Solution:
    """The encoder that maximises λ·I(Y;U|Z) − (1 − λ)·I(X;U|Z). Works under `jit`, `vmap` and `grad`.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].
        lam: λ in [0, 1]. Give this or `beta`.
        beta: β = λ / (1 − λ), from 0 to infinity.
        alpha: α in [0, 1]. Below 1 the rate's place is taken by H(U|Z) − α·H(U|X), which favours harder
            encoders; 0 is the deterministic bottleneck.
        n_clusters: the most clusters U to use; min(X, 512) by default.
        solver: `ClusterSearch()` by default, `BlahutArimoto()` or `GradientDescent(optimizer)`.
        init: an encoder [X, U] to start from.
        key: a JAX key or an integer. Without one the call is still deterministic.
        tol: the error aimed at in rate and relevance, in bits; 1e-8 in float64 and 1e-4 in float32.
        max_steps: the most passes over the table.
        history: record the objective after each of this many steps.

    >>> found = solve([[45, 5], [5, 45]], beta=2)
    >>> round(float(found.rate), 4), round(float(found.relevance), 4), bool(found.converged)
    (0.6964, 0.4072, True)
    """
    problem = as_problem(problem)
    tradeoff = as_tradeoff(lam, beta, problem.dtype, rank=0, alpha=alpha)
    solver = solver_for(solver, alpha)
    setup, start, limits, _ = as_options(problem, n_clusters, solver, init, key, tol, max_steps, history)
    solved, _ = solve_point(*held((problem.table, tradeoff, start, limits)), setup)
    solution = with_derivatives(solved, problem.table, tradeoff, problem.has_side)
    return attach(solution, problem.table, problem.labels)


@jax.jit(static_argnames="setup")
def solve_point(
    table: Table, tradeoff: Tradeoff, start: Start, limits: Limits, setup: Setup
) -> tuple[Solved, Array]:
    """The compiled solve. It also returns the state from which a sweep's next point starts."""
    valid = table.is_valid() & tradeoff.is_valid & (limits.tol > 0)
    if start.encoder is not None:
        valid &= jnp.isfinite(start.encoder).all()
    given, tradeoff = (
        tradeoff,
        Tradeoff(*(jnp.where(valid, part, ok) for part, ok in zip(tradeoff, (0, 0, 1), strict=True))),
    )

    fixed, start, limits = lax.stop_gradient((tradeoff, start, limits))
    rule = DirectRule.of(lax.stop_gradient(table), fixed)
    outcome = _run(rule, fixed, start, limits, setup)

    n_rows, n_labels, n_tasks = table.shape
    explicit = outcome.found.encoder is not None or n_rows <= max(SHORT_TABLE, n_labels * n_tasks)
    figures, objective, encoder = report(table, tradeoff, outcome.found, setup.has_side, explicit)
    gap = _gap(rule, fixed, outcome.bound, lax.stop_gradient(objective))
    status = status_of(
        valid, jnp.isfinite(objective) & jnp.isfinite(outcome.found.state.sum()), outcome.converged
    )
    noticeable = gap > jnp.minimum(limits.tol, 1e-5) + 64 * epsilon(gap.dtype)
    n_clusters = start.state.shape[-1]
    floats = {**vars(figures), "objective": objective, "_encoder": encoder, "gap": gap}
    floats["history"] = None if setup.history is None else _filled(outcome.progress.history)

    def blanked(leaf: Array) -> Array:
        return leaf if leaf.dtype == bool else jnp.where(valid, leaf, jnp.nan)

    solution = Solution(
        **jax.tree.map(blanked, floats),
        **given._asdict(),
        converged=status == Status.SUCCESS.value,
        status=status,
        steps=outcome.progress.steps,
        n_active=jnp.where(valid, outcome.n_active, 0),
        limit_binds=valid
        & noticeable
        & (gap < jnp.inf)
        & (outcome.n_active >= n_clusters)
        & (n_clusters < n_rows),
    )
    usable = setup.solver.continues & (status != Status.NON_FINITE.value)
    return Solved(solution, outcome.found), jnp.where(usable, outcome.found.state, 0)


def _run(rule: DirectRule, tradeoff: Tradeoff, start: Start, limits: Limits, setup: Setup) -> Outcome:
    """The solver's outcome; or the constant encoder, at no cost, where that is known to be best."""
    trivial, dtype = tradeoff.is_trivial | start.is_trivial, start.state.dtype
    progress = Progress(jnp.int32(0), jnp.full(setup.history or 0, jnp.nan, dtype))
    limits = limits._replace(max_steps=jnp.where(trivial, 0, limits.max_steps))
    outcome = setup.solver._run(rule, start, limits, progress)
    own = jnp.arange(start.state.shape[-1], dtype=jnp.int32)
    encoder = None if outcome.found.encoder is None else (own == 0).astype(dtype)[None, :]
    found = Found(rule.source.constant_state(len(own)), encoder, own)
    zero = jnp.zeros((), dtype)
    constant = Outcome(
        found, jnp.int32(1), jnp.array(True), zero, Progress(jnp.int32(0), jnp.zeros_like(progress.history))
    )
    return jax.tree.map(lambda known, run: jnp.where(trivial, known, run), constant, outcome)


def _gap(rule: DirectRule, tradeoff: Tradeoff, bound: Array, objective: Array) -> Array:
    # Rate is at least relevance, which is at most I(X;Y|Z).
    simple = jnp.maximum(tradeoff.lam - tradeoff.cost, 0) * rule.source.information()
    upper = jnp.where(tradeoff.is_capped, simple, jnp.minimum(rule.in_bits(bound), simple))
    gap = jnp.maximum(upper - objective, 0)
    return jnp.where((tradeoff.alpha < 1) | jnp.isnan(gap), jnp.inf, gap)


def _filled(history: Array) -> Array:
    """A step that made no new iterate repeats the value before it."""
    recorded = jnp.where(jnp.isnan(history), 0, jnp.arange(len(history)))
    return history[lax.cummax(recorded)]
