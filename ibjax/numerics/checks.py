"""Checks of users' arrays. Concrete values raise; traced values turn to NaN, which becomes a status."""

import numbers
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ibjax.numerics import xp
from ibjax.numerics.frames import as_pandas, is_pandas


def is_traced(*values: Any) -> bool:
    # Converting a long nested list is far quicker than walking it.
    def holds_tracer(value: Any) -> bool:
        if not isinstance(value, list):
            return isinstance(value, jax.core.Tracer)
        try:
            np.asarray(value)
        except jax.errors.TracerArrayConversionError:
            return True
        except ValueError:
            return any(is_traced(item) for item in value)
        return False

    return any(map(holds_tracer, jax.tree.leaves(values, is_leaf=lambda value: isinstance(value, list))))


def without_derivatives(inputs: Any) -> Any:
    """`stop_gradient`; but concrete inputs stay as they are, so that this compiles nothing."""
    return jax.lax.stop_gradient(inputs) if is_traced(inputs) else inputs


def namespace(*values: Any) -> ModuleType:
    """NumPy for concrete values, so that preparing input compiles nothing."""
    return jnp if is_traced(*values) else np


def as_numbers(name: str, value: Any, *ranks: int) -> Any:
    """`value` as a NumPy array, or a traced array, of real numbers with one of the given ranks."""
    value = as_pandas(value)
    try:
        array = namespace(value).asarray(value)
        if array.dtype == object:
            array = np.where(value.isna(), np.nan, array) if is_pandas(value) else array
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked cells; fill them first")
    if array.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} must have rank {wanted} (dimensions), but its shape is {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    return array


def float_dtype(*arrays: Any) -> np.dtype:
    """The dtype that JAX gives the float arrays, float32 at least; its default float for integers."""
    floats = [array.dtype for array in arrays if jnp.issubdtype(array.dtype, jnp.floating)]
    widest = max((dtype.itemsize for dtype in floats), default=8)
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64 if widest > 4 else np.float32))


def require(name: str, array: Any, good: Any, rule: str) -> Any:
    """`array`, if `good` holds everywhere; the error names the first cell where it does not."""
    if is_traced(array, good):
        return _spoiled_unless(good, array)
    if not np.all(good):
        cell = tuple(int(index) for index in np.unravel_index(np.argmin(good), np.shape(good)))
        raise ValueError(describe_cell(name, cell, array[cell], rule))
    return array


@jax.jit
def _spoiled_unless(good: Any, array: Any) -> Any:
    # A product, unlike `where`, makes the gradient NaN too, and not zero.
    return array * jnp.where(xp.any(~good), jnp.nan, 1)


def describe_cell(name: str, cell: tuple[int, ...], value: float, rule: str) -> str:
    kind = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"{value}"
    sign = f"negative ({kind})" if -np.inf < value < 0 else kind
    return f"{name}{list(cell) if cell else ''} is {sign}; {rule}"


MASS_RULE = "counts and probabilities must be finite and not negative"


def as_masses(name: str, value: Any, *ranks: int) -> Any:
    """Counts or probabilities: finite and not negative."""
    array = as_numbers(name, value, *ranks)
    if not is_traced(array) and array.min() >= 0 and array.max() < np.inf:
        return array
    return require(name, array, (array >= 0) & (array < np.inf), MASS_RULE)


def as_stochastic(name: str, value: Any, dtype: np.dtype, needed: Any = True) -> Any:
    """A matrix whose rows sum to one. A row that is not `needed` may be all zero instead."""
    array = as_masses(name, value, 2)
    # Wide enough for float32 rows of any length, narrow enough to catch three typed digits.
    slack = 1e-5 + 4 * float(jnp.finfo(float_dtype(array)).eps) * array.shape[1] ** 0.5
    sums = array.sum(1)
    good = (abs(sums - 1) <= slack) | ((sums == 0) & namespace(needed).logical_not(needed))
    if is_traced(array, good):
        return _spoiled_unless(good, array).astype(dtype)
    if not good.all():
        row = int(np.argmin(good))
        transposed = np.all(abs(array.sum(0) - 1) <= slack)
        hint = "; its columns do, so it looks transposed" if transposed else ""
        raise ValueError(f"the rows of {name} must sum to one, but row {row} sums to {sums[row]:.6g}{hint}")
    return array.astype(dtype)


def expect(result: Any, kind: type, function: str) -> Any:
    if not isinstance(result, kind):
        raise ValueError(f"expected the result of {function}, not a {type(result).__name__}")
    return result


def as_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        fixed = "; it fixes a shape, so it cannot be traced" if is_traced(value) else ""
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}{fixed}")
    return int(value)
