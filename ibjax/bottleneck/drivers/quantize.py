"""The most relevant hard encoder with a given number of clusters."""

import math
from typing import Any

from ibjax.bottleneck.drivers.solve import solve
from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.hard.exact import is_symmetric
from ibjax.bottleneck.solvers.hard.quantizer import Quantizer
from ibjax.numerics.checks import as_count, is_traced, require, without_derivatives
from ibjax.runtime import engine

MOST_RUN_WORK, MOST_RUN_CELLS = 2**36, 2**22
"""Cells times rows, and cells: the dynamic programme over runs would take minutes past these."""
ROUNDING = 1e-6
"""In bits: what float32 may add to the relevance of `init`."""


def quantize(
    problem: Any,
    n_clusters: int,
    *,
    contiguous: bool = False,
    symmetric: bool = False,
    init: Any = None,
    key: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    compiled: bool | None = None,
) -> Solution:
    """The hard encoder with at most `n_clusters` clusters and the most relevance I(Y;U|Z), at λ = 1.

    It is exact for a table of at most 12 rows, and for one of shape [X, 2], whose clusters then come in
    order of rising p(y = 1|u). Any other table is annealed and then improved by local moves, and its
    clusters come in order of falling mass. `gap` is the relevance lost. An empty row takes its neighbour's
    cluster if the other rows' clusters run in order, and otherwise the heaviest. Works under `jit`, `vmap`
    and `grad`.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].
        n_clusters: the most clusters U to use. Clusters that predict alike are joined, unless `symmetric`.
        contiguous: each cluster is a run of rows, numbered in order. The result is exact.
        symmetric: row X − 1 − x goes to cluster `n_clusters` − 1 − u when x goes to u. Reversing the table's
            rows may only rename its labels. Exact if `contiguous`, for shape [X, 2], or up to 17 rows.
        init: an encoder [X, U] that the result must match or beat.
        key: a JAX key or an integer. Without one the call is still deterministic.
        tol: stop when all moves of single rows together gain under this many bits; 1e-10 in float64 and
            1e-6 in float32.
        max_steps: the most passes over the table.
        compiled: as in `solve`.

    >>> table = [[9, 1], [2, 8], [7, 3], [1, 9]]
    >>> found = quantize(table, 2)
    >>> found.encoder.argmax(1).tolist(), round(float(found.relevance), 4)
    ([0, 1, 0, 1], 0.3323)
    >>> quantize(table, 2, contiguous=True).encoder.argmax(1).tolist()
    [0, 1, 1, 1]
    """
    problem, n_clusters = as_problem(problem), as_count("n_clusters", n_clusters)
    solver = Quantizer(bool(contiguous), bool(symmetric))
    if contiguous or symmetric:
        _check_size(problem)
    lam = _lam_if_symmetric(problem, n_clusters) if symmetric else 1.0
    options = {"init": init, "key": key, "tol": tol, "max_steps": max_steps, "compiled": compiled}
    found = solve(problem, lam, n_clusters=n_clusters, solver=solver, **options)
    if init is not None and (contiguous or symmetric):
        given = evaluate(problem, init).relevance
        if not is_traced(given, found) and float(given) > float(found.relevance) + ROUNDING:
            kind = " and ".join(["contiguous"] * solver.contiguous + ["symmetric"] * solver.symmetric)
            raise ValueError(
                f"init keeps {given:.6g} bits, and the best {kind} one found keeps {found.relevance:.6g}; "
                f"give an init that is {kind}"
            )
    return found


def _check_size(problem: Problem) -> None:
    cells = math.prod(problem.shape)
    if cells > MOST_RUN_CELLS or cells * problem.shape[0] > MOST_RUN_WORK:
        raise ValueError(
            f"a table of shape {problem.shape} is too large for contiguous or symmetric: the limits are "
            f"{MOST_RUN_CELLS:,} cells, and {MOST_RUN_WORK:,} cells times rows"
        )


def _lam_if_symmetric(problem: Problem, n_clusters: int) -> Any:
    """1; or, for a traced table that is not symmetric, NaN."""
    if problem.shape[0] % 2 and not n_clusters % 2:
        raise ValueError(
            f"the middle one of {problem.shape[0]} rows is its own mirror image, so its cluster must be too: "
            "give an odd n_clusters, or an even number of rows"
        )
    holds = engine.run(is_symmetric, without_derivatives(problem.table), work=engine.Work(0))
    if not is_traced(holds) and not holds:
        raise ValueError(
            "the table is not symmetric: with its rows reversed, it must have the same columns in another "
            "order. For a channel, use a grid that is symmetric about 0, and equal priors for mirrored inputs"
        )
    return require("lam", 1.0, holds, "") if is_traced(holds) else 1.0
