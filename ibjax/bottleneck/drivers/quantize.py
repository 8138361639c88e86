"""The most relevant hard encoder with a given number of clusters."""

from typing import Any

from ibjax.bottleneck.drivers.solve import solve
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.hard.quantizer import Quantizer
from ibjax.numerics.checks import as_count


def quantize(
    problem: Any,
    n_clusters: int,
    *,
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
        n_clusters: the most clusters U to use. Clusters that predict alike are joined.
        key: a JAX key or an integer. Without one the call is still deterministic.
        tol: stop when all moves of single rows together gain under this many bits; 1e-10 in float64 and
            1e-6 in float32.
        max_steps: the most passes over the table.
        compiled: as in `solve`.

    >>> found = quantize([[9, 1], [2, 8], [7, 3], [1, 9]], 2)
    >>> found.encoder.argmax(1).tolist(), round(float(found.relevance), 4)
    ([0, 1, 0, 1], 0.3323)
    """
    n_clusters = as_count("n_clusters", n_clusters)
    return solve(
        problem,
        1.0,
        n_clusters=n_clusters,
        solver=Quantizer(),
        key=key,
        tol=tol,
        max_steps=max_steps,
        compiled=compiled,
    )
