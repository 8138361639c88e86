"""The loop of a method that takes no Newton steps. It stops on the same estimate of the error."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ibjax.fixed_point.newton import MAX_PRODUCTS, newton_step
from ibjax.fixed_point.trust_region import MAX_RADIUS
from ibjax.fixed_point.update import Ended, Limits, Point, Progress, Update
from ibjax.numerics import flow, xp


class Iterate(NamedTuple):
    """What a plain method reports of its current iterate."""

    carry: Any
    """The method's own state."""
    state: Array
    """The state of `update` that stands for it."""
    residual: Array
    """How far one step of `update` would move it."""
    objective: Array


class _Plain(NamedTuple):
    iterate: Iterate
    threshold: Array
    converged: Array
    progress: Progress


def iterate(
    update: Update,
    advance: Callable[[Iterate], Iterate],
    carry: Any,
    state: Array,
    limits: Limits,
    progress: Progress,
) -> tuple[Iterate, Ended]:
    """Repeat `advance`, any method with the fixed points of `update`.

    A small residual only triggers a check by the Newton estimate, whose step is never taken. Next to a
    phase transition the error is thousands of times the residual.
    """

    def running(run: _Plain) -> Array:
        return (run.progress.steps < limits.max_steps) & ~xp.isnan(run.iterate.residual)

    def step(run: _Plain) -> _Plain:
        moved = advance(run.iterate)
        return run._replace(iterate=moved, progress=run.progress.recorded(lambda: moved.objective))

    def run_and_check(run: _Plain) -> tuple[_Plain, Point]:
        run = run._replace(iterate=run.iterate._replace(residual=run.threshold + np.inf))
        # A stalled iteration is checked ever more rarely.
        pause = xp.where(run.threshold < limits.tol, 2 * run.progress.steps + 16, limits.max_steps)
        run = flow.while_loop(
            lambda run: running(run) & (run.iterate.residual > run.threshold) & (run.progress.steps < pause),
            step,
            run,
        )
        residual, point = run.iterate.residual, update(run.iterate.state)
        check = newton_step(update, point, MAX_RADIUS, limits.tol, xp.int32(MAX_PRODUCTS))
        error = xp.maximum(check.error, residual)
        threshold = xp.minimum(run.threshold, 0.5 * residual * limits.tol / error)
        return run._replace(threshold=threshold, converged=error <= allowed), point

    allowed = xp.where(limits.tol_is_default, xp.maximum(limits.tol, update.rounding), limits.tol)
    first = _Plain(Iterate(carry, state, limits.tol, 0 * limits.tol), limits.tol, xp.FALSE, progress)
    end, point = flow.do_while(run_and_check, lambda run: running(run) & ~run.converged, first)
    return end.iterate, Ended(point, end.converged, end.progress)
