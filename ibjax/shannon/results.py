"""What `rate_distortion` and `capacity` share at their edge: costs, targets, sweeps and results."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from ibjax.numerics import xp
from ibjax.numerics.checks import as_numbers, is_traced, require
from ibjax.numerics.devices import on_callers_mesh
from ibjax.numerics.safe import epsilon
from ibjax.numerics.status import Status
from ibjax.runtime import engine
from ibjax.runtime.points import Points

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


def working_dtype(dtype: np.dtype, *inputs: Any) -> np.dtype:
    """Float64 for a plain call on a CPU: a loss with a large offset has too few digits left in float32."""
    is_plain = not engine.under_transformation(*inputs) and engine.has_float64(inputs[0])
    return np.dtype(np.float64) if is_plain else dtype


def is_blurred(slope: Array, size: Array, tol: Array) -> Array:
    """Whether rounding a cost of this size moves the bits by more than `tol`."""
    return (slope < np.inf) & (slope * abs(size) * epsilon(size.dtype) > tol)


def over_targets(
    solve: Callable[..., Any],
    targets: Any,
    *inputs: Any,
    work: engine.Work,
    compiled: bool | None,
    dtype: np.dtype,
    **static: Any,
) -> Any:
    """`solve(target, *inputs)` at each target. Outside a trace, sweeps of any length share one program."""
    first = targets[0] if targets.ndim else targets
    work = work._replace(precise=True)
    way = engine.choose(solve, (first, *inputs), work, compiled, **static)

    def each(targets: Array, inputs: tuple) -> Any:
        return lax.map(lambda target: way(target, *inputs), targets)

    if way.is_traced:
        return way(targets, *inputs) if not targets.ndim else on_callers_mesh(each, targets, inputs)
    targets, inputs = way.take((np.asarray(targets), inputs))
    points = []
    for target in targets.ravel():
        points.append(jax.device_get(way(target, *inputs)))
        way.count(points[-1].steps)
    found = jax.tree.map(lambda *leaves: np.stack(leaves).reshape(targets.shape + leaves[0].shape), *points)
    return replace(way, dtype=dtype, on_host=True).give(found)


def reported(figures: dict[str, Array], status: Array, steps: Array) -> dict[str, Array]:
    """The fields of a result. Bad input gives NaN."""
    valid = status != Status.BAD_INPUT.value
    blanked = {name: xp.where(valid, figure, np.nan) for name, figure in figures.items()}
    return {**blanked, "converged": status == Status.SUCCESS.value, "status": status, "steps": steps}


class ShannonResult(Points):
    def __repr__(self) -> str:
        names = [*(field.name for field in fields(self)[:2]), "converged"]  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)}' for name in names)})"
