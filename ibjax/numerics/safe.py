"""Arithmetic whose values and derivatives stay finite at zero."""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

LN2 = math.log(2)


def epsilon(dtype: DTypeLike) -> float:
    return float(jnp.finfo(dtype).eps)


def floor(dtype: DTypeLike) -> float:
    """The probability that counts as zero. Second derivatives divide by its square, with room to spare."""
    return float(jnp.finfo(dtype).tiny) ** 0.4


def safe_log(value: Array) -> Array:
    return jnp.log(at_least(value, floor(value.dtype)))


def at_least(value: Array, bound: ArrayLike) -> Array:
    """`maximum`, without its half derivative at a tie."""
    return jnp.where(value < bound, bound, value)


def safe_divide(numerator: ArrayLike, denominator: Array, fallback: ArrayLike = 0) -> Array:
    """The ratio, or `fallback` where the non-negative denominator counts as zero."""
    empty = denominator <= floor(denominator.dtype)
    return jnp.where(empty, fallback, numerator / jnp.where(empty, 1, denominator))


def normalise(value: Array, axis: int | tuple[int, ...] | None = None, fallback: ArrayLike = 0) -> Array:
    return safe_divide(value, value.sum(axis, keepdims=True), fallback)


def entropy(probability: Array, axis: int | tuple[int, ...]) -> Array:
    """In nats."""
    return -(probability * safe_log(probability)).sum(axis)


def with_value(traced: Array, value: Array) -> Array:
    """`value`, with the derivatives of `traced`: clips rounding error without zeroing a gradient."""
    return lax.stop_gradient(value) + (traced - lax.stop_gradient(traced))


def first_largest(values: Array, axis: int = 0) -> Array:
    """`argmax`, as two float reductions, which XLA vectorises on a CPU."""
    axis %= values.ndim
    values, last = lax.stop_gradient(values), values.shape[axis] - 1
    index = lax.broadcasted_iota(values.dtype, values.shape, axis)
    return jnp.where(values >= values.max(axis, keepdims=True), index, last).min(axis).astype(jnp.int32)


def matmul(left: Array, right: Array) -> Array:
    """The one matrix product. The TF32 and bfloat16 defaults of accelerators stall the iteration."""
    return jnp.matmul(left, right, precision="highest")
