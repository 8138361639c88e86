"""The cluster search where it differs from a local solver."""

import itertools

import numpy as np
import pytest

import ibjax
from experiments.data import datasets
from experiments.studies import light_clusters
from ibjax.bottleneck.pricing import starts
from ibjax.bottleneck.solvers.search import solver
from tests.bottleneck.test_known_answers import SEEDED, SEEDED_LAMBDAS
from tests.oracles import objective, padded, seeded


def test_it_escapes_a_local_optimum_that_the_gap_reveals():
    # The optimum leaves the constant encoder by a jump, while that is still stable.
    table, lam = padded([[8, 1, 1], [1, 8, 1], [1, 1, 8]]), 0.669
    assert lam < ibjax.critical_lambda(table)
    start = np.full((4, 4), 0.25)
    stuck = ibjax.solve(table, lam, init=start, solver=ibjax.BlahutArimoto())
    found = ibjax.solve(table, lam)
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


@pytest.mark.parametrize("weight", [1e-6, 1e-9, 1e-11, 1e-14, 1e-30])
def test_a_very_light_row_neither_stalls_the_search_nor_spoils_the_gap(weight):
    table = seeded(2) * np.array([1, 1, 1, weight])[:, None, None]
    for beta in (20, 150):
        found = ibjax.solve(table, beta=beta)
        assert found.converged and found.steps < 1000 and found.gap < 1e-8


@pytest.mark.parametrize("seed", range(6))
def test_every_key_finds_the_proved_optimum_of_a_table_with_many_zeros(seed):
    counts = np.round(60 * seeded(6 * seed + 4, (32, 3, 2)))
    for lam in (0.85, 0.95):
        found = [ibjax.solve(counts, lam, key=key) for key in range(3)]
        proof = ibjax.certify(counts, found[0])
        assert proof.proved and min(objective(counts, own.encoder, lam) for own in found) > proof.lower - 1e-8


@pytest.mark.parametrize("compiled", [False, True])
def test_a_search_that_changes_its_width_finds_the_known_optima(compiled, monkeypatch):
    monkeypatch.setattr(solver, "NARROW_WORK", 0)
    monkeypatch.setattr(solver, "USUAL_CLUSTERS", 32)
    # The empty row makes this shape the test's own, so no other test's program serves it.
    table, (_, optima) = padded(seeded(1, (128, 4, 2)), (129, 4, 2)), SEEDED[128, 4, 2]
    found = [ibjax.solve(table, lam, compiled=compiled) for lam in SEEDED_LAMBDAS]
    curve = ibjax.sweep(table, SEEDED_LAMBDAS, compiled=compiled)
    assert curve.n_active[0] < 30 < curve.n_active[-1]
    np.testing.assert_allclose([[own.objective for own in found], curve.objective], [optima] * 2, atol=1e-6)


def test_a_light_cluster_is_tried_at_full_precision():
    table = seeded(61, (32, 4, 2)) * np.exp(3 * np.random.default_rng(61).normal(size=(32, 1, 1)))
    found = ibjax.solve(table, 0.999)
    assert found.gap < 1e-8 and found.objective >= objective(table, np.eye(32), 0.999) - 1e-12


def test_every_key_finds_a_cluster_that_only_one_pair_of_rows_leads_to():
    rng = np.random.default_rng(0)
    rng.dirichlet(np.full(256, 0.5), 25)
    table = rng.dirichlet(np.full(256, 0.1), 25)[-1].reshape(32, 4, 2)
    found = [ibjax.solve(table, 0.999, key=key, compiled=False) for key in range(30)]
    assert min(own.objective for own in found) >= objective(table, np.eye(32), 0.999) + 2e-6
    assert np.ptp([own.objective for own in found]) < 1e-10


def test_transitions_are_where_the_clusters_change():
    curve = ibjax.sweep([[45, 5], [5, 45]], beta=[3, 1.5, 1.6, 1.2])
    assert ibjax.transitions(curve).tolist() == [2]
    with pytest.raises(ValueError, match="the result of sweep"):
        ibjax.transitions(np.eye(2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_colour_model_is_at_or_above_its_published_frontier(data_folder, dtype):
    frontier = datasets.colour_frontier(data_folder)
    beta, rate, relevance = frontier.to_numpy()[[abs(frontier.beta - b).argmin() for b in (1.1, 2, 5)]].T
    model = datasets.colour_model(data_folder)
    curve = ibjax.sweep((model.p_x[:, None] * model.p_y_given_x).astype(dtype), beta=beta)
    assert curve.converged.all()
    assert np.all(curve.objective >= (beta * relevance - rate) / (1 + beta) - 10 * np.finfo(dtype).eps)


@pytest.mark.parametrize("beta", [60, 400])
def test_a_start_from_one_cluster_a_row_ends_sooner_where_growth_from_one_cluster_does(beta):
    table = seeded(3, (70, 12, 1))
    table[5], table[9] = 0, 2 * table[8]
    grown = ibjax.solve(table, beta=beta, init=np.ones((70, 1)), compiled=False)
    found = ibjax.solve(table, beta=beta, compiled=False)
    assert found.converged and found.n_active == grown.n_active <= 68
    assert abs(found.objective - grown.objective) < 1e-9 and found.steps < grown.steps


def test_one_rare_row_among_many_gets_the_cluster_that_it_is_worth():
    table = np.vstack([np.tile([[9.0, 1, 0], [1, 9, 0]], (1500, 1)), [0, 0, 1]])
    found = ibjax.solve(table, beta=5, n_clusters=8, compiled=False)
    assert found.n_active == 3 and found.encoder[-1, 2] > 0.99


@pytest.mark.parametrize(
    ("seed", "shape", "betas", "place"),
    [
        (209, (32, 4, 2), (5, 20), 24),
        (210, (32, 4, 2), (5, 20), 22),
        (201, (64, 4, 2), (5, 16), 38),
    ],
)
def test_a_sweep_finds_the_cluster_that_lies_between_two_others(seed, shape, betas, place, monkeypatch):
    table, betas = seeded(seed, shape), np.geomspace(*betas, 40)[place : place + 3]
    found = light_clusters.curve(table, betas)
    assert np.all(found > light_clusters.curve(table, betas, solver=light_clusters.ManyPairs()) - 1e-9)
    monkeypatch.setattr(starts, "FARTHEST", 0)
    assert max(found[0] - light_clusters.curve(table, betas, key=key)[0] for key in range(4)) > 1e-6


@pytest.mark.parametrize(("seed", "place"), [(3, 34), (39, 24)])
def test_a_sweep_finds_the_cluster_that_only_a_third_neighbour_leads_to(seed, place, monkeypatch):
    table, betas = light_clusters.plain_table(seed, family=8), light_clusters.RUGGED_BETAS
    encoder = np.asarray(ibjax.sweep(table, beta=betas[place : place + 3], compiled=False)[0].encoder)
    monkeypatch.setattr(starts, "NEIGHBOURS", 2)
    without = min(light_clusters.curve(table, betas[place : place + 3], key=key)[0] for key in range(4))
    assert objective(table, encoder, betas[place] / (1 + betas[place])) > without + 1e-6


def test_a_sweep_finds_the_light_cluster_that_no_single_row_leads_to():
    table = light_clusters.faint_table(2)
    found = ibjax.sweep(table, beta=light_clusters.BETAS[30:], compiled=False)[2]
    # Without that cluster the objective is 4.6e-6 lower.
    assert objective(table, np.asarray(found.encoder), float(found.lam)) == pytest.approx(
        0.869022343, abs=1e-8
    )
