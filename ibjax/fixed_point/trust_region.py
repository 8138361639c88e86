"""The accelerated loop: Newton steps in a trust region. Each turn accepts, updates the radius and may end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.fixed_point.newton import NewtonStep, newton_step
from ibjax.fixed_point.update import Ended, Limits, Point, Progress, Update
from ibjax.numerics import flow, xp

MAX_RADIUS = 1.0
"""Steps are relative changes, so a longer one would take entries below zero."""
EXPANSION, CONTRACTION = 2, 4
"""The textbook factors of a trust region, after a step that was accepted and one that was not."""
PATIENCE, PROGRESS = 6, 0.9
"""The iteration has stalled once this many turns have not cut the error to this share."""
FLAT_DAMPING, FLAT_TOL = 1e-3, 1e-7
"""A smooth table's optimum lies in a valley that is curved, and so flat that no step gets far along it. Once
the steps stall there, this damping lets the other directions converge, to this tolerance."""
FLAT_AFTER = 2500
"""The steps before that. Next to a transition they stall too, with the rate 1e-5 off, but finish in 1,000."""


class Acceptance(NamedTuple):
    best: Point
    """The last point that was accepted."""
    accepted: Array
    """Whether that was the last trial. If not, the next is a plain step from `best`, which cannot fail."""
    gain: Array
    """In the merit, from the last trial."""
    has_moved: Array
    """False after a failed step and a plain one that gained nothing: then only the radius cuts the error."""


class Region(NamedTuple):
    radius: Array
    length: Array
    """Of the Newton step on trial; 0 for a plain one."""


class Termination(NamedTuple):
    least_error: Array
    idle: Array
    """The turns since the error last fell."""
    is_flat: Array
    converged: Array
    turns_left: Array
    """The last turn only evaluates the final state."""


class _Loop(NamedTuple):
    trial: Array
    acceptance: Acceptance
    region: Region
    termination: Termination
    progress: Progress


def accept(before: Acceptance, point: Point, rounding: Array) -> Acceptance:
    """A Newton step is kept unless it lowers the merit."""
    gain = point.merit - before.best.merit
    accepted = ~before.accepted | (gain >= -rounding)
    bare = Point(state=point.state, image=point.image, merit=point.merit, cache=None)
    best = flow.select(accepted, bare, before.best)
    return Acceptance(best=best, accepted=accepted, gain=gain, has_moved=before.accepted | (gain > rounding))


def update_radius(region: Region, accepted: Array) -> Array:
    expanded = xp.clip(EXPANSION * region.length, region.radius, MAX_RADIUS)
    return xp.where(accepted, expanded, region.length / CONTRACTION)


def terminate(
    before: Termination, error: Array, last: Acceptance, limits: Limits, steps: Array, rounding: Array
) -> Termination:
    """End at the tolerance or out of steps. A default tolerance yields to rounding, and in a flat valley."""
    idle = xp.where(last.has_moved & (error < PROGRESS * before.least_error), 0, before.idle + 1)
    has_stalled = limits.tol_is_default & (idle >= PATIENCE)
    converged = (error <= _tolerance(before, limits)) | (has_stalled & (error <= rounding))
    ends = converged | (steps >= limits.max_steps) | xp.isnan(last.best.merit)
    switches = has_stalled & (steps >= FLAT_AFTER) & last.accepted & (last.gain < limits.tol) & ~ends
    return Termination(
        least_error=xp.where(switches, np.inf, xp.minimum(error, before.least_error)),
        idle=idle,
        is_flat=before.is_flat ^ switches,
        converged=converged,
        turns_left=xp.where(ends, 1, before.turns_left - 1),
    )


def _tolerance(termination: Termination, limits: Limits) -> Array:
    return xp.where(termination.is_flat, xp.maximum(limits.tol, FLAT_TOL), limits.tol)


def accelerate(
    update: Update,
    state: Array,
    limits: Limits,
    progress: Progress,
    max_iterations: int = 2**30,
    newton: Callable[..., NewtonStep] = newton_step,
) -> Ended:
    """Iterate from `state` to a fixed point of `update`."""

    def advance(run: _Loop) -> tuple[_Loop, Point]:
        point = update(run.trial)
        ended = run._replace(termination=run.termination._replace(turns_left=xp.int32(0)))
        return flow.branch(run.termination.turns_left == 1, lambda: ended, lambda: turn(run, point)), point

    def turn(run: _Loop, point: Point) -> _Loop:
        acceptance = accept(run.acceptance, point, update.rounding)
        best, accepted = acceptance.best, acceptance.accepted
        radius, before = update_radius(run.region, accepted), run.termination
        progress = run.progress.recorded(lambda: xp.where(accepted, update.objective(point), np.nan))

        # One step is kept back, to evaluate the proposal.
        products = xp.where(accepted & (before.turns_left > 2), limits.max_steps - progress.steps - 1, 0)
        tol, damping = _tolerance(before, limits), FLAT_DAMPING * before.is_flat.astype(radius.dtype)
        step = flow.branch(
            accepted,
            lambda: newton(update, point, radius, tol, products, damping),
            lambda: NewtonStep(best.image, length=0 * radius, error=radius + np.inf, steps=xp.int32(0)),
        )
        progress = progress.advanced(step.steps)
        after = terminate(before, step.error, acceptance, limits, progress.steps, update.rounding)
        return _Loop(
            # A step smaller than the tolerance gains several digits for nothing.
            trial=flow.select((step.error <= tol) | (after.turns_left > 1), step.proposal, best.state),
            acceptance=acceptance,
            region=Region(radius=radius, length=step.length),
            termination=after,
            progress=progress,
        )

    zero, no = state.dtype.type(0), xp.FALSE
    turns = xp.where(progress.steps < limits.max_steps, xp.int32(max_iterations + 1), xp.int32(1))
    start = _Loop(
        trial=state,
        acceptance=Acceptance(Point(state, state, zero - np.inf, None), accepted=no, gain=zero, has_moved=no),
        region=Region(radius=zero + MAX_RADIUS / 2, length=zero),
        termination=Termination(zero + np.inf, idle=xp.int32(0), is_flat=no, converged=no, turns_left=turns),
        progress=progress,
    )
    end, point = flow.do_while(advance, lambda run: run.termination.turns_left > 0, start)
    converged = end.termination.converged
    return Ended(point, converged, end.progress, is_flat=end.termination.is_flat & converged)
