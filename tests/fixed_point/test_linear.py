"""Conjugate gradients, against a direct solve."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ibjax.fixed_point.linear import conjugate_gradients

pytestmark = [
    pytest.mark.parametrize("library", [np, jnp]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
RIGHT_SIDE = np.array([1.0, -2, 0.5, 3, 1])


def with_eigenvalues(*values):
    basis, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))
    return basis * values @ basis.T


def run(library, matrix, radius=1e9, max_steps=50, scaling=1.0):
    matrix = library.asarray(matrix)
    return conjugate_gradients(
        lambda change, _: matrix @ change,
        lambda residual: (scaling * residual,) * 2,
        library.vdot,
        library.asarray(RIGHT_SIDE),
        lambda _: 1e-24,
        max_steps,
        radius,
    )


def test_it_takes_one_product_for_each_distinct_eigenvalue(library):
    matrix = with_eigenvalues(1, 1, 3, 3, 10)
    found = run(library, matrix)
    assert found.steps == 3 and not found.stopped
    assert_allclose(found.solution, np.linalg.solve(matrix, RIGHT_SIDE), atol=1e-11)


def test_an_exact_preconditioner_leaves_one_product(library):
    diagonal = np.array([1e-3, 0.1, 1, 5, 40])
    found = run(library, np.diag(diagonal), scaling=1 / diagonal)
    assert found.steps == 1
    assert_allclose(found.solution, RIGHT_SIDE / diagonal)


def test_a_path_that_would_leave_the_radius_ends_on_it(library):
    found = run(library, with_eigenvalues(0.01, 0.1, 1, 2, 3), radius=8.0)
    assert found.stopped and found.steps > 1
    assert_allclose([np.linalg.norm(found.solution), found.lengths[0] ** 0.5], 8)


def test_negative_curvature_is_reported_with_its_direction(library):
    matrix = with_eigenvalues(-0.1, 0.5, 1, 2, 3)
    found = run(library, matrix)
    assert found.stopped and found.direction @ matrix @ found.direction < 0


def test_a_run_that_is_cut_short_keeps_its_true_residual(library):
    matrix = with_eigenvalues(1, 2, 3, 4, 5)
    found = run(library, matrix, max_steps=2)
    assert found.steps == 2
    assert_allclose(found.residual, RIGHT_SIDE - matrix @ found.solution, atol=1e-13)


def test_components_are_solved_apart(library):
    diagonals = library.asarray([[1.0, 2, 1], [2, 2, -1], [4, 2, 3]])
    found = conjugate_gradients(
        lambda change, _: diagonals * change,
        lambda residual: (residual, residual),
        lambda left, right: (left * right).sum(0, keepdims=True),
        library.ones((3, 3)),
        lambda first: 1e-20 * first,
        10,
        1e9,
    )
    assert found.stopped.tolist() == [[False, False, True]]
    assert_allclose(found.solution[:, :2], 1 / diagonals[:, :2])
