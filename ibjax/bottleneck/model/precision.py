"""Loss of precision: whether rounding hides an answer. The factors come from float32 beside float64."""

from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.numerics import xp
from ibjax.numerics.safe import epsilon

NOTICEABLE = 1e-5
"""An error or a gap of this many bits counts however loose the tolerance, and a smaller error never does."""
SOFT_LOSS, JOINED_LOSS = 1, 0.15
"""Times ε·β, the rounding of a logit: the error for each bit of H(U|X), and that from rows left together."""
FLAT_LOSS, CONSTANT_LOSS = 25, 1
"""Times ε / (β − 1): the error of a rate, and that of a rate of zero. Near β = 1 the objective is flat."""


def is_steep(rule: DirectRule, tradeoff: Tradeoff, tol: Array) -> Array:
    """Whether β is so large that the search can fail to tell apart rows that it should."""
    return tradeoff.is_capped | (JOINED_LOSS * epsilon(tol.dtype) * rule.beta > xp.maximum(tol, NOTICEABLE))


def loses_precision(rule: DirectRule, tradeoff: Tradeoff, tol: Array, rate: Array, noise: Array) -> Array:
    """`noise` is H(U|X)."""
    eps, allowed = epsilon(tol.dtype), xp.maximum(tol, NOTICEABLE)
    is_flat = xp.where(rate > 0, FLAT_LOSS, CONSTANT_LOSS) * eps > allowed * (rule.beta - 1)
    # Under the cap on β an encoder is softer than it should be.
    error = xp.where(tradeoff.is_capped & ~tradeoff.is_hard, 1, SOFT_LOSS * eps * rule.beta)
    return ~tradeoff.is_trivial & (is_flat | (error * noise > allowed))
