"""The cluster search where it differs from a local solver."""

import itertools

import numpy as np
import pytest

import ibjax
from experiments import datasets
from tests.oracles import objective, padded, seeded


def test_it_escapes_a_local_optimum_that_the_gap_reveals():
    # The optimum leaves the constant encoder by a jump, while that is still stable.
    table, lam = padded([[8, 1, 1], [1, 8, 1], [1, 1, 8]]), 0.669
    assert lam < ibjax.critical_lambda(table)
    start = np.full((4, 4), 0.25)
    stuck = ibjax.solve(table, lam, init=start, solver=ibjax.BlahutArimoto())
    found = ibjax.solve(table, lam, init=start)
    assert stuck.converged and stuck.n_active == 1 and stuck.gap + 1e-9 >= found.objective > 1e-4
    assert found.n_active == 3 and found.gap < 1e-8


def test_clusters_come_by_falling_mass_and_empty_ones_decode_to_the_prior():
    table = seeded(1)
    found = ibjax.solve(table, 0.7)
    assert found.n_active == np.count_nonzero(found.cluster_mass > 1e-12) < 4
    assert np.all(np.diff(found.cluster_mass) <= 0)
    np.testing.assert_allclose(found.decoder[-1], (table.sum(0) / table.sum((0, 1))).T, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_a_binding_limit_is_reported_and_no_partition_does_better(seed):
    table, lam = seeded(seed, (8, 3, 2)), 0.99
    found = ibjax.solve(table, lam, n_clusters=2)
    partitions = itertools.product([0, 1], repeat=7)
    best = max(objective(table, np.eye(2)[[0, *labels]], lam) for labels in partitions)
    assert found.converged and found.limit_binds and found.n_active == 2
    assert found.objective >= best - 1e-9


def test_transitions_are_where_the_clusters_change():
    curve = ibjax.sweep([[45, 5], [5, 45]], beta=[3, 1.5, 1.6, 1.2])
    assert ibjax.transitions(curve).tolist() == [2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_colour_model_is_at_or_above_its_published_frontier(data_folder, dtype):
    frontier = datasets.colour_frontier(data_folder)
    beta, rate, relevance = frontier.to_numpy()[[abs(frontier.beta - b).argmin() for b in (1.1, 2, 5)]].T
    model = datasets.colour_model(data_folder)
    curve = ibjax.sweep((model.p_x[:, None] * model.p_y_given_x).astype(dtype), beta=beta)
    assert curve.converged.all()
    assert np.all(curve.objective >= (beta * relevance - rate) / (1 + beta) - 10 * np.finfo(dtype).eps)
