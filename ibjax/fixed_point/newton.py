"""A damped, inexact Newton step towards the fixed point. Its size is also the estimate of the error."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.update import Point, Update
from ibjax.numerics.safe import epsilon, safe_divide

DAMPING = 0.1
"""Times a component's own residual. It stops a light component from moving far on a shallow slope."""
LEAST_KEPT = 0.02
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
    squares = per_component(scale * residual * update.metric(scale, residual))
    eps = epsilon(scale.dtype)
    damping = DAMPING * jnp.sqrt(safe_divide(jnp.abs(squares), per_component(scale))) + 16 * eps
    norm = jnp.sqrt(jnp.abs(squares.sum()))

    def operator(change: Array, push: Array) -> Array:
        return (1 + damping) * change - update.respond(point, push) * inverse

    # Solving well past `tol` uncovers slow directions, whose residual understates their error.
    target = jnp.maximum(norm * jnp.minimum(0.2, jnp.sqrt(norm)), jnp.minimum(1e-3 * tol, 0.2 * norm))
    run = conjugate_gradients(
        operator,
        lambda change: update.metric(scale, change),
        lambda left, right: (scale * left * right).sum(),
        residual,
        jnp.maximum(target, 2 * eps),
        jnp.minimum(max_steps, MAX_PRODUCTS),
        radius,
    )
    remaining = scale * ((1 + damping) * run.solution - (residual - run.residual))
    proposal = jnp.maximum(point.image + remaining, LEAST_KEPT * point.image)
    length_square = run.lengths[0]
    error = jnp.maximum(update.error(point, remaining), length_square)
    # A solve that was cut short has only a lower bound on the way left.
    cut_short = run.stopped | (run.residual_square > jnp.square(jnp.maximum(0.5 * norm, 2 * eps)))
    error = jnp.where(cut_short, jnp.maximum(error, 2 * tol), error)
    pushed = update.metric(scale, (proposal - point.state) * inverse)
    return NewtonStep(proposal, pushed, jnp.sqrt(length_square), run.stopped, error, run.steps)
