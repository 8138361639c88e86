"""A long sweep's arrays, in memory that follows the live clusters.

They keep their whole shapes, so that a sweep stays a pytree with a leading axis. But the clusters come first,
and those that only repeat the last live one are never written, so the system never gives them memory.
"""

import math
import mmap
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from ibjax.numerics.checks import namespace

LEAST_PACKED = 2**22
"""A smaller array is stored whole."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed:
    values: Any
    """[..., U, the other axes]."""
    used: Any
    """[...]: the clusters that are written. The rest equal the last of them."""
    axis: int = field(metadata={"static": True})
    """Of the clusters in the array that this stands for, from the end."""

    @classmethod
    def blank(cls, n_points: int, shape: tuple[int, ...], axis: int, dtype: DTypeLike) -> "Packed":
        others = list(shape)
        shape = n_points, others.pop(axis), *others
        # NumPy's own zeros ask for huge pages, and each of those would hold some live cluster.
        pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
        return cls(np.frombuffer(pages, dtype).reshape(shape), np.ones(n_points, np.int32), axis)

    def __setitem__(self, points: np.ndarray, arrays: np.ndarray) -> None:
        for point, values in zip(points, np.moveaxis(arrays, self.axis, 1), strict=True):
            differs = (values != values[-1]).reshape(len(values), -1).any(1)
            self.used[point] = used = np.flatnonzero(differs).max(initial=-1) + 2
            self.values[point, :used] = values[:used]

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.values.shape)
        width = shape.pop(self.used.ndim)
        shape.insert(len(shape) + 1 + self.axis, width)
        return tuple(shape)

    @property
    def ndim(self) -> int:
        return self.values.ndim

    def whole(self) -> Array:
        library, at = namespace(self.values, self.used), self.used.ndim
        values, used = library.asarray(self.values), library.asarray(self.used)
        slots = library.minimum(np.arange(values.shape[at]), used[..., None] - 1)
        points = np.indices(slots.shape, sparse=True)[:-1]
        return jax.device_put(library.moveaxis(values[(*points, slots)], at, self.axis))


def unpacked(tree: Any) -> Any:
    return jax.tree.map(lambda node: node.whole() if _is_packed(node) else node, tree, is_leaf=_is_packed)


def _is_packed(node: Any) -> bool:
    return isinstance(node, Packed)
