"""`solve_at_rate` and `solve_at_relevance`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ibjax.bottleneck.drivers.given_rate.bracket import Curve, require_concrete
from ibjax.bottleneck.drivers.given_rate.goal import Goal
from ibjax.bottleneck.drivers.options import DEFAULT_CLUSTERS, as_options, check_size
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.protocol import Solver
from ibjax.numerics.checks import as_count, as_numbers, require


def solve_at_rate(
    problem: Any,
    rate: Any,
    *,
    n_clusters: int | None = None,
    solver: Solver | None = None,
    init: Any = None,
    key: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    compiled: bool | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Solution:
    """The encoder with the most relevance among those whose rate is at most `rate` bits.

    It reaches the inside of straight stretches of the curve, which no λ does. That can take one cluster more
    than `solve` needs, so `n_clusters` is min(X, 512) + 1 by default. A rate past the curve's end gives the
    end. `lam` and `beta` are the curve's slope at the result. The other options are those of `solve`, and
    apply to each of about ten solves. The search runs on the host, so it cannot be traced.

    A list of rates gives every field a leading axis, as `sweep` does, and calls `progress(done, total)`.

    >>> found = solve_at_rate([[45, 5], [5, 45]], 0.5)
    >>> round(float(found.rate), 6), round(float(found.relevance), 6), round(float(found.beta), 3)
    (0.5, 0.302684, 1.786)
    """
    return _solve_at(problem, "rate", rate, progress, n_clusters, solver, init, key, tol, max_steps, compiled)


def solve_at_relevance(
    problem: Any,
    relevance: Any,
    *,
    n_clusters: int | None = None,
    solver: Solver | None = None,
    init: Any = None,
    key: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    compiled: bool | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Solution:
    """The encoder with the least rate among those whose relevance is at least `relevance` bits.

    It raises `ValueError` if that is more than I(X;Y|Z), or more than `n_clusters` clusters keep. Otherwise
    it works as `solve_at_rate` does.

    >>> round(float(solve_at_relevance([[45, 5], [5, 45]], 0.302684).rate), 5)
    0.5
    """
    return _solve_at(
        problem, "relevance", relevance, progress, n_clusters, solver, init, key, tol, max_steps, compiled
    )


def _solve_at(
    problem: Any,
    name: str,
    values: Any,
    progress: Any,
    n_clusters: Any,
    solver: Any,
    init: Any,
    key: Any,
    tol: Any,
    max_steps: Any,
    compiled: Any,
) -> Solution:
    # Imported here because SciPy's solvers would slow every start of the package.
    from ibjax.bottleneck.drivers.given_rate.result import best_solution

    problem = as_problem(problem)
    require_concrete(f"solve_at_{name}", problem, values, init, key, tol, max_steps)
    values = as_numbers(name, values, 0, 1)
    require(name, values, values >= 0, "it must be 0 or more bits")
    n_rows = problem.shape[0]
    limit = min(n_rows, DEFAULT_CLUSTERS) + 1 if n_clusters is None else as_count("n_clusters", n_clusters)
    check_size(problem, limit, values.size)
    # One β never needs more clusters than rows, and with that many the compiled program is `solve`'s own.
    width = min(limit, n_rows) if init is None else limit
    curve = Curve(problem, as_options(problem, width, solver, init, key, tol, max_steps, None), compiled)
    goals = [Goal(name == "rate", float(value)) for value in values.ravel()]
    if name == "relevance" and values.max() > curve.information + curve.allowance:
        raise ValueError(
            f"relevance is {values.max():.10g} bits, but no encoder keeps more than {curve.information:.10g}"
        )
    if not values.ndim:
        return best_solution(curve, goals[0], limit)
    solutions = []
    for goal in goals:
        solution = best_solution(curve, goal, limit)
        solutions.append(replace(solution, _encoder=solution.encoder))
        if progress:
            progress(len(solutions), len(goals))
    return jax.tree.map(lambda *leaves: jax.device_put(np.stack(leaves)), *solutions)
