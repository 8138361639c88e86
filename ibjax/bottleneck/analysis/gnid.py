"""How unlike two encoders are."""

from typing import Any

from jax import Array

from ibjax.bottleneck.analysis.answers import read_encoders, row_labels
from ibjax.numerics import xp
from ibjax.numerics.checks import as_masses, float_dtype
from ibjax.numerics.safe import epsilon, normalise, safe_divide, safe_log, with_value
from ibjax.runtime import engine
from ibjax.tables.build import share_of_total

SILENT = 1e-15
"""An encoder whose two draws share fewer nats than this says nothing."""
SERIES_BELOW, SERIES_TERMS = 0.03, 9
"""Under this lift the logarithm loses digits, and so many terms of its series are exact in float64."""


def gnid(p_x: Any, encoder: Any, other: Any) -> Array:
    """The generalised normalised information distance of Zaslavsky, Kemp, Regier and Tishby (2018).

    It is 1 − I(W;V) / max(I(W;W′), I(V;V′)), where W and W′ are independent draws from one encoder at the
    same x, and V and V′ from the other. It is 0 for encoders that differ only in their words' names, as two
    constant ones do, and 1 for unrelated ones. Works under `jit`, `vmap` and `grad`.

    Args:
        p_x: [X], counts or probabilities.
        encoder, other: [X, W] and [X, V], each as `efficiency` takes it. Labels are matched to `p_x`.

    >>> round(float(gnid([1, 1], [[1, 0], [0, 1]], [[0.1, 0.9], [0.9, 0.1]])), 4)
    0.469
    """
    mass = as_masses("p_x", p_x, 1)
    given = {"encoder": encoder, "other": other}
    labelled = (row_labels(argument) for argument in (p_x, encoder, other))
    labels = next((own for own in labelled if own is not None and len(own) == len(mass)), None)
    dtype = float_dtype(mass, *(own for own in given.values() if hasattr(own, "dtype")))
    mass = share_of_total("p_x", mass, dtype)
    return distance(mass, *read_encoders(given, mass, labels, dtype))


def distance(p_x: Any, encoder: Any, other: Any) -> Array:
    """`gnid` of checked arrays."""
    return engine.run(_gnid, p_x, encoder, other, work=engine.Work(encoder.size + other.size))


def _gnid(p_x: Array, encoder: Array, other: Array) -> Array:
    is_valid = xp.isfinite(xp.sum(encoder) + xp.sum(other)) & (xp.sum(p_x) > 0)
    p_x, encoder, other = normalise(p_x), normalise(encoder, 1), normalise(other, 1)
    most = xp.maximum(_shared(p_x, encoder, encoder), _shared(p_x, other, other))
    is_silent = most < SILENT
    found = xp.where(is_silent, 0, 1 - _shared(p_x, encoder, other) / xp.where(is_silent, 1, most))
    found = with_value(found, xp.where(abs(found) < 256 * epsilon(p_x.dtype), 0, found))
    return found * xp.where(is_valid, 1, xp.full_like(found, float("nan")))


def _shared(p_x: Array, first: Array, second: Array) -> Array:
    """I(W;V) in nats, as a sum of terms that are not negative, so that a weak link keeps its digits."""
    masses = [xp.weighted_sum(p_x, encoder) for encoder in (first, second)]
    covariance = xp.matmul((first - masses[0][None, :]).T, p_x[:, None] * (second - masses[1][None, :]))
    apart = masses[0][:, None] * masses[1][None, :]
    lift = safe_divide(covariance, apart)
    is_weak = abs(lift) < SERIES_BELOW
    weak, series = xp.where(is_weak, lift, 0), xp.zeros_like(lift)
    for power in range(SERIES_TERMS + 1, 1, -1):
        series = 1 / (power * (power - 1)) - weak * series
    ratio = xp.at_least(1 + lift, 0)
    return xp.vdot(apart, xp.where(is_weak, weak**2 * series, ratio * safe_log(ratio) - lift))
