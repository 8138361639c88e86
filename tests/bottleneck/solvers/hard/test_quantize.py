import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, stats

import ibjax
from ibjax import Status, quantize
from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.bottleneck.solvers.hard.partition import Partition, best_moves
from tests.bottleneck.solvers.hard.brute_force import best_hard_objective
from tests.oracles import entropy, objective, padded, rate_and_relevance, seeded

FEW, MANY, BINARY = (8, 3, 2), (40, 3, 2), (2000, 2)
"""One shape for each method. Empty rows send a small table to the local search."""


def relevance_of(table, labels):
    return rate_and_relevance(table, np.eye(max(labels) + 1)[labels])[1]


@pytest.mark.parametrize(("shape", "n_tables"), [(FEW, 100), (MANY, 30)])
def test_seeded_tables_with_side_information_match_brute_force(shape, n_tables):
    for seed in range(n_tables):
        table = seeded(seed, (5 + seed % 4, 2 + seed % 2, 2), [0.1, 0.5, 5][seed % 3])
        table[table < 0.002 * (seed % 2)] = 0
        found = quantize(padded(table, shape), 3, key=seed)
        assert found.converged and set(np.unique(found.encoder)) <= {0, 1}
        best = best_hard_objective(table, 1, 3)
        assert objective(padded(table, shape), found.encoder, 1) == pytest.approx(best, abs=1e-9), seed
        assert (found.lam, found.relevance) == pytest.approx((1, best), abs=1e-9)


def test_side_information_changes_the_best_clusters():
    # Rows 0 and 1 differ only by the z that they come with, so a decoder that has z needs no help there.
    table = np.zeros(FEW)
    table[0, 0, 0], table[1, 1, 1], table[2:5, :, :] = 40, 40, np.eye(3)[:, :, None]
    labels = np.asarray(quantize(table, 3).encoder).argmax(1)
    assert relevance_of(table, labels) == pytest.approx(rate_and_relevance(table, np.eye(8))[1])


@pytest.mark.parametrize("shape", [FEW, MANY])
def test_rows_that_predict_alike_share_a_cluster(shape):
    found = quantize(padded([[9, 1], [1, 9], [18, 2], [3, 27]], shape), 3)
    assert found.n_active == 2 and not found.limit_binds and found.gap < 1e-12
    assert np.asarray(found.encoder).argmax(1)[:4].tolist() == [1, 0, 1, 0]


def test_no_single_move_improves_the_result_and_the_key_does_not_matter():
    table = seeded(0, MANY)
    found = quantize(table, 3)
    labels = np.asarray(found.encoder).argmax(1)
    moved = [
        relevance_of(table, np.where(np.arange(40) == x, u, labels)) for x in range(40) for u in range(3)
    ]
    assert max(moved) == pytest.approx(float(found.relevance), abs=1e-12)
    assert found.limit_binds and (np.diff(found.cluster_mass) <= 0).all()
    assert [quantize(table, 3, key=key).relevance for key in (1, 2)] == pytest.approx(2 * [max(moved)])
    assert quantize(table, 3, max_steps=3).status == Status.MAX_STEPS


def test_moves_are_priced_exactly_across_many_slots():
    table, labels, beta = seeded(0, MANY), np.arange(40, dtype=np.int32) % 35, 4.0

    @jax.jit
    def priced(table):
        rule = DirectRule(Source.of(ibjax.Problem.from_joint(table).table), jnp.asarray(beta), jnp.ones(()))
        return best_moves(rule, Partition.of(rule, labels, 50))

    def nats(labels):
        return objective(table, np.eye(50)[labels], 0.8) / 0.8 * np.log(2)

    target, gain = priced(table)
    for x in range(0, 40, 3):
        gains = [nats(np.where(np.arange(40) == x, u, labels)) - nats(labels) for u in range(36)]
        assert gain[x] == pytest.approx(max(gains), abs=1e-12)
        assert gain[x] == 0 or target[x] == np.argmax(gains)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_sixteen_level_gaussian_quantiser(compiled):
    sigma = 0.1**0.5
    edge = 1 + stats.norm.isf(1e-12) * sigma
    table = stats.norm.pdf(np.linspace(-edge, edge, 2000)[:, None], [-1, 1], sigma)
    found = quantize(table, 16, compiled=compiled)
    assert found.relevance + found.gap == pytest.approx(0.99675633, abs=1e-8)
    assert found.relevance == pytest.approx(0.99671172, abs=1e-8)
    assert found.n_active == 16 and (np.diff(np.asarray(found.encoder).argmax(1)) >= 0).all()


@pytest.mark.parametrize("seed", range(12))
def test_binary_labels_against_the_plain_dynamic_programme(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, [4, 30, 1000][seed % 3], (rng.integers(10, 60), 2)) * 1.0
    rows = rows[rows.any(1)] / rows.sum()
    sums = np.cumsum(np.vstack([[0, 0], rows[np.argsort(rows[:, 1] / rows.sum(1))]]), 0)
    risk = [[entropy(b - a) - entropy([(b - a).sum()]) for a in sums[: j + 1]] for j, b in enumerate(sums)]
    least = [row[0] for row in risk]
    for _ in range(15):
        least = [min(np.add(least[: len(row)], row)) for row in risk]
    table = np.zeros(BINARY)
    table[rng.choice(2000, len(rows), replace=False)] = rows
    assert quantize(table, 16).risk == pytest.approx(least[-1], abs=1e-12)


def test_a_sparse_table_in_float32_recovers_planted_clusters():
    rng, planted = np.random.default_rng(0), np.arange(300) % 4
    topics = rng.dirichlet(np.full(200, 0.1), 4)
    counts = np.array([rng.multinomial(20, topics[topic]) for topic in planted])
    found = quantize(sparse.csr_array(counts.astype(np.float32)), 4, compiled=True)
    assert found.converged and found.relevance.dtype == np.float32
    assert found.relevance >= relevance_of(counts, planted) - 1e-5


def test_the_gradient_is_that_of_the_fixed_partition():
    table = seeded(1, FEW)
    encoder, change = np.asarray(quantize(table, 3).encoder), 1e-6 * table * np.arange(8)[:, None, None]
    gradient = jax.jit(jax.grad(lambda table: quantize(table, 3).relevance))(table)
    difference = objective(table + change, encoder, 1) - objective(table - change, encoder, 1)
    assert (gradient * change).sum() == pytest.approx(difference / 2, rel=1e-6)


@pytest.mark.parametrize("n_clusters", [0, 2.5, None, 10**6])
def test_a_bad_number_of_clusters_is_refused(n_clusters):
    with pytest.raises(ValueError, match="n_clusters"):
        ibjax.quantize(np.eye(3), n_clusters)


def labels_of(found):
    return np.asarray(found.encoder).argmax(1).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("table", "labels", "risk"),
    [
        ([[1001, 999], [1000, 1000], [1000, 1000], [999, 1001]], [0, 1, 1, 2], 0.99999964),
        ([[1, 0], [1e-16, 1e-18], [1e-18, 1e-16], [0, 1]], [0, 1, 2, 3], 8.0937e-18),
        ([[6, 5], [42, 35], [18, 15], [1, 3]], [0, 0, 0, 1], 0.98818),
        ([[6, 5, 1], [1, 3, 1], [42, 35, 7], [18, 15, 3], [2, 6, 2]], [0, 1, 0, 0, 1], 1.33),
    ],
)
def test_the_encoder_is_the_partition_that_was_found(table, labels, risk, dtype):
    found = quantize(np.array(table, dtype), 4)
    assert labels_of(found) == labels and found.n_active == len(set(labels))
    assert found.risk == pytest.approx(risk, rel=1e-3, abs=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_levels_that_differ_only_in_their_tails_stay_apart(dtype):
    grid = np.linspace(-1.7, 1.7, 2000)
    found = quantize(stats.norm.pdf(grid[:, None], [-1, 1], 0.1).astype(dtype), 16)
    labels = np.array(labels_of(found))
    assert found.n_active == 16 and (np.diff(labels) >= 0).all()
    assert grid[labels == 7].max() < 0 < grid[labels == 8].min()
    assert found.risk == pytest.approx(3.5e-23, rel=0.02, abs=0)


def test_an_empty_row_takes_its_neighbours_cluster_only_where_the_rows_run_in_order():
    empty, low, middle, high = [0, 0], [9, 1], [5, 5], [10, 90]
    histogram = [empty, low, empty, empty, middle, empty, empty, high, empty]
    assert labels_of(quantize(histogram, 3)) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert labels_of(quantize([empty, low, high, low, high, low, empty], 3)) == [1, 0, 1, 0, 1, 0, 1]
