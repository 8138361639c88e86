"""A damped, inexact Newton step towards the fixed point. Its size is also the estimate of the error."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.update import Point, Update
from ibjax.numerics import xp
from ibjax.numerics.coarse import roughly
from ibjax.numerics.safe import epsilon, safe_divide

DAMPING = 0.05
"""Times a component's own residual. It stops a light component from moving far on a shallow slope."""
LEAST_KEPT = 0.01
"""The share of an entry that one step must leave, since an entry that reaches zero stays there."""
MAX_PRODUCTS = 250
FORCING, FORCING_POWER = 0.2, 0.3
"""The linear solve leaves at most this share of the residual, or this power of it: Newton's method then
converges faster than linearly, and wastes no products far from the fixed point."""
PAST_TOL = 1e-3
"""Solving this far past `tol` uncovers slow directions, whose residual understates their error."""
STIFF = 3000
"""A step this many times its residual follows a direction whose curvature float32 may not resolve."""


class NewtonStep(NamedTuple):
    proposal: Array
    pushed: Array
    """The metric times the relative change from the state to the proposal."""
    length: Array
    error: Array
    steps: Array
    is_stiff: Array = xp.FALSE


def per_component(array: Array) -> Array:
    return xp.sum(array, tuple(range(array.ndim - 1)), True)


def residual_of(point: Point) -> Array:
    return xp.sum(abs(point.image - point.state))


def per_component_dot(left: Array, right: Array) -> Array:
    width = left.shape[-1]
    return xp.dot_columns(left.reshape(-1, width), right.reshape(-1, width))[(None,) * (left.ndim - 1)]


class _Solved(NamedTuple):
    response: Array
    """J times the solution."""
    square: Array
    """Of the solution, in the trust region's norm."""
    plain_square: Array
    """Unlike that norm, this one sees a light component that has far to grow."""
    residual_square: Array
    stopped: Array
    steps: Array
    in_float32: Array


class _System(NamedTuple):
    """I − J + damping, from relative changes to absolute ones."""

    update: Update
    point: Point
    scale: Array
    diagonal: Array
    drag: Array
    boost: Array

    def damped(self, change: Array) -> Array:
        return self.scale * (self.diagonal * change - self.drag * per_component_dot(self.scale, change))

    def solve(self, right_side: Array, share: Array, max_steps: Array, radius: Array) -> _Solved:
        inverse, metric = safe_divide(1, self.scale), self.update.metric(self.scale)

        def precondition(change: Array) -> tuple[Array, Array]:
            lifted = change * inverse + self.boost * per_component(change)
            return lifted, metric(lifted)

        def operator(change: Array, push: Array) -> Array:
            return self.damped(change) - self.update.respond(self.point, push)

        run = conjugate_gradients(operator, precondition, xp.vdot, right_side, share, max_steps, radius)
        return _Solved(
            self.damped(run.solution) - (right_side - run.residual),
            run.lengths[0],
            xp.vdot(self.scale * run.solution, metric(run.solution)),
            run.residual_square,
            run.stopped,
            run.steps,
            xp.TRUE if self.scale.dtype == np.float32 else xp.FALSE,
        )


def newton_step(
    update: Update,
    point: Point,
    radius: ArrayLike,
    tol: Array,
    max_steps: ArrayLike,
    slack: ArrayLike = 0,
    may_round: Array = xp.FALSE,
) -> NewtonStep:
    """Solve (I − J + damping) d = r for the relative change d, and propose the image of the moved state.

    `slack` adds to the damping. If it `may_round`, a large system is solved in float32; r never is.
    """
    # With the larger of the two as the scale, a dying component gets the step that removes it.
    scale, residual = xp.maximum(point.state, point.image), point.image - point.state
    inverse, metric = safe_divide(1, scale), update.metric(scale)
    inverse_mass, eps = safe_divide(1, per_component(scale)), epsilon(scale.dtype)
    squares = abs(per_component_dot(residual, metric(residual * inverse)))
    damping = DAMPING * xp.sqrt(squares * inverse_mass) + 16 * eps + slack
    boost, drag = _conditioning(point, inverse_mass, damping)
    system = _System(update, point, scale, 1 + damping + drag, drag * inverse_mass, boost * inverse_mass)

    norm = xp.sqrt(xp.sum(squares + system.boost * per_component(residual) ** 2))
    share = xp.minimum(FORCING, xp.maximum(norm**FORCING_POWER, PAST_TOL * tol / norm))
    unit = xp.maximum(norm, eps)
    run = roughly(
        may_round,
        max(leaf.size for leaf in jax.tree.leaves(point)),
        _System.solve,
        system,
        residual / unit,
        xp.maximum(share, 2 * eps / unit),
        xp.minimum(max_steps, MAX_PRODUCTS),
        radius / unit,
    )
    remaining = unit * run.response
    proposal = xp.maximum(point.image + remaining, LEAST_KEPT * point.image)
    error = xp.maximum(update.error(point, remaining), unit**2 * run.plain_square)
    is_stiff, is_coarse = run.square > STIFF**2, run.in_float32 & (scale.dtype != np.float32)
    # A solve that was cut short has only a lower bound on the way left.
    cut_short = run.stopped | (run.residual_square > xp.maximum(0.5, 2 * eps / unit) ** 2)
    error = xp.where(cut_short | (is_stiff & is_coarse), xp.maximum(error, 2 * tol), error)
    pushed = metric((proposal - point.state) * inverse)
    return NewtonStep(proposal, pushed, unit * xp.sqrt(run.square), error, run.steps, is_stiff)


def _conditioning(point: Point, inverse_mass: Array, damping: Array) -> tuple[Array | float, Array | float]:
    """For each component: what the preconditioner adds to a change of its mass, and a drag on its shape.

    The mass of a light component barely feeds back on itself, which makes it a slow direction. The shape of a
    dying one may be unstable, and would shrink the trust region of all the others.
    """
    if point.own_response is None:
        return 0.0, 0.0
    feedback = abs(1 - point.own_response.reshape(damping.shape) * inverse_mass) + damping
    feedback = xp.clip(feedback, epsilon(damping.dtype) ** 0.4, 1)
    decay = xp.maximum(1 - safe_divide(per_component(point.image), per_component(point.state), 1), 0)
    return 1 / feedback - 1, 2 * xp.sqrt(decay) * xp.minimum(decay / feedback, 1)
