"""Solving at many trade-offs. The default grid is spread evenly along the curve of a rough first sweep."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from ibjax.bottleneck.drivers.derivatives import with_derivatives
from ibjax.bottleneck.drivers.options import as_options, check_size
from ibjax.bottleneck.drivers.retries import widened, with_retries
from ibjax.bottleneck.drivers.schedule import solve_points
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.solution import Solution, attach
from ibjax.bottleneck.model.tradeoff import Tradeoff, as_alpha, as_tradeoff
from ibjax.bottleneck.model.transitions import critical_lambda_of, critical_work
from ibjax.bottleneck.solvers.generalised import solver_for
from ibjax.bottleneck.solvers.protocol import Options, Solver
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.fixed_point.update import Limits
from ibjax.numerics import xp
from ibjax.numerics.checks import as_count, is_traced, without_derivatives
from ibjax.numerics.safe import safe_divide
from ibjax.numerics.status import Status
from ibjax.runtime import engine
from ibjax.runtime.progress import Report, reporting
from ibjax.tables.base import Table
from ibjax.tables.sharded import apart_from_ambient_mesh

PILOT_TOL, PILOT_STEPS = 1e-3, 2000
"""Enough to place a point to within a fortieth of the usual spacing."""
_PAST_CRITICAL = np.concatenate(
    [[0.0, 0.6, 0.85, 1.0], 1 + np.geomspace(0.02, 3, 12), np.geomspace(6, 3e4, 8), [np.inf]]
)
"""The pilot's β − 1, in units of its critical value. The curve can start earlier, and is steep after."""
N_POINTS = len(_PAST_CRITICAL)
MOST_WIDENED_ROWS = 2048
"""The end of a taller table's curve can take thousands of clusters and hours, so it must be asked for."""


@apart_from_ambient_mesh
def sweep(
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
    lanes: int | None = None,
    progress: Report | bool | None = None,
) -> Solution:
    """`solve` at each of L values of `lam` or `beta`; every field gains a leading axis [L], in that order.

    With neither, it picks 25 values from λ = 1/2 to λ = 1 that are spread evenly along the curve. Under
    `jit`, or with over 2,048 rows, they stop short of where the default `n_clusters` is too few. The options
    are those of `solve`, and:

    Args:
        lanes: how many points run side by side under `vmap`. The default suits the platform and the size.
        progress: called as `progress(done, total)` as points finish, outside `jit`. By default a terminal or
            a notebook gets a bar after two seconds, and False hides it.

    >>> curve = sweep([[45, 5], [5, 45]], beta=[5, 1, 2])
    >>> [round(float(rate), 4) for rate in curve.rate]
    [0.9978, 0.0, 0.6964]
    """
    problem, alpha = as_problem(problem), as_alpha(alpha)
    options = as_options(problem, n_clusters, solver_for(solver, alpha), init, key, tol, max_steps, history)
    # Whichever the solver, the default one places the default grid, so that curves share their points.
    searcher = solver_for(solver if isinstance(solver, ClusterSearch) else None, alpha)
    table, lanes = problem.table, None if lanes is None else as_count("lanes", lanes)
    has_grid, alpha = lam is not None or beta is not None, alpha.astype(problem.dtype)
    if has_grid:
        tradeoff = as_tradeoff(lam, beta, problem.dtype, rank=1, alpha=alpha)
    else:
        tradeoff = engine.run(
            _pilot_grid, *map(without_derivatives, (table, alpha)), work=critical_work(table)
        )
    n_points, needs_derivatives = len(tradeoff.lam), is_traced(table, tradeoff, alpha)
    check_size(problem, options.n_clusters, n_points)

    def solve_at(tradeoff: Tradeoff, options: Options, before: int = 0) -> tuple[Solution, Any]:
        def report(done: int) -> None:
            show(before + done, n_points * (1 if has_grid else 2))

        return solve_points(problem, tradeoff, options, lanes, compiled, report, needs_derivatives)

    def stage(tradeoff: Tradeoff, limits: Limits) -> tuple[Tradeoff, tuple[Solution, Any]]:
        solved = solve_at(tradeoff, replace(options, limits=limits))
        return even_grid(tradeoff, solved[0]), solved

    def on_default_grid(rough: Options) -> tuple[Solution, Any]:
        if not is_plain and options.solver == searcher and init is None:
            # As two turns of one loop, the two sweeps share one copy of the solver.
            both = jax.tree.map(lambda *limits: xp.stack(limits), rough.limits, options.limits)
            return jax.tree.map(lambda leaf: leaf[1], lax.scan(stage, tradeoff, both)[1])
        attempt, may_widen = partial(solve_at, tradeoff), problem.shape[0] <= MOST_WIDENED_ROWS
        pilot = (with_retries(attempt, problem, rough) if may_widen else attempt(rough))[0]
        attempt = partial(solve_at, even_grid(tradeoff, pilot), before=n_points)
        return with_retries(attempt, problem, widened(problem, options, pilot.cluster_mass.shape[-1]))[:2]

    is_plain = not engine.under_transformation(*map(without_derivatives, (tradeoff, table)), options)
    with reporting("solving", progress if is_plain else False) as show:
        if has_grid:
            solution, outcome, _ = with_retries(partial(solve_at, tradeoff), problem, options)
        else:
            rough = as_options(problem, n_clusters, searcher, None, key, PILOT_TOL, PILOT_STEPS, history)
            solution, outcome = on_default_grid(rough)
            tradeoff = Tradeoff(solution.lam, solution.beta, xp.broadcast_to(alpha, n_points))
    if is_traced(table, tradeoff):
        solution = with_derivatives(solution, outcome, table, tradeoff)
    return attach(solution, table, problem.labels)


def even_grid(pilot: Tradeoff, found: Solution) -> Tradeoff:
    """At even steps of length along the pilot's curve, drawn in a unit square."""
    figures = found.rate, found.relevance, found.status, found.n_active
    width = found.cluster_mass.shape[-1]
    return engine.run(_even_grid, pilot, *figures, work=engine.Work(N_POINTS), width=width)


def _tradeoff(beta: Array, alpha: Array) -> Tradeoff:
    return Tradeoff(1 - 1 / (1 + beta), beta, alpha)


def _pilot_grid(table: Table, alpha: Array) -> Tradeoff:
    critical = critical_lambda_of(table)
    excess = xp.clip(xp.nan_to_num(safe_divide(2 * critical - 1, 1 - critical, 1), nan=1), 2e-3, 1e3)
    return _tradeoff(1 + excess * _PAST_CRITICAL.astype(table.dtype), xp.broadcast_to(alpha, N_POINTS))


def _even_grid(
    pilot: Tradeoff, rate: Array, relevance: Array, status: Array, n_active: Array, width: int
) -> Tradeoff:
    too_few, index = status == Status.TOO_FEW_CLUSTERS.value, xp.arange(N_POINTS, rate)
    # A rough solve uses fewer clusters than an exact one, so a grid that stops short leaves room.
    is_past = too_few | (xp.any(too_few) & (2 * n_active > width))
    reached = xp.minimum(index, xp.where(xp.any(is_past), xp.argmax(is_past), N_POINTS) - 1)
    beta = pilot.beta[reached]

    def steps(figure: Array) -> Array:
        figure = xp.cummax(xp.nan_to_num(figure[reached]))
        return (figure[1:] - figure[:-1]) / xp.maximum(figure[-1], 1e-9)

    # 1 / β is finite at both ends. Its small share keeps the points apart where the curve does not move.
    position = 1 / beta
    lengths = xp.sqrt(steps(rate) ** 2 + steps(relevance) ** 2) + 1e-3 * (position[:-1] - position[1:])
    along = xp.concatenate([0 * lengths[:1], lengths.cumsum()])
    inner = xp.interp(np.linspace(0, 1, N_POINTS, dtype=rate.dtype)[1:-1] * along[-1], along, position)
    return _tradeoff(xp.concatenate([beta[:1], 1 / inner, beta[-1:]]), pilot.alpha)
