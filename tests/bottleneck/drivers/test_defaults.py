"""No default changes an answer: not the limit on clusters, not the cap on β, and not float32."""

import pickle

import jax
import numpy as np
import pytest

import ibjax
from ibjax import Status
from ibjax.bottleneck.drivers import retries, sweep
from ibjax.bottleneck.solvers import protocol


def nearly_diagonal(size):
    return 0.999 * np.eye(size) + 0.001 / size


@pytest.fixture
def eight_by_default(monkeypatch):
    monkeypatch.setattr(protocol, "DEFAULT_CLUSTERS", 8)


def test_a_plain_call_widens_past_512_clusters():
    found = ibjax.solve(nearly_diagonal(700), 0.9)
    assert found.converged and found.rate == pytest.approx(np.log2(700), abs=1e-6)


def test_every_plain_call_widens(eight_by_default):
    table, most = nearly_diagonal(12), np.log2(12)
    for found in (
        ibjax.solve(table, 1.0),
        ibjax.solve(table, 0.9, alpha=0),
        ibjax.sweep(table, [0.4, 0.9])[1],
        ibjax.sweep(table)[-1],
        ibjax.solve_at_rate(table, [0, 9])[1],
    ):
        assert found.converged and found.rate == pytest.approx(most, abs=1e-6)
    inside = ibjax.solve_at_rate(table, 3.3)
    assert inside.converged and inside.rate == pytest.approx(3.3, abs=1e-6) and inside.relevance > 3.28
    assert ibjax.efficiency(table, np.eye(12)).lost_relevance == pytest.approx(0, abs=1e-8)


def test_a_limit_that_is_not_needed_keeps_its_shape_and_one_that_is_given_holds(eight_by_default):
    assert ibjax.solve(np.tile(np.eye(2), (20, 1)), 0.9).encoder.shape == (40, 8)
    given = ibjax.solve(nearly_diagonal(16), 0.9, n_clusters=8)
    assert given.converged and given.limit_binds and given.rate == pytest.approx(3, abs=1e-6)


def test_past_the_memory_allowed_the_point_fails(eight_by_default, monkeypatch):
    monkeypatch.setattr(retries, "WIDENING_BYTES", 0)
    found = ibjax.solve(nearly_diagonal(40), 0.9)
    assert found.status == Status.TOO_FEW_CLUSTERS and not found.converged


def test_under_jit_the_point_fails_and_the_default_grid_stops_short(eight_by_default, monkeypatch):
    table = np.random.default_rng(0).dirichlet(np.ones(4), 40)
    assert jax.jit(ibjax.solve)(table, 0.999).status == Status.TOO_FEW_CLUSTERS
    monkeypatch.setattr(sweep, "MOST_WIDENED_ROWS", 10)
    for curve in (jax.jit(ibjax.sweep)(table), ibjax.sweep(table)):
        assert curve.converged.all() and curve.lam[-1] < 1 and curve.rate[-1] > 0.1
        assert curve.rate[-1] == pytest.approx(float(ibjax.solve(table, beta=curve.beta[-1]).rate), abs=1e-6)


@pytest.mark.parametrize(
    ("table", "lam", "n_clusters", "objective"),
    [
        (np.eye(14), 1, 7, np.log2(7)),
        (nearly_diagonal(32), 1, 16, 3.9856),
        (nearly_diagonal(32), 0.9, 16, 3.187),
    ],
)
def test_a_limit_is_filled_evenly(table, lam, n_clusters, objective):
    found = ibjax.solve(table, lam, n_clusters=n_clusters, compiled=False)
    assert found.objective == pytest.approx(objective, abs=1e-4) and found.limit_binds


@pytest.mark.parametrize("seed", range(3))
def test_the_search_is_never_under_the_quantiser(seed):
    table = np.random.default_rng(seed).dirichlet(np.full(400, 0.05)).reshape(20, 20)
    hard, lam = ibjax.quantize(table, 6, compiled=False), [0.8, 0.95, 1][seed]
    polished = ibjax.solve(table, lam, solver=ibjax.BlahutArimoto(), init=hard.encoder)
    rival = max(polished.objective, lam * hard.relevance - (1 - lam) * hard.rate)
    assert ibjax.solve(table, lam, n_clusters=6, compiled=False).objective > rival - 1e-6


def test_the_curve_ends_at_the_conditional_graph_entropy():
    table = np.zeros((3, 2, 3))
    for x, z, y in [(1, 2, 0), (1, 3, 0), (2, 1, 1), (2, 3, 0), (3, 1, 1), (3, 2, 1)]:
        table[x - 1, y, z - 1] = 1
    least = 2 / 3 * (2 - 0.75 * np.log2(3))
    for end in (ibjax.solve(table, 1.0), ibjax.sweep(table)[-1]):
        assert end.converged and end.rate == pytest.approx(least, abs=1e-6) and end.risk < 1e-9


@pytest.mark.parametrize(
    ("table", "lam", "rate"),
    [([[1001, 999], [999, 1001]], 1.0, 1), ([[1000, 1], [1, 1000]], 0.5025, 0.774598)],
)
def test_float32_is_right_in_a_plain_call_and_under_jit_is_right_or_fails(table, lam, rate):
    with jax.enable_x64(False):
        for found in (ibjax.solve(table, lam), ibjax.solve(table, lam, compiled=lam < 1)):
            assert found.rate.dtype == np.float32 and found.converged
            assert found.rate == pytest.approx(rate, abs=1e-5)
        traced = jax.jit(ibjax.solve)(np.array(table), lam)
        assert traced.status == Status.IMPRECISE or traced.rate == pytest.approx(rate, abs=1e-4)


def drawn(seed):
    """An ordinary, sparse, weak or nearly deterministic table, and a β on the scale of its transitions."""
    rng, shape = np.random.default_rng(seed), [(2, 2, 1), (6, 4, 1), (12, 3, 2), (70, 3, 1)][seed % 4]
    table = [
        rng.gamma(0.5, size=shape),
        rng.poisson(1, shape) + np.eye(*shape[:2])[..., None],
        1 + 10 ** rng.uniform(-2.5, -1) * rng.uniform(-1, 1, shape),
        np.eye(shape[1])[np.arange(shape[0]) % shape[1], :, None]
        + 10 ** rng.uniform(-6, -2) * rng.random(shape),
    ][seed // 4 % 4]
    critical = min(float(ibjax.critical_lambda(table)), 1 - 1e-6)
    excess = max((2 * critical - 1) / (1 - critical), 1e-5)
    return table, np.inf if seed % 5 == 0 else 1 + excess * 10 ** rng.uniform(0.1, 1.5)


def test_plain_float32_calls_match_float64_and_their_own_encoders():
    for seed in range(80):
        table, beta = drawn(seed)
        exact = ibjax.solve(table, beta=beta, compiled=False)
        found = ibjax.solve(table.astype(np.float32), beta=beta, compiled=False)
        own = ibjax.evaluate(table, np.asarray(found.encoder, float))
        assert found.status == exact.status and found.rate.dtype == np.float32, seed
        for name in ("rate", "relevance", "risk"):
            assert getattr(found, name) == pytest.approx(float(getattr(exact, name)), abs=1e-4), seed
            assert getattr(found, name) == pytest.approx(float(getattr(own, name)), abs=1e-4), seed
        assert found.n_active == np.count_nonzero(own.cluster_mass), seed


def test_under_jit_a_float32_success_is_right_and_ordinary_tables_succeed():
    solve = jax.jit(lambda table, beta: ibjax.solve(table, beta=beta))
    succeeded = 0
    for seed in range(1, 200, 4):
        table, beta = drawn(seed)
        found, exact = solve(table.astype(np.float32), beta), ibjax.solve(table, beta=beta, compiled=False)
        assert found.converged or seed // 4 % 4, seed
        assert found.status in (Status.SUCCESS, Status.IMPRECISE), seed
        assert not found.converged or found.rate == pytest.approx(float(exact.rate), abs=1e-4), seed
        succeeded += found.converged
    assert succeeded >= 28


def test_a_pickle_holds_the_encoder_and_not_the_table():
    table = np.random.default_rng(0).random((3000, 30)) + 30 * np.eye(30)[np.arange(3000) % 2]
    found = ibjax.solve(table, 0.9, n_clusters=2, solver=ibjax.BlahutArimoto())
    stored = pickle.dumps(found)
    assert len(stored) < 2 * found.encoder.nbytes
    np.testing.assert_array_equal(pickle.loads(stored).encoder, found.encoder)
