"""Arithmetic whose values and derivatives stay finite at zero."""

import math
from functools import cache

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


def safe_divide(numerator: ArrayLike, denominator: Array, fallback: ArrayLike = 0) -> Array:
    """The ratio, or `fallback` where the non-negative denominator counts as zero."""
    empty = denominator <= floor(denominator.dtype)
    if type(empty) is np.ndarray and not empty.any() and not xp.is_jax(fallback):
        return numerator / denominator
    return xp.where(empty, fallback, numerator / xp.where(empty, 1, denominator))


def normalise(value: Array, axis: xp.Axes = None, fallback: ArrayLike = 0) -> Array:
    return safe_divide(value, xp.sum(value, axis, keepdims=True), fallback)


def log_share(probability: Array, axis: xp.Axes) -> Array:
    """The log of a distribution. That of an entry near one comes from the others, which keep their digits."""
    is_large = probability > 0.99
    rest = xp.sum(xp.where(is_large, 0, probability), axis, True)
    return xp.where(is_large, xp.log1p(-xp.minimum(rest, 0.5)), safe_log(probability))


def entropy(probability: Array, axis: xp.Axes) -> Array:
    """In nats."""
    return -xp.sum(probability * log_share(probability, axis), axis)


def with_value(traced: Array, value: Array) -> Array:
    """`value`, with the derivatives of `traced`: clips rounding error without zeroing a gradient."""
    return xp.stop_gradient(value) + (traced - xp.stop_gradient(traced))
