"""The agglomerative bottleneck: a tree of the merges that lose the least relevance."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from ibjax.bottleneck.model.problem import as_problem
from ibjax.numerics.checks import as_count, is_traced
from ibjax.numerics.safe import LN2

MOST_ROWS = 2**14
"""The losses of all pairs of these take 2 GiB."""
MOST_CELLS = 2**26


class MergeTree(NamedTuple):
    """What `merge_tree` returns, in bits, as NumPy values."""

    linkage: np.ndarray
    """[X − 1, 4], in SciPy's form. A merge's height is all the relevance lost up to and including it."""
    relevance: np.ndarray
    """[X]: I(Y;U|Z) with 1 to X clusters."""
    labels: tuple[Hashable, ...] | None
    """The rows' labels, if the problem has them."""

    def cut(self, n_clusters: int) -> np.ndarray:
        """[X]: each row's cluster when `n_clusters` are left, numbered in order of their first rows."""
        n_rows = len(self.relevance)
        if as_count("n_clusters", n_clusters) > n_rows:
            raise ValueError(f"n_clusters must be at most the table's {n_rows} rows, not {n_clusters}")
        root = np.arange(2 * n_rows - n_clusters)
        for merge in reversed(range(n_rows - n_clusters)):
            root[self.linkage[merge, :2].astype(int)] = root[n_rows + merge]
        _, first, cluster = np.unique(root[:n_rows], return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[cluster]


def merge_tree(problem: Any) -> MergeTree:
    """Start from a cluster for each row, and always merge the two that lose the least I(Y;U|Z).

    Each merge is the best one, but a cut need not be the best partition of its size; `quantize` looks for
    that. It runs in NumPy in float64, so not under `jit` or `grad`, and takes at most 16,384 rows.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].

    >>> tree = merge_tree([[9, 1], [2, 8], [7, 3], [1, 9]])
    >>> tree.cut(2).tolist(), tree.relevance.round(3).tolist()
    ([0, 1, 0, 1], [0.0, 0.332, 0.356, 0.363])
    """
    if is_traced(problem):
        raise ValueError("merge_tree runs on the host; call it outside jit, vmap and grad")
    with jax.enable_x64(True):
        problem = as_problem(problem)
        n_rows, n_labels, n_sides = problem.table.shape
        if n_rows > MOST_ROWS or n_rows * n_labels * n_sides > MOST_CELLS:
            raise ValueError(
                f"merge_tree takes at most {MOST_ROWS:,} rows and {MOST_CELLS:,} cells, but the shape "
                f"is {problem.shape}; drop rare rows, or pool them with quantize first"
            )
        joint = np.asarray(problem.table.dense(), float)
    linkage = _agglomerate(joint / joint.sum())
    lost = np.append(0, linkage[:, 2])
    return MergeTree(linkage, lost[-1] - lost[::-1], problem.labels.x)


def _agglomerate(joint: np.ndarray) -> np.ndarray:
    """The linkage of p(x,y,z). A merged cluster takes the slot of the first of its two parts."""
    n_rows = len(joint)
    # A cluster's share of H(Y|U,Z) is a signed sum of m·log m, over its masses p(u,z) and p(u,y,z).
    masses = np.hstack([joint.sum(1), joint.reshape(n_rows, -1)])
    signs = np.where(np.arange(masses.shape[1]) < joint.shape[2], 1, -1)[masses.any(0)] / LN2
    masses = masses[:, masses.any(0)]

    def risk_of(masses: np.ndarray) -> np.ndarray:
        return (masses * np.log(masses + 1e-300)) @ signs

    def price(slot: int, others: Any) -> None:
        merged = risk_of(masses[others] + masses[slot])
        loss[slot, others] = loss[others, slot] = merged - risk[others] - risk[slot]

    risk, loss = risk_of(masses), np.full((n_rows, n_rows), np.inf)
    for slot in range(1, n_rows):
        price(slot, slice(slot))
    # Only a lower bound on each slot's least loss, so that a merge need not search every slot again.
    bound, node, size = loss.min(1), np.arange(n_rows), np.ones(n_rows)
    linkage = np.zeros((n_rows - 1, 4))
    for merge in range(n_rows - 1):
        while (least := loss[(kept := int(bound.argmin()))].min()) > bound[kept]:
            bound[kept] = least
        gone = int(loss[kept].argmin())
        linkage[merge] = *sorted(node[[kept, gone]]), max(least, 0), size[kept] + size[gone]
        masses[kept] += masses[gone]
        risk[kept], node[kept], size[kept] = risk_of(masses[kept]), n_rows + merge, linkage[merge, 3]
        loss[gone] = loss[:, gone] = bound[gone] = np.inf
        price(kept, np.flatnonzero(loss[kept] < np.inf))
        bound = np.minimum(bound, loss[kept])
        bound[kept] = loss[kept].min()
    linkage[:, 2] = linkage[:, 2].cumsum()
    return linkage
