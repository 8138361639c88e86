"""Bad input is named, and odd input works."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ibjax
from ibjax import Problem, Status
from tests.oracles import padded, seeded

BINARY = [[45, 5], [5, 45]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ibjax.solve([[1, -1], [1, 1]], 0.8), r"table\[0, 1\] is negative"),
        (lambda: ibjax.solve([[1, 1], [np.nan, 1]], 0.8), r"table\[1, 0\] is NaN"),
        (lambda: ibjax.solve([[1, 1], [1, np.inf]], 0.8), r"table\[1, 1\] is infinite"),
        (lambda: ibjax.solve(np.zeros((2, 2)), 0.8), "all zero"),
        (lambda: ibjax.solve([1, 2], 0.8), "rank"),
        (lambda: ibjax.solve(np.ones((2, 2, 2, 2)), 0.8), "rank"),
        (lambda: ibjax.solve([[1, 2], [3]], 0.8), "rectangular"),
        (lambda: ibjax.solve([["a", "b"]], 0.8), "real numbers"),
        (lambda: Problem.from_conditional([1, 1], [[0.9, 0.3], [0.1, 0.7]]), "transposed"),
        (lambda: Problem.from_conditional([1, 1, 1], np.eye(2)), "lengths differ"),
        (lambda: Problem.from_samples([1, 2, 3], [1, 2]), "lengths differ"),
        (lambda: Problem.from_samples([1, 2], [1, 2], sample_weight=[1, -2]), r"sample_weight\[1\]"),
        (lambda: Problem.from_tasks([np.ones((2, 2)), np.ones((3, 2))]), "lengths differ"),
        (lambda: ibjax.solve(BINARY, 1.5), r"lam is 1.5"),
        (lambda: ibjax.sweep(BINARY, [0.5, -0.1]), r"lam\[1\] is negative"),
        (lambda: ibjax.solve(BINARY, beta=np.nan), "beta is NaN"),
        (lambda: ibjax.solve(BINARY, 0.8, beta=4), "not both"),
        (lambda: ibjax.solve(BINARY), "give lam or beta"),
        (lambda: ibjax.solve(BINARY, [0.6, 0.7]), "use sweep"),
        (lambda: ibjax.solve(BINARY, 0.8, n_clusters=0), "n_clusters"),
        (lambda: ibjax.solve(BINARY, 0.8, n_clusters=10**6), "GiB"),
        (lambda: ibjax.solve(BINARY, 0.8, tol=0), "tol"),
        (lambda: ibjax.solve(BINARY, 0.8, solver="adam"), "solver must be"),
        (lambda: ibjax.solve(BINARY, 0.8, init=np.ones((2, 2))), "rows of init"),
        (lambda: ibjax.evaluate(BINARY, np.eye(3)), "one row for each"),
        (lambda: ibjax.BlahutArimoto("fast"), "rule must be"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_under_jit_only_the_bad_lane_is_marked():
    good = np.array(BINARY, float)
    tables = np.stack([good, -good, good * np.nan, good * 0, good, good])
    found = jax.jit(jax.vmap(ibjax.solve))(tables, jnp.array([2 / 3] * 4 + [1.5, 2 / 3]))
    assert found.status.tolist() == [Status.SUCCESS] + [Status.BAD_INPUT] * 4 + [Status.SUCCESS]
    assert found.converged.tolist() == [True, False, False, False, False, True]
    np.testing.assert_allclose(found.rate, [0.6964327] + [np.nan] * 4 + [0.6964327], atol=1e-6)


def test_counts_whose_sum_overflows():
    counts = np.array(BINARY, np.int32) * 45_000_000
    for table in (counts, jnp.asarray(counts)):
        assert ibjax.solve(table, beta=2).rate == pytest.approx(0.6964327, abs=1e-6)


def test_a_single_label():
    curve = ibjax.sweep(padded([[1], [2], [3]]))
    assert curve.converged.all() and not curve.rate.any()


@pytest.mark.parametrize("solver", [None, ibjax.BlahutArimoto(), ibjax.BlahutArimoto("paper", True)])
def test_the_ends_of_the_range(solver):
    table = seeded(1)
    curve = ibjax.sweep(table, beta=[0, 1, 1e6, np.inf], solver=solver)
    whole = ibjax.evaluate(table, np.eye(4))
    assert curve.converged.all()
    np.testing.assert_allclose(curve.relevance, np.array([0, 0, 1, 1]) * whole.relevance, atol=1e-9)
    assert set(np.unique(curve.encoder[-1])) == {0, 1}


def test_running_out_of_steps_is_reported():
    found = ibjax.solve(seeded(1), 0.7, max_steps=3)
    assert found.status == Status.MAX_STEPS and not found.converged and found.steps <= 3


def test_the_constructors_agree_and_leave_their_arguments_alone():
    counts = np.array([[[3.0, 1], [1, 2]], [[0, 1], [4, 4]]])
    before = counts.copy()
    cells = np.argwhere(counts)
    samples = Problem.from_samples(*cells.T, sample_weight=counts[tuple(cells.T)])
    for problem in (Problem.from_joint(counts), samples, Problem.from_tasks(counts.transpose(2, 0, 1))):
        np.testing.assert_allclose(problem.joint, before / 16)
    np.testing.assert_array_equal(counts, before)
    conditional = Problem.from_conditional([1, 3], [[0.5, 0.5], [1, 0]])
    np.testing.assert_allclose(conditional.joint, [[0.125, 0.125], [0.75, 0]])
