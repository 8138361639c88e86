"""Solving at one trade-off."""

from functools import partial
from typing import Any

from ibjax.bottleneck.drivers.derivatives import with_derivatives
from ibjax.bottleneck.drivers.options import as_options
from ibjax.bottleneck.drivers.retries import with_retries
from ibjax.bottleneck.drivers.schedule import solve_one
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.solution import Solution, attach
from ibjax.bottleneck.model.tradeoff import as_tradeoff
from ibjax.bottleneck.solvers.generalised import solver_for
from ibjax.bottleneck.solvers.protocol import Solver
from ibjax.numerics.checks import is_traced
from ibjax.tables.sharded import apart_from_ambient_mesh


@apart_from_ambient_mesh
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
    compiled: bool | None = None,
) -> Solution:
    """The encoder that maximises λ·I(Y;U|Z) − (1 − λ)·I(X;U|Z). Works under `jit`, `vmap` and `grad`.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].
        lam: λ in [0, 1]. Give this or `beta`.
        beta: β = λ / (1 − λ), from 0 to infinity.
        alpha: α in [0, 1]. Below 1 the rate's place is taken by H(U|Z) − α·H(U|X), which favours harder
            encoders; 0 is the deterministic bottleneck.
        n_clusters: the most clusters U to use. By default min(X, 512), and more if the optimum needs them;
            under `jit` such a point has the status `TOO_FEW_CLUSTERS`.
        solver: `ClusterSearch()` by default, `BlahutArimoto()` or `GradientDescent(optimizer)`.
        init: an encoder [X, U] to start from.
        key: a JAX key or an integer. Without one the call is still deterministic.
        tol: the error aimed at in rate and relevance, in bits; 1e-8 in float64 and 1e-4 in float32.
        max_steps: the most passes over the table.
        history: record the objective after each of this many steps.
        compiled: whether a call outside `jit` compiles, or runs in NumPy. By default it compiles only work
            that is large or repeated enough to repay that.

    >>> found = solve([[45, 5], [5, 45]], beta=2)
    >>> round(float(found.rate), 4), round(float(found.relevance), 4), bool(found.converged)
    (0.6964, 0.4072, True)
    """
    problem = as_problem(problem)
    tradeoff = as_tradeoff(lam, beta, problem.dtype, rank=0, alpha=alpha)
    solver = solver_for(solver, alpha)
    options = as_options(problem, n_clusters, solver, init, key, tol, max_steps, history)
    solution, outcome, _ = with_retries(partial(solve_one, problem, tradeoff, compiled), problem, options)
    if is_traced(problem.table, tradeoff):
        solution = with_derivatives(solution, outcome, problem.table, tradeoff)
    return attach(solution, problem.table, problem.labels)
