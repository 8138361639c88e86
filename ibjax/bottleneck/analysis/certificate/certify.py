"""The proof: checks of the input, the lower bound, and the rounds of pricing behind the upper one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ibjax.bottleneck.analysis.certificate.dual import find_prices
from ibjax.bottleneck.analysis.certificate.search import search
from ibjax.bottleneck.analysis.certificate.spaces import LabelSpace, RowSpace, Space
from ibjax.bottleneck.analysis.certificate.table import MERGE_ALLOWANCE, Budget, ReducedTable, objective
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.numerics.checks import as_numbers, is_traced, require
from ibjax.tables.build import is_sparse

MAX_CELLS = 10**8
"""The table is held dense in float64, with a few copies."""
# Pairwise sums of entropies, in bits, lose far less than this.
_OBJECTIVE_ROUNDING = 1e-13
MAX_ROWS, MAX_COLUMNS = 12, 16
"""The cost is exponential in these, and past them no budget improves on the simple bound."""
BUDGET, SMALL_TABLE_BUDGET = 3e10, 1e12
"""About half a minute; and, where a proof is promised, a quarter of an hour."""
_MAX_SEARCHES = 50
_EPSILON = float(np.finfo(float).eps)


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


def upper_bound(
    table: ReducedTable, lam: float, clusters: np.ndarray, lower: float, tol: float, work: float | None
) -> float:
    """A number of bits that V cannot pass. If the search ends within its work, that is within `tol` of V.

    `clusters` [U, K] are those of an encoder whose objective is `lower`, each scaled by its mass.
    """
    if lam <= 0.5:
        return 0.0
    rounding = 4 * _EPSILON * (sum(table.rows.shape) + 64)
    upper = table.ceiling(lam) + MERGE_ALLOWANCE + 8 * rounding
    aim = lower + 0.999 * tol
    if lam == 1 or upper <= max(aim, tol):
        return upper
    beta, bits = lam / (1 - lam), (1 - lam) / np.log(2)
    space = _smaller_space(table, beta)
    if space is None:
        return upper

    budget = Budget(work or (SMALL_TABLE_BUDGET if min(table.rows.shape) <= 4 else BUDGET))
    accuracy = max(tol, 100 * (rounding + _EPSILON * 1e4)) / bits
    mass = clusters.sum(axis=1)
    by_mass = np.argsort(-mass)[: np.count_nonzero(mass > 1e-200)]
    clusters = clusters[by_mass] / mass[by_mass, None]
    overlooked = clusters[:0]
    for _ in range(_MAX_SEARCHES):
        dual = find_prices(
            table, beta, np.concatenate([overlooked, clusters]), aim / bits, accuracy / 8, budget
        )
        # Each bound is a short sum of prices and of β times logarithms that are under 100.
        allowance = MERGE_ALLOWANCE + rounding * (bits * np.abs(dual.prices).max() + 100)
        headroom = (aim - allowance) / bits - dual.gain
        provable = headroom > accuracy / 100
        goal = dual.gain + (min(headroom, 0.75 * accuracy) if provable else 0.75 * accuracy)
        bound, found = search(space, table, beta, dual, goal, budget)
        upper = min(upper, bits * bound + allowance)
        if not len(found) or budget.spent:
            break
        clusters, overlooked = dual.clusters, np.concatenate([found, overlooked])
    return upper


def _smaller_space(table: ReducedTable, beta: float) -> Space | None:
    n_rows, n_columns = table.rows.shape
    spaces: list[Space] = []
    if 1 < n_rows <= MAX_ROWS:
        spaces.append(RowSpace(table, beta))
    if 1 < n_columns <= MAX_COLUMNS:
        spaces.append(LabelSpace(table, beta))
    return min(spaces, key=lambda space: len(space.axes), default=None)
