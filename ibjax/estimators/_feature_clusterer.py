"""Distributional clusters of words, or of any counted features."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ibjax.estimators._encoders import Tally, by_falling_mass, check_size, one_hot, refine, seed_clusters
from ibjax.estimators._inputs import as_counts, as_seed
from ibjax.estimators._labels import as_labels
from ibjax.numerics.checks import as_count

LEAST_BETA, MOST_BETA = 8, 1e5
SHARPNESS = 2
"""The automatic β is this over the nats that hard clusters lose: it blurs only what they cannot resolve."""


class FeatureClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Pools counted features, such as words, into soft clusters that keep what they say about the class.

    Args:
        n_clusters: the number of columns that `transform` gives. Some are zero if fewer clusters are enough.
        lam: λ in (1/2, 1]. Lower is softer, and 1 puts each feature in one cluster. "auto" fits the data.
        smoothing: pseudo-counts for each feature, spread as the classes are, so rare ones count for less.
        weighting: how documents enter the table that is clustered. "damped" takes log(1 + count) over the
            root of the document's total, so that no one document decides a word; "counts" adds them as given.
        n_steps: the number of updates.
        random_state: for the start.

    Attributes:
        encoder_: P(cluster | feature), [features, n_clusters], by falling mass. A feature that `fit` never
            saw is spread as the clusters are.
        labels_: [features], each feature's likeliest cluster.
        lam_, rate_, relevance_: the λ used, and I(X;U|Z) and I(Y;U|Z) in bits on the smoothed table.

    >>> counts = [[3, 2, 0, 0], [1, 4, 0, 1], [0, 0, 2, 2], [0, 0, 3, 1]]
    >>> clusterer = FeatureClusterer(2, random_state=0).fit(counts, ["pets", "pets", "cars", "cars"])
    >>> sorted(clusterer.top_features(["cat", "dog", "tyre", "road"]))
    [['dog', 'cat'], ['tyre', 'road']]
    """

    def __init__(
        self,
        n_clusters: int = 50,
        *,
        lam: float | str = "auto",
        smoothing: float = 1.0,
        weighting: str = "damped",
        n_steps: int = 30,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.lam = lam
        self.smoothing = smoothing
        self.weighting = weighting
        self.n_steps = n_steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any, side: Any = None) -> "FeatureClusterer":
        """From counts [n, features], dense or sparse, and classes [n].

        `side` [n] is what the classifier will know anyway, such as a parent class. The clusters then keep
        only what tells the classes apart within each of its values.
        """
        self._check_parameters()
        counts = as_counts(self, X, reset=True)
        check_size(counts.shape[1], np.zeros(1, int), self.n_clusters)
        used = np.flatnonzero(counts.sum(0))
        if not len(used):
            raise ValueError("X is all zero")
        tally = self._tally(counts[:, used], y, side)
        rng = np.random.default_rng(as_seed(self.random_state))
        cluster = seed_clusters(tally, self.n_clusters, rng)
        self.lam_ = _suitable_lam(tally, cluster) if isinstance(self.lam, str) else float(self.lam)
        found = refine(tally, cluster, self.n_clusters, np.array([self.lam_]), self.n_steps)
        self.rate_, self.relevance_ = float(found.rate[0]), float(found.relevance[0])

        mass = tally.counts.sum(1) / tally.counts.sum()
        encoder = by_falling_mass(found.encoder[0], mass)
        self.encoder_ = np.tile(mass @ encoder, (counts.shape[1], 1))
        self.encoder_[used] = encoder
        self.labels_ = self.encoder_.argmax(1)
        self._feature_mass = np.bincount(used, mass, counts.shape[1])
        self._n_features_out = self.n_clusters
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The clusters' counts `X @ encoder_`, dense [n, n_clusters]. Each row keeps its total."""
        check_is_fitted(self, "encoder_")
        return as_counts(self, X, reset=False) @ self.encoder_

    def top_features(self, names: Any = None, n: int = 10) -> list[list[Any]]:
        """For each cluster, up to `n` of the features that favour it, the heaviest first.

        They are given by `names` [features], or else by the data frame's column names or by their indices.
        """
        check_is_fitted(self, "encoder_")
        if names is None:
            names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        names = np.asarray(names, object)
        if names.shape != (self.n_features_in_,):
            raise ValueError(
                f"names must list the {self.n_features_in_} features, but its shape is {names.shape}"
            )
        weight = self._feature_mass * self.encoder_.max(1)
        order = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
        n = as_count("n", n)
        return [
            names[order[self.labels_[order] == index][:n]].tolist() for index in range(self._n_features_out)
        ]

    def _check_parameters(self) -> None:
        as_count("n_clusters", self.n_clusters)
        as_count("n_steps", self.n_steps)
        if not (0.5 < self.lam <= 1 if isinstance(self.lam, int | float | np.number) else self.lam == "auto"):
            raise ValueError(f"lam must be 'auto' or in (0.5, 1], not {self.lam!r}; at 0.5 nothing is kept")
        if not (isinstance(self.smoothing, Real) and 0 <= self.smoothing < np.inf):
            raise ValueError(f"smoothing must be a finite number, 0 or more, not {self.smoothing!r}")
        if self.weighting not in ("damped", "counts"):
            raise ValueError(f"weighting must be 'damped' or 'counts', not {self.weighting!r}")

    def _tally(self, counts: Any, y: Any, side: Any) -> Tally:
        n_samples = counts.shape[0]
        label = _single_column("y", y, n_samples)
        given = np.zeros(n_samples, int) if side is None else _single_column("side", side, n_samples)
        pairs, column = np.unique(np.column_stack([given, label]), axis=0, return_inverse=True)
        check_size(counts.shape[1], pairs[:, 0], self.n_clusters)
        weighed = _damped(counts) if self.weighting == "damped" else counts
        table = (weighed.T @ one_hot(column.ravel(), len(pairs))).toarray()
        return Tally(table + self.smoothing * table.sum(0) / table.sum(), pairs[:, 0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.target_tags.required = True
        return tags


def _single_column(name: str, labels: Any, n_samples: int) -> np.ndarray:
    columns, _ = as_labels(name, labels, n_samples)
    if len(columns) > 1:
        raise ValueError(f"{name} must have one label for each sample, but it has {len(columns)} columns")
    return columns[0].codes


def _damped(counts: Any) -> Any:
    """Scaled so that a feature's use in a document weighs one on average: the unit of `smoothing`."""
    damped = counts.copy()
    damped.sum_duplicates()
    damped.eliminate_zeros()
    damped.data = np.log1p(damped.data)
    damped.data /= np.repeat(np.sqrt(damped.sum(1)), np.diff(damped.indptr))
    return damped / damped.data.mean()


def _suitable_lam(tally: Tally, cluster: np.ndarray) -> float:
    # A fixed λ would merge all the clusters of features that each say little.
    lost = tally.risk(one_hot(cluster, cluster.max() + 1).T @ tally.counts) - tally.risk(tally.counts)
    beta = max(LEAST_BETA, SHARPNESS / max(lost, SHARPNESS / MOST_BETA))
    return beta / (1 + beta)
