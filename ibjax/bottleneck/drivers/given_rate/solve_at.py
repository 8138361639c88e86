"""`solve_at_rate` and `solve_at_relevance`."""

from typing import Any

from ibjax.bottleneck.drivers.given_rate.bracket import Curve, Goal, require_concrete
from ibjax.bottleneck.drivers.options import as_options, check_size
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.protocol import Solver
from ibjax.numerics.checks import as_count, as_numbers, require
from ibjax.runtime.points import stacked
from ibjax.runtime.progress import Report, reporting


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
    progress: Report | bool | None = None,
) -> Solution:
    """The encoder with the most relevance among those whose rate is at most `rate` bits.

    It reaches the inside of straight stretches of the curve, which no λ does. That can take one cluster more
    than `solve` needs, so the default `n_clusters` is one more. A rate past the curve's end gives the
    end. `lam` and `beta` are the curve's slope at the result. The other options are those of `solve`, and
    apply to each of about ten solves. The search runs on the host, so it cannot be traced.

    A list of rates gives every field a leading axis, and takes `progress`, as `sweep` does.

    >>> found = solve_at_rate([[45, 5], [5, 45]], 0.5)
    >>> round(float(found.rate), 6), round(float(found.relevance), 6), round(float(found.beta), 3)
    (0.5, 0.302684, 1.786)
    """
    return _solve_at(problem, "rate", rate, progress, compiled, n_clusters, solver, init, key, tol, max_steps)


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
    progress: Report | bool | None = None,
) -> Solution:
    """The encoder with the least rate among those whose relevance is at least `relevance` bits.

    It raises `ValueError` if that is more than I(X;Y|Z), or more than `n_clusters` clusters keep. Otherwise
    it works as `solve_at_rate` does.

    >>> round(float(solve_at_relevance([[45, 5], [5, 45]], 0.302684).rate), 5)
    0.5
    """
    given = n_clusters, solver, init, key, tol, max_steps
    return _solve_at(problem, "relevance", relevance, progress, compiled, *given)


def _solve_at(problem: Any, name: str, values: Any, progress: Any, compiled: Any, *given: Any) -> Solution:
    """`given` are `n_clusters` and the options after it."""
    # Imported here because SciPy's solvers would slow every start of the package.
    from ibjax.bottleneck.drivers.given_rate.result import best_solution

    problem, (n_clusters, solver, init, *others) = as_problem(problem), given
    require_concrete(f"solve_at_{name}", problem, values, init, *others)
    values = as_numbers(name, values, 0, 1)
    require(name, values, values >= 0, "it must be 0 or more bits")
    # One β never needs more clusters than rows.
    width = n_clusters = None if n_clusters is None else as_count("n_clusters", n_clusters)
    width = width and (min(width, problem.shape[0]) if init is None else width)
    options = as_options(problem, width, solver, init, *others)
    check_size(problem, n_clusters or options.n_clusters, values.size)
    curve = Curve(problem, options, compiled)
    goals = [Goal(name == "rate", float(value)) for value in values.ravel()]
    if name == "relevance" and values.max() > curve.information + curve.allowance:
        raise ValueError(
            f"relevance is {values.max():.10g} bits, but no encoder keeps more than {curve.information:.10g}"
        )
    if not values.ndim:
        return best_solution(curve, goals[0], n_clusters)

    def stored(goal: Goal) -> Solution:
        solution = best_solution(curve, goal, n_clusters)
        return solution._holding(solution.encoder)

    solutions = []
    with reporting("solving", progress) as report:
        for goal in goals:
            solutions.append(stored(goal))
            report(len(solutions), len(goals))
    # A later goal may have widened the curve.
    width = len(solutions[-1].cluster_mass)
    pairs = zip(solutions, goals, strict=True)
    solutions = [found if len(found.cluster_mass) == width else stored(goal) for found, goal in pairs]
    return stacked(solutions)
