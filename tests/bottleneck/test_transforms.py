"""Compilation, `jit`, `vmap` and lowering."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ibjax
from tests.oracles import SMALL, seeded

LAMBDAS = np.array([0.9, 0.3, 0.7, 1.0, 0.8, 0.95, 0.66, 0.75, 0.85])


def test_new_values_and_labels_compile_nothing(caplog):
    def use(seed):
        problem = ibjax.Problem.from_joint(seeded(seed)).with_labels(ibjax.Labels(x=range(seed, seed + 4)))
        found = ibjax.solve(problem, 0.7 + seed / 10, key=seed, tol=10.0 ** -(6 + seed))
        ibjax.sweep(problem, LAMBDAS ** (seed + 1))
        ibjax.sweep(problem)
        ibjax.evaluate(problem, ibjax.step(problem, found.encoder, 0.7 + seed / 10))

    use(1)
    with jax.log_compiles():
        use(2)
        assert not caplog.messages
        jax.jit(lambda value: value + 1)(0)
        assert caplog.messages


@pytest.mark.parametrize("function", [ibjax.solve, ibjax.sweep])
def test_lowering_for_accelerators(function):
    lam = jax.ShapeDtypeStruct(() if function is ibjax.solve else (9,), jnp.float32)
    program = jax.jit(lambda table, lam: function(table, lam).objective)
    exported = jax.export.export(program, platforms=["cuda", "tpu"])(
        jax.ShapeDtypeStruct(SMALL, jnp.float32), lam
    )
    assert exported.platforms == ("cuda", "tpu") and exported.out_avals[0].shape == lam.shape
    assert "callback" not in exported.mlir_module()


def test_a_jitted_sweep_in_vmap_lanes_agrees_with_the_plain_one():
    table, lams = seeded(1), np.append(LAMBDAS, -1)
    curve = jax.jit(lambda table, lams: ibjax.sweep(table, lams, lanes=3))(table, lams)
    np.testing.assert_allclose(curve.rate[:-1], ibjax.sweep(table, LAMBDAS).rate, atol=1e-7)
    assert curve.status.tolist() == [ibjax.Status.SUCCESS] * 9 + [ibjax.Status.BAD_INPUT]


@pytest.mark.slow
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
