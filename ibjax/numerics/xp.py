"""The array functions of the core. Each is JAX's if an argument is a JAX array, and NumPy's otherwise.

So one source serves both ways of running, and which it is follows from the arrays passed in.
"""

import builtins
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Function = TypeVar("Function", bound=Callable[..., Any])
Axes = int | tuple[int, ...] | None

_NEVER_JAX = frozenset(
    {np.ndarray, np.float64, np.float32, np.int32, np.int64, np.bool_, float, int, bool, type(None)}
)
_EXP_ENDS = [(least, np.exp(np.full(1, least))[0]) for least in (np.float64(-300), np.float32(-40))]
"""XLA flushes subnormal numbers, and NumPy is several times slower with them, so its `exp` ends here."""

# NumPy's scalars serve in both libraries. The core's types call every array `Array`.
TRUE, FALSE = cast(Array, np.True_), cast(Array, np.False_)
int32 = cast(Callable[[int], Array], np.int32)


def is_jax(value: Any) -> bool:
    """Whether `value` is a JAX array, or a list or tuple that holds one."""
    if isinstance(value, (list, tuple)):
        return builtins.any(map(is_jax, value))
    return type(value) not in _NEVER_JAX and isinstance(value, Array)


def either(in_numpy: Callable[..., Any], in_jax: Function) -> Function:
    """One function from the two, chosen at each call by its positional arguments."""

    def call(*arguments: Any, **options: Any) -> Any:
        for argument in arguments:
            if type(argument) not in _NEVER_JAX and is_jax(argument):
                return in_jax(*arguments, **options)
        return in_numpy(*arguments, **options)

    return cast(Function, call)


def _where(condition: Any, first: Any, second: Any) -> Any:
    if type(condition) is np.ndarray or type(first) is np.ndarray or type(second) is np.ndarray:
        return np.where(condition, first, second)
    # The loops steer by scalars, for which `np.where` is several times slower.
    chosen = first if condition else second
    if type(first) is np.float32 or type(second) is np.float32:
        return np.float32(chosen)
    is_float = isinstance(first, float) or isinstance(second, float)
    return np.float64(chosen) if is_float else np.asarray(chosen)[()]


def _exp(exponent: Any) -> Any:
    if type(exponent) is not np.ndarray:
        return np.exp(exponent)
    least, zero = _EXP_ENDS[exponent.dtype == np.float32]
    result = np.maximum(exponent, least)
    np.exp(result, out=result)
    result -= zero
    return result


def _solve(matrix: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.solve(matrix, right_side)
    except np.linalg.LinAlgError:
        return np.full_like(right_side, np.nan)


def _inlined(function: Function) -> Function:
    """Without the nested `jit` of its own, which each of a caller's transformations would have to enter."""
    return cast(Function, jax.jit(jax.disable_jit()(function), inline=True))


where = either(_where, _inlined(jnp.where))
exp = either(_exp, jnp.exp)
log, log1p, sqrt = either(np.log, jnp.log), either(np.log1p, jnp.log1p), either(np.sqrt, jnp.sqrt)
maximum, minimum = either(np.maximum, jnp.maximum), either(np.minimum, jnp.minimum)
isfinite, isnan = either(np.isfinite, jnp.isfinite), either(np.isnan, jnp.isnan)
nan_to_num, interp = either(np.nan_to_num, jnp.nan_to_num), either(np.interp, jnp.interp)
zeros_like, ones_like = either(np.zeros_like, jnp.zeros_like), either(np.ones_like, jnp.ones_like)
full_like, broadcast_to = either(np.full_like, jnp.full_like), either(np.broadcast_to, jnp.broadcast_to)
concatenate, stack = either(np.concatenate, jnp.concatenate), either(np.stack, jnp.stack)
pad, tile = either(np.pad, jnp.pad), either(np.tile, jnp.tile)
argsort = either(partial(np.argsort, stable=True), partial(jnp.argsort, dtype=np.int32))
sort = either(np.sort, jnp.sort)
searchsorted = either(np.searchsorted, jnp.searchsorted)
cummax = either(np.maximum.accumulate, lax.cummax)
fmax, expm1 = either(np.fmax, jnp.fmax), either(np.expm1, jnp.expm1)
solve, pinv = either(_solve, jnp.linalg.solve), either(np.linalg.pinv, jnp.linalg.pinv)
eigvalsh = either(np.linalg.eigvalsh, jnp.linalg.eigvalsh)
packed = either(np.ascontiguousarray, lambda array: array)
"""With the last axis adjacent in memory. NumPy would keep the order of a transposed array."""
barrier = either(lambda array: array, lax.optimization_barrier)
# The TF32 and bfloat16 defaults of accelerators stall the iteration.
matmul = either(np.matmul, partial(jnp.matmul, precision="highest"))
at_least = either(np.maximum, lambda value, bound: where(value < bound, bound, value))
"""`maximum`, without its half derivative at a tie."""


def stop_gradient(tree: Any) -> Any:
    return lax.stop_gradient(tree) if is_jax(tree) else tree


def past_float32(array: Array) -> Array:
    """What rounding to float32 would lose. It has no derivative."""
    array = stop_gradient(array)
    return array - (lax.reduce_precision(array, 8, 23) if is_jax(array) else array.astype(np.float32))


def clip(value: Any, low: Any, high: Any) -> Array:
    return minimum(maximum(value, low), high)


def arange(count: int, like: Any) -> Array:
    """0 to `count` − 1 as int32, in the library of `like`."""
    return (jnp if is_jax(like) else np).arange(count, dtype=np.int32)


def one_hot(index: Array, width: int, dtype: Any) -> Array:
    return (index[..., None].astype(np.int32) == arange(width, index)[(None,) * index.ndim]).astype(dtype)


def eye(size: int, like: Array) -> Array:
    return one_hot(arange(size, like), size, like.dtype)


def resized(array: Array, width: int, axis: int = -1) -> Array:
    """Cut, or padded with zeros, to `width` along an axis."""
    shape = list(array.shape)
    shape[axis] = width - shape[axis]
    if shape[axis] <= 0:
        return array[(slice(None),) * (axis % array.ndim) + (slice(width),)]
    return concatenate([array, zeros_like(array, shape=shape)], axis)


def _updater(combine: Any, name: str) -> Callable[[Array, Any, Any], Array]:
    def in_numpy(array: np.ndarray, index: Any, values: Any) -> np.ndarray:
        array = array.copy()
        combine(array, index, values)
        return array

    return either(in_numpy, lambda array, index, values: getattr(jnp.asarray(array).at[index], name)(values))


set_at = _updater(np.ndarray.__setitem__, "set")
add_at = _updater(np.add.at, "add")
max_at = _updater(np.maximum.at, "max")


SHORT_REDUCTION = 512
SMALL_ARRAY = 2**12


def _reduction(ufunc: Any, whole: Callable[..., Array], pair: Any, identity: Any) -> Any:
    """XLA makes three kernels of a reduction over 32 entries, but only one if it has a second operand.

    On a small table that is a third of the time spent compiling. A long sum keeps XLA's more exact tree.
    """

    def paired(array: Array, axes: Sequence[int]) -> Array:
        start = np.array(identity if array.dtype.kind == "f" else 0, array.dtype)
        operands, starts = (array, jnp.zeros(array.shape, bool)), (start, np.False_)
        both = lax.reduce(operands, starts, lambda a, b: (pair(a[0], b[0]), a[1]), axes)
        # Without the barrier XLA would see that the second is not used.
        return lax.optimization_barrier(both)[0]

    short = jax.custom_jvp(paired, nondiff_argnums=(1,))

    @short.defjvp
    def with_change(axes: Sequence[int], primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        # The same value as without a derivative, so that XLA computes what follows from it once.
        return short(*primals, axes), jax.jvp(partial(whole, axis=axes), primals, tangents)[1]

    @jax.jit(static_argnames=("axis", "keepdims"), inline=True)
    def in_jax(array: Array, axis: Axes, keepdims: bool) -> Array:
        axes = np.lib.array_utils.normalize_axis_tuple(
            range(array.ndim) if axis is None else axis, array.ndim
        )
        if array.size > SMALL_ARRAY or not 32 < math.prod(array.shape[at] for at in axes) <= SHORT_REDUCTION:
            return whole(array, axis=axes, keepdims=keepdims).astype(array.dtype)
        return jnp.expand_dims(short(array, axes), axes if keepdims else ())

    def reduce(array: Array, axis: Axes = None, keepdims: bool = False) -> Array:
        if type(array) is np.ndarray or not is_jax(array):
            return ufunc.reduce(array, axis, None, None, keepdims)
        return in_jax(array, axis, keepdims)

    return reduce


sum: Callable[..., Array] = _reduction(np.add, jnp.sum, lax.add, 0)
max: Callable[..., Array] = _reduction(np.maximum, jnp.max, lax.max, -np.inf)
any: Callable[..., Array] = _reduction(np.logical_or, jnp.any, lax.bitwise_or, False)
vdot = either(np.vdot, lambda left, right: sum(left * right))
"""The sum of the products of two arrays of one shape."""


def _dot_rows(left: Array, right: Array) -> Array:
    if left.size <= SMALL_ARRAY:
        return sum(left * right, -1)
    # On a CPU, XLA would fuse a sum with the matrix products around it, into a kernel up to 6 times slower.
    return matmul(left * right, jnp.ones(left.shape[-1], left.dtype))


dot_rows = either(np.vecdot, _dot_rows)
_dot_columns = partial(np.einsum, "a...,a...->...")
dot_columns = either(_dot_columns, lambda left, right: sum(left * right, 0))


def weighted_sum(weights: Array, rows: Array) -> Array:
    """[n] and [n, m] to [m]."""
    if is_jax(rows) and rows.size <= SMALL_ARRAY:
        return sum(weights[:, None] * rows, 0)
    return matmul(weights[None, :], rows)[0]


def count(flags: Array, axis: Axes = None) -> Array:
    return sum(flags.astype(np.int32), axis)


def _first_largest(values: Array, axis: int = 0) -> Array:
    if values.size <= SMALL_ARRAY or values.dtype.kind != "f":
        return lax.argmax(values, axis % values.ndim, np.int32)
    # As two float reductions, which XLA vectorises on a CPU.
    values, last = lax.stop_gradient(values), values.shape[axis] - 1
    index = lax.broadcasted_iota(values.dtype, values.shape, axis % values.ndim)
    return jnp.where(values >= values.max(axis, keepdims=True), index, last).min(axis).astype(np.int32)


argmax = either(lambda values, axis=0: values.argmax(axis).astype(np.int32), _first_largest)
