"""Contiguous and symmetric quantisers against brute force, and starts that a user gives."""

import itertools

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import entr

import ibjax
from ibjax.bottleneck.solvers.hard.exact import is_symmetric


def relevances(table, labels, width):
    joint = np.einsum(
        "xyz,nxu->nyzu", table.reshape(*table.shape[:2], -1) / table.sum(), np.eye(width)[labels]
    )
    whole = joint.sum(3)
    risks = [
        entr(part).sum(tuple(range(1, part.ndim))) for part in (joint, joint.sum(1), whole, whole.sum(1))
    ]
    return (risks[2] - risks[3] - risks[0] + risks[1]) / np.log(2)


def brute_force(table, width, contiguous, symmetric):
    labels = np.array(list(itertools.product(range(width), repeat=len(table))))
    labels = labels[(np.diff(labels) >= 0).all(1)] if contiguous else labels
    labels = labels[(labels + labels[:, ::-1] == width - 1).all(1)] if symmetric else labels
    return relevances(table, labels, width).max()


def drawn(seed, shape):
    rng = np.random.default_rng(seed)
    table = rng.gamma(0.5, size=shape) * (rng.random((shape[0],) + (1,) * (len(shape) - 1)) < 0.9)
    return table + table[::-1, ::-1]


def labels_of(found):
    return np.asarray(found.encoder).argmax(-1)


@pytest.mark.parametrize(("contiguous", "symmetric"), [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("columns", [(2,), (3,), (3, 2)])
@pytest.mark.parametrize(
    ("n_rows", "width"), [(8, 2), (8, 3), (8, 4), (7, 3), (5, 5), (4, 7), (6, 1), (1, 3)]
)
def test_they_equal_brute_force(n_rows, width, columns, contiguous, symmetric):
    for seed in range(3):
        table = drawn(seed, (n_rows, *columns))
        found = ibjax.quantize(table, width, contiguous=contiguous, symmetric=symmetric)
        labels = labels_of(found)
        assert found.converged and found.n_active == len(set(labels[table.reshape(n_rows, -1).any(1)]))
        assert found.relevance == pytest.approx(brute_force(table, width, contiguous, symmetric), abs=1e-12)
        assert not contiguous or (np.diff(labels) >= 0).all()
        assert not symmetric or (labels + labels[::-1] == width - 1).all()


def four_levels(n_points):
    return stats.norm.pdf(np.linspace(-6, 6, n_points)[:, None], [-3, -1, 1, 3], 0.8)


@pytest.mark.parametrize(
    "table", [np.random.default_rng(0).gamma(0.3, size=(130, 3, 2)), four_levels(150)[20:]]
)
def test_runs_over_several_blocks_equal_brute_force(table):
    cuts = np.array(list(itertools.combinations(range(1, 130), 2)))
    labels = (np.arange(130) >= cuts[:, :, None]).sum(1)
    found = ibjax.quantize(table, 3, contiguous=True)
    np.testing.assert_array_equal(labels_of(found), labels[relevances(table, labels, 3).argmax()])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((70, 3), {"contiguous": True}),
        ((70, 3), {"contiguous": True, "symmetric": True}),
        ((70, 2), {"symmetric": True}),
        ((8, 3), {"symmetric": True}),
    ],
)
def test_under_jit_and_vmap(shape, options):
    tables = np.stack([drawn(0, shape), drawn(1, shape), np.random.default_rng(0).random(shape)])
    found = jax.jit(jax.vmap(lambda table: ibjax.quantize(table, 5, **options)))(tables)
    for index in (0, 1):
        assert found.relevance[index] == pytest.approx(
            float(ibjax.quantize(tables[index], 5, **options).relevance)
        )
    assert (found.status[2] == ibjax.Status.BAD_INPUT) == ("symmetric" in options)


def test_a_search_with_mirrored_moves_recovers_shuffled_levels():
    table, order = four_levels(40), np.random.default_rng(0).permutation(20)
    found = ibjax.quantize(table[np.concatenate([order, 39 - order[::-1]])], 6, symmetric=True)
    assert (labels_of(found) + labels_of(found)[::-1] == 5).all()
    assert found.relevance > ibjax.quantize(table, 6, contiguous=True, symmetric=True).relevance - 1e-9


@pytest.mark.parametrize(
    ("table", "width", "message"),
    [([[9, 1], [2, 8]], 2, "not symmetric"), ([[9, 1], [5, 5], [1, 9]], 2, "odd n_clusters")],
)
def test_what_cannot_be_mirrored_is_refused(table, width, message):
    with pytest.raises(ValueError, match=message):
        ibjax.quantize(table, width, symmetric=True)


def test_the_result_is_never_worse_than_init():
    table = four_levels(200)
    best = ibjax.quantize(table, 16, contiguous=True)
    assert ibjax.quantize(table, 16, max_steps=5).relevance < best.relevance - 1e-4
    assert ibjax.quantize(table, 16, init=best.encoder, max_steps=5).relevance > best.relevance - 1e-12
    with pytest.raises(ValueError, match="give an init that is contiguous"):
        ibjax.quantize([[9, 1], [1, 9], [9, 1]], 2, contiguous=True, init=np.eye(2)[[0, 1, 0]])


def test_a_long_symmetric_table_is_known_as_such_in_float32():
    half = np.random.default_rng(0).random((4200, 3, 2), np.float32)
    check = jax.jit(lambda table: is_symmetric(ibjax.Problem.from_joint(table).table))
    assert check(half + half[::-1, ::-1]) and not check(half + 1.01 * half[::-1, ::-1])
