"""`jit`, `vmap` and lowering."""

import jax
import numpy as np
import pytest

import ibjax
from tests.bottleneck.test_known_answers import SEEDED, SEEDED_LAMBDAS
from tests.oracles import SMALL, assert_fit_for_accelerators, seeded

LAMBDAS = np.array([0.9, 0.3, 0.7, 1.0, 0.8, 0.95, 0.66, 0.75, 0.85])


@pytest.mark.parametrize("function", [ibjax.solve, ibjax.sweep])
def test_a_float32_program_is_fit_for_accelerators_and_right(function):
    lam = np.array(SEEDED_LAMBDAS, np.float32)[0 if function is ibjax.solve else ...]
    table, program = seeded(1).astype(np.float32), jax.jit(lambda table, lam: function(table, lam).objective)
    exported = jax.export.export(program, platforms=["cpu", "cuda", "tpu"])(table, lam)
    assert_fit_for_accelerators(exported.mlir_module())
    assert "xf64" not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(table, lam), SEEDED[SMALL][1][: lam.size], atol=1e-5)


def test_a_jitted_sweep_draws_the_plain_default_grid():
    traced, plain = jax.jit(ibjax.sweep)(seeded(1)), ibjax.sweep(seeded(1))
    np.testing.assert_allclose([traced.lam, traced.rate], [plain.lam, plain.rate], atol=1e-6)


def test_a_jitted_sweep_in_vmap_lanes_agrees_with_the_plain_one():
    table, lams = seeded(1), np.append(LAMBDAS, -1)
    curve = jax.jit(lambda table, lams: ibjax.sweep(table, lams, lanes=3))(table, lams)
    np.testing.assert_allclose(curve.rate[:-1], ibjax.sweep(table, LAMBDAS).rate, atol=1e-7)
    assert curve.status.tolist() == [ibjax.Status.SUCCESS] * 9 + [ibjax.Status.BAD_INPUT]


def test_lanes_outside_jit_agree_and_report_progress():
    table, reports, solver = seeded(1), [], ibjax.BlahutArimoto()
    curve = ibjax.sweep(table, LAMBDAS, solver=solver, lanes=4, progress=lambda *done: reports.append(done))
    np.testing.assert_allclose(curve.rate, ibjax.sweep(table, LAMBDAS, solver=solver).rate, atol=1e-7)
    assert reports[-1] == (9, 9)


@pytest.mark.parametrize("seed", range(4))
def test_the_default_grid_draws_the_whole_curve_evenly(seed):
    table = seeded(seed, concentration=2)
    curve, whole = ibjax.sweep(table), ibjax.evaluate(table, np.eye(4))
    assert curve.rate[0] == 0 and curve.rate[-1] == pytest.approx(float(whole.rate), abs=1e-9)
    lengths = np.hypot(np.diff(curve.rate) / whole.rate, np.diff(curve.relevance) / whole.relevance)
    assert lengths.max() < 3 * lengths.mean()
