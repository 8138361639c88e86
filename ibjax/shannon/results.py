"""What `rate_distortion` and `capacity` share at their edge: costs, targets, sweeps and results."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ibjax.numerics.checks import as_numbers, is_traced, require
from ibjax.numerics.status import Status

MAX_CELLS = 2**26


def as_costs(name: str, value: Any, rank: int, dtype: np.dtype | None = None) -> Any:
    """Real numbers or +inf, which must still be so in `dtype`."""
    array = as_numbers(name, value, rank)
    if is_traced(array):
        return array if dtype is None else array.astype(dtype)
    require(name, array, array > -np.inf, "each must be a number, or +inf to forbid it")
    if dtype is None:
        return array
    fits = (np.abs(array) <= np.finfo(dtype).max / 4) | (array == np.inf)
    return require(name, array, fits, f"that is too large for {dtype}; write +inf to forbid").astype(dtype)


def as_targets(name: str, value: Any, dtype: np.dtype, signed: bool) -> Any:
    """One number, or a list of them."""
    array = as_numbers(name, value, 0, 1)
    if not is_traced(array):
        good, rule = (
            (~np.isnan(array), "it must be a number") if signed else (array >= 0, "it must be 0 or more")
        )
        require(name, array, good, rule)
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def over_targets(solve: Callable[[Any], Any], targets: Any, *inputs: Any) -> Any:
    """`solve` at each target. Outside a trace, sweeps of any length share one compiled program."""
    if not targets.ndim:
        return solve(targets)
    if is_traced(targets, inputs):
        return lax.map(solve, targets)
    first = solve(targets[0])
    # Under a caller's jit, even a call on concrete values returns tracers.
    if is_traced(first):
        return lax.map(solve, targets)
    points = [first, *(jax.block_until_ready(solve(target)) for target in targets[1:])]
    return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *points))


def reported(figures: dict[str, Array], status: Array, steps: Array) -> dict[str, Array]:
    """The fields of a result. Bad input gives NaN."""
    valid = status != Status.BAD_INPUT.value
    blanked = {name: jnp.where(valid, figure, jnp.nan) for name, figure in figures.items()}
    return {**blanked, "converged": status == Status.SUCCESS.value, "status": status, "steps": steps}


class Points:
    """A result that may be a sweep, over which `len`, indexing and iteration run."""

    gap: Array

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.gap.ndim:
            raise TypeError("a single result has no length or items; a sweep has")
        return len(self.gap)

    def __getitem__(self, index: Any) -> Self:
        chosen = np.arange(len(self))[index]
        return jax.tree.map(lambda leaf: leaf[chosen], self)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        names = [*(field.name for field in fields(self)[:2]), "converged"]  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)}' for name in names)})"
