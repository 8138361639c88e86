"""Solving again where a default stood in the way: with more clusters, or in float64."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ibjax.bottleneck.drivers.options import MAX_CLUSTERS, bytes_needed
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.protocol import Options
from ibjax.numerics.checks import is_traced, without_derivatives
from ibjax.numerics.status import Status
from ibjax.runtime import engine

WIDENING, WIDENING_BYTES = 4, 8 * 2**30
"""Two retries reach the limit on clusters. The memory is fixed, so that no answer depends on the machine."""


def with_retries(
    attempt: Callable[[Options], tuple[Solution, Any]], problem: Problem, options: Options
) -> tuple[Solution, Any, Options]:
    """What `attempt(options)` gives once no retry is left, and the options that gave it."""
    solution, outcome = attempt(options)
    if is_traced(solution.status):
        return solution, outcome, options
    status, n_rows = np.asarray(solution.status), problem.shape[0]
    # An encoder that is stored whole counts too, with its working copies.
    per_cluster = 0 if isinstance(solution._encoder, tuple) else 8 * n_rows * (10 + status.size)
    width = min(WIDENING * options.n_clusters, n_rows, MAX_CLUSTERS)
    while bytes_needed(problem, width, status.size) + per_cluster * width > WIDENING_BYTES:
        width //= 2
    if (status == Status.TOO_FEW_CLUSTERS).any() and width > options.n_clusters:
        return with_retries(attempt, problem, widened(problem, options, width))
    can_refine = problem.dtype != np.float64 and engine.has_float64(without_derivatives(problem.table))
    if (status == Status.IMPRECISE).any() and can_refine and not options.in_float64:
        return with_retries(attempt, problem, replace(options, in_float64=True))
    return solution, outcome, options


def widened(problem: Problem, options: Options, width: int) -> Options:
    """With `width` clusters, if that is more than a default gave."""
    if not options.may_widen or width <= options.n_clusters:
        return options
    return replace(options, n_clusters=width, may_widen=width < problem.shape[0])
