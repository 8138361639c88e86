"""The array functions that are more than a choice between two of one name."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ibjax.numerics import xp
from ibjax.numerics.noise import fold_in, uniform_rows


@pytest.mark.parametrize("shape", [(3, 5), (40, 45), (600, 20)])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_reductions_and_their_derivatives_are_numpys(shape, axis):
    values = np.random.default_rng(0).normal(size=shape) - 5

    @jax.jit
    def reduced(values):
        slope = jax.grad(lambda values: (xp.sum(values, axis, True) ** 2).sum() / 2)(values)
        return xp.sum(values, axis), xp.max(values, axis), xp.any(values > -3, axis), slope

    slope = np.broadcast_to(values.sum(axis, keepdims=True), shape)
    expected = values.sum(axis), values.max(axis), (values > -3).any(axis), slope
    for found, wanted in zip(reduced(values), expected, strict=True):
        assert found.dtype == wanted.dtype
        assert_allclose(found, wanted, rtol=1e-12)


def test_numpys_exponential_leaves_no_subnormal_number():
    found = xp.exp(np.array([0, -250, -301, -720, -np.inf, np.nan]))
    assert_allclose(found, [1, np.exp(-250), 0, 0, 0, np.nan])


def test_a_choice_between_scalars_is_never_a_python_value():
    # `~True` is −2.
    assert ~xp.where(np.True_, True, np.False_) is np.False_
    assert xp.where(np.True_, 0, np.float64(2)).dtype == np.float64


def test_noise_is_the_same_in_both_libraries():
    def draws(seed, rows):
        return uniform_rows(fold_in(seed, -3), rows, 4, np.float32)

    inputs = np.array([7], np.uint32), np.arange(50, dtype=np.int32)
    assert np.array_equal(draws(*inputs), jax.jit(draws)(*inputs))
    assert abs(draws(*inputs).mean() - 0.5) < 0.06
