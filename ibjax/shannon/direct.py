"""A Newton step from the whole Jacobian.

A smooth source or channel on a fine grid has curvatures from one down to rounding, which conjugate
gradients take tens of thousands of products to resolve.
"""

from typing import Any, NamedTuple

from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.newton import LEAST_KEPT, NewtonStep
from ibjax.fixed_point.update import Point
from ibjax.numerics import xp
from ibjax.numerics.safe import epsilon, safe_divide

MAX_SIZE = 2048
"""A larger linear system gets conjugate gradients."""


class Response(NamedTuple):
    """A symmetric n×n matrix, as `own` − `factor` `factor`ᵀ."""

    own: Array
    """[n, n], or [n] for a diagonal."""
    factor: Array
    """[n, rank]."""


def system_size(size: int, rank: int) -> int:
    """Of the dense system that stands for a diagonal of `size` and a factor of `rank`."""
    return min(size, 2 * rank)


def solve_shifted(shift: float, response: Response, right_side: Array) -> Array:
    """(shift − response)⁻¹ right_side. With a diagonal and a narrow factor, its time is linear in n."""
    own, factor = response
    size, rank = factor.shape
    if own.ndim == 2 or system_size(size, rank) == size:
        unit = xp.eye(size, factor)
        own = own if own.ndim == 2 else unit * own[None, :]
        return xp.solve(shift * unit - own + xp.matmul(factor, factor.T), right_side)
    # Woodbury's identity would divide by the smallest of the diagonal, which are near rounding. So those
    # unknowns stay in the system, beside factorᵀ·solution.
    diagonal, unit = shift - own, xp.eye(rank, factor)
    kept = xp.argsort(diagonal)[:rank]
    inverse = xp.set_at(1 / diagonal, kept, 0)
    scaled = factor.T * inverse[None, :]
    upper = xp.concatenate([unit * diagonal[kept][None, :], factor[kept]], 1)
    lower = xp.concatenate([-factor[kept].T, unit + xp.matmul(scaled, factor)], 1)
    both = xp.solve(
        xp.concatenate([upper, lower]), xp.concatenate([right_side[kept], xp.matmul(scaled, right_side)])
    )
    return xp.set_at((right_side - xp.matmul(factor, both[rank:])) * inverse, kept, both[:rank])


def direct_step(update: Any, point: Point, radius: ArrayLike, *_: Any) -> NewtonStep:
    """As `newton_step`, for an update whose metric is the identity and which has a `response`."""
    scale = xp.maximum(point.state, point.image)
    root = xp.sqrt(scale)
    inverse_root = safe_divide(root, scale).ravel()
    own, factor = update.response(point)
    own = own * (inverse_root**2 if own.ndim == 1 else inverse_root[:, None] * inverse_root[None, :])
    residual = point.image - point.state
    coordinates = solve_shifted(
        1 + epsilon(scale.dtype) ** 0.8,
        Response(own, factor * inverse_root[:, None]),
        residual.ravel() * inverse_root,
    ).reshape(scale.shape)
    remaining = xp.where(xp.isfinite(coordinates).all(), root * coordinates - residual, 0)

    # Clipping single entries would spoil a step whose large terms nearly cancel, so all of it is shortened.
    length = xp.sqrt(xp.vdot(coordinates, coordinates))
    fall = safe_divide(-remaining, point.image).max()
    part = 1 / xp.maximum(xp.fmax(length / radius, fall / (1 - LEAST_KEPT)), 1)
    proposal = point.image + part * remaining
    return NewtonStep(proposal, part * length, update.error(point, remaining), xp.int32(0))
