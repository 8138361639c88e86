"""The loops: Newton-accelerated, and plain. Both stop on the same estimate of the error."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ibjax.fixed_point.newton import MAX_PRODUCTS, NewtonStep, newton_step
from ibjax.fixed_point.update import COARSE_BELOW, Limits, Point, Progress, Update
from ibjax.numerics import flow, xp

MAX_RADIUS = 1.0
WIDENING, NARROWING = 2, 4
"""The radius becomes the first of these times a step that was kept, or a failed one over the second."""
LEAST_RADIUS = 1 / 16
"""Times the root of the rounding error: a shorter step changes the merit too little to be judged."""
PATIENCE, PROGRESS = 6, 0.9
"""An error at the level of rounding is final once this many iterations have not cut it to this share."""
SLACK, FLAT_TOL = 1e-3, 1e-7
"""A smooth table's optimum lies in a valley that is curved, and so flat that no step gets far along it. Once
the steps stall there, this damping lets the other directions converge. The valley then passes only if it is
nearly level in both the merit and the answer, which takes the place of the default tolerance."""
LAST_RESORT = 2500
"""The steps before that. Next to a transition they stall too, with the rate 1e-5 off, but finish in 1,000."""


class Ended(NamedTuple):
    point: Point
    """The update at the final state."""
    converged: Array
    progress: Progress
    is_flat: Array = xp.FALSE
    """Whether it ended in a flat valley, where the default tolerance yields."""


class _Accelerated(NamedTuple):
    trial: Array
    is_plain: Array
    """Whether `trial` needs no safeguard, as the image of `best` does not."""
    best: Point
    pushed: Array
    radius: Array
    length: Array
    least_error: Array
    idle: Array
    is_slack: Array
    needs_digits: Array
    turns_left: Array
    """The last turn only evaluates the final state."""
    converged: Array
    progress: Progress


def accelerate(
    update: Update,
    state: Array,
    limits: Limits,
    progress: Progress,
    max_iterations: int = 2**30,
    newton: Callable[..., NewtonStep] = newton_step,
    may_round: bool = False,
) -> Ended:
    """Iterate with trust-region Newton steps. One that lowers the merit gives way to a plain step.

    Steps `may_round` to float32 only if the caller merges duplicate components, among which they stall.
    """

    def advance(run: _Accelerated) -> tuple[_Accelerated, Point]:
        point = update(run.trial)
        if_last = run._replace(turns_left=xp.int32(0))
        return flow.branch(run.turns_left == 1, lambda: if_last, lambda: step_from(run, point)), point

    def step_from(run: _Accelerated, point: Point) -> _Accelerated:
        gain = point.merit - run.best.merit
        # Below rounding, the slopes at the two ends still tell whether the merit rose.
        slopes = xp.vdot(run.best.image - run.best.state + point.image - point.state, run.pushed)
        accepted = run.is_plain | xp.where(abs(gain) > update.rounding, gain > 0, slopes >= 0)
        best = flow.select(accepted, Point(point.state, point.image, point.merit, None), run.best)
        grown = xp.where(run.is_plain, run.radius, xp.clip(WIDENING * run.length, run.radius, MAX_RADIUS))
        radius = xp.where(
            accepted, grown, xp.maximum(run.length / NARROWING, LEAST_RADIUS * update.rounding**0.5)
        )
        progress = run.progress.recorded(lambda: xp.where(accepted, update.objective(point), np.nan))

        # One step is kept back, to evaluate the proposal.
        products = xp.where(accepted & (run.turns_left > 2), limits.max_steps - progress.steps - 1, 0)
        slack = SLACK * run.is_slack.astype(radius.dtype)
        tol = xp.where(run.is_slack, xp.maximum(limits.tol, FLAT_TOL), limits.tol)
        rounds = ~run.needs_digits & (update.rounding < COARSE_BELOW) if may_round else xp.FALSE
        step = flow.branch(
            accepted,
            lambda: newton(update, point, radius, tol, products, slack, rounds),
            lambda: NewtonStep(best.image, run.pushed, run.length, radius + np.inf, xp.int32(0)),
        )
        progress = progress.advanced(step.steps)
        # After a failed step and a plain one that gained nothing, only the radius has cut the error.
        has_moved = ~run.is_plain | (gain > update.rounding)
        idle = xp.where(has_moved & (step.error < PROGRESS * run.least_error), 0, run.idle + 1)
        at_rounding = limits.tol_is_default & (idle >= PATIENCE) & (step.error <= update.rounding)
        is_close = step.error <= tol
        ends = is_close | at_rounding | (progress.steps >= limits.max_steps) | xp.isnan(best.merit)
        turns_left = xp.where(ends, 1, run.turns_left - 1)
        stalls = limits.tol_is_default & (idle >= PATIENCE) & accepted & (gain < limits.tol)
        stalls &= progress.steps >= LAST_RESORT
        return _Accelerated(
            # A step smaller than the tolerance gains several digits for nothing.
            flow.select(is_close | (turns_left > 1), step.proposal, best.state),
            ~accepted,
            best,
            step.pushed,
            radius,
            step.length,
            xp.where(stalls, np.inf, xp.minimum(step.error, run.least_error)),
            idle,
            run.is_slack ^ (stalls & ~ends),
            run.needs_digits | step.is_stiff | (~has_moved & (idle > 1)),
            turns_left,
            is_close | at_rounding,
            progress,
        )

    zero = state.dtype.type(0)
    start = _Accelerated(
        state,
        xp.TRUE,
        Point(state, state, zero - np.inf, None),
        state,
        zero + MAX_RADIUS / 2,
        zero,
        zero + np.inf,
        xp.int32(0),
        xp.FALSE,
        xp.FALSE,
        xp.where(progress.steps < limits.max_steps, xp.int32(max_iterations + 1), xp.int32(1)),
        xp.FALSE,
        progress,
    )
    end, point = flow.do_while(advance, lambda run: run.turns_left > 0, start)
    return Ended(point, end.converged, end.progress, end.is_slack & end.converged)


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
        check = newton_step(update, point, MAX_RADIUS, limits.tol, MAX_PRODUCTS)
        error = xp.maximum(check.error, residual)
        threshold = xp.minimum(run.threshold, 0.5 * residual * limits.tol / error)
        return run._replace(threshold=threshold, converged=error <= allowed), point

    allowed = xp.where(limits.tol_is_default, xp.maximum(limits.tol, update.rounding), limits.tol)
    first = _Plain(start, limits.tol, xp.FALSE, progress)
    end, point = flow.do_while(run_and_check, lambda run: running(run) & ~run.converged, first)
    return end.iterate, Ended(point, end.converged, end.progress)
