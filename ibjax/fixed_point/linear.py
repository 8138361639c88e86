"""Conjugate gradients, with a trust region and a report of negative curvature."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike


class Krylov(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    pushed_direction: Array
    residual_square: Array
    lengths: tuple[Array, Array, Array]
    """⟨solution, solution⟩, ⟨solution, direction⟩ and ⟨direction, direction⟩, as preconditioned."""
    stopped: Array
    """Whether it met negative curvature or the trust radius, along `direction`."""
    steps: Array


def conjugate_gradients(
    operator: Callable[[Array, Array], Array],
    metric: Callable[[Array], Array],
    inner: Callable[[Array, Array], Array],
    right_side: Array,
    target: ArrayLike,
    max_steps: ArrayLike,
    radius: ArrayLike,
    precondition: Callable[[Array], tuple[Array, Array]] | None = None,
) -> Krylov:
    """Solve operator(x, metric(x)) = right_side, down to a residual of norm `target`.

    The operator is self-adjoint under ⟨a, b⟩ = inner(a, metric(b)). If `inner` returns one number for each
    component, the components are solved as separate systems. A path that would leave `radius` ends on it.
    `precondition` maps a residual to its preconditioned form and the metric of that; `target` and `radius`
    are then in its norms.
    """
    precondition = precondition or (lambda residual: (residual, metric(residual)))

    def running(run: Krylov) -> Array:
        return ~run.stopped & (run.residual_square > jnp.square(target))

    def advance(run: Krylov) -> Krylov:
        active = running(run)
        applied = operator(run.direction, run.pushed_direction)
        curvature = inner(applied, run.pushed_direction)
        own, cross, span = run.lengths
        span = jnp.where(active, span, 1)
        to_edge = (jnp.sqrt(cross**2 + span * jnp.maximum(jnp.square(radius) - own, 0)) - cross) / span
        stops = active & (curvature * to_edge <= run.residual_square)
        goes_on = active & ~stops
        size = jnp.where(goes_on, run.residual_square / curvature, jnp.where(stops, to_edge, 0))
        residual = run.residual - size * applied
        scaled, pushed = precondition(residual)
        square = inner(residual, pushed)
        keep = jnp.where(goes_on, square / run.residual_square, 1)
        return Krylov(
            run.solution + size * run.direction,
            residual,
            jnp.where(goes_on, scaled, 0) + keep * run.direction,
            jnp.where(goes_on, pushed, 0) + keep * run.pushed_direction,
            square,
            (own + size * (2 * cross + size * span), keep * (cross + size * span), square + keep**2 * span),
            run.stopped | stops,
            run.steps + 1,
        )

    scaled, pushed = precondition(right_side)
    square = inner(right_side, pushed)
    zero = jnp.zeros_like(square)
    start = Krylov(
        jnp.zeros_like(right_side),
        right_side,
        scaled,
        pushed,
        square,
        (zero, zero, square),
        zero.astype(bool),
        jnp.int32(0),
    )
    return lax.while_loop(lambda run: running(run).any() & (run.steps < max_steps), advance, start)
