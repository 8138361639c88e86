"""Global optima that are known, and the closed forms."""

import jax
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import ibjax
from tests.oracles import binary_entropy, entropy, padded, seeded

# A table, and its (β, rate, relevance, objective).
TABLES = {
    "binary symmetric": (
        [[45, 5], [5, 45]],
        [
            (1.5, 0.0, 0.0, 0.0),
            (1.57, 0.0281733, 0.0179881, 2.65e-05),
            (1.7, 0.3666017, 0.2260276, 0.0065353),
            (2, 0.6964327, 0.4072338, 0.039345),
            (5, 0.9978373, 0.530616, 0.2758738),
        ],
    ),
    "repeated rows": ([[45, 5], [45, 5], [5, 45], [5, 45]], [(5, 0.9978373, 0.530616, 0.2758738)]),
    "empty row, label and task": (
        [[[45, 0], [5, 0], [0, 0]], [[5, 0], [45, 0], [0, 0]], [[0, 0], [0, 0], [0, 0]]],
        [(5, 0.9978373, 0.530616, 0.2758738)],
    ),
    "zero cell": ([[2, 0], [1, 1]], [(10000.0, 1.0, 0.3112781, 0.311147)]),
    "independent": ([[6, 24], [14, 56]], [(100, 0.0, 0.0, 0.0)]),
    "task picks a bit": (
        [[[1, 1], [0, 0]], [[0, 1], [1, 0]], [[1, 0], [0, 1]], [[0, 0], [1, 1]]],
        [(1.9, 0.0, 0.0, 0.0), (3, 2.0, 1.0, 0.25)],
    ),
    "three by three": (
        [[1, 0, 1], [0, 0, 1], [0, 1, 1]],
        [(1, 0.0, 0.0, 0.0), (2.5, 0.8, 0.4, 0.0571429), (10, 1.5129028, 0.5701614, 0.3807919)],
    ),
}

# For `seeded(1, shape)`: the critical λ, and the optimum at each of SEEDED_LAMBDAS.
SEEDED_LAMBDAS = [0.8, 0.85, 0.9, 0.95, 0.99]
SEEDED = {
    (4, 3, 2): (0.6583629, [0.1184244, 0.2096817, 0.3167316, 0.4297809, 0.5207971]),
    (32, 4, 2): (0.7241253, [0.026346, 0.0882408, 0.2119013, 0.4256858, 0.6337752]),
    (32, 8): (0.704914, [0.0525855, 0.1440703, 0.3294317, 0.584434, 0.8108262]),
    (128, 4, 2): (0.774025, [0.0078557, 0.0544746, 0.1694945, 0.3886478, 0.6607442]),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("solver", [None, ibjax.BlahutArimoto()], ids=["search", "direct"])
@pytest.mark.parametrize("compiled", [False, True])
def test_small_tables(name, solver, compiled):
    table, points = TABLES[name]
    for beta, *expected in points:
        found = ibjax.solve(padded(table), beta=beta, solver=solver, compiled=compiled)
        assert found.converged
        np.testing.assert_allclose([found.rate, found.relevance, found.objective], expected, atol=1e-6)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("compiled", [False, True])
def test_small_tables_in_float32(name, compiled):
    table, points = TABLES[name]
    for beta, *_, expected in points:
        found = ibjax.solve(padded(table).astype(np.float32), beta=beta, compiled=compiled)
        assert found.converged and found.objective.dtype == np.float32
        assert found.objective == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", SEEDED)
def test_seeded_optima_from_any_key(shape):
    table, (critical, optima) = seeded(1, shape), SEEDED[shape]
    assert ibjax.critical_lambda(table) == pytest.approx(critical, abs=1e-6)
    for key in (None, 1, jax.random.key(2), jax.random.PRNGKey(3)):
        for lam, optimum in zip(SEEDED_LAMBDAS, optima, strict=True):
            found = ibjax.solve(table, lam, key=key)
            assert found.converged and found.gap < 1e-6 and not found.limit_binds
            assert found.objective == pytest.approx(optimum, abs=1e-6)
    np.testing.assert_allclose(ibjax.sweep(table, SEEDED_LAMBDAS).objective, optima, atol=1e-6)


def binary_optimum(flip, beta):
    def figures(noise):
        return 1 - binary_entropy(noise), 1 - binary_entropy(flip + noise - 2 * flip * noise)

    best = minimize_scalar(
        lambda noise: np.dot(figures(noise), [1, -beta]), bounds=(0, 0.5), options={"xatol": 1e-12}
    )
    return figures(best.x)


@pytest.mark.parametrize("solver", [None, ibjax.BlahutArimoto(), ibjax.BlahutArimoto(accelerate=False)])
@pytest.mark.parametrize("flip", [0.02, 0.1, 0.3])
def test_binary_source_also_next_to_its_transition(flip, solver):
    table, critical = np.array([[1 - flip, flip], [flip, 1 - flip]]), 1 / (1 - 2 * flip) ** 2
    assert ibjax.critical_lambda(table) == pytest.approx(critical / (1 + critical), abs=1e-12)
    for beta in critical * np.array([0.99, 1.003, 1.1, 2]):
        found = ibjax.solve(table, beta=beta, solver=solver)
        assert found.converged
        np.testing.assert_allclose([found.rate, found.relevance], binary_optimum(flip, beta), atol=1e-6)


def test_a_label_that_is_a_function_of_x_is_kept_whole():
    table = padded([[1, 0, 0], [2, 0, 0], [0, 3, 0], [0, 0, 4]])
    curve = ibjax.sweep(table, beta=[1.05, 2, 1e6, np.inf])
    np.testing.assert_allclose([curve.rate, curve.relevance], entropy([0.3, 0.3, 0.4]), atol=1e-6)
    assert curve.n_active.tolist() == [3] * 4


def test_independent_side_information_changes_nothing():
    table, lams = seeded(5, (4, 3)), [0.7, 0.85, 0.95]
    alone, beside = ibjax.sweep(padded(table), lams), ibjax.sweep(table[..., None] * [0.3, 0.7], lams)
    assert alone.rate[-1] > 0.5
    np.testing.assert_allclose([alone.rate, alone.relevance], [beside.rate, beside.relevance], atol=1e-6)


def test_nothing_is_worth_sending_when_z_gives_the_label():
    curve = ibjax.sweep(padded(seeded(6, (4, 1, 2)) * np.eye(2)), [0.6, 0.99, 1])
    np.testing.assert_allclose([curve.rate, curve.objective], 0, atol=1e-9)
    assert curve.converged.all()
