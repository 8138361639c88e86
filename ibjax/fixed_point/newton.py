"""A damped, inexact Newton step towards the fixed point. Its size is also the estimate of the error."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.update import Point, Update
from ibjax.numerics.safe import epsilon, safe_divide

DAMPING = 0.05
"""Times a component's own residual. It stops a light component from moving far on a shallow slope."""
LEAST_KEPT = 0.01
"""The share of an entry that one step must leave, since an entry that reaches zero stays there."""
MAX_PRODUCTS = 250


class NewtonStep(NamedTuple):
    proposal: Array
    pushed: Array
    """The metric times the relative change from the state to the proposal."""
    length: Array
    on_edge: Array
    error: Array
    steps: Array


def per_component(array: Array) -> Array:
    return array.sum(tuple(range(array.ndim - 1)), keepdims=True)


def residual_of(point: Point) -> Array:
    return jnp.abs(point.image - point.state).sum()


def newton_step(
    update: Update, point: Point, radius: ArrayLike, tol: Array, max_steps: ArrayLike
) -> NewtonStep:
    """Solve (I − J + damping) d = r for the relative change d, and propose the image of the moved state."""
    # With the larger of the two as the scale, a dying component gets the step that removes it.
    scale = jnp.maximum(point.state, point.image)
    inverse = safe_divide(1, scale)
    residual = (point.image - point.state) * inverse
    mass, eps = per_component(scale), epsilon(scale.dtype)
    shares = scale * safe_divide(1, mass)

    def mean(change: Array) -> Array:
        return per_component(shares * change)

    pushed_residual = update.metric(scale, residual)
    squares = jnp.abs(mean(residual * pushed_residual))
    damping = DAMPING * jnp.sqrt(squares) + 16 * eps
    boost, drag = _conditioning(point, mass, damping)
    pushed_ones = update.metric(scale, jnp.ones_like(scale))
    norm = jnp.sqrt((mass * (squares + boost * mean(residual) * mean(pushed_residual))).sum())

    def damped(change: Array) -> Array:
        return (1 + damping + drag) * change - drag * mean(change)

    def precondition(change: Array) -> tuple[Array, Array]:
        lift = boost * mean(change)
        return change + lift, update.metric(scale, change) + lift * pushed_ones

    # Solving well past `tol` uncovers slow directions, whose residual understates their error.
    target = jnp.maximum(norm * jnp.minimum(0.2, norm**0.3), jnp.minimum(1e-3 * tol, 0.2 * norm))
    run = conjugate_gradients(
        lambda change, push: damped(change) - update.respond(point, push) * inverse,
        lambda change: update.metric(scale, change),
        lambda left, right: (scale * left * right).sum(),
        residual,
        jnp.maximum(target, 2 * eps),
        jnp.minimum(max_steps, MAX_PRODUCTS),
        radius,
        None if point.own_response is None else precondition,
    )
    remaining = scale * (damped(run.solution) - (residual - run.residual))
    proposal = jnp.maximum(point.image + remaining, LEAST_KEPT * point.image)
    # Unlike the trust region's norm, this one sees a light component that has far to grow.
    plain_square = (scale * run.solution * update.metric(scale, run.solution)).sum()
    error = jnp.maximum(update.error(point, remaining), plain_square)
    # A solve that was cut short has only a lower bound on the way left.
    cut_short = run.stopped | (run.residual_square > jnp.square(jnp.maximum(0.5 * norm, 2 * eps)))
    error = jnp.where(cut_short, jnp.maximum(error, 2 * tol), error)
    pushed = update.metric(scale, (proposal - point.state) * inverse)
    return NewtonStep(proposal, pushed, jnp.sqrt(run.lengths[0]), run.stopped, error, run.steps)


def _conditioning(point: Point, mass: Array, damping: Array) -> tuple[Array | float, Array | float]:
    """For each component: what the preconditioner adds to a change of its mass, and a drag on its shape.

    The mass of a light component barely feeds back on itself, which makes it a slow direction. The shape of a
    dying one may be unstable, and would shrink the trust region of all the others.
    """
    if point.own_response is None:
        return 0.0, 0.0
    feedback = jnp.abs(1 - safe_divide(point.own_response.reshape(mass.shape), mass)) + damping
    feedback = jnp.clip(feedback, epsilon(mass.dtype) ** 0.4, 1)
    decay = jnp.maximum(1 - safe_divide(per_component(point.image), per_component(point.state), 1), 0)
    return 1 / feedback - 1, 2 * jnp.sqrt(decay) * jnp.minimum(decay / feedback, 1)
