"""What makes a whole curve quick must leave its points as they are."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import brentq

import ibjax
from ibjax.bottleneck.solvers import continuation
from ibjax.bottleneck.solvers.continuation import DEPTH, Predictor
from tests.oracles import binary_entropy, iterated, objective, seeded


def test_a_predictor_continues_a_polynomial_whatever_the_order_of_the_clusters():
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
    monkeypatch.setattr(continuation, "FINE_GRID", len(betas) + 1)
    plain = ibjax.sweep(table, beta=betas)
    np.testing.assert_allclose(predicted.rate, plain.rate, atol=1e-7)
    assert predicted.steps.sum() < 0.9 * plain.steps.sum()


def annealed(table, betas):
    """The objectives of reverse annealing from the identity, by the plain rule."""
    encoder, found = 0.99 * np.eye(len(table))[None] + 0.01 / len(table), []
    for beta in [100, 50, 25, *betas[::-1]]:
        encoder = iterated(table, encoder, beta, 1, 40)
        found.append(objective(table, encoder[0], beta / (1 + beta)))
    return np.array(found[:2:-1])


def test_warm_candidates_save_passes_and_the_curve_is_over_that_of_annealing(monkeypatch):
    table, betas = seeded(0, (90, 6)), np.geomspace(7, 8, 40)
    warm = ibjax.sweep(table, beta=betas, compiled=False)
    assert warm.converged.all() and np.all(warm.objective > annealed(table, betas) - 1e-9)
    monkeypatch.setattr(continuation, "SMALL_BATCH", 10**6)
    cold = ibjax.sweep(table, beta=betas, compiled=False)
    np.testing.assert_allclose(warm.objective, cold.objective, atol=1e-9)
    assert warm.steps.sum() < 0.9 * cold.steps.sum()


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
            found, strict = ibjax.solve(table, beta=beta), ibjax.solve(table, beta=beta, tol=1e-9)
            assert found.converged and strict.converged and found.n_active > 1
            assert found.rate == pytest.approx(float(strict.rate), abs=1e-7)


def test_a_local_solver_converges_quickly_among_many_duplicates():
    table, encoder = seeded(2, (128, 16)), np.eye(128)
    for beta in np.geomspace(12, 4, 10):
        found = ibjax.solve(table, beta=beta, solver=ibjax.BlahutArimoto(), init=encoder, max_steps=2000)
        assert found.converged
        encoder = np.asarray(found.encoder)


@pytest.mark.parametrize("excess", [2e-5, 1e-4, 1e-3])
def test_next_to_a_transition_the_rate_is_that_of_the_closed_form(excess):
    beta = (1 + excess) / 0.8**2
    # The encoder flips the bit with chance (1 − m) / 2, where the slopes of rate and relevance balance.
    m = brentq(lambda m: np.arctanh(m) - 0.8 * beta * np.arctanh(0.8 * m), 1e-4, 0.9, xtol=1e-15)
    found = ibjax.solve([[45, 5], [5, 45]], beta=beta)
    assert found.converged and found.rate == pytest.approx(1 - binary_entropy((1 - m) / 2), abs=2e-8)
