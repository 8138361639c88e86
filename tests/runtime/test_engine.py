"""When a call compiles."""

import gc
import warnings
import weakref

import jax
import numpy as np
import optax
import pytest
from scipy.sparse import coo_array

import ibjax
from ibjax.bottleneck.solvers import protocol
from ibjax.runtime import engine
from ibjax.runtime.engine import Work
from tests.oracles import seeded


@pytest.fixture
def compiling(caplog):
    """The names of what has been compiled since the last look."""

    def names():
        found = [message.split()[1] for message in caplog.messages if message.startswith("Compiling")]
        caplog.clear()
        return found

    with jax.log_compiles():
        yield names


def test_plain_calls_on_a_new_shape_neither_compile_nor_warn(compiling, tmp_path):
    table = np.round(300 * seeded(0, (67, 2, 2)))
    with warnings.catch_warnings(action="error"):
        with np.errstate(all="raise"):
            curve = ibjax.sweep(table.astype(np.float32))
        curve = ibjax.sweep(table, np.asarray(curve.lam)[::2])
        encoder = curve[6].encoder
        ibjax.solve(coo_array(table), 0.9, init=encoder, key=1)
        ibjax.evaluate(table, ibjax.step(table, encoder, 0.9))
        ibjax.solve_at_rate(table, [0.5, 1.0])
        ibjax.solve_at_relevance(table, 0.1, n_clusters=2)
        ibjax.efficiency(table, encoder)
        ibjax.certify(table, curve[3])
        ibjax.held_out_risk(curve, table, table)
        ibjax.quantize(table, 3)
        ibjax.rate_distortion(table, 1 - np.eye(2))[1]
        ibjax.capacity(np.random.default_rng(0).dirichlet(np.ones(3), 7))
        ibjax.save(tmp_path / "curve.npz", curve)
    assert compiling() == []
    jax.jit(lambda value: value + 1)(0)
    assert compiling()


def test_a_derivative_outside_jit_compiles_no_solver(compiling):
    jax.grad(lambda lam: ibjax.solve(seeded(0, (11, 2)), lam).objective)(0.9)
    names = compiling()
    assert "jit(_changes)" in names and "jit(solve_point)" not in names


def test_a_shape_that_keeps_coming_is_compiled_once_and_keeps_its_answer(compiling, monkeypatch):
    monkeypatch.setattr(engine, "COMPILING", 500)
    table, solver = seeded(0, (13, 2)).astype(np.float32), ibjax.BlahutArimoto()
    found, compiled = [], []
    for _ in range(30):
        found.append(ibjax.solve(table, 0.9, solver=solver))
        compiled.append(compiling())
    first = compiled.index(["jit(solve_point)"])
    assert first > 0 and not any(compiled[:first] + compiled[first + 1 :])
    assert found[-1].rate.dtype == np.float32 and found[-1].rate == pytest.approx(
        float(found[0].rate), abs=1e-6
    )

    # Nothing but the shape, the solver and the number of clusters makes a new program.
    labelled = ibjax.Problem.from_joint(table[::-1, :, None]).with_labels(ibjax.Labels(x=range(13)))
    ibjax.solve(labelled, 0.8, solver=solver, init=np.asarray(found[0].encoder), key=3, tol=1e-3)
    assert not compiling()
    for n_points in (9, 20):
        curve = ibjax.sweep(table, np.linspace(0.9, 0.6, n_points), solver=solver)
        assert float(curve[0].rate) == pytest.approx(float(found[-1].rate), abs=1e-6)
    assert compiling() == ["jit(solve_chain)"]


def test_a_sweep_that_proves_slow_compiles_on_its_way(compiling, monkeypatch):
    monkeypatch.setattr(engine, "COMPILING", 2000)
    table, lams, seen = seeded(1, (14, 3)), np.linspace(0.7, 0.9, 9), []
    solver = ibjax.BlahutArimoto("paper")
    curve = ibjax.sweep(table, lams, solver=solver, progress=lambda *_: seen.append(compiling()))
    assert 0 < seen.index(["jit(solve_chain)"]) < 8
    np.testing.assert_allclose(
        curve.rate, ibjax.sweep(table, lams, solver=solver, compiled=False).rate, atol=1e-7
    )


def double(values):
    return 2 * values


@pytest.mark.parametrize(
    ("work", "compiled", "in_numpy"),
    [
        (Work(10), None, True),
        (Work(10, passes=10**6), None, False),
        (Work(10, passes=10**6, can_repay=False), None, True),
        (Work(10, peak=10**9), None, False),
        (Work(10, needs_jax="an optimiser"), None, False),
        (Work(2**22, program=engine.ONE_PASS), None, False),
        (Work(10), True, False),
        (Work(10, passes=10**6), False, True),
    ],
)
def test_the_choice_follows_the_work_unless_it_is_overridden(work, compiled, in_numpy):
    chosen = engine.choose(lambda values: values, (np.ones(3),), work, compiled)
    assert chosen.in_numpy == in_numpy


def test_the_programs_of_old_shapes_are_dropped(monkeypatch):
    monkeypatch.setattr(engine.heap, "release", lambda: None)

    def program(size):
        chosen = engine.choose(double, (np.ones(size),), Work(size), True)
        assert chosen(np.ones(size)).tolist() == [2] * size
        return weakref.ref(chosen.shape.program)

    programs = [program(size) for size in range(1, engine.KEPT_SHAPES + 3)]
    gc.collect()
    assert [alive() is not None for alive in programs] == [False] * 2 + [True] * engine.KEPT_SHAPES


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: jax.jit(lambda: ibjax.solve(table, 0.9, compiled=False))(), "under jit"),
        (lambda table: ibjax.sweep(table, [0.8, 0.9], lanes=2, compiled=False), "lanes"),
        (lambda table: ibjax.solve(ibjax.Problem.from_joint(table).shard(), 0.9, compiled=False), "sharded"),
        (
            lambda table: ibjax.solve(table, 0.9, solver=ibjax.GradientDescent(optax.sgd(1)), compiled=False),
            "optax",
        ),
        (
            lambda _: ibjax.quantize(coo_array(([1], ([0], [0])), (999, 999)), 2, compiled=False),
            "sparse table",
        ),
        (lambda table: ibjax.solve(table, 0.9, compiled="no"), "True, False or None"),
    ],
)
def test_an_override_that_cannot_be_met_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(seeded(0))


def test_a_search_that_compiles_on_its_way_keeps_predicting(compiling, monkeypatch):
    table, betas, seen = seeded(2, (10, 3)), np.geomspace(2, 30, 40), []
    plain = ibjax.sweep(table, beta=betas, compiled=False)
    monkeypatch.setattr(engine, "COMPILING", int(plain.steps.sum()) // 2)
    monkeypatch.setattr(protocol, "USUAL_STEPS", 1)
    curve = ibjax.sweep(table, beta=betas, progress=lambda *_: seen.append(compiling()))
    assert seen.index(["jit(solve_chain)"]) > 0
    np.testing.assert_allclose(curve.rate, plain.rate, atol=1e-7)
