"""Distributional clusters of words, or of any counted features."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.estimators import _encoders as encoders
from ibjax.estimators._encoders import Tally, one_hot
from ibjax.estimators._inputs import CountsEstimator, as_labels, as_seed, as_weights, is_auto
from ibjax.estimators._naive_bayes import log_probabilities
from ibjax.labelled.coding import combinations
from ibjax.numerics.checks import as_count

LEAST_BETA, MOST_BETA = 8, 1e5
"""In the text study accuracy falls below the first. At the second, float32 keeps two digits of 1 − λ."""
SHARPNESS = 2
"""The automatic β is this over the nats that hard clusters lose: it blurs only what they cannot resolve."""
SMOOTHINGS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
"""Half a decade apart: in the text study accuracy is flat over about one."""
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

    def n_right(self, train: np.ndarray, encoder: np.ndarray) -> float:
        """The weight of the other documents whose class naive Bayes finds, given their side."""
        pooled, labels, new = self.counts @ encoder, self.labels[train], self.labels[~train].toarray()
        totals = labels.T @ pooled[train] + 1
        evidence = pooled[~train] @ np.log(totals / totals.sum(1, keepdims=True)).T
        scores = log_probabilities(labels.sum(0), evidence, self.side)
        scores[self.side[new.argmax(1), None] != self.side] = -np.inf
        return float(new[np.arange(len(new)), scores.argmax(1)].sum())


@dataclass(eq=False, repr=False)
class FeatureClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CountsEstimator):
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

    n_clusters: int = 50
    _: KW_ONLY
    lam: float | str = "auto"
    smoothing: float | str = "auto"
    weighting: str = "damped"
    n_steps: int = 30
    random_state: Any = None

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
            encoder = encoders.reencode(tally, self.encoder_, self.lam_, prior)
            pooled[documents.fold == fold] = documents.counts[documents.fold == fold] @ encoder
        return pooled

    def transform(self, X: Any) -> np.ndarray:
        """The clusters' counts `X @ encoder_`, dense [n, n_clusters]. Each row keeps its total."""
        return self._counts(X) @ self.encoder_

    def top_features(self, names: Any = None, n: int = 10) -> list[list[Any]]:
        """For each cluster, up to `n` of the features that favour it, the heaviest first.

        They are given by `names` [features], or else by the data frame's column names or by their indices.
        """
        check_is_fitted(self, "encoder_")
        if names is None:
            names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        names = np.asarray(names, object)
        if names.shape != (self.n_features_in_,):
            raise ValueError(f"names must list the {self.n_features_in_} features, not {names.shape}")
        weight = self._feature_mass * self.encoder_.max(1)
        order = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
        n, clusters = as_count("n", n), range(self._n_features_out)
        return [names[order[self.labels_[order] == cluster][:n]].tolist() for cluster in clusters]

    def _fit(self, X: Any, y: Any, side: Any, sample_weight: Any) -> _Documents:
        as_count("n_clusters", self.n_clusters)
        as_count("n_steps", self.n_steps)
        lam, amount, seed = self.lam, self.smoothing, as_seed(self.random_state)
        if not (is_auto(lam) or (isinstance(lam, Real) and 0.5 < float(lam) <= 1)):
            raise ValueError(f"lam must be 'auto' or in (0.5, 1], not {lam!r}; at 0.5 nothing is kept")
        if not (is_auto(amount) or (isinstance(amount, Real) and 0 <= float(amount) < np.inf)):
            raise ValueError(f"smoothing must be 'auto' or a finite number, 0 or more, not {amount!r}")
        if self.weighting not in ("damped", "counts"):
            raise ValueError(f"weighting must be 'damped' or 'counts', not {self.weighting!r}")
        documents = self._documents(self._counts(X, reset=True), y, side, sample_weight, seed)
        self.smoothing_ = self._best_smoothing(documents, seed) if is_auto(amount) else float(amount)
        tally = documents.tally(documents.fold >= 0, self.smoothing_)
        self.encoder_, self.lam_ = self._clustered(tally, seed)
        figures = evaluate(tally.table(), self.encoder_)
        self.rate_, self.relevance_ = float(figures.rate), float(figures.relevance)
        self.labels_ = self.encoder_.argmax(1)
        self._feature_mass = tally.counts.sum(1) / tally.counts.sum()
        self._n_features_out = self.n_clusters
        return documents

    def _documents(self, counts: Any, y: Any, side: Any, sample_weight: Any, seed: int) -> _Documents:
        n_samples, n_features = counts.shape
        weights, (label,) = as_weights(sample_weight, n_samples), as_labels("y", y, n_samples)
        given = np.zeros(n_samples, int) if side is None else as_labels("side", side, n_samples)[0].codes
        column, examples = combinations([given, label.codes])
        encoders.check_size(n_features, max(len(examples), self.n_clusters))
        if not (weights @ counts).any():
            raise ValueError("X is all zero")
        weighed = _damped(counts, weights) if self.weighting == "damped" else counts
        # By content, so that copies of a document share a fold.
        marks = counts @ np.random.default_rng(seed).uniform(0, 1e3, n_features)
        labels = (one_hot(column) * weights[:, None]).tocsr()
        return _Documents(counts, weighed, labels, given[examples], (marks * 1e3 % N_FOLDS).astype(int))

    def _clustered(self, tally: Tally, seed: int) -> tuple[np.ndarray, float]:
        """The encoder of all features, and its λ."""
        used, encoder = tally.counts.any(1), np.zeros((len(tally.counts), self.n_clusters))
        table = tally._replace(counts=tally.counts[used])
        cluster = encoders.seed_clusters(table, self.n_clusters, seed)
        # A fixed λ would merge all the clusters of features that each say little.
        lost = table.risk(one_hot(cluster).T @ table.counts) - table.risk(table.counts)
        beta = max(LEAST_BETA, SHARPNESS / max(lost, SHARPNESS / MOST_BETA))
        lam = beta / (1 + beta) if is_auto(self.lam) else float(self.lam)
        encoder[used] = encoders.refine(table, cluster, self.n_clusters, np.array([lam]), self.n_steps)[0]
        return encoders.by_falling_mass(encoder, tally.counts.sum(1)), lam

    def _best_smoothing(self, documents: _Documents, seed: int) -> float:
        """By the held-out accuracy of naive Bayes, blurred over neighbouring amounts."""
        right, n_held_out = np.zeros(len(SMOOTHINGS)), 0.0
        for fold in range(N_FOLDS):
            train, held_out = documents.fold != fold, documents.labels[documents.fold == fold].sum()
            if n_held_out < ENOUGH_HELD_OUT and held_out and documents.tally(train, 0).counts.any():
                n_held_out += held_out
                tallies = (documents.tally(train, smoothing) for smoothing in SMOOTHINGS)
                right += [documents.n_right(train, self._clustered(tally, seed)[0]) for tally in tallies]
        blurred = np.convolve(np.pad(right, 1, "edge"), [0.2, 0.6, 0.2], "valid").round(6)
        best = np.array(SMOOTHINGS)[blurred == blurred.max()]
        return float(best[abs(np.log(best)).argmin()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _damped(counts: Any, weights: np.ndarray) -> Any:
    """Scaled so that a feature's use in a document weighs one on average: the unit of `smoothing`."""
    damped = counts.log1p()
    damped.data /= np.repeat(np.sqrt(damped.sum(1)), np.diff(damped.indptr))
    return damped / np.average(damped.data, weights=np.repeat(weights, np.diff(damped.indptr)))
