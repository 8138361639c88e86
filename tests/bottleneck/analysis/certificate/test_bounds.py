"""The parts of the proof, each against dense sampling of the function that it bounds."""

import numpy as np
import pytest
from scipy.special import entr, logsumexp

from ibjax.bottleneck.analysis.certificate import polynomial
from ibjax.bottleneck.analysis.certificate.dual import Dual
from ibjax.bottleneck.analysis.certificate.search import search
from ibjax.bottleneck.analysis.certificate.spaces import LabelSpace, RowSpace
from ibjax.bottleneck.analysis.certificate.table import Budget, ReducedTable
from ibjax.bottleneck.analysis.certificate.tree import EDGE, Chords, Tree


def random_case(seed, shape):
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.full(np.prod(shape), 0.5)).reshape(*shape[:2], -1)
    joint[rng.random(joint.shape) < 0.1 * (seed % 2)] = 0
    table, _ = ReducedTable.reduced(joint / joint.sum())
    beta = rng.choice([1.5, 3, 8, 40])
    own_peak = (table.rows * table.scores(table.rows, beta)).sum(axis=1)
    return rng, table, beta, np.log(table.mass) - own_peak + 0.1 * rng.normal(size=len(own_peak))


def gain(table, beta, prices, members):
    clusters = members @ table.rows
    tasks = np.stack([clusters[:, table.task == z].sum(axis=1) for z in set(table.task)], axis=1)
    convex = (beta - 1) * entr(tasks).sum(axis=1) - beta * entr(clusters).sum(axis=1)
    return convex + entr(members).sum(axis=1) + members @ prices


def random_box(rng, centre, scale):
    low, high = centre + scale * rng.random((2, *centre.shape)) * np.array([-1, 1])[:, None, None]
    return np.where(rng.random(low.shape) < 0.15, -EDGE, low), high


def logits_of(tree, leaves):
    return np.log(leaves @ tree.left + 1e-300).T - np.log(leaves @ tree.right + 1e-300).T


def test_a_tree_gives_back_the_distribution_and_its_node_masses():
    tree = Tree.over(np.array([0, 0, 0, 1, 2, 2]))
    leaves = np.random.default_rng(0).dirichlet(np.ones(6), 5)
    logits = logits_of(tree, leaves)
    np.testing.assert_allclose(tree.leaves(logits).T, leaves)
    np.testing.assert_allclose(tree.node_mass(logits, logits).T, leaves @ (tree.left + tree.right))
    assert tree.within_group.sum() == 3


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", [RowSpace, LabelSpace])
def test_the_cheap_bound_is_above_the_gain_in_its_box(kind, seed):
    rng, table, beta, prices = random_case(seed, (5, 3, 2))
    space = kind(table, beta)
    members = rng.dirichlet(np.full(len(table.mass), 0.7), 2000)
    inside = logits_of(space.tree, members if kind is RowSpace else members @ table.rows)
    for scale in (1e-3, 0.1, 3):
        bound = space.bound(prices, Chords(*random_box(rng, inside, scale)))
        assert (bound >= gain(table, beta, prices, members) - 1e-12).all()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", [RowSpace, LabelSpace])
def test_a_box_is_never_settled_below_a_value_in_it(kind, seed):
    rng, table, beta, prices = random_case(seed, (4, 5) if kind is RowSpace else (30, 2, 2))
    space = kind(table, beta)
    everywhere = rng.dirichlet(np.full(table.rows.shape[1], 0.5), 20_000)
    top = logsumexp(table.scores(everywhere, beta) @ table.rows.T + prices, axis=1).max()
    for _ in range(8):
        centre = rng.normal(size=(len(space.low), 1))
        low, high = centre + rng.uniform(0.2, 1.5, (2, *centre.shape)) * [[[-1]], [[1]]] / np.sqrt(beta)
        points = space.tree.leaves(rng.uniform(low, high, (len(low), 3000))).T
        if kind is RowSpace:
            value, scale = gain(table, beta, prices, points).max(), 1
        else:
            value = logsumexp(table.scores(points, beta) @ table.rows.T + prices, axis=1).max()
            scale = np.exp(top - value)  # the error is relative to the greatest c
        error = scale * polynomial.tensor_error(space.interpolation_error(low, high))[0]
        box = prices, low[:, 0], high[:, 0]
        assert space.point_above(*box, value - 1.1 * error - 1e-9, 1e-7, Budget(1e9)) is not None
        assert space.point_above(*box, value + 1 + error, 1e-7, Budget(1e9)) is None


def test_the_polynomial_bound_is_sharp():
    x, y = np.meshgrid(polynomial.POINTS, polynomial.POINTS, indexing="ij")
    values = 1 - (x - 0.3) ** 2 - (x + y - 0.9) ** 4
    assert polynomial.point_above(values, 1 + 1e-7, 1e-8, Budget(1e9)) is None
    point = polynomial.point_above(values, 1 - 1e-7, 1e-8, Budget(1e9))
    np.testing.assert_allclose(point, [0.3, 0.6], atol=0.03)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", [RowSpace, LabelSpace])
def test_a_search_never_accepts_a_goal_just_under_the_maximum(kind, seed, monkeypatch):
    rng, table, beta, prices = random_case(seed, (4, 2, 2))
    members = rng.dirichlet(np.full(len(table.mass), 0.3), 200)
    for _ in range(500):
        logits = table.scores(members @ table.rows, beta) @ table.rows.T + prices
        members = np.exp(logits - logsumexp(logits, axis=1, keepdims=True))
    top = gain(table, beta, prices, members).max()
    # Without the ascent, only the bounds stand between the search and a false proof.
    monkeypatch.setattr(f"{search.__module__}.ascended", lambda *_: (None, np.array([-np.inf])))

    def bound(goal):
        dual = Dual(prices, goal - 1e-6, table.rows)
        return search(kind(table, beta), table, beta, dual, goal, Budget(1e9))[0]

    assert bound(top - 1e-7) >= top - 1e-12
    assert bound(top + 1e-6) == top + 1e-6


def test_reduction_merges_rows_labels_and_tasks():
    core = np.array([[4.0, 1], [1, 3], [2, 2]])
    joint = np.einsum("xy,z->xyz", core[[0, 1, 1, 2]][:, [0, 1, 0]] * [1, 1, 3], [0.2, 0, 0.8])
    joint = np.concatenate([joint, 0 * joint[:1]])
    table, row_of = ReducedTable.reduced(joint / joint.sum())
    assert table.rows.shape == (3, 2)
    assert row_of.tolist() == [0, 1, 1, 2, 0]
