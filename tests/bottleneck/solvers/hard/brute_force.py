"""The best hard encoder, by trying every partition."""

import functools

import numpy as np
from scipy.special import entr


@functools.cache
def partitions(n_rows, n_clusters):
    """[partitions, X, U], one-hot."""
    found = [[0]]
    for _ in range(n_rows - 1):
        found = [[*labels, label] for labels in found for label in range(min(max(labels) + 2, n_clusters))]
    return np.eye(n_clusters)[found]


def best_hard_objective(table, lam, n_clusters):
    table = np.atleast_3d(table) / np.sum(table)
    joint = np.tensordot(partitions(len(table), n_clusters), table, (1, 0))
    with_u, with_uy = entr(joint.sum(2)).sum((1, 2)), entr(joint).sum((1, 2, 3))
    alone, with_y = entr(table.sum((0, 1))).sum(), entr(table.sum(0)).sum()
    relevance, rate = with_y - alone - with_uy + with_u, with_u - alone
    return (lam * relevance - (1 - lam) * rate).max() / np.log(2)
