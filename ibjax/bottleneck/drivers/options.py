"""The options that `solve` and `sweep` share, checked."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ibjax.bottleneck.drivers.derivatives import held
from ibjax.bottleneck.model.evaluation import as_encoder, joint_and_row_mass
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.pricing.carried import CarriedCandidates
from ibjax.bottleneck.solvers.protocol import Options, Solver
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.fixed_point.update import Limits, default_tol
from ibjax.numerics import xp
from ibjax.numerics.checks import as_count, as_numbers, is_traced, namespace, require
from ibjax.numerics.safe import epsilon
from ibjax.runtime import engine

DEFAULT_CLUSTERS = 512
MAX_CLUSTERS = 8192
MAX_BYTES = 64 * 2**30
WORKING_COPIES = 40
"""Roughly how many arrays of the state's size a solve holds at once."""


def as_options(
    problem: Problem,
    n_clusters: Any,
    solver: Any,
    init: Any,
    key: Any,
    tol: Any,
    max_steps: Any,
    history: Any,
) -> Options:
    solver = ClusterSearch() if solver is None else solver
    if not isinstance(solver, Solver):
        raise ValueError(
            f"solver must be ClusterSearch(), BlahutArimoto() or GradientDescent(optimizer), not {solver!r}"
        )
    n_rows, n_labels, n_tasks = problem.table.shape
    init = None if init is None else as_encoder("init", init, problem)
    may_widen = n_clusters is None and (init is None or solver.continues)
    if n_clusters is None:
        n_clusters = min(n_rows, DEFAULT_CLUSTERS)
        if init is not None:
            n_clusters = max(n_clusters, init.shape[1]) if solver.continues else init.shape[1]
    n_clusters = as_count("n_clusters", n_clusters)
    check_size(problem, n_clusters)
    state: Any = np.zeros((n_labels, n_tasks, n_clusters), problem.dtype)
    if init is not None:
        if init.shape[1] > n_clusters:
            raise ValueError(f"init has {init.shape[1]} clusters, more than n_clusters = {n_clusters}")
        init = xp.resized(held(init), n_clusters)
        if not solver._starts_from_encoder:
            # As a state, `init` needs no compiled program of its own.
            state, _ = joint_and_row_mass(held(problem.table), init, engine.run)
    return Options(
        solver=solver,
        n_clusters=n_clusters,
        history=None if history is None else as_count("history", history),
        may_widen=may_widen and n_clusters < n_rows,
        in_float64=False,
        limits=held(as_limits(tol, max_steps, solver.default_max_steps, problem.dtype)),
        precision=np.asarray(epsilon(problem.dtype), problem.dtype),  # type: ignore[arg-type]
        seed=as_seed(key),
        has_key=xp.FALSE if key is None else xp.TRUE,
        state=state,
        encoder=init if solver._starts_from_encoder else None,
        is_trivial=xp.FALSE,
        candidates=CarriedCandidates.blank(problem.table.shape, problem.dtype) if solver.continues else None,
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


def as_limits(tol: Any, max_steps: Any, default_max_steps: int, dtype: np.dtype) -> Limits:
    is_default = tol is None
    tol = as_numbers("tol", default_tol(dtype) if is_default else tol, 0)
    tol = require("tol", tol, (tol > 0) & (tol < np.inf), "it must be a positive number of bits")
    if not is_traced(max_steps):
        given = np.asarray(max_steps).item() if hasattr(max_steps, "shape") else max_steps
        max_steps = min(as_count("max_steps", default_max_steps if given is None else given), 2**30)
    steps = namespace(max_steps).asarray(max_steps, np.int32)
    return Limits(namespace(tol).asarray(tol, dtype), steps, np.asarray(is_default))  # type: ignore[arg-type]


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
