import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import minimize_scalar
from scipy.special import entr

import ibjax
from tests.oracles import padded, seeded

BINARY = np.array([[45.0, 5], [5, 45]])


def binary_optimum(lam):
    def bits(p):
        return (entr(p) + entr(1 - p)) / np.log(2)

    def loss(flip):
        return (1 - lam) * (1 - bits(flip)) - lam * (1 - bits(0.1 + 0.8 * flip))

    return -min(minimize_scalar(loss, bounds=(0, 0.5), options={"xatol": 1e-14}).fun, loss(0.0), 0)


@pytest.fixture(scope="module")
def given():
    """Wraps any encoder as a solution, so that a new shape compiles nothing."""
    template = ibjax.solve(seeded(1, (4, 3, 2)), 0.8)
    return lambda encoder, lam: replace(template, _encoder=np.asarray(encoder), lam=np.float64(lam))


def small_table(seed):
    """Two to four rows, with or without side information, padded with zeros to one shape."""
    rng = np.random.default_rng(seed)
    shape = (rng.choice([2, 3, 4, 4]), rng.choice([2, 3, 3]), rng.choice([1, 2]))
    table = seeded(seed, shape, rng.choice([0.2, 0.5, 2]))
    table[(table < 0.01) & (seed % 3 == 0)] = 0
    return padded(table)


def test_the_envelope_matches_a_closed_form(envelope):
    assert envelope(BINARY, 2 / 3) == pytest.approx(binary_optimum(2 / 3), abs=1e-6)


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_small_tables_are_proved_and_never_below_the_envelope(first, envelope):
    for seed in range(first, first + 25):
        table = small_table(seed)
        beta = 1 / (1 / float(ibjax.critical_lambda(table)) - 1 + 1e-3) * [0.97, 1.05, 1.5, 4][seed % 4]
        solution = ibjax.solve(table, beta=beta)
        proof, oracle = ibjax.certify(table, solution), envelope(table, float(solution.lam))
        assert solution.objective >= oracle - 1e-8, seed
        assert proof.upper >= max(oracle, solution.objective - 1e-14), seed
        assert proof.lower == pytest.approx(float(solution.objective), abs=1e-11), seed
        assert proof.proved, seed


def test_a_poor_solution_gets_a_large_gap_and_no_proof():
    table = seeded(1, (4, 3, 2))
    poor = ibjax.solve(table, 0.9, max_steps=1)
    proof = ibjax.certify(table, poor)
    assert not proof.proved
    assert proof.upper == pytest.approx(0.3167316, abs=1e-6)
    assert poor.gap >= proof.upper - proof.lower - 1e-6 > 0.05


@pytest.mark.parametrize("lam", [0, 0.3, 0.5, 0.500001, 1.5625 / 2.5625, 0.62, 0.9, 1 - 1e-6, 1 - 1e-13, 1])
@pytest.mark.parametrize("encoder", [np.eye(2), [[1.0], [1.0]], [[0.7, 0.3, 0], [0, 0.4, 0.6]]])
def test_the_bounds_enclose_a_closed_form_for_any_encoder(given, lam, encoder):
    proof, optimum = ibjax.certify(BINARY, given(encoder, lam)), binary_optimum(lam)
    assert proof.lower <= optimum + 1e-15
    assert optimum - 1e-15 <= proof.upper <= optimum + 1e-6
    assert proof.proved == (proof.upper - proof.lower <= 1e-6)


@pytest.mark.parametrize("shape", [(1000, 4, 1), (1000, 2, 2)])
def test_a_thousand_rows_are_proved(shape):
    # Both as [X, 4, 2], to share one compilation.
    table = padded(seeded(2, shape), (1000, 4, 2))
    assert ibjax.certify(table, ibjax.solve(table, 0.9, n_clusters=56)).proved


def test_a_thousand_columns_are_proved(given):
    assert ibjax.certify(seeded(2, (4, 500, 2)), given(np.eye(4), 0.95)).proved


def test_a_thousand_live_clusters_are_proved(given):
    assert ibjax.certify(seeded(0, (1000, 4)), given(np.eye(1000), 1 - 1e-6)).proved


@pytest.mark.parametrize(("shape", "optimum"), [((32, 4, 2), 0.6337752), ((32, 8), 0.8108262)])
def test_eight_columns_are_within_reach(given, shape, optimum):
    proof = ibjax.certify(seeded(1, shape), given(np.eye(32), 0.99))
    assert optimum - 1e-7 <= proof.upper <= optimum + 1e-6


def test_a_surface_of_maxima_is_proved(given):
    """The task picks one of two bits. At β = 2 every product distribution is a maximiser."""
    table = np.zeros((4, 2, 2))
    for row, bits in enumerate(itertools.product(range(2), repeat=2)):
        table[row, bits, range(2)] = 1
    proof = ibjax.certify(table, given(np.eye(4), 2 / 3))
    assert proof.proved
    assert proof.lower <= 0 <= proof.upper


def test_evenly_spread_rows_give_a_tight_bound(given, lattice):
    """Here the gain is nearly flat over the whole simplex."""
    table, lam = lattice(14, 3), 0.97
    encoder = np.eye(len(table))
    for _ in range(3000):
        mass = encoder.mean(axis=0)
        logits = lam / (1 - lam) * table @ np.log(table.T @ encoder / len(table) / mass + 1e-100)
        encoder = mass * np.exp(logits - logits.max(axis=1, keepdims=True)) + 1e-100
        encoder /= encoder.sum(axis=1, keepdims=True)
    assert ibjax.certify(table, given(encoder, lam)).proved


def test_a_spent_budget_gives_a_true_bound_and_no_proof(given):
    table, solution = seeded(1, (32, 4, 2)), given(np.eye(32), 0.9)
    uppers = [ibjax.certify(table, solution, budget=budget).upper for budget in (1, 1e8, 3e8)]
    assert uppers[0] >= uppers[1] > uppers[2] > 0.2119013 + 1e-6


def test_a_table_too_wide_to_search_gets_the_simple_bound(given):
    erasure = np.hstack([0.6 * np.eye(20), np.full((20, 1), 0.4)])
    proof = ibjax.certify(erasure, given(np.eye(20), 0.8))
    assert proof.proved
    assert proof.upper == pytest.approx((0.8 * 0.6 - 0.2) * np.log2(20), abs=1e-9)
    assert not ibjax.certify(seeded(0, (20, 20)), given(np.eye(20), 0.9)).proved


def test_rows_of_tiny_mass_do_not_spoil_the_proof(given):
    table = np.vstack([BINARY, [[1e-9, 0], [0, 1e-30], [1e-200, 3e-200]]])
    encoder = np.vstack([np.eye(2), np.full((3, 2), 0.5)])
    assert ibjax.certify(table, given(encoder, 0.999)).proved


def test_a_float32_solution_is_proved_without_x64():
    with jax.enable_x64(False):
        table = seeded(1, (4, 3, 2))
        solution = ibjax.solve(table, 0.8)
        proof = ibjax.certify(table, solution)
    assert solution.encoder.dtype == np.float32
    assert proof.proved
    assert proof.lower == pytest.approx(0.1184244, abs=2e-7)


def test_a_sweep_is_certified_point_by_point():
    problem = ibjax.Problem.from_joint(seeded(1, (4, 3, 2)))
    curve = ibjax.sweep(problem, [0.9, 0.2, 1.0, 0.8])
    proof = ibjax.certify(problem, curve, tol=1e-8)
    assert proof.proved.tolist() == [True] * 4
    np.testing.assert_allclose(proof.upper, curve.objective, atol=1e-8)


def test_a_sparse_table_gives_the_dense_result(given):
    solution = given(np.eye(2), 0.8)
    assert ibjax.certify(scipy.sparse.csr_array(BINARY), solution) == ibjax.certify(BINARY, solution)


def test_a_failed_lane_gets_no_bounds(given):
    assert ibjax.certify(BINARY, given(np.full((2, 2), np.nan), 0.8)) == ibjax.Certificate(
        -np.inf, np.inf, False
    )


def test_bad_input_is_refused(given):
    solution = given(np.eye(2), 0.8)
    with pytest.raises(ValueError, match="alpha"):
        ibjax.certify(BINARY, replace(solution, alpha=np.float64(0.5)))
    with pytest.raises(ValueError, match="has 2 rows, but the problem has 3"):
        ibjax.certify(np.eye(3), solution)
    with pytest.raises(ValueError, match="tol"):
        ibjax.certify(BINARY, solution, tol=0)
    with pytest.raises(ValueError, match="budget"):
        ibjax.certify(BINARY, solution, budget=np.nan)
    with pytest.raises(ValueError, match="result of solve"):
        ibjax.certify(BINARY, np.eye(2))
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda table: ibjax.certify(table, solution))(BINARY)
    with pytest.raises(ValueError, match="100,000,000 cells"):
        ibjax.certify(scipy.sparse.eye_array(20_000), solution)
