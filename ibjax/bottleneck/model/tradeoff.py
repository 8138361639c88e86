"""The trade-off between rate and relevance, as λ and as β."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ibjax.numerics import xp
from ibjax.numerics.checks import as_numbers, is_traced, require

TINY_ALPHA = 1e-6
"""Stands in for α = 0 in the logits."""


class Tradeoff(NamedTuple):
    lam: Array
    beta: Array
    alpha: Array
    """The weight of H(U|X) in the rate."""

    def astype(self, dtype: np.dtype) -> "Tradeoff":
        with np.errstate(over="ignore"):
            return Tradeoff(*(part.astype(dtype) for part in self))

    @property
    def is_valid(self) -> Array:
        return (self.lam >= 0) & (self.lam <= 1) & (self.beta >= 0) & (self.alpha >= 0) & (self.alpha <= 1)

    @property
    def is_trivial(self) -> Array:
        """Relevance never exceeds rate, so here the constant encoder is best."""
        return ~(self.beta > 1)

    @property
    def is_hard(self) -> Array:
        return (self.beta == np.inf) | (self.alpha == 0)

    @property
    def cost(self) -> Array:
        """1 − λ, from β, which keeps its digits near λ = 1."""
        return 1 / (1 + self.beta)

    @property
    def is_capped(self) -> Array:
        return self.beta > largest_beta(self.beta.dtype)

    @property
    def working_beta(self) -> Array:
        """β within the range where the update is defined and its logits keep some digits."""
        return xp.where(
            self.is_trivial, 1, xp.where(self.is_capped, largest_beta(self.beta.dtype), self.beta)
        )

    @property
    def working_alpha(self) -> Array:
        return xp.where(self.alpha > TINY_ALPHA, self.alpha, TINY_ALPHA)


def largest_beta(dtype: np.dtype) -> float:
    return 1e10 if dtype == np.float64 else 1e6


def as_tradeoff(lam: Any, beta: Any, dtype: np.dtype, rank: int, alpha: Any = 1.0) -> Tradeoff:
    """From the user's `lam` or `beta`: one number if `rank` is 0, a list of them if it is 1.

    Only a traced one takes `dtype`. Any other stays in float64 until an engine takes it.
    """
    if lam is not None and beta is not None:
        raise ValueError("give lam or beta, not both")
    if lam is None and beta is None:
        raise ValueError("give lam or beta")
    name, given = ("lam", lam) if beta is None else ("beta", beta)
    value = as_numbers(name, given, 0, 1)
    if value.ndim > rank:
        raise ValueError(f"{name} must be one number, but its shape is {value.shape}; use sweep for several")
    value = value.astype(_widest_float(value, dtype)).reshape((-1,) * rank)
    is_concrete = not is_traced(value)
    if name == "lam":
        lam = (
            require(name, value, (value >= 0) & (value <= 1), "λ must lie in [0, 1]")
            if is_concrete
            else value
        )
        beta = xp.where(lam == 1, np.inf, lam / xp.where(lam == 1, 1, 1 - lam))
    else:
        beta = require(name, value, value >= 0, "β must be 0 or more") if is_concrete else value
        finite = xp.where(beta == np.inf, 0, beta)
        lam = xp.where(beta == np.inf, 1, finite / (1 + finite))
    alpha = xp.broadcast_to(as_alpha(alpha), lam.shape)
    tradeoff = Tradeoff(lam, beta, alpha)
    if is_traced(tradeoff):
        return tradeoff.astype(dtype)
    return jax.tree.map(lambda part: np.asarray(part, float), tradeoff)


def as_alpha(alpha: Any) -> Any:
    value = as_numbers("alpha", alpha, 0)
    if is_traced(value):
        return value
    return require("alpha", value, (value >= 0) & (value <= 1), "α must lie in [0, 1]")


def _widest_float(value: Any, dtype: np.dtype) -> np.dtype:
    """The widest float at hand, so that converting between λ and β loses nothing."""
    if not is_traced(value):
        return np.dtype(float)
    return value.dtype if value.dtype == np.float64 else dtype
