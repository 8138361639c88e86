"""A damped, inexact Newton step towards the fixed point. Its size is also the estimate of the error."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.update import Point, Update
from ibjax.numerics import xp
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


class NewtonStep(NamedTuple):
    proposal: Array
    pushed: Array
    """The metric times the relative change from the state to the proposal."""
    length: Array
    error: Array
    steps: Array


def per_component(array: Array) -> Array:
    return xp.sum(array, tuple(range(array.ndim - 1)), True)


def residual_of(point: Point) -> Array:
    return xp.sum(abs(point.image - point.state))


def newton_step(
    update: Update, point: Point, radius: ArrayLike, tol: Array, max_steps: ArrayLike
) -> NewtonStep:
    """Solve (I − J + damping) d = r for the relative change d, and propose the image of the moved state."""
    # With the larger of the two as the scale, a dying component gets the step that removes it.
    scale = xp.maximum(point.state, point.image)
    inverse, metric = safe_divide(1, scale), update.metric(scale)
    residual = (point.image - point.state) * inverse
    mass, eps = per_component(scale), epsilon(scale.dtype)
    inverse_mass = safe_divide(1, mass)
    damping = DAMPING * xp.sqrt(abs(per_component(scale * residual * metric(residual))) * inverse_mass)
    damping += 16 * eps
    boost, drag = _conditioning(point, inverse_mass, damping)
    own_factor, mean_drag, mean_boost = 1 + damping + drag, drag * inverse_mass, boost * inverse_mass

    def damped(change: Array) -> Array:
        return own_factor * change - mean_drag * per_component(scale * change)

    def precondition(change: Array) -> tuple[Array, Array]:
        lifted = change + mean_boost * per_component(scale * change)
        return lifted, metric(lifted)

    def target(norm: Array) -> Array:
        share = xp.minimum(FORCING, xp.maximum(norm**FORCING_POWER, PAST_TOL * tol / norm))
        return xp.maximum(norm * share, 2 * eps)

    run, norm = conjugate_gradients(
        lambda change, push: damped(change) - update.respond(point, push) * inverse,
        precondition,
        lambda left, right: xp.vdot(scale * left, right),
        residual,
        target,
        xp.minimum(max_steps, MAX_PRODUCTS),
        radius,
    )
    remaining = scale * (damped(run.solution) - (residual - run.residual))
    proposal = xp.maximum(point.image + remaining, LEAST_KEPT * point.image)
    # Unlike the trust region's norm, this one sees a light component that has far to grow.
    plain_square = xp.vdot(scale * run.solution, metric(run.solution))
    error = xp.maximum(update.error(point, remaining), plain_square)
    # A solve that was cut short has only a lower bound on the way left.
    cut_short = run.stopped | (run.residual_square > xp.maximum(0.5 * norm, 2 * eps) ** 2)
    error = xp.where(cut_short, xp.maximum(error, 2 * tol), error)
    pushed = metric((proposal - point.state) * inverse)
    return NewtonStep(proposal, pushed, xp.sqrt(run.lengths[0]), error, run.steps)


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
