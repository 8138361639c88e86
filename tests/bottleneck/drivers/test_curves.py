"""What makes a whole curve quick must leave its points as they are."""

from itertools import pairwise

import numpy as np
import pytest

import ibjax
from ibjax.bottleneck.drivers import chain
from ibjax.bottleneck.drivers.predictor import DEPTH, Predictor
from tests.oracles import seeded


def test_a_trail_continues_a_polynomial_whatever_the_order_of_the_clusters():
    rng = np.random.default_rng(0)
    start, slope, bend = np.log(np.eye(3) + 0.1)[:, None], *rng.normal(size=(2, 3, 1, 3))

    def state(place):
        found = np.exp(start + slope * place + bend * place**2)
        return found / found.sum()

    places, predictor = np.linspace(0.1, 0, DEPTH + 3), Predictor.blank(state(0)[..., :1])
    with np.errstate(all="ignore"):
        _, predictor = predictor.onward(0 * state(0)[..., :1], np.exp(places[0]))
        for before, place in pairwise(places):
            order = rng.permutation(3)
            expected, predictor = predictor.onward(state(before)[..., order], np.exp(place))
    assert abs(state(places[-2]) - state(0)).max() > 1e-3
    np.testing.assert_allclose(expected, state(0)[..., order], atol=1e-8)


def test_prediction_saves_passes_and_changes_no_point(monkeypatch):
    table, betas = seeded(0, (20, 6)), np.geomspace(5, 8, 60)
    predicted = ibjax.sweep(table, beta=betas)
    monkeypatch.setattr(chain, "LEAST_PREDICTED", len(betas) + 1)
    plain = ibjax.sweep(table, beta=betas)
    np.testing.assert_allclose(predicted.rate, plain.rate, atol=1e-7)
    assert predicted.steps.sum() < plain.steps.sum()


@pytest.mark.parametrize("seed", range(3))
def test_carried_probes_find_what_fresh_ones_find(seed):
    table, betas = seeded(seed, (90, 6)), np.geomspace(3, 12, 40)
    curve = ibjax.sweep(table, beta=betas)
    alone = [ibjax.solve(table, beta=beta).objective for beta in betas[::5]]
    assert curve.converged.all() and np.all(curve.objective[::5] > np.array(alone) - 1e-8)


def gaussian_grid(correlation, count, end):
    x, y = np.meshgrid(*[np.linspace(-end, end, count)] * 2)
    return np.exp(-(x * x - 2 * correlation * x * y + y * y) / (2 * (1 - correlation**2)))


@pytest.mark.parametrize(("correlation", "beta"), [(0.9, 2), (0.9, 3), (0.9, 5), (0.8, 4)])
def test_a_smooth_table_converges_to_the_closed_form(correlation, beta):
    found, left = ibjax.solve(gaussian_grid(correlation, 32, 5), beta=beta), 1 - correlation**2
    assert found.converged
    assert found.rate == pytest.approx(np.log2((beta - 1) * (1 - left) / left) / 2, abs=1e-3)
    assert found.relevance == pytest.approx(np.log2((beta - 1) / (beta * left)) / 2, abs=1e-3)


def test_very_light_rows_do_not_inflate_the_gap():
    found = ibjax.solve(gaussian_grid(0.8, 24, 6), beta=3)
    assert found.converged and found.gap < 1e-5


def test_the_slow_direction_next_to_a_transition_is_not_taken_for_a_flat_valley():
    rng = np.random.default_rng(0)
    for _ in range(12):
        table = rng.gamma(1, size=(28, 2, 2))
        lam = float(ibjax.critical_lambda(table))
        for beta in lam / (1 - lam) * (1 + np.array([2e-5, 5e-5, 1e-4])):
            # A tolerance that was asked for never yields.
            strict = ibjax.solve(table, beta=beta, tol=1e-9)
            assert ibjax.solve(table, beta=beta).rate == pytest.approx(float(strict.rate), abs=1e-7)


def test_a_local_solver_converges_quickly_among_many_duplicates():
    table, encoder = seeded(2, (128, 16)), np.eye(128)
    for beta in np.geomspace(12, 4, 10):
        found = ibjax.solve(table, beta=beta, solver=ibjax.BlahutArimoto(), init=encoder, max_steps=2000)
        assert found.converged
        encoder = np.asarray(found.encoder)
