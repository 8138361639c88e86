from itertools import combinations

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster import hierarchy

import ibjax
from tests.oracles import rate_and_relevance, seeded


def relevance(table, cluster):
    return rate_and_relevance(table / table.sum(), np.eye(len(table))[cluster])[1]


@pytest.mark.parametrize("shape", [(7, 3), (8, 2, 3), (6, 4, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_each_merge_is_the_best_by_brute_force(shape, seed):
    # Few counts give empty cells, empty rows and ties.
    table = np.random.default_rng(seed).poisson([0.5, 2, 50][seed], shape)
    tree = ibjax.merge_tree(table)
    assert tree.relevance[-1] == pytest.approx(relevance(table, np.arange(len(table))), abs=1e-12)
    for left in range(len(table), 1, -1):
        before = tree.cut(left)
        best = max(
            relevance(table, np.where(before == a, b, before)) for a, b in combinations(range(left), 2)
        )
        found = relevance(table, tree.cut(left - 1)), tree.relevance[left - 2]
        np.testing.assert_allclose(found, best, atol=1e-12)


def test_scipy_reads_the_linkage():
    frame = pd.DataFrame(seeded(0, (30, 4)), [f"row {index}" for index in range(30)])
    tree = ibjax.merge_tree(frame)
    assert hierarchy.is_valid_linkage(tree.linkage) and hierarchy.is_monotonic(tree.linkage)
    drawn = hierarchy.dendrogram(tree.linkage, labels=tree.labels, no_plot=True)
    assert sorted(drawn["ivl"]) == sorted(frame.index)
    theirs = hierarchy.fcluster(tree.linkage, 5, "maxclust")
    assert pd.factorize(theirs)[0].tolist() == tree.cut(5).tolist()
    np.testing.assert_allclose(ibjax.merge_tree(sparse.csr_array(frame)).linkage, tree.linkage, atol=1e-12)


def test_one_row_has_no_merges():
    tree = ibjax.merge_tree([[1, 2]])
    assert tree.linkage.shape == (0, 4) and tree.relevance.tolist() == tree.cut(1).tolist() == [0]


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="at most the table's 2 rows"):
        ibjax.merge_tree(np.eye(2)).cut(3)
    with pytest.raises(ValueError, match="at most 16,384 rows"):
        ibjax.merge_tree(np.ones((20_000, 2)))
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(ibjax.merge_tree)(np.eye(2))
