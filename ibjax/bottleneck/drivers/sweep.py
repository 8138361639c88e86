"""Solving at many trade-offs."""

from collections.abc import Callable
from typing import Any

from ibjax.bottleneck.drivers import grid
from ibjax.bottleneck.drivers.derivatives import held, with_derivatives
from ibjax.bottleneck.drivers.lanes import solve_points
from ibjax.bottleneck.drivers.mesh_sweep import solve_points_on_mesh
from ibjax.bottleneck.drivers.options import as_limits, as_options, check_size
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.solution import Solution, attach
from ibjax.bottleneck.model.tradeoff import as_alpha, as_tradeoff
from ibjax.bottleneck.solvers.generalised import solver_for
from ibjax.bottleneck.solvers.protocol import Solver
from ibjax.numerics.checks import as_count, is_traced
from ibjax.tables.sharded import ShardedTable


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
    lanes: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Solution:
    """`solve` at each of L values of `lam` or `beta`; every field gains a leading axis [L], in that order.

    With neither, it picks 25 values from λ = 1/2 to λ = 1 that are spread evenly along the curve. The
    options are those of `solve`, and:

    Args:
        lanes: how many points run side by side under `vmap`. The default suits the platform and the size.
        progress: called as `progress(done, total)` as points finish. It is not called under `jit`.

    >>> curve = sweep([[45, 5], [5, 45]], beta=[5, 1, 2])
    >>> [round(float(rate), 4) for rate in curve.rate]
    [0.9978, 0.0, 0.6964]
    """
    problem = as_problem(problem)
    table = problem.table
    alpha = as_alpha(alpha)
    solver = solver_for(solver, alpha)
    options = as_options(problem, n_clusters, solver, init, key, tol, max_steps, history)
    lanes = None if lanes is None else as_count("lanes", lanes)
    report = progress or (lambda done, total: None)
    fixed, options = held(table), options._replace(start=held(options.start))
    run: Callable[..., Any] = solve_points_on_mesh if isinstance(table, ShardedTable) else solve_points
    before = 0
    if lam is None and beta is None:
        pilot = grid.pilot_grid(fixed, alpha)
        before = len(pilot.lam)
        check_size(problem, options.start.state.shape[-1], before)
        rough = options._replace(limits=as_limits(grid.PILOT_TOL, max_steps, 2000, problem.dtype))
        drawn = run(fixed, pilot, rough, lanes, lambda done: report(done, before + grid.N_POINTS))
        tradeoff = grid.even_grid(pilot, drawn.solution.rate, drawn.solution.relevance, alpha)
    else:
        tradeoff = as_tradeoff(lam, beta, problem.dtype, rank=1, alpha=alpha)
    total = before + len(tradeoff.lam)
    check_size(problem, options.start.state.shape[-1], len(tradeoff.lam))
    options = options._replace(wants_states=is_traced(table, tradeoff))
    solved = run(fixed, held(tradeoff), options, lanes, lambda done: report(before + done, total))
    solution = with_derivatives(solved, table, tradeoff, problem.has_side)
    return attach(solution, table, problem.labels)
