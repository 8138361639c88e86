"""Gentle slopes and large offsets, which a gap in bits does not see."""

import jax
import numpy as np
import pytest

import ibjax

GRID = np.linspace(-6, 6, 61)
GAUSSIAN, SQUARED = np.exp(-(GRID**2) / 2), (GRID[:, None] - GRID) ** 2


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("slope", [1e-30, 1e-9, 1e-3, 1.9])
def test_under_the_critical_slope_the_best_constant_is_sent(slope, x64):
    with jax.enable_x64(x64):
        found = ibjax.rate_distortion([0.8, 0.2], 1 - np.eye(2), slope=slope)
    assert found.converged and found.rate == 0 and found.distortion == pytest.approx(0.2, abs=1e-7)


def test_a_gentle_slope_under_jit_in_float32():
    solve = jax.jit(lambda slope: ibjax.rate_distortion([0.8, 0.2], 1 - np.eye(2), slope=slope))
    with jax.enable_x64(False):
        assert solve(1e-9).distortion == pytest.approx(0.2, abs=1e-7)


@pytest.mark.parametrize("source", [GAUSSIAN, np.diag(GAUSSIAN)])
def test_an_offset_of_the_loss_changes_no_rate(source):
    with jax.enable_x64(False):
        found = ibjax.rate_distortion(source, SQUARED + 1e4, distortion=1e4 + 0.25)
    assert found.converged and found.rate.dtype == np.float32 and found.rate == pytest.approx(1, abs=1e-5)


def test_an_offset_of_the_cost_changes_no_capacity():
    with jax.enable_x64(False):
        found = ibjax.capacity(np.eye(2), np.array([0, 0.1]) + 1e4, 1e4 + 0.011)
    assert found.converged and found.capacity == pytest.approx(0.499916, abs=1e-5)


def test_under_jit_an_offset_that_float32_cannot_hold_is_no_success():
    solve = jax.jit(
        lambda offset: ibjax.rate_distortion(GAUSSIAN, SQUARED + offset, distortion=offset + 0.25)
    )
    with jax.enable_x64(False):
        assert solve(0.0).converged and not solve(1e4).converged
