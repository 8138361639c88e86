"""Results that may be a sweep."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from ibjax.numerics.checks import is_traced, namespace
from ibjax.numerics.devices import device_of, is_on_cpu
from ibjax.runtime.packed import is_packed


def indexed(array: Any, index: Any) -> Any:
    """`array[index]`. JAX would compile that for each new shape, so on a CPU NumPy does it."""
    if (
        not isinstance(array, Array)
        or is_traced(array, index)
        or len(array.devices()) > 1
        or not is_on_cpu(array)
    ):
        return array[index]
    return jax.device_put(np.array(np.asarray(array)[index]), device_of(array))


def stacked(results: Sequence[Any]) -> Any:
    """Pytrees as one, with a leading axis over them."""
    device = device_of(results[0])
    return jax.tree.map(lambda *leaves: jax.device_put(namespace(leaves).stack(leaves), device), *results)


class Points:
    """A pytree whose leaves have a leading axis in a sweep. `len`, indexing and iteration run over it."""

    gap: Array

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.gap.ndim:
            raise TypeError("a single result has no length or items; a sweep has")
        return len(self.gap)

    def __getitem__(self, index: Any) -> Self:
        if isinstance(index, int | np.integer) and not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is outside a sweep of {len(self)} points")
        index = np.asarray(index) if isinstance(index, list) else index
        return self._indexed(
            lambda tree: jax.tree.map(lambda leaf: indexed(leaf, index), tree, is_leaf=is_packed)
        )

    def _indexed(self, index: Callable[[Any], Any]) -> Self:
        return index(self)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))
