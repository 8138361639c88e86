"""Phase transitions: where the trivial solution turns unstable, and where a sweep gains clusters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.rule import Source
from ibjax.bottleneck.model.solution import Solution
from ibjax.numerics import flow, xp
from ibjax.numerics.checks import expect
from ibjax.numerics.noise import uniform
from ibjax.numerics.safe import epsilon, safe_divide
from ibjax.runtime import engine
from ibjax.tables import kernel
from ibjax.tables.base import Table

DIRECT_COLUMNS = 512
LANCZOS_STEPS = 128
"""Past so many columns a K×K matrix costs more than this many products, which fix its top eigenvalue."""


def critical_lambda(problem: Any) -> Array:
    """The λ at which the constant encoder turns unstable; 1 if X says nothing of Y.

    The optimum can leave the constant encoder a little earlier, by a jump. Bad traced input gives NaN.

    >>> round(float(critical_lambda([[45, 5], [5, 45]])), 6)  # β = 1 / 0.8²
    0.609756
    """
    table = as_problem(problem).table
    return engine.run(critical_lambda_of, table, work=critical_work(table))


def transitions(curve: Solution) -> np.ndarray:
    """The indices of a sweep's points that use another number of clusters than the point before, by rising λ.

    >>> import ibjax
    >>> transitions(ibjax.sweep([[45, 5], [5, 45]], beta=[1.2, 1.5, 1.6, 3])).tolist()
    [2]
    """
    if expect(curve, Solution, "sweep").lam.ndim != 1:
        raise ValueError(f"transitions needs one sweep, but lam has shape {curve.lam.shape}")
    order, n_active = np.argsort(np.asarray(curve.beta), kind="stable"), np.asarray(curve.n_active)
    order = order[n_active[order] > 0]
    return order[1:][np.diff(n_active[order]) != 0]


def critical_work(table: Table) -> engine.Work:
    n_rows, n_columns = table.shape[0], table.shape[1] * table.shape[2]
    return engine.Work((n_rows + n_columns) * min(n_columns, DIRECT_COLUMNS))


def critical_lambda_of(table: Table) -> Array:
    """1 / (1 + η), where η is the largest ratio of relevance to rate next to the constant encoder.

    With M[x,k] = p(x,k) / √(p(x) p(k)), C = MᵀM, and E the [K, Z] matrix of √p(y|z), η is the top eigenvalue
    of C + C E (I − Eᵀ C E)⁺ Eᵀ C on the complement of E. Nothing of size X×X is formed.
    """
    source = Source.of(table)
    n_labels, n_tasks = table.shape[1:]
    size, dtype = n_labels * n_tasks, source.marginal.dtype
    inverse_root = _root(safe_divide(1, kernel.flat(source.marginal)))
    same_task = xp.tile(xp.eye(n_tasks, inverse_root), (n_labels, 1))
    tasks = kernel.flat(_root(safe_divide(source.marginal, source.task_mass))) * same_task

    def correlate(vectors: Array) -> Array:
        return (
            kernel.flat(source.state_of(lambda block: block.average(vectors * inverse_root))) * inverse_root
        )

    def off_tasks(vectors: Array) -> Array:
        return vectors - xp.matmul(tasks, xp.matmul(tasks.T, vectors))

    through_tasks = correlate(tasks)
    # The matrix has a null vector for each group of tasks that shares no row with the others.
    unexplained = xp.eye(n_tasks, inverse_root) - xp.matmul(tasks.T, through_tasks)
    inverse = xp.pinv(unexplained, rtol=epsilon(dtype) ** 0.7, hermitian=True)
    coupling = off_tasks(through_tasks)

    def operator(vectors: Array) -> Array:
        return off_tasks(correlate(off_tasks(vectors))) + xp.matmul(
            coupling, xp.matmul(inverse, xp.matmul(coupling.T, vectors))
        )

    basis = (
        xp.eye(size, tasks)
        if size <= DIRECT_COLUMNS
        else xp.stop_gradient(_krylov_basis(operator, inverse_root))
    )
    ratio = xp.eigvalsh(xp.matmul(basis.T, operator(basis)))[-1]
    return xp.where(table.is_valid(), 1 / (1 + xp.clip(ratio, 0, 1)), np.nan)


def _root(value: Array) -> Array:
    return xp.where(value > 0, xp.sqrt(xp.where(value > 0, value, 1)), 0)


def _krylov_basis(operator: Callable[[Array], Array], like: Array) -> Array:
    """[K, LANCZOS_STEPS], orthonormal, with zero columns once the space is exhausted. `like` is [K, 1]."""
    size, dtype = len(like), like.dtype

    def extend(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        basis, vector = carry
        for _ in range(2):
            vector = vector - xp.matmul(basis, xp.matmul(basis.T, vector))
        norm = xp.sqrt(xp.vdot(vector, vector))
        vector = xp.where(norm > epsilon(dtype) ** 0.75, safe_divide(vector, norm), 0)
        return xp.set_at(basis, (slice(None), index), vector[:, 0]), operator(vector)

    first = uniform(xp.int32(0).astype(np.uint32), xp.arange(size, like), dtype)[:, None] - 0.5
    return flow.repeat(LANCZOS_STEPS, extend, (xp.zeros_like(first, shape=(size, LANCZOS_STEPS)), first))[0]
