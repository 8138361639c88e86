"""Distributional clusters of words, or of any counted features."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ibjax.estimators._encoders import (
    Tally,
    by_falling_mass,
    check_size,
    encoded_anew,
    one_hot,
    refine,
    seed_clusters,
)
from ibjax.estimators._inputs import as_counts, as_seed, as_weights
from ibjax.estimators._labels import as_labels
from ibjax.estimators._naive_bayes import log_probabilities
from ibjax.numerics.checks import as_count

LEAST_BETA, MOST_BETA = 8, 1e5
SHARPNESS = 2
"""The automatic β is this over the nats that hard clusters lose: it blurs only what they cannot resolve."""
SMOOTHINGS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
N_FOLDS, ENOUGH_HELD_OUT = 5, 2000
"""Folds are held out in turn until so many documents have been."""


class _Documents(NamedTuple):
    counts: Any
    weighed: Any
    """As they enter the table."""
    labels: Any
    """Sparse [n, K]: each document's weight, in the column of its side and class."""
    side: np.ndarray
    fold: np.ndarray

    def tally(self, rows: np.ndarray, smoothing: float) -> Tally:
        """Of all features; one that these rows lack has no counts."""
        table = (self.weighed[rows].T @ self.labels[rows]).toarray()
        prior = table.sum(0) / max(table.sum(), 1e-300)
        return Tally(table + smoothing * prior * table.any(1, keepdims=True), self.side)


class FeatureClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Pools counted features, such as words, into soft clusters that keep what they say about the class.

    Args:
        n_clusters: the number of columns that `transform` gives. Some are zero if fewer clusters are enough.
        lam: λ in (1/2, 1]. Lower is softer, and 1 puts each feature in one cluster. "auto" fits the data.
        smoothing: pseudo-counts for each feature, spread as the classes are, so rare ones count for less.
            "auto" takes the amount with which naive Bayes on the clusters best predicts held-out documents.
        weighting: how documents enter the table that is clustered. "damped" takes log(1 + count) over the
            root of the document's total, so that no one document decides a word; "counts" adds them as given.
        n_steps: the number of updates.
        random_state: for the start.

    Attributes:
        encoder_: P(cluster | feature), [features, n_clusters], by falling mass. A feature that `fit` never
            saw is spread as the clusters are.
        labels_: [features], each feature's likeliest cluster.
        lam_, smoothing_: the settings used.
        rate_, relevance_: I(X;U|Z) and I(Y;U|Z) in bits on the smoothed table.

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
        smoothing: float | str = "auto",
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

    def fit(self, X: Any, y: Any, side: Any = None, sample_weight: Any = None) -> "FeatureClusterer":
        """From counts [n, features], dense or sparse, and classes [n]. A weight counts as so many documents.

        `side` [n] is what the classifier will know anyway, such as a parent class. The clusters then keep
        only what tells the classes apart within each of its values.
        """
        self._fit(X, y, side, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, side: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and pool each document's features as the other folds would, so that no class leaks."""
        documents = self._fit(X, y, side, sample_weight)
        pooled, prior = np.zeros((len(documents.fold), self.n_clusters)), self._feature_mass @ self.encoder_
        for fold in np.unique(documents.fold):
            tally = documents.tally(documents.fold != fold, self.smoothing_)
            shares = tally.counts / np.maximum(tally.counts.sum(1, keepdims=True), 1e-300)
            encoder = encoded_anew(tally, self.encoder_, self.lam_ / max(1 - self.lam_, 1e-9) * shares, prior)
            pooled[documents.fold == fold] = documents.counts[documents.fold == fold] @ encoder
        return pooled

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
        if not (
            0 <= float(self.smoothing) < np.inf
            if isinstance(self.smoothing, Real)
            else self.smoothing == "auto"
        ):
            raise ValueError(
                f"smoothing must be 'auto' or a finite number, 0 or more, not {self.smoothing!r}"
            )
        if self.weighting not in ("damped", "counts"):
            raise ValueError(f"weighting must be 'damped' or 'counts', not {self.weighting!r}")

    def _fit(self, X: Any, y: Any, side: Any, sample_weight: Any) -> _Documents:
        self._check_parameters()
        seed = as_seed(self.random_state)
        documents = self._documents(as_counts(self, X, reset=True), y, side, sample_weight, seed)
        is_given = not isinstance(self.smoothing, str)
        self.smoothing_ = float(self.smoothing) if is_given else self._best_smoothing(documents, seed)
        tally = documents.tally(documents.fold >= 0, self.smoothing_)
        self.encoder_, self.lam_, self.rate_, self.relevance_ = self._clustered(tally, seed)
        self.labels_ = self.encoder_.argmax(1)
        self._feature_mass = tally.counts.sum(1) / tally.counts.sum()
        self._n_features_out = self.n_clusters
        return documents

    def _documents(self, counts: Any, y: Any, side: Any, sample_weight: Any, seed: int) -> _Documents:
        n_samples, n_features = counts.shape
        weights, label = as_weights(sample_weight, n_samples), _single_column("y", y, n_samples)
        given = np.zeros(n_samples, int) if side is None else _single_column("side", side, n_samples)
        pairs, column = np.unique(np.column_stack([given, label]), axis=0, return_inverse=True)
        check_size(n_features, pairs[:, 0], self.n_clusters)
        if not (weights @ counts).any():
            raise ValueError("X is all zero")
        weighed = _damped(counts, weights) if self.weighting == "damped" else counts
        # By content, so that copies of a document share a fold.
        marks = counts @ np.random.default_rng(seed).uniform(0, 1e3, n_features)
        fold = (marks * 1e3 % N_FOLDS).astype(int)
        return _Documents(
            counts,
            weighed,
            (one_hot(column.ravel(), len(pairs)) * weights[:, None]).tocsr(),
            pairs[:, 0],
            fold,
        )

    def _clustered(self, tally: Tally, seed: int) -> tuple[np.ndarray, float, float, float]:
        """The encoder of all features, its λ, its rate and its relevance."""
        used, n_features = np.flatnonzero(tally.counts.any(1)), len(tally.counts)
        tally = tally._replace(counts=tally.counts[used])
        cluster = seed_clusters(tally, self.n_clusters, np.random.default_rng(seed))
        lam = _suitable_lam(tally, cluster) if isinstance(self.lam, str) else float(self.lam)
        found = refine(tally, cluster, self.n_clusters, np.array([lam]), self.n_steps)
        mass = tally.counts.sum(1) / tally.counts.sum()
        own = by_falling_mass(found.encoder[0], mass)
        encoder = np.tile(mass @ own, (n_features, 1))
        encoder[used] = own
        return encoder, lam, float(found.rate[0]), float(found.relevance[0])

    def _best_smoothing(self, documents: _Documents, seed: int) -> float:
        """By the held-out accuracy of naive Bayes, blurred over neighbouring amounts."""
        right, n_held_out = np.zeros(len(SMOOTHINGS)), 0.0
        for fold in range(N_FOLDS):
            train, labels = documents.fold != fold, documents.labels[documents.fold == fold].toarray()
            if (
                n_held_out >= ENOUGH_HELD_OUT
                or not labels.any()
                or not documents.tally(train, 0).counts.any()
            ):
                continue
            n_held_out += labels.sum()
            for index, smoothing in enumerate(SMOOTHINGS):
                pooled = documents.counts @ self._clustered(documents.tally(train, smoothing), seed)[0]
                right[index] += _n_right(
                    documents.labels[train], pooled[train], labels, pooled[~train], documents.side
                )
        blurred = np.convolve(np.pad(right, 1, "edge"), [0.2, 0.6, 0.2], "valid").round(6)
        return min(
            np.array(SMOOTHINGS)[blurred == blurred.max()].tolist(), key=lambda amount: abs(np.log(amount))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.target_tags.required = True
        return tags


def _single_column(name: str, labels: Any, n_samples: int) -> np.ndarray:
    columns, _ = as_labels(name, labels, n_samples)
    if len(columns) > 1:
        raise ValueError(f"{name} must have one label for each sample, but it has {len(columns)} columns")
    return columns[0].codes


def _n_right(
    labels: Any, pooled: np.ndarray, new_labels: np.ndarray, new: np.ndarray, side: np.ndarray
) -> float:
    """The weight of the new documents whose class naive Bayes finds, given their side."""
    totals = labels.T @ pooled + 1
    scores = log_probabilities(labels.sum(0), new @ np.log(totals / totals.sum(1, keepdims=True)).T, side)
    scores = np.where(side[new_labels.argmax(1), None] == side, scores, -np.inf)
    return float(new_labels[np.arange(len(new)), scores.argmax(1)].sum())


def _damped(counts: Any, weights: np.ndarray) -> Any:
    """Scaled so that a feature's use in a document weighs one on average: the unit of `smoothing`."""
    damped = counts.copy()
    damped.sum_duplicates()
    damped.eliminate_zeros()
    damped.data = np.log1p(damped.data)
    damped.data /= np.repeat(np.sqrt(damped.sum(1)), np.diff(damped.indptr))
    return damped / np.average(damped.data, weights=np.repeat(weights, np.diff(damped.indptr)))


def _suitable_lam(tally: Tally, cluster: np.ndarray) -> float:
    # A fixed λ would merge all the clusters of features that each say little.
    lost = tally.risk(one_hot(cluster, cluster.max() + 1).T @ tally.counts) - tally.risk(tally.counts)
    beta = max(LEAST_BETA, SHARPNESS / max(lost, SHARPNESS / MOST_BETA))
    return beta / (1 + beta)
