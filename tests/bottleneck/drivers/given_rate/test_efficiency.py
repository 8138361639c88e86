from dataclasses import replace

import jax
import numpy as np
import pytest

import ibjax
from tests.oracles import padded, seeded


@pytest.mark.parametrize("seed", range(6))
def test_distances_match_the_closed_form(binary, seed):
    encoder = np.random.default_rng(seed).dirichlet(np.full(3, 0.4), 2)
    found = ibjax.efficiency(binary.table, encoder)
    least_rate, _, beta = binary.where(1, found.relevance)
    assert found.excess_rate == pytest.approx(found.rate - least_rate, abs=1e-8)
    assert found.lost_relevance == pytest.approx(binary.where(0, found.rate)[1] - found.relevance, abs=1e-8)
    assert found.beta == pytest.approx(beta, rel=1e-5)
    assert found.lam == pytest.approx(beta / (1 + beta), rel=1e-5)
    assert found.inefficiency == pytest.approx(found.excess_rate / beta, abs=1e-8)
    assert float(found.optimum.relevance) == pytest.approx(found.relevance, abs=1e-6)


@pytest.mark.parametrize("beta", [2.5, 4, 9])
def test_an_optimal_encoder_gets_its_own_beta_back(beta):
    table = seeded(1)
    found = ibjax.efficiency(table, ibjax.solve(table, beta=beta).encoder)
    assert found.beta == pytest.approx(beta, rel=1e-4)
    assert 0 <= found.lost_relevance <= 1e-8
    assert 0 <= found.excess_rate <= 1e-8


def test_the_ends_of_the_curve(binary):
    constant = ibjax.efficiency(binary.table, [[1], [1]])
    assert (constant.excess_rate, constant.lost_relevance, constant.beta) == (0, 0, 1)
    # Telling repeated rows apart wastes a bit, whether or not anything else is kept.
    table = padded(binary.table[[0, 0, 1, 1]])
    for encoder in (np.eye(4), np.eye(2)[[0, 1, 0, 1]]):
        assert ibjax.efficiency(table, encoder).excess_rate == pytest.approx(1, abs=1e-8)
    assert ibjax.efficiency(table, np.eye(4)).lost_relevance == pytest.approx(0, abs=1e-12)


def test_a_sweep_stands_in_for_the_solves(binary):
    encoder = [[1, 0], [0.5, 0.5]]
    curve = ibjax.sweep(binary.table, beta=[0, 0.5, *np.geomspace(1.5, 2, 200), np.inf])
    exact, found = (
        ibjax.efficiency(binary.table, encoder),
        ibjax.efficiency(binary.table, encoder, curve=curve),
    )
    assert 0 <= found.excess_rate - exact.excess_rate < 1e-5
    assert 0 <= found.lost_relevance - exact.lost_relevance < 1e-5
    assert found.beta == float(found.optimum.beta) == pytest.approx(exact.beta, rel=2e-3)


def test_beating_a_poor_curve_gives_a_negative_distance(binary):
    curve = ibjax.sweep(binary.table, beta=[1, 5])
    poor = replace(curve, rate=curve.rate + 0.1)
    assert ibjax.efficiency(binary.table, curve[1].encoder, curve=poor).excess_rate == pytest.approx(-0.1)


def test_bad_input_is_refused(binary):
    curve, encoder = ibjax.sweep(binary.table, beta=[1, 5]), np.eye(2)
    for options, message in [
        ({"curve": curve[0]}, "result of sweep"),
        ({"curve": curve, "tol": 1e-3}, "not both"),
        ({"curve": replace(curve, alpha=curve.alpha / 2)}, "alpha"),
        ({"curve": replace(curve, rate=curve.rate * np.nan)}, "point 0 of curve failed"),
        ({"curve": ibjax.sweep([[9.0, 1], [5, 1]], beta=[1, 5])}, "another problem"),
    ]:
        with pytest.raises(ValueError, match=message):
            ibjax.efficiency(binary.table, encoder, **options)
    with pytest.raises(ValueError, match="sum to one"):
        ibjax.efficiency(binary.table, 2 * encoder)
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(ibjax.efficiency)(binary.table, encoder)
