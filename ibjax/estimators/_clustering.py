"""Hard clusters of documents, or of any rows of counts."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import entr, xlogy
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from ibjax.bottleneck.drivers.quantize import quantize
from ibjax.estimators._encoders import one_hot
from ibjax.estimators._inputs import CountsEstimator, as_seed
from ibjax.numerics.checks import as_count

SMALL_CELLS, DENSE_ABOVE = 2**16, 0.2
"""A table with fewer cells, or with a larger share of them filled, is quicker as a dense one."""


@dataclass(eq=False, repr=False)
class BottleneckClustering(ClusterMixin, CountsEstimator):
    """Clusters rows of counts so that the cluster U says most about the counted feature Y, by `quantize`.

    Args:
        n_clusters: the most clusters. Rows whose counts are in proportion always share one.
        weighting: "equal" gives every row the same weight, and "counts" weighs a row by its total.
        tol: stop when all moves of single rows together gain under this many bits.
        max_steps: the most passes over the counts.
        random_state: for the noise of the annealing.

    Attributes:
        labels_: [n], each row's cluster, by falling weight. An all-zero row joins cluster 0.
        cluster_centers_: p(feature | cluster), [clusters in use, features].
        cluster_weights_: p(cluster).
        relevance_: I(U;Y) in bits.
        n_steps_: the passes taken.

    >>> counts = [[3, 2, 0, 0], [1, 4, 0, 1], [0, 0, 2, 2], [0, 0, 3, 1], [2, 2, 0, 0]]
    >>> clusterer = BottleneckClustering(2, random_state=0).fit(counts)
    >>> clusterer.labels_.tolist(), clusterer.predict([[0, 1, 5, 0]]).tolist()
    ([0, 0, 1, 1, 0], [1])
    """

    n_clusters: int = 8
    _: KW_ONLY
    weighting: str = "equal"
    tol: float = 1e-3
    max_steps: int = 100_000
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> "BottleneckClustering":
        """From counts [n, features], dense or sparse. `y` is ignored."""
        as_count("n_clusters", self.n_clusters)
        if self.weighting not in ("equal", "counts"):
            raise ValueError(f"weighting must be 'equal' or 'counts', not {self.weighting!r}")
        weighed = self._weighed(self._counts(X, reset=True))
        self._total = weighed.sum()
        if not 0 < self._total < np.inf:
            raise ValueError("X is too large to add up; scale it down" if self._total else "X is all zero")
        joint = weighed / self._total
        rows, columns = np.flatnonzero(joint.sum(1)), np.flatnonzero(joint.sum(0))
        labels = self._cluster(joint[rows][:, columns])

        mass = np.bincount(labels, joint.sum(1)[rows])
        self.labels_ = np.zeros(joint.shape[0], int)
        self.labels_[rows] = np.argsort(np.argsort(-mass, kind="stable"))[labels]
        clusters = (one_hot(self.labels_).T @ joint).toarray()
        self.cluster_weights_ = clusters.sum(1)
        self.cluster_centers_ = clusters / self.cluster_weights_[:, None]
        nats = entr(clusters.sum(0)).sum() - self.cluster_weights_ @ entr(self.cluster_centers_).sum(1)
        self.relevance_ = max(float(nats / np.log(2)), 0.0)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """[n]: for each row of counts, the cluster that would lose the least information by taking it in."""
        joint = self._weighed(self._counts(X)) / self._total
        row, mass = joint.tocoo().row, joint.sum(1)
        gains = [
            np.bincount(row, _growth(weight * centre[joint.indices], joint.data), len(mass))
            - _growth(weight, mass)
            for weight, centre in zip(self.cluster_weights_, self.cluster_centers_, strict=True)
        ]
        return np.argmax(gains, axis=0)

    def _weighed(self, counts: Any) -> Any:
        if self.weighting == "equal":
            counts.data /= np.repeat(counts.sum(1), np.diff(counts.indptr))
        return counts

    def _cluster(self, joint: Any) -> np.ndarray:
        n_rows, n_columns = joint.shape
        table = joint.astype(np.float32)
        if n_rows * n_columns <= SMALL_CELLS or joint.nnz > DENSE_ABOVE * n_rows * n_columns:
            table = table.toarray()
        found = quantize(
            table, self.n_clusters, key=as_seed(self.random_state), tol=self.tol, max_steps=self.max_steps
        )
        self.n_steps_ = int(found.steps)
        if not found.converged:
            warnings.warn("rows were still moving; raise max_steps or tol", ConvergenceWarning, stacklevel=3)
        # Asking a large table for the encoder would compile a second program.
        decoder = np.asarray(found.decoder, float)[np.asarray(found.cluster_mass) > 0]
        return np.argmax(joint @ np.log(decoder.T + 1e-300), axis=1)


def _growth(mass: Any, added: np.ndarray) -> np.ndarray:
    """Of q·log q, written so that a light row keeps its digits."""
    return xlogy(added, mass + added) + mass * np.log1p(added / np.maximum(mass, 1e-300))
