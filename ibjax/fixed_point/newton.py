"""A damped, inexact Newton step towards the fixed point. Its size is also the estimate of the error."""

from typing import Any, NamedTuple

from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.update import Point, Update
from ibjax.numerics import xp
from ibjax.numerics.safe import epsilon, floored

DAMPING = 0.05
"""Times a component's own residual, as in Levenberg-Marquardt. It halves the steps on a smooth table."""
LEAST_KEPT = 0.01
"""The share of an entry that one step must leave, since an entry that reaches zero stays there."""
MAX_PRODUCTS = 250
"""In one step. Past this the linear model is stale, and a new step gains more."""
FORCING, FORCING_POWER = 0.2, 0.3
"""The linear solve leaves at most this share of the residual, or this power of it, so that convergence is
superlinear (Dembo, Eisenstat and Steihaug's forcing terms)."""
PAST_TOL = 1e-3
"""Solving this far past `tol` uncovers slow directions, whose residual understates their error."""


class NewtonStep(NamedTuple):
    proposal: Array
    length: Array
    """In the norm of the trust region."""
    error: Array
    steps: Array


def per_component(array: Array) -> Array:
    return xp.sum(array, tuple(range(array.ndim - 1)), True)


def per_component_dot(left: Array, right: Array) -> Array:
    width = left.shape[-1]
    return xp.dot_columns(left.reshape(-1, width), right.reshape(-1, width))[(None,) * (left.ndim - 1)]


def residual_of(point: Point) -> Array:
    return xp.sum(abs(point.image - point.state))


def newton_step(
    update: Update, point: Point, radius: ArrayLike, tol: Array, max_steps: ArrayLike, damping: ArrayLike = 0
) -> NewtonStep:
    """Solve (I − J + damping) d = r for the relative change d, and propose the image of the moved state."""
    # With the larger of the two as the scale, a dying component gets the step that removes it.
    scale, residual = xp.maximum(point.state, point.image), point.image - point.state
    inverse, metric, eps = 1 / floored(scale), update.metric(scale), epsilon(scale.dtype)
    inverse_mass = 1 / floored(per_component(scale))
    squares = abs(per_component_dot(residual, metric(residual * inverse)))
    damping = DAMPING * xp.sqrt(squares * inverse_mass) + 16 * eps + damping
    boost, drag = _conditioning(point, residual, inverse_mass, damping)

    def damped(change: Array) -> Array:
        return scale * (
            (1 + damping + drag) * change - drag * inverse_mass * per_component_dot(scale, change)
        )

    def precondition(change: Array) -> tuple[Array, Array]:
        lifted = change * inverse + boost * per_component(change)
        return lifted, metric(lifted)

    def target(square: Array) -> Array:
        allowed = xp.maximum(square ** (1 + FORCING_POWER), (PAST_TOL * tol) ** 2)
        return xp.maximum(xp.minimum(FORCING**2 * square, allowed), 4 * eps**2)

    run = conjugate_gradients(
        lambda change, push: damped(change) - update.respond(point, push),
        precondition,
        xp.vdot,
        residual,
        target,
        xp.minimum(max_steps, MAX_PRODUCTS),
        radius,
    )
    remaining = damped(run.solution) + run.residual - residual
    # Unlike the trust region's norm, this one sees a light component that has far to grow.
    error = xp.maximum(update.error(point, remaining), xp.vdot(scale * run.solution, metric(run.solution)))
    # A solve that was cut short has only a lower bound on the way left.
    cut_short = run.stopped | (run.residual_square > xp.maximum(run.first_square / 4, 4 * eps**2))
    return NewtonStep(
        proposal=xp.maximum(point.image + remaining, LEAST_KEPT * point.image),
        length=xp.sqrt(run.lengths[0]),
        error=xp.where(cut_short, xp.maximum(error, 2 * tol), error),
        steps=run.steps,
    )


def _conditioning(point: Point, residual: Array, inverse_mass: Array, damping: Array) -> tuple[Any, Any]:
    """For each component: what the preconditioner adds to a change of its mass, and a drag on its shape.

    The mass of a light component barely feeds back on itself, which makes it a slow direction. The shape of a
    dying one may be unstable, and would shrink the trust region of all the others. Each saves a tenth to a
    third of a sweep's steps.
    """
    if point.own_response is None:
        return 0.0, 0.0
    feedback = abs(1 - point.own_response.reshape(damping.shape) * inverse_mass) + damping
    slowness = 1 / xp.clip(feedback, epsilon(damping.dtype) ** 0.4, 1)
    decay = xp.maximum(-per_component(residual) * inverse_mass, 0)
    return (slowness - 1) * inverse_mass, 2 * xp.sqrt(decay) * xp.minimum(decay * slowness, 1)
