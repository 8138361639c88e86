import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import ibjax
import ibjax.plot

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
