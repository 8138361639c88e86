"""A Newton step from the whole Jacobian.

A smooth source or channel on a fine grid has curvatures from one down to rounding, which conjugate
gradients take tens of thousands of products to resolve.
"""

from typing import Any

from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.newton import LEAST_KEPT, NewtonStep
from ibjax.fixed_point.update import Point
from ibjax.numerics import xp
from ibjax.numerics.safe import epsilon, safe_divide

MAX_SIZE = 2048
"""A larger state gets conjugate gradients."""


def direct_step(update: Any, point: Point, radius: ArrayLike, tol: Array, max_steps: ArrayLike) -> NewtonStep:
    """As `newton_step`, for an update whose metric is the identity and which has `response_matrix`."""
    scale = xp.maximum(point.state, point.image)
    root = xp.sqrt(scale)
    inverse_root = safe_divide(root, scale).ravel()
    response = update.response_matrix(point) * inverse_root[:, None] * inverse_root[None, :]
    matrix = (1 + epsilon(scale.dtype) ** 0.8) * xp.eye(scale.size, scale) - response
    residual = point.image - point.state
    coordinates = xp.solve(matrix, residual.ravel() * inverse_root).reshape(scale.shape)
    remaining = xp.where(xp.isfinite(coordinates).all(), root * coordinates - residual, 0)

    # Clipping single entries would spoil a step whose large terms nearly cancel, so all of it is shortened.
    length = xp.sqrt(xp.vdot(coordinates, coordinates))
    fall = safe_divide(-remaining, point.image).max()
    part = 1 / xp.maximum(xp.fmax(length / radius, fall / (1 - LEAST_KEPT)), 1)
    proposal = point.image + part * remaining
    pushed = safe_divide(proposal - point.state, scale)
    return NewtonStep(proposal, pushed, part * length, update.error(point, remaining), xp.int32(0))
