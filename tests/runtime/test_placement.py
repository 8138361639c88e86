"""Where the work runs and the results lie: on a caller's mesh, on a table's device, and after a fork."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ibjax
from tests.crossing.cases import MESHES, mesh, on_mesh

TABLES = np.random.default_rng(0).dirichlet(np.full(3, 0.5), (4, 7))
CALLS = {
    "solve": lambda table: ibjax.solve(table, 0.9),
    "sweep": lambda table: ibjax.sweep(table, [0.8, 0.9], solver=ibjax.BlahutArimoto(), n_clusters=2),
    "quantize": lambda table: ibjax.quantize(table, 2),
    "rate_distortion": lambda table: ibjax.rate_distortion(table, 1 - np.eye(3), 8.0),
    "capacity": lambda table: ibjax.capacity(table / table.sum(1, keepdims=True)),
}


def figure(name, table):
    return getattr(CALLS[name](table), "capacity" if name == "capacity" else "rate").sum()


@pytest.mark.parametrize("way", MESHES)
@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives_on_a_callers_mesh(name, way):
    values, slopes = on_mesh(way, jax.value_and_grad(lambda table: figure(name, table)), TABLES)
    assert values.sharding.spec == jax.P("batch")
    assert_allclose(values, [figure(name, table) for table in TABLES], atol=1e-7)
    change = 1e-4 * TABLES * np.random.default_rng(1).normal(size=TABLES.shape)
    rise = [
        figure(name, up) - figure(name, down)
        for up, down in zip(TABLES + change, TABLES - change, strict=True)
    ]
    assert_allclose(2 * (np.asarray(slopes) * change).sum((1, 2)), rise, rtol=2e-3, atol=2e-8)


@pytest.mark.parametrize("name", CALLS)
def test_a_mesh_that_is_set_changes_nothing(name):
    expected, step = figure(name, TABLES[0]), jax.vmap(jax.grad(lambda table: figure(name, table)))
    with jax.set_mesh(mesh()):
        assert CALLS[name](TABLES[0]).converged.tolist() and (
            name == "capacity" or figure(name, TABLES[0]) == expected
        )
        assert jax.eval_shape(step, jax.device_put(TABLES, jax.P("batch"))).shape == TABLES.shape


OTHER_CALLS = {
    "problem": lambda table: ibjax.solve(ibjax.Problem.from_joint(table), 0.9),
    "conditional": lambda table: ibjax.solve(ibjax.Problem.from_conditional(np.ones(7) / 7, table), 0.9),
    "compiled": lambda table: ibjax.solve(table, 0.9, solver=ibjax.BlahutArimoto(), compiled=True),
    "default_grid": lambda table: ibjax.sweep(table)[3],
    "solve_at_rate": lambda table: ibjax.solve_at_rate(table, 0.3),
    "evaluate": lambda table: ibjax.evaluate(table, np.eye(7)),
    "curve_of_distortion": lambda table: ibjax.rate_distortion(table, 1 - np.eye(3))[2],
}


@pytest.mark.parametrize("call", (CALLS | OTHER_CALLS).values(), ids=list(CALLS | OTHER_CALLS))
def test_a_result_lies_on_its_tables_device(call):
    device = jax.devices()[1]
    found = call(jax.device_put(TABLES[0], device))
    arrays = [*jax.tree.leaves(found), *([found.encoder] if hasattr(found, "encoder") else [])]
    assert {own for array in arrays if isinstance(array, jax.Array) for own in array.devices()} == {device}


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_never_compiles_unasked():
    program = """
import multiprocessing, ibjax
from ibjax.runtime import engine

def rate(beta):
    return float(ibjax.solve([[45, 5], [5, 45]], beta=beta).rate)

expected, engine.COMPILING = rate(2), 300
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert set(pool.map_async(rate, [2] * 100).get(60)) == {expected}
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_that_must_compile_does_so_or_says_why_not():
    program = """
import multiprocessing, ibjax, scipy.sparse
from ibjax.runtime import forks

table = [[45, 5], [5, 45]]
calls = [
    lambda: ibjax.solve(table, 0.4, solver=ibjax.BlahutArimoto(accelerate=False), compiled=True),
    lambda: ibjax.solve(scipy.sparse.eye_array(600), 0.9, n_clusters=2),
    lambda: ibjax.sweep(table, [0.8, 0.9], lanes=2),
    lambda: ibjax.compare(table, 0.9, starts=1, max_steps=5),
    lambda: ibjax.train_encoder(lambda w, x: x @ w, [[1.0, 0.0]], [[0.0], [1.0]], [0, 1], 0.9),
    lambda: ibjax.solve(table, 0.4),
]

def outcome(at):
    try:
        return float(calls[at]().rate)
    except RuntimeError as error:
        return "spawn" in str(error)

def in_worker(places):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return str(pool.map_async(outcome, places).get(60))

assert in_worker([0]) == "[0.0]"
forks.PROBE_SECONDS = 0.5
ibjax.solve(table, 0.9)
assert in_worker(range(6)) == str([True] * 5 + [0.0])
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True)
