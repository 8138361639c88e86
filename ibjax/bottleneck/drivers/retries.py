"""Solving again where a default stood in the way: with more clusters, or in float64."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ibjax.bottleneck.drivers.derivatives import held
from ibjax.bottleneck.drivers.options import MAX_CLUSTERS, bytes_needed
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.protocol import Options
from ibjax.numerics import xp
from ibjax.numerics.checks import is_traced
from ibjax.numerics.status import Status
from ibjax.runtime import engine

WIDENING = 4
WIDENING_BYTES = 8 * 2**30
"""Fixed, so that an answer does not depend on the machine."""


def with_retries(
    attempt: Callable[[Options], tuple[Solution, Any]], problem: Problem, options: Options
) -> tuple[Solution, Any, Options]:
    """What `attempt(options)` gives once no remedy is left to try, and the options that gave it."""
    while True:
        solution, outcome = attempt(options)
        better = (
            None
            if is_traced(solution.status)
            else _retry_options(problem, options, np.asarray(solution.status))
        )
        if better is None:
            return solution, outcome, options
        options = better


def widened(problem: Problem, options: Options, width: int) -> Options:
    """With `width` clusters, if that is more than a default gave."""
    if not options.may_widen or width <= options.n_clusters:
        return options
    state = xp.resized(jax.device_get(options.state), width)
    return replace(options, n_clusters=width, may_widen=width < problem.shape[0], state=state)


def _retry_options(problem: Problem, options: Options, status: np.ndarray) -> Options | None:
    width = min(WIDENING * options.n_clusters, problem.shape[0], MAX_CLUSTERS)
    while width > options.n_clusters and _bytes(problem, options, width, status.size) > WIDENING_BYTES:
        width //= 2
    if (status == Status.TOO_FEW_CLUSTERS).any() and width > options.n_clusters:
        return widened(problem, options, width)
    can_refine = (
        problem.dtype != np.float64 and not options.in_float64 and engine.has_float64(held(problem.table))
    )
    return replace(options, in_float64=True) if can_refine and (status == Status.IMPRECISE).any() else None


def _bytes(problem: Problem, options: Options, width: int, n_points: int) -> int:
    """With the encoders, where they are held whole."""
    n_rows, n_labels, n_tasks = problem.table.shape
    is_whole = options.solver._carries_encoder or n_rows <= n_labels * n_tasks
    return bytes_needed(problem, width, n_points) + is_whole * 8 * n_rows * width * (10 + n_points)
