"""Several tasks in one problem: the figures of each, their weights, and missing labels."""

import numpy as np
import pytest
from scipy import sparse

import ibjax
from ibjax import Problem
from tests.oracles import entropy, rate_and_relevance, seeded

ENCODER = np.random.default_rng(0).dirichlet(np.ones(3), 8)


@pytest.mark.parametrize("seed", range(3))
def test_each_task_has_the_figures_of_its_own_table(seed):
    table = seeded(seed, (8, 3, 2))
    found, task_mass = ibjax.evaluate(table, ENCODER), table.sum((0, 1))
    for task in range(2):
        alone = table[..., [task]] / task_mass[task]
        rate, relevance = rate_and_relevance(alone, ENCODER)
        own = [found.task_rate[task], found.task_relevance[task], found.task_risk[task]]
        np.testing.assert_allclose(own, [rate, relevance, entropy(alone.sum(0)) - relevance], atol=1e-12)
    for name in ("rate", "relevance", "risk"):
        assert task_mass @ getattr(found, f"task_{name}") == pytest.approx(float(getattr(found, name)))


def test_a_sweep_has_the_tasks_figures_at_each_point():
    table = seeded(0, (8, 3, 2))
    curve = ibjax.sweep(table, [0.5, 0.9, 1.0])
    assert curve.task_risk.shape == (3, 2)
    for point in curve:
        expected = [
            rate_and_relevance(part / part.sum(), np.asarray(point.encoder)) for part in np.split(table, 2, 2)
        ]
        np.testing.assert_allclose(np.c_[point.task_rate, point.task_relevance], expected, atol=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_tables_of_different_widths_take_their_weights(storage):
    narrow, wide = np.random.default_rng(1).integers(1, 9, (8, 2)), np.arange(24).reshape(8, 3) * 100
    problem = Problem.from_tasks([storage(narrow), storage(wide)], task_weights=[3, 1])
    expected = np.stack([np.pad(narrow, [(0, 0), (0, 1)]) / narrow.sum() * 0.75, wide / wide.sum() / 4], -1)
    np.testing.assert_allclose(problem.joint, expected)
    assert not np.asarray(ibjax.evaluate(problem, ENCODER).decoder)[:, 0, 2].any()


def test_a_missing_label_leaves_a_sample_out_of_that_task_only():
    y = [["no", "high"], ["yes", None], ["yes", np.nan], ["no", "low"]]
    problem = Problem.from_samples(["a", "a", "b", "b"], y, task_weights=[1, 3])
    assert problem.labels.y == ("high", "low", "no", "yes")
    np.testing.assert_allclose(problem.joint[..., 0] * 16, [[0, 0, 1, 1], [0, 0, 1, 1]])
    np.testing.assert_allclose(problem.joint[..., 1] * 8, [[3, 0, 0, 0], [0, 3, 0, 0]])


def test_a_task_with_no_labels_is_empty_and_has_no_figures():
    problem = Problem.from_samples(range(8), [[x % 3, None] for x in range(8)])
    found = ibjax.evaluate(problem, ENCODER)
    assert [found.task_rate[1], found.task_relevance[1], found.task_risk[1]] == [0, 0, 0]
    assert found.task_risk[0] == pytest.approx(float(found.risk))


def test_the_weights_decide_which_task_the_encoder_serves():
    # Each task asks for one bit of x, and a bit is worth keeping only if β times its weight passes one.
    tasks = [np.eye(3)[np.arange(8) >> bit & 1] for bit in (0, 1)]
    for weights, kept in ([3, 1], [1, 0]), ([1, 3], [0, 1]):
        found = ibjax.solve(Problem.from_tasks(tasks, weights), beta=2)
        np.testing.assert_allclose(found.task_relevance, kept, atol=1e-6)
