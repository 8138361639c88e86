import re
from functools import partial

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import ibjax
import ibjax.plot
from ibjax.bottleneck.drivers.point import SHORT_TABLE
from ibjax.runtime import batching

TABLES = np.random.default_rng(0).gamma(0.5, size=(2, 5, 3))


def test_evaluate_takes_a_stack_of_encoders():
    curve = ibjax.sweep(TABLES[0], [0.8, 0.9, 1.0])
    for evaluate in (ibjax.evaluate, jax.jit(ibjax.evaluate)):
        np.testing.assert_allclose(evaluate(TABLES[0], curve.encoder).rate, curve.rate, atol=1e-12)


def test_sweeps_under_vmap_give_a_frame_and_a_picture():
    curves = jax.vmap(lambda table: ibjax.sweep(table, [0.8, 0.9, 1.0], solver=ibjax.BlahutArimoto()))(TABLES)
    frame = curves.to_frame()
    assert frame["batch"].tolist() == [0, 0, 0, 1, 1, 1] and frame["rate"][4] == curves.rate[1, 1]
    lines = {
        line.get_label(): line for line in ibjax.plot.curve(curves, TABLES, ax=Figure().subplots()).lines
    }
    np.testing.assert_array_equal(lines["batch 1"].get_xdata(), curves.rate[1])


@pytest.mark.parametrize("solver", [ibjax.BlahutArimoto(), ibjax.GradientDescent()], ids=repr)
def test_every_solver_gets_the_same_grid_and_reaches_the_curve(solver):
    table = [[45, 5], [10, 40]]
    curve, best = ibjax.sweep(table, solver=solver), ibjax.sweep(table)
    np.testing.assert_array_equal(curve.beta, best.beta)
    assert curve.converged.mean() >= 0.9
    np.testing.assert_allclose(curve.objective[curve.converged], best.objective[curve.converged], atol=1e-6)


@pytest.mark.parametrize("has_lanes", [False, True])
def test_vmap_is_a_loop_on_a_cpu_and_has_lanes_elsewhere(has_lanes, monkeypatch):
    monkeypatch.setattr(batching, "is_on_cpu", lambda: not has_lanes)
    # Of a short table only the solver's loops take turns. No product of this one may hold all the lanes.
    table = np.random.default_rng(0).gamma(0.5, size=(SHORT_TABLE + 1, 3))
    lams = np.linspace(0.7, 0.95, 7 + has_lanes)
    solve = partial(ibjax.solve, table, solver=ibjax.BlahutArimoto(), n_clusters=4)
    batched = jax.jit(jax.vmap(solve))
    products = re.findall(r"dot_general.*", batched.lower(lams).as_text())
    assert any(f"<{len(lams)}x" in line for line in products) == has_lanes
    # Reading only `steps` leaves a short table's report out of the program.
    loops = jax.jit(jax.vmap(lambda lam: ibjax.solve(TABLES[0], lam, solver=ibjax.BlahutArimoto()).steps))
    products = re.findall(r"dot_general.*", loops.lower(lams).as_text())
    assert products and any(f"<{len(lams)}x" in line for line in products) == has_lanes
    alone = [solve(lam).rate for lam in lams]
    np.testing.assert_allclose(batched(lams).rate, alone, atol=1e-7)


def test_vmaps_nest_and_may_be_empty():
    def rate(table, lam):
        return ibjax.solve(table, lam, solver=ibjax.BlahutArimoto()).rate

    lams, grid = np.array([0.8, 0.9, 0.95]), jax.vmap(jax.vmap(rate, (None, 0)), (0, None))
    np.testing.assert_allclose(
        grid(TABLES, lams), [[rate(t, lam) for lam in lams] for t in TABLES], atol=1e-7
    )
    assert jax.eval_shape(grid, TABLES, lams[:0]).shape == (2, 0)
