"""Derivatives of solutions, against differences and closed forms.

Outside jit they reuse the plain solve's program, so most tests keep to the one shape [8, 3, 2].
"""

import itertools
from functools import partial

import jax
import numpy as np
import optax
import pytest
from scipy import sparse

import ibjax
from experiments.studies.derivative_accuracy import (
    OUTPUTS,
    SHAPE,
    TIGHT,
    Case,
    automatic,
    differences,
    in_float32,
    random_case,
    relative_error,
    seeded_cases,
    summary,
    worst_errors,
)
from tests.oracles import padded, rate_and_relevance

STILL = np.zeros(3)
LOCAL = ibjax.BlahutArimoto()


def check(function, second=True):
    """`function(move, **options)` has the derivatives that differences of it give."""
    first, bend = differences(partial(function, tol=TIGHT))
    forward, reverse, hessian = automatic(function)
    assert np.isfinite(hessian).all()
    pairs = [(forward, first, 1e-5), (reverse, first, 1e-5)] + [(hessian, bend, 1e-3)] * second
    for found, wanted, tol in pairs:
        for own, right in zip(found, wanted, strict=True):
            np.testing.assert_allclose(own, right, atol=tol * (np.abs(right).max() + 1e-3), rtol=0)


whole_gradient = jax.grad(lambda table, lam: summary(ibjax.solve(table, lam)).sum(), (0, 1))


def first_case():
    return next(seeded_cases())


def test_seeded_problems_agree_with_central_differences():
    errors = worst_errors(12)
    assert errors["forward"].max() < 1e-5
    assert errors["reverse"].max() < 1e-5
    assert errors["Hessian"].max() < 1e-3
    assert errors["reverse, float32"].max() < 1e-2


@pytest.mark.parametrize("lam", [0.0, 0.3, 0.5, 0.55, 0.8, 0.9, 0.999, 1.0])
def test_the_slope_in_lambda_is_rate_plus_relevance(lam):
    table = first_case().table
    slope, found = jax.grad(lambda lam: ((s := ibjax.solve(table, lam)).objective, s), has_aux=True)(lam)
    assert slope == pytest.approx(sum(rate_and_relevance(table, found.encoder)), abs=1e-8)


def test_the_slope_in_beta_follows_from_that_in_lambda():
    table = first_case().table
    found = ibjax.solve(table, beta=9)
    slope = jax.grad(lambda beta: ibjax.solve(table, beta=beta).objective)(9.0)
    assert slope == pytest.approx(float(found.rate + found.relevance) / 100, abs=1e-10)


@pytest.mark.parametrize(
    ("table", "direction", "beta", "expected"),
    [
        ([[0.45, 0.05], [0.05, 0.45]], [[-0.5, 0.5], [0.5, -0.5]], 5, -3.16699),
        ([[0.5, 0], [0.25, 0.25]], [[0, 0], [1, -1]], 100, -1.584963),
    ],
)
def test_known_derivatives(table, direction, beta, expected):
    def value(move):
        found = ibjax.solve(table + move * np.array(direction), beta=beta, n_clusters=4, solver=LOCAL)
        return found.relevance - found.rate / beta

    table = np.array(table)
    assert jax.grad(value)(0.0) == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("lam", [0.2, 0.5, 0.52])
def test_the_trivial_solution_moves_only_its_risk_and_decoder(lam):
    case = first_case()._replace(lam=np.asarray(lam))
    assert case.solve(STILL).n_active == 1
    check(case.outputs)


@pytest.mark.parametrize(("seed", "beta"), list(itertools.product([1, 3, 5, 7], [40, 300, 1e6])))
def test_nearly_hard_encoders_of_tables_with_zero_cells(seed, beta):
    case = random_case(seed)._replace(lam=np.asarray(beta / (1 + beta)))
    check(case.outputs, second=beta < 1e6)
    assert np.isfinite(in_float32(case)).all()


@pytest.mark.parametrize("seed", range(4))
def test_at_lambda_one_the_hard_encoder_stays_put(seed):
    case = random_case(seed)._replace(lam=np.asarray(1.0))
    check(case.outputs)
    first, _ = differences(case.outputs)
    assert relative_error(in_float32(case)[1:4], first[1:4]).max() < 1e-2


@pytest.mark.parametrize(
    "solver",
    [LOCAL, ibjax.BlahutArimoto("paper"), ibjax.GradientDescent(optax.amsgrad(0.3))],
    ids=["direct", "paper", "gradient"],
)
def test_every_solver_with_duplicate_and_empty_clusters(solver):
    case = first_case()
    best = case.solve(STILL)
    used = int(best.n_active)
    # The first cluster is split unevenly in two, and the last slots are left all but empty.
    mixing = np.eye(SHAPE[0])
    mixing[0, [0, used]] = 0.7, 0.3
    options = {"solver": solver, "init": (np.asarray(best.encoder) @ mixing + 1e-14) / (1 + 8e-14)}
    found = case.solve(STILL, **options)
    mass = np.asarray(found.cluster_mass)
    assert found.converged and found.n_active == used < (mass > 0.01).sum()

    move = np.array([1, -0.5, 2.0])
    change = jax.device_get(jax.jvp(partial(case.solve, **options), (STILL,), (move,))[1])
    ahead, behind = (jax.device_get(case.solve(size * move, tol=TIGHT)) for size in (1e-6, -1e-6))
    expected = {name: (getattr(ahead, name) - getattr(behind, name)) / 2e-6 for name in OUTPUTS}
    for name in OUTPUTS[:4]:
        np.testing.assert_allclose(getattr(change, name), expected[name], rtol=1e-5)
    # The duplicates keep their shares of the one cluster's movement.
    mixing[0, [0, used]] = mass[[0, used]] / mass[[0, used]].sum()
    np.testing.assert_allclose(change.encoder, expected["encoder"] @ mixing, atol=1e-4)
    np.testing.assert_allclose(change.decoder[: used + 1], expected["decoder"][[*range(used), 0]], atol=1e-5)


def test_random_starts_leave_duplicates_that_do_no_harm_in_float32():
    for case in itertools.islice(seeded_cases(), 5):
        options = {"solver": LOCAL, "key": 1}
        first, _ = differences(partial(case.outputs, tol=TIGHT, **options))
        # A start may end at the trivial solution, whose derivatives are zero.
        for found, expected in zip(in_float32(case, **options)[:4], first[:4], strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-2 * np.abs(expected).max() + 1e-6, rtol=0)


def test_a_solve_that_did_not_converge_has_nan_derivatives():
    def rate(beta, max_steps):
        return ibjax.solve([[45, 5], [10, 40]], beta=beta, max_steps=max_steps).rate

    assert np.isnan(jax.grad(rate)(2.1, 3)) and np.isnan(jax.jacfwd(rate)(2.1, 3))
    assert jax.grad(rate)(2.1, None) == pytest.approx(1.606, abs=1e-3)


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_a_point_that_did_not_converge_spoils_no_other(jacobian):
    def risks(table, beta):
        return ibjax.sweep(table, beta=beta, max_steps=3).risk

    table, beta = np.array([[45.0, 5], [10, 40]]), np.array([2.1, np.inf])
    by_table, by_beta = jacobian(risks, (0, 1))(table, beta)
    assert np.isnan(by_table[0]).all() and np.isnan(by_beta[0, 0])
    assert by_beta[1].tolist() == [0, 0] and by_beta[0, 1] == 0
    np.testing.assert_allclose(
        by_table[1], jax.grad(lambda table: ibjax.evaluate(table, np.eye(2)).risk)(table)
    )


def test_at_a_transition_the_derivatives_are_finite():
    table = padded([[0.45, 0.05], [0.05, 0.45]], SHAPE)
    case = Case(table, np.random.default_rng(0).normal(size=SHAPE), np.asarray(1 / 1.64), np.ones(2))
    assert all(np.isfinite(part).all() for part in automatic(case.outputs))


@pytest.mark.parametrize("lam", [0.3, 0.9, 0.9999, 1.0])
def test_the_gradient_into_zero_cells_and_empty_rows_is_finite(lam):
    table = random_case(1).table
    table[0] = table[:, 0, 0] = 0
    assert all(np.isfinite(part).all() for part in whole_gradient(table, lam))


@pytest.mark.parametrize(("cell", "lam"), [(-1.0, 0.9), (np.nan, 0.9), (1.0, 1.5)])
def test_bad_input_gives_nan_and_not_a_zero_gradient(cell, lam):
    table = first_case().table.copy()
    table[0, 0, 0] = cell
    assert all(np.isnan(part).all() for part in whole_gradient(table, lam))


def test_the_lazy_encoder_of_a_tall_table_by_the_matrix_free_solve():
    case, options = random_case(3, (2100, 6, 2)), {"solver": LOCAL, "n_clusters": 6, "key": 0}
    found = case.solve(STILL, **options)
    assert found.converged and found.n_active == 6
    check(partial(case.outputs, **options))


def test_a_sparse_table_has_the_gradient_of_its_dense_form():
    table = random_case(1).table

    def value(weights, tables, **options):
        problem = ibjax.Problem.from_tasks(tables, weights)
        return ibjax.solve(problem, 0.9, solver=LOCAL, key=1, **options).rate

    stored = [sparse.csr_array(table[..., task]) for task in range(2)]
    assert "Sparse" in type(ibjax.Problem.from_tasks(stored).table).__name__
    first, _ = differences(lambda move: value(1 + move, list(table.transpose(2, 0, 1)), tol=TIGHT), 2)
    assert np.abs(first).min() > 1e-3
    np.testing.assert_allclose(jax.grad(value)(np.ones(2), stored), first, rtol=1e-5)


def test_a_sweep_under_jit_vmap_and_grad_in_the_table_and_in_lambda():
    lam = np.array([0.9, 0.3, 1.0, 0.8])
    cases = list(itertools.islice(seeded_cases(), 2))

    def swept(table, lam):
        curve = ibjax.sweep(table, lam, solver=LOCAL)
        return (curve.objective + curve.rate).sum()

    def solved(case, move):
        table, moved = case.table * (1 + move[0] * case.direction), lam + move[1] * lam * (1 - lam)
        points = [ibjax.solve(table, at, solver=LOCAL, tol=TIGHT) for at in moved]
        return np.sum([point.objective + point.rate for point in points])

    tables = np.stack([case.table for case in cases] + [-cases[0].table])
    by_table, by_lam = jax.jit(jax.vmap(jax.grad(swept, (0, 1)), (0, None)))(tables, lam)
    for lane, case in enumerate(cases):
        found = [(by_table[lane] * case.table * case.direction).sum(), by_lam[lane] @ (lam * (1 - lam))]
        np.testing.assert_allclose(found, differences(partial(solved, case), 2)[0], rtol=1e-5)
    assert np.isnan(by_table[2]).all()


def test_a_gradient_keeps_nothing_of_the_iteration():
    def kept(max_steps):
        _, pull = jax.vjp(lambda table: ibjax.solve(table, 0.9, max_steps=max_steps).rate, first_case().table)
        return sum(np.size(leaf) for leaf in jax.tree.leaves(pull))

    assert 0 < kept(10) == kept(100_000) < 20 * np.prod(SHAPE)
