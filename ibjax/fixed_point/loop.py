"""The loops: Newton-accelerated, and plain. Both stop on the same estimate of the error."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.fixed_point.newton import MAX_PRODUCTS, NewtonStep, newton_step
from ibjax.fixed_point.update import Limits, Point, Progress, Update

MAX_RADIUS = 1.0
PATIENCE = 6
"""Iterations without a smaller error, after which an error at the level of rounding is final."""


class Ended(NamedTuple):
    state: Array
    point: Point
    """The last accepted evaluation, without its cache; within the tolerance of `state`."""
    converged: Array
    progress: Progress


class _Accelerated(NamedTuple):
    trial: Array
    is_plain: Array
    """Whether `trial` is the image of `best`, which needs no safeguard."""
    best: Point
    pushed: Array
    radius: Array
    length: Array
    least_error: Array
    idle: Array
    iterations: Array
    converged: Array
    progress: Progress


def accelerate(
    update: Update,
    state: Array,
    limits: Limits,
    progress: Progress,
    max_iterations: int = 2**31 - 1,
    newton: Callable[..., NewtonStep] = newton_step,
) -> Ended:
    """Iterate with trust-region Newton steps. One that lowers the merit gives way to a plain step."""

    def advance(run: _Accelerated) -> _Accelerated:
        point = update(run.trial)
        gain = point.merit - run.best.merit
        # Below rounding, the slopes at the two ends still tell whether the merit rose.
        slopes = ((run.best.image - run.best.state + point.image - point.state) * run.pushed).sum()
        accepted = run.is_plain | jnp.where(jnp.abs(gain) > update.rounding, gain > 0, slopes >= 0)
        bare = Point(point.state, point.image, point.merit, None)
        best = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), bare, run.best)
        grown = jnp.where(run.is_plain, run.radius, jnp.clip(2 * run.length, run.radius, MAX_RADIUS))
        radius = jnp.where(accepted, grown, jnp.maximum(run.length / 4, update.rounding**0.5 / 16))
        progress = run.progress.recorded(jnp.where(accepted, update.objective(point), jnp.nan))

        # One step is kept back, to evaluate the proposal.
        steps_left = limits.max_steps - progress.steps - 1
        wanted = accepted & (run.iterations + 1 < max_iterations)
        step = newton(update, point, radius, limits.tol, jnp.where(wanted, steps_left, 0))
        error = jnp.where(accepted, step.error, jnp.inf)
        idle = jnp.where(error < 0.9 * run.least_error, 0, run.idle + 1)
        at_rounding = limits.tol_is_default & (idle >= PATIENCE) & (error <= update.rounding)
        return _Accelerated(
            jnp.where(accepted, step.proposal, best.image),
            ~accepted,
            best,
            step.pushed,
            radius,
            step.length,
            jnp.minimum(error, run.least_error),
            idle,
            run.iterations + 1,
            (error <= limits.tol) | at_rounding,
            progress.advanced(step.steps),
        )

    def running(run: _Accelerated) -> Array:
        allowed = (run.progress.steps < limits.max_steps) & (run.iterations < max_iterations)
        return allowed & ~run.converged & ~jnp.isnan(run.best.merit)

    number = jnp.zeros((), state.dtype)
    start = _Accelerated(
        state,
        jnp.array(True),
        Point(state, state, number - jnp.inf, None),
        jnp.zeros_like(state),
        number + MAX_RADIUS / 2,
        number,
        number + jnp.inf,
        jnp.int32(0),
        jnp.int32(0),
        jnp.array(False),
        progress,
    )
    end = lax.while_loop(running, advance, start)
    # The last step is smaller than the tolerance, and taking it gains several digits for nothing.
    polished = end.converged & (end.least_error <= limits.tol)
    return Ended(jnp.where(polished, end.trial, end.best.state), end.best, end.converged, end.progress)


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
    update: Update, advance: Callable[[Iterate], Iterate], start: Iterate, limits: Limits, progress: Progress
) -> tuple[Iterate, Array, Progress]:
    """Repeat `advance`, any method with the fixed points of `update`; also returns whether it converged.

    A small residual only triggers a check by the Newton estimate, whose step is never taken. Next to a
    phase transition the error is thousands of times the residual.
    """

    def running(run: _Plain) -> Array:
        return (run.progress.steps < limits.max_steps) & ~jnp.isnan(run.iterate.residual)

    def step(run: _Plain) -> _Plain:
        moved = advance(run.iterate)
        return run._replace(iterate=moved, progress=run.progress.recorded(moved.objective))

    def run_and_check(run: _Plain) -> _Plain:
        run = run._replace(iterate=run.iterate._replace(residual=run.threshold + jnp.inf))
        # A stalled iteration is checked ever more rarely.
        pause = jnp.where(run.threshold < limits.tol, 2 * run.progress.steps + 16, limits.max_steps)
        run = lax.while_loop(
            lambda run: running(run) & (run.iterate.residual > run.threshold) & (run.progress.steps < pause),
            step,
            run,
        )
        residual = run.iterate.residual
        check = newton_step(update, update(run.iterate.state), MAX_RADIUS, limits.tol, MAX_PRODUCTS)
        error = jnp.maximum(check.error, residual)
        threshold = jnp.minimum(run.threshold, 0.5 * residual * limits.tol / error)
        return run._replace(threshold=threshold, converged=error <= allowed)

    allowed = jnp.where(limits.tol_is_default, jnp.maximum(limits.tol, update.rounding), limits.tol)
    first = _Plain(start, limits.tol, jnp.array(False), progress)
    end = lax.while_loop(lambda run: running(run) & ~run.converged, run_and_check, first)
    return end.iterate, end.converged, end.progress
