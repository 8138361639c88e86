"""A wide sweep's chains in threads, while it is in NumPy."""

import threading

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import ibjax
from ibjax.runtime import engine, threads
from tests.oracles import seeded


@pytest.fixture
def threaded(monkeypatch):
    monkeypatch.setattr(engine, "THREADED_CELLS", 0)


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_two_chains_give_the_curve_of_one_and_the_same_digits_each_time(monkeypatch):
    table, betas = seeded(0, (300, 20)), np.geomspace(20, 100, 9)
    seen, count = set(), engine.Engine.count
    monkeypatch.setattr(engine.Engine, "count", lambda *own: (seen.add(threading.get_ident()), count(*own)))
    first = ibjax.sweep(table, beta=betas, compiled=False)
    assert len(seen) == 2
    assert_array_equal(ibjax.sweep(table, beta=betas, compiled=False).encoder, first.encoder)
    monkeypatch.setattr(engine, "CPU_THREADS", 1)
    assert_allclose(first.rate, ibjax.sweep(table, beta=betas, compiled=False).rate, atol=1e-8)


def test_threads_compile_on_their_way_and_the_next_sweep_starts_compiled(threaded, monkeypatch):
    monkeypatch.setattr(engine, "COMPILING", 2000)
    table, lams, solver = seeded(1, (15, 3)), np.linspace(0.7, 0.9, 16), ibjax.BlahutArimoto("paper")
    ways, call = [], engine.Engine.__call__
    monkeypatch.setattr(engine.Engine, "__call__", lambda *own: (ways.append(own[0].in_numpy), call(*own))[1])
    curve = ibjax.sweep(table, lams, solver=solver)
    assert ways[0] and not ways[-1]
    ways.clear()
    assert_allclose(ibjax.sweep(table, lams, solver=solver).rate, curve.rate, atol=1e-7)
    assert ways and not any(ways)


def test_a_thread_keeps_the_precision_that_the_caller_set(threaded):
    with jax.enable_x64(False):
        curve = ibjax.sweep(seeded(0, (9, 3)), np.linspace(0.6, 0.9, 8), compiled=False)
    assert curve.rate.dtype == np.float32 and curve.converged.all()


def test_blas_gets_its_threads_back_after_an_interrupt(threaded):
    during = []

    def interrupt(done, total):
        during.append(blas_threads())
        raise KeyboardInterrupt

    with threadpool_limits(3, "blas"):
        if blas_threads() != {3}:
            pytest.skip("this BLAS has no limit to set")
        with pytest.raises(KeyboardInterrupt):
            ibjax.sweep(seeded(0, (9, 3)), np.linspace(0.6, 0.9, 8), compiled=False, progress=interrupt)
        assert during == [{2}] and blas_threads() == {3}


def test_blas_gets_its_threads_back_when_sweeps_overlap():
    with threadpool_limits(3, "blas"):
        before = blas_threads()
        first, second = threads.cores_spared_by_blas(1), threads.cores_spared_by_blas(1)
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        assert blas_threads() == before


def test_an_error_in_another_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.side_by_side(lambda number, stop: 1 / (1 - number), 2)
