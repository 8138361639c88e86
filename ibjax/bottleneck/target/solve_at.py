"""`solve_at_rate` and `solve_at_relevance`."""

import math
from typing import Any

import jax
from jax import Array

from ibjax.bottleneck.options import DEFAULT_CLUSTERS, as_options, check_size
from ibjax.bottleneck.problem import as_problem
from ibjax.bottleneck.rule import Source
from ibjax.bottleneck.solution import Solution
from ibjax.bottleneck.solver import Solver
from ibjax.bottleneck.target.bracket import Curve, Point, require_concrete
from ibjax.bottleneck.target.goal import Goal
from ibjax.bottleneck.target.result import solution_at, solution_between
from ibjax.numerics.checks import as_count, as_numbers, require
from ibjax.tables.base import Table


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
) -> Solution:
    """The encoder with the most relevance among those whose rate is at most `rate` bits.

    It reaches the inside of straight stretches of the curve, which no λ does. That can take one cluster more
    than `solve` needs, so `n_clusters` is min(X, 512) + 1 by default. A rate past the curve's end gives the
    end. `lam` and `beta` are the curve's slope at the result. The other options are those of `solve`, and
    apply to each of about ten solves. The search runs on the host, so it cannot be traced.

    >>> found = solve_at_rate([[45, 5], [5, 45]], 0.5)
    >>> round(float(found.rate), 6), round(float(found.relevance), 6), round(float(found.beta), 3)
    (0.5, 0.302684, 1.786)
    """
    return _solve_at(problem, "rate", rate, n_clusters, solver, init, key, tol, max_steps)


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
) -> Solution:
    """The encoder with the least rate among those whose relevance is at least `relevance` bits.

    It raises `ValueError` if that is more than I(X;Y|Z), or more than `n_clusters` clusters keep. Otherwise
    it works as `solve_at_rate` does.

    >>> round(float(solve_at_relevance([[45, 5], [5, 45]], 0.302684).rate), 5)
    0.5
    """
    return _solve_at(problem, "relevance", relevance, n_clusters, solver, init, key, tol, max_steps)


@jax.jit
def _information(table: Table) -> Array:
    return Source.of(table).information()


def _solve_at(
    problem: Any, name: str, value: Any, n_clusters: Any, solver: Any, init: Any, *rest: Any
) -> Solution:
    problem = as_problem(problem)
    require_concrete(f"solve_at_{name}", problem, value, init, *rest)
    value = as_numbers(name, value, 0)
    goal = Goal(name == "rate", float(require(name, value, value >= 0, "it must be 0 or more bits")))
    n_rows = problem.shape[0]
    limit = min(n_rows, DEFAULT_CLUSTERS) + 1 if n_clusters is None else as_count("n_clusters", n_clusters)
    check_size(problem, limit)
    # One β never needs more clusters than rows, and with that many the compiled program is `solve`'s own.
    width = min(limit, n_rows) if init is None else limit
    curve = Curve(problem, as_options(problem, width, solver, init, *rest, None))

    most = math.log2(width) if goal.on_rate else max(float(_information(problem.table)), 0)
    allowance = min(curve.tol, 1e-8) + 8 * curve.rounding * (1 + most)
    if not goal.on_rate and goal.value > most + allowance:
        raise ValueError(f"relevance is {goal.value:.10g} bits, but no encoder keeps more than {most:.10g}")
    # The figures are computed once more from the finished encoder, and must still meet the goal then.
    margin = curve.rounding * (1 + min(goal.value, most))
    while goal.value > (margin if goal.on_rate else 0):
        aim = goal.tightened(margin)
        found = curve.bracket(aim, near_end=goal.value >= most - allowance)
        if found is None:
            end = curve.end()
            if goal.room(end) < -allowance:
                raise ValueError(
                    f"relevance is {goal.value:.10g} bits, but the best encoder found with n_clusters = "
                    f"{limit} keeps {end.relevance:.10g} of {most:.10g}; raise n_clusters"
                )
            return solution_at(curve, end, limit)
        solution = solution_between(curve, found, aim, margin, limit)
        if goal.room(Point.of(solution)) >= 0:
            return solution
        margin *= 4
    return solution_at(curve, curve.points[0], limit)
