"""Conjugate gradients, with a trust region and a report of negative curvature."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from ibjax.numerics import flow, xp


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
    first_square: Array


def conjugate_gradients(
    operator: Callable[[Array, Array], Array],
    precondition: Callable[[Array], tuple[Array, Array]],
    inner: Callable[[Array, Array], Array],
    right_side: Array,
    target: Callable[[Array], ArrayLike],
    max_steps: ArrayLike,
    radius: ArrayLike,
) -> Krylov:
    """Solve operator(x, M x) = right_side, which is self-adjoint under ⟨a, b⟩ = inner(a, M b).

    `precondition` maps a residual r to P r and M P r, and all norms are those of P. The run ends when the
    residual's square is `target` of its first. A path that would leave `radius` ends on it. If `inner`
    returns one number for each component, the components are solved as separate systems.
    """
    scaled, pushed = precondition(right_side)
    square = inner(right_side, pushed)
    least_square, radius_square = target(square), radius**2

    def is_active(run: Krylov) -> Array:
        return ~run.stopped & (run.residual_square > least_square)

    def advance(run: Krylov) -> Krylov:
        active = is_active(run)
        applied = operator(run.direction, run.pushed_direction)
        curvature = inner(applied, run.pushed_direction)
        own, cross, span = run.lengths
        to_edge = (xp.sqrt(cross * cross + span * abs(radius_square - own)) - cross) / span
        stops = active & (curvature * to_edge <= run.residual_square)
        goes_on = active & ~stops
        size = xp.where(goes_on, run.residual_square / curvature, xp.where(stops, to_edge, 0))
        residual = run.residual - size * applied
        scaled, pushed = precondition(residual)
        square = inner(residual, pushed)
        keep = xp.where(goes_on, square / run.residual_square, 1)
        return run._replace(
            solution=run.solution + size * run.direction,
            residual=residual,
            direction=goes_on.astype(scaled.dtype) * scaled + keep * run.direction,
            pushed_direction=pushed + keep * run.pushed_direction,
            residual_square=square,
            lengths=(
                own + size * (2 * cross + size * span),
                keep * (cross + size * span),
                square + keep**2 * span,
            ),
            stopped=run.stopped | stops,
            steps=run.steps + 1,
        )

    zero = xp.zeros_like(square)
    first = xp.zeros_like(right_side), right_side, scaled, pushed, square, (zero, zero, square)
    start = Krylov(*first, stopped=zero > 0, steps=xp.int32(0), first_square=square)
    return flow.while_loop(lambda run: xp.any(is_active(run)) & (run.steps < max_steps), advance, start)
