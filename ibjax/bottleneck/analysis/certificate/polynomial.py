"""Bounds through an interpolating polynomial, for small cells in few dimensions.

A chord is off by the curvature of one convex part of the gain, even where the parts cancel, so a flat maximum
takes it millions of cells. A polynomial lies below its greatest Bernstein coefficient, and that bound is off
only by the polynomial's own curvature.
"""

import math

import numpy as np

from ibjax.bottleneck.analysis.certificate.table import BLOCK, Budget

ORDER, MAX_AXES = 10, 4
"""The points along each axis, and the most axes: a patch then has at most 10,000 coefficients."""
# Chebyshev points on [0, 1].
POINTS = (1 - np.cos(np.pi * (np.arange(ORDER) + 0.5) / ORDER)) / 2
LEBESGUE = 1 + 2 / np.pi * np.log(ORDER)

_INDEX = np.arange(ORDER)
_CHOICES = np.vectorize(math.comb)(_INDEX[:, None], _INDEX)
_TO_BERNSTEIN = np.linalg.inv(
    _CHOICES[-1] * POINTS[:, None] ** _INDEX * (1 - POINTS[:, None]) ** _INDEX[::-1]
)
_LOWER_HALF = _CHOICES / 2.0 ** _INDEX[:, None]
_UPPER_HALF = _LOWER_HALF[::-1, ::-1].copy()
_SECOND_DIFFERENCE = np.diff(np.eye(ORDER), 2, axis=0)
# Rounding in the change of basis, relative to the coefficients.
_ROUNDING = 1e-9


def tensor_error(errors: np.ndarray) -> np.ndarray:
    """The error of interpolating along all axes, from the [axes, cells] errors along each."""
    return LEBESGUE ** np.arange(len(errors))[::-1] @ np.sort(errors, axis=0)


def point_above(values: np.ndarray, limit: float, margin: float, budget: Budget) -> np.ndarray | None:
    """Tries to show that the polynomial through `values` [ORDER, ...] is at most `limit` on the unit box.

    Gives None if it is. Otherwise gives a point where it comes within `margin` of the limit, or any point
    that is still open when the budget ends.
    """
    n_axes = values.ndim
    patch = (values - limit).reshape(1, -1)
    size = 0.0
    for axis in range(n_axes):
        size = max(size, np.abs(patch).max())
        patch = _along(_TO_BERNSTEIN, patch, axis, n_axes)
    patch += _ROUNDING * max(size, np.abs(patch).max())
    corners = np.indices((2,) * n_axes).reshape(n_axes, -1)
    corner_index = np.ravel_multi_index(tuple(corners * (ORDER - 1)), values.shape)

    stack: list[tuple[np.ndarray, ...]] = [(patch, np.zeros((1, n_axes)), np.ones((1, n_axes)))]
    while stack:
        patches, origin, extent = stack.pop()
        budget.spend(2 * patches.size + 1e4)
        is_open = ~(patches.max(axis=1) <= 0)
        if not is_open.any():
            continue
        patches, origin, extent = patches[is_open], origin[is_open], extent[is_open]
        at_corners = patches[:, corner_index]
        if not at_corners.max() <= -margin or budget.spent:
            which, corner = np.unravel_index(at_corners.argmax(), at_corners.shape)
            return origin[which] + extent[which] * corners[:, corner]

        budget.spend(4 * n_axes * patches.size + 1e5)
        overshoot = [-_along(_SECOND_DIFFERENCE, patches, axis, n_axes).min(axis=1) for axis in range(n_axes)]
        chosen = np.argmax(overshoot, axis=0)
        halves: list[tuple[np.ndarray, ...]] = []
        for axis in np.unique(chosen):
            these = chosen == axis
            half = extent[these] * (np.arange(n_axes) == axis) / 2
            for matrix, shift in ((_LOWER_HALF, 0), (_UPPER_HALF, half)):
                part = _along(matrix, patches[these], axis, n_axes)
                halves.append((part, origin[these] + shift, extent[these] - half))
        if patches.size < BLOCK:
            halves = [tuple(np.concatenate(field) for field in zip(*halves, strict=True))]
        stack += halves
    return None


def _along(matrix: np.ndarray, patches: np.ndarray, axis: int, n_axes: int) -> np.ndarray:
    """Applies a matrix along one axis of each flattened patch."""
    after = ORDER ** (n_axes - 1 - axis)
    if after == 1:
        return (patches.reshape(-1, ORDER) @ matrix.T).reshape(len(patches), -1)
    return (matrix @ patches.reshape(-1, ORDER, after)).reshape(len(patches), -1)
