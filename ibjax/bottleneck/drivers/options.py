"""The options that `solve` and `sweep` share, checked."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ibjax.bottleneck.model.evaluation import as_encoder
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.solvers.protocol import Options, Solver
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.fixed_point.update import as_limits
from ibjax.numerics import xp
from ibjax.numerics.checks import as_count, namespace, without_derivatives
from ibjax.numerics.safe import epsilon

MAX_CLUSTERS, MAX_BYTES = 8192, 64 * 2**30
"""Past these a request is more likely a slip than meant: the distances between clusters alone take 0.5 GB."""
WORKING_COPIES = 40
"""Roughly how many arrays of the state's size a solve holds at once."""


def as_options(
    problem: Problem,
    n_clusters: Any = None,
    solver: Any = None,
    init: Any = None,
    key: Any = None,
    tol: Any = None,
    max_steps: Any = None,
    history: Any = None,
) -> Options:
    solver = ClusterSearch() if solver is None else solver
    if not isinstance(solver, Solver):
        raise ValueError(
            f"solver must be ClusterSearch(), BlahutArimoto() or GradientDescent(optimizer), not {solver!r}"
        )
    init = None if init is None else without_derivatives(as_encoder("init", init, problem))
    default, may_widen = solver._default_clusters(problem.shape[0], init)
    width = default if n_clusters is None else as_count("n_clusters", n_clusters)
    check_size(problem, width)
    if init is not None and init.shape[1] > width:
        raise ValueError(f"init has {init.shape[1]} clusters, more than n_clusters = {width}")
    return Options(
        solver=solver,
        n_clusters=width,
        history=None if history is None else as_count("history", history),
        may_widen=may_widen and n_clusters is None and width < problem.shape[0],
        in_float64=False,
        limits=as_limits(tol, max_steps, solver.default_max_steps, problem.dtype),
        precision=np.asarray(epsilon(problem.dtype), problem.dtype),  # type: ignore[arg-type]
        seed=as_seed(key),
        has_key=xp.FALSE if key is None else xp.TRUE,
        init=init,
    )


def bytes_needed(problem: Problem, n_clusters: int, n_points: int) -> int:
    _, n_labels, n_tasks = problem.table.shape
    cells = n_clusters * (n_labels * n_tasks * (WORKING_COPIES + 2 * n_points) + 4 * n_clusters)
    return cells * problem.dtype.itemsize


def check_size(problem: Problem, n_clusters: int, n_points: int = 1) -> None:
    _, n_labels, n_tasks = problem.table.shape
    needed = bytes_needed(problem, n_clusters, n_points)
    if n_clusters > MAX_CLUSTERS or needed > MAX_BYTES:
        raise ValueError(
            f"n_clusters = {n_clusters:,} with {n_labels * n_tasks:,} columns and {n_points:,} values of λ "
            f"needs about {needed / 2**30:,.1f} GiB of memory; the limits are {MAX_CLUSTERS:,} clusters "
            f"and {MAX_BYTES // 2**30} GiB. Lower n_clusters."
        )


def as_seed(key: Any) -> Any:
    """A uint32 from a JAX key of either style, or from an integer."""
    if key is None or isinstance(key, numbers.Integral):
        return np.asarray(int(key or 0) * 0x9E3779B1 % 2**32, np.uint32)
    if not hasattr(key, "dtype"):
        raise ValueError(f"key must be a JAX key or an integer, not {key!r}")
    words = jax.random.key_data(key) if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else key
    if words.ndim > 1 or not jnp.issubdtype(words.dtype, jnp.integer):
        raise ValueError(
            f"key must be one JAX key or an integer, but it has shape {key.shape} and dtype {key.dtype}"
        )
    words = namespace(words).asarray(words).astype(np.uint32).reshape(-1)
    odd_factors = np.arange(2 * len(words) - 1, 0, -2, dtype=np.uint32) * np.uint32(0x9E3779B1)
    return namespace(words).asarray((words * odd_factors).sum(dtype=np.uint32))
