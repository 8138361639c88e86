"""Arithmetic whose values and derivatives stay finite at zero."""

import math
import operator
from functools import cache
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ibjax.numerics import xp

LN2 = math.log(2)


@cache
def epsilon(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps)


@cache
def floor(dtype: np.dtype) -> float:
    """The probability that counts as zero. Second derivatives divide by its square, with room to spare."""
    return float(np.finfo(dtype).tiny) ** 0.4


def floored(value: Array) -> Array:
    return xp.at_least(value, floor(value.dtype))


def safe_log(value: Array) -> Array:
    return xp.log(floored(value))


@jax.custom_jvp
def _traced_divide(numerator: Any, denominator: Any) -> Array:
    return numerator / denominator


@_traced_divide.defjvp
def _divide_jvp(primals: tuple, changes: tuple) -> tuple[Array, Array]:
    """JAX's own rule divides by a square, which takes a kernel more."""
    ratio = _traced_divide(*primals)
    return ratio, (changes[0] - ratio * changes[1]) / primals[1]


divide = xp.either(operator.truediv, _traced_divide)


def safe_divide(numerator: ArrayLike, denominator: Array, fallback: ArrayLike = 0) -> Array:
    """The ratio, or `fallback` where the non-negative denominator counts as zero."""
    empty = denominator <= floor(denominator.dtype)
    if type(empty) is np.ndarray and not empty.any() and not xp.is_jax(fallback):
        return numerator / denominator
    return xp.where(empty, fallback, divide(numerator, xp.where(empty, 1, denominator)))


def normalise(value: Array, axis: xp.Axes = None, fallback: ArrayLike = 0) -> Array:
    return safe_divide(value, xp.sum(value, axis, keepdims=True), fallback)


def log_share(probability: Array, axis: xp.Axes) -> Array:
    """The log of a distribution. That of an entry near one comes from the others, which keep their digits."""
    is_large = probability > 0.99
    rest = xp.sum(xp.where(is_large, 0, probability), axis, True)
    return xp.where(is_large, xp.log1p(-xp.minimum(rest, 0.5)), safe_log(probability))


def _entropy(probability: Array, axis: xp.Axes) -> Array:
    return -xp.sum(probability * log_share(probability, axis), axis)


_traced_entropy = jax.custom_jvp(_entropy, nondiff_argnums=(1,))
# The changes of a distribution sum to zero, which leaves this term alone.
_traced_entropy.defjvp(
    lambda axis, own, change: (_entropy(own[0], axis), -(change[0] * log_share(own[0], axis)).sum(axis))
)
entropy = xp.either(_entropy, _traced_entropy)
"""Of distributions along an axis, in nats."""


@jax.custom_jvp
def _traced_with_value(traced: Array, value: Array) -> Array:
    return value


_traced_with_value.defjvp(lambda own, changes: (_traced_with_value(*own), changes[0]))
with_value = xp.either(lambda traced, value: value, _traced_with_value)
"""`value`, with the derivatives of `traced`: clips rounding error without zeroing a gradient."""
