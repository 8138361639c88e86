"""The search's steps, one at a time, on states small enough to work out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ibjax.bottleneck.pricing.objective import pricing_objective
from ibjax.bottleneck.pricing.price import Prices
from ibjax.bottleneck.solvers.basin_hopping import Perturbation, Trial, basin_hopping
from ibjax.bottleneck.solvers.local_solve import merge_and_prune
from ibjax.bottleneck.solvers.perturbations import perturb
from ibjax.bottleneck.solvers.search import moves
from ibjax.fixed_point.ascent import ascend
from ibjax.fixed_point.update import Point, Progress
from tests.oracles import seeded
from tests.pieces import rule_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
BIT, CRITICAL = np.array([[0.45, 0.05], [0.05, 0.45]]), 1 / 0.8**2
ONE_CLUSTER = np.full((2, 1, 1), 0.5)
TOL, SEED = np.float64(1e-9), np.uint32(0)


def state_of(*clusters):
    """From each cluster's mass and its p(y = 1)."""
    return np.array([[mass * (1 - one), mass * one] for mass, one in clusters]).T[:, None, :]


def merged_and_pruned(state, limit, growth=1.0):
    return merge_and_prune(Point(state, state * growth, 0, None), np.float64(5), TOL, np.int32(limit))


def test_pruning_joins_duplicates_drops_empty_slots_and_orders_by_mass():
    state, merged, forced = merged_and_pruned(state_of((0.3, 0.1), (0, 0.5), (0.4, 0.9), (0.3, 0.1)), 4)
    assert_allclose(state, state_of((0.6, 0.1), (0.4, 0.9)))
    assert merged and not forced


def test_pruning_merges_a_light_cluster_only_if_it_is_dying():
    state = state_of((1, 0.1), (1e-9, 0.9))
    assert [merged_and_pruned(state, 2, growth)[0].shape[-1] for growth in (0.5, 1.0)] == [1, 2]


def test_a_limit_forces_the_cheapest_merge():
    state, _, forced = merged_and_pruned(state_of((0.5, 0.1), (0.3, 0.2), (0.2, 0.9)), 2)
    assert_allclose(state, state_of((0.8, 0.1375), (0.2, 0.9)))
    assert forced


def ascended(beta, *starts):
    objective = pricing_objective(rule_of(BIT, beta), np.zeros(2), TOL)
    found, steps = ascend(
        objective.step, state_of(*((1, start) for start in starts)), 60, lambda now: now.gain > TOL
    )
    return Prices(objective, found, found.value.max(), steps)


def test_candidates_ascend_to_the_peaks_of_a_grid():
    grid = np.linspace(1e-3, 1 - 1e-3, 9981)
    worth = np.log(0.5 * np.exp(3 * 2 * BIT @ np.log(2 * np.array([1 - grid, grid]))).sum(0))
    found = ascended(3, 0.4, 0.99).candidates
    assert_allclose(found.value, worth.max(), atol=1e-4)
    assert_allclose(abs(found.best[1, 0] - 0.5), abs(grid[worth.argmax()] - 0.5), atol=2e-3)


@pytest.mark.parametrize(("width", "n_slots"), [(8, 3), (2, 2)])
def test_adding_takes_each_peak_once_as_far_as_there_is_room(width, n_slots):
    prices = ascended(3, 0.05, 0.2, 0.8, 0.95)
    grown, wanted = moves.add(prices, ONE_CLUSTER, np.ones(4, bool), width)
    assert wanted == 2 and grown.shape[-1] == n_slots and grown.sum() == pytest.approx(1)
    assert_allclose(abs(grown[1, 0] / grown.sum((0, 1)) - 0.5), [0] + [0.4] * (n_slots - 1), atol=0.02)


@pytest.mark.parametrize(("factor", "n_unstable"), [(0.99999, 0), (1.00001, 1), (3, 1)])
def test_a_cluster_splits_just_past_the_critical_beta(factor, n_unstable):
    halves, wanted, _ = moves.split(rule_of(BIT, factor * CRITICAL), ONE_CLUSTER, SEED, TOL, 4)
    assert wanted == n_unstable == halves.shape[-1] - 1
    assert_allclose(halves.sum(-1, keepdims=True), ONE_CLUSTER)
    assert not n_unstable or np.ptp(halves[1, 0] / halves.sum((0, 1))) > 0.1


def test_a_perturbation_moves_rows_only_among_the_live_clusters():
    table = seeded(0, (30, 3, 2))
    state = np.einsum("xyz,xu->yzu", table, np.eye(5)[np.arange(30) % 3])
    first, second = (perturb(rule_of(table, 20), state, np.uint32(seed)) for seed in (1, 2))
    assert_allclose(first.sum(-1), table.sum(0))
    assert not first[..., 3:].any() and abs(first - second).sum() > 0.1


def test_basin_hopping_keeps_the_best_and_solves_it_fully_in_the_end():
    merits, solved = [1.0, 0.0, 3.0, 2.0, 2.5], []

    def solve(state, progress, is_perturbed):
        solved.append((int(state[0]), bool(is_perturbed)))
        return Trial(state, np.float64(merits[int(state[0])]), ~is_perturbed, np.inf, progress.advanced(1))

    perturbation = Perturbation(
        lambda _, number: (np.array([number + 1.0]), 0), lambda _, __, failures, ___: failures < 2
    )
    best = basin_hopping(
        solve, [np.zeros(1)], perturbation, Progress(np.int32(0), np.zeros(0)), np.int32(99), TOL
    )
    assert solved == [(0, False), (1, True), (2, True), (3, True), (4, True), (2, False)]
    assert (best.merit, best.converged, best.progress.steps) == (3, True, 6)
