"""The public face of the proof: checks of the input, the lower bound, and sweeps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.numerics.checks import as_numbers, is_traced, require
from ibjax.tables.build import is_sparse

MAX_CELLS = 10**8
# Pairwise sums of entropies, in bits, lose far less than this.
_OBJECTIVE_ROUNDING = 1e-13


@dataclass(frozen=True)
class Certificate:
    """lower ≤ V ≤ upper, in bits, V being the optimum with no limit on clusters. Arrays for a sweep."""

    lower: Any
    """The objective of the solution's encoder."""
    upper: Any
    proved: Any
    """Whether upper − lower ≤ tol."""


def certify(
    problem: Any,
    solution: Solution,
    *,
    tol: float = 1e-6,
    budget: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Certificate:
    """Prove how far `solution` can be below the global optimum, by branch and bound.

    It works in float64 on the host, whatever the solution's dtype, and cannot be traced. A proof is in reach
    for tables with few rows or few pairs (y, z): up to 4 at any λ, and mostly up to 8. Where it is not, or
    where the solution is not optimal, the bounds still hold and `proved` is False.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].
        solution: from `solve`, or a sweep, whose points are certified one by one.
        tol: the gap to prove, in bits.
        budget: the most work for each point, in operations of about a nanosecond. By default 3e10, or 1e12
            for tables with at most 4 rows or pairs.
        progress: called as `progress(done, total)` as points finish.

    >>> import ibjax
    >>> table = [[45, 5], [5, 45]]
    >>> proof = certify(table, ibjax.solve(table, beta=5))
    >>> round(proof.lower, 5), round(proof.upper, 5), proof.proved
    (0.27587, 0.27587, True)
    """
    # Imported here because SciPy's linear algebra would slow every start of the package.
    from ibjax.bottleneck.analysis.certificate.table import ReducedTable, objective
    from ibjax.bottleneck.analysis.certificate.upper_bound import upper_bound

    if not isinstance(solution, Solution):
        raise ValueError(f"solution must be a result of solve or sweep, not {type(solution).__name__}")
    if is_traced(problem, solution, tol, budget):
        raise ValueError("certify runs on the host: call it outside jit, vmap and grad")
    if np.any(np.asarray(solution.alpha) < 1):
        raise ValueError("certify needs alpha = 1: its bound does not hold for the generalised bottleneck")
    tol = _positive("tol", tol)
    budget = None if budget is None else _positive("budget", budget)
    joint = _float64_joint(problem)
    table, row_of = ReducedTable.reduced(joint)

    def bounds(point: Solution) -> tuple[float, float]:
        lam, encoder = float(point.lam), np.asarray(point.encoder, float)
        if len(encoder) != len(joint):
            raise ValueError(
                f"the solution's encoder has {len(encoder)} rows, but the problem has {len(joint)}"
            )
        if not (0 <= lam <= 1 and np.isfinite(encoder).all()):
            return -np.inf, np.inf
        encoder = encoder / encoder.sum(axis=1, keepdims=True)
        lower = objective(joint, encoder, lam) - _OBJECTIVE_ROUNDING
        members = np.zeros((len(table.mass), encoder.shape[1]))
        np.add.at(members, row_of, joint.sum(axis=(1, 2))[:, None] * encoder)
        return lower, upper_bound(table, lam, members.T @ table.rows, lower, tol, budget)

    shape = np.shape(solution.lam)
    lower, upper = np.empty(shape), np.empty(shape)
    for done, index in enumerate(np.ndindex(shape), 1):
        lower[index], upper[index] = bounds(reduce(Solution.__getitem__, index, solution))
        if progress:
            progress(done, lower.size)
    fields = lower, upper, upper - lower <= tol
    return Certificate(*(field if field.ndim else field.item() for field in fields))


def _positive(name: str, value: Any) -> float:
    number = as_numbers(name, value, 0)
    return float(require(name, number, (number > 0) & (number < np.inf), "it must be a positive number"))


def _float64_joint(given: Any) -> np.ndarray:
    """[X, Y, Z]. A bare table is read as it stands: without x64 a `Problem` rounds it to float32."""
    problem = as_problem(given)
    if math.prod(problem.shape) > MAX_CELLS:
        raise ValueError(
            f"certify takes tables of up to {MAX_CELLS:,} cells, but this one has shape {problem.shape}"
        )
    cells = problem.joint if isinstance(given, Problem) else given.toarray() if is_sparse(given) else given
    joint = np.asarray(cells, float).reshape(*problem.shape[:2], -1)
    if not (np.isfinite(joint).all() and joint.min() >= 0 and joint.any()):
        raise ValueError("the problem's table is invalid: build it outside jit to see which cell")
    joint = joint / joint.max()
    return joint / joint.sum()
