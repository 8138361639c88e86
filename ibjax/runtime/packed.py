"""A long sweep's arrays, in memory that follows the live clusters."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from ibjax.numerics.checks import is_traced, namespace
from ibjax.numerics.devices import device_of

LEAST_PACKED = 2**22
"""A smaller array, of 32 MB at most, is stored whole."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed:
    """Stands for an array with a leading axis over the points."""

    points: tuple[Any, ...]
    """Each without the clusters at its end that only repeat the one before."""
    point_shape: tuple[int, ...] = field(metadata={"static": True})
    axis: int = field(metadata={"static": True})
    """Of the clusters, in one point."""

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.points), *self.point_shape

    def __getitem__(self, index: Any) -> Any:
        if is_traced(index):
            return self.whole()[index]
        chosen = np.arange(len(self.points))[index]
        picked = replace(self, points=tuple(self.points[at] for at in chosen.ravel()))
        return picked if chosen.ndim == 1 and chosen.size else picked.whole(chosen.shape)

    def whole(self, leading: tuple[int, ...] = (-1,)) -> Array:
        library, slots = namespace(self.points), np.arange(self.point_shape[self.axis])
        arrays = [library.take(library.asarray(own), slots, self.axis, mode="clip") for own in self.points]
        return jax.device_put(
            library.array(arrays).reshape(*leading, *self.point_shape), device_of(self.points)
        )


def pack(array: np.ndarray, axis: int, n_points: int) -> Packed | np.ndarray:
    """Some of a sweep's `n_points`, if they are large enough to gain."""
    if array.ndim < 3 or n_points * math.prod(array.shape[1:]) < LEAST_PACKED:
        return array
    axis = axis % array.ndim - 1

    def cut(point: np.ndarray) -> np.ndarray:
        clusters = np.moveaxis(point, axis, 0)
        differs = (clusters != clusters[-1]).reshape(len(clusters), -1).any(1)
        return point.take(np.arange(np.flatnonzero(differs).max(initial=-1) + 2), axis)

    return Packed(tuple(map(cut, array)), array.shape[1:], axis)


def joined(parts: list[Any], order: np.ndarray, device: Any) -> Any:
    """Pytrees of points as one, in this order and on the device."""

    def join(*leaves: Any) -> Any:
        if not is_packed(leaves[0]):
            return jax.device_put(np.concatenate(leaves)[order], device)
        whole = replace(leaves[0], points=tuple(point for leaf in leaves for point in leaf.points))[order]
        # On the default device they can stay where they are, which spares a second copy.
        return whole if device is None else jax.device_put(whole, device)

    return jax.tree.map(join, *parts, is_leaf=is_packed)


def unpacked(tree: Any) -> Any:
    return jax.tree.map(lambda node: node.whole() if is_packed(node) else node, tree, is_leaf=is_packed)


def is_packed(node: Any) -> bool:
    return isinstance(node, Packed)
