"""The classifiers that the text study compares. Each gives its accuracy on a corpus's test part."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from experiments.data.datasets import Corpus, Documents, narrowed
from ibjax.estimators import FeatureClusterer, HierarchicalClassifier
from ibjax.estimators._feature_clusterer import _damped

SMOOTHINGS = (0.01, 0.03, 0.1, 0.3, 1)


def place_in_class(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each document, the share of its class that comes before it in `order`."""
    place = np.empty(len(labels))
    for name in np.unique(labels[:, 1]):
        members = order[labels[order, 1] == name]
        place[members] = np.arange(len(members)) / len(members)
    return place


def take(documents: Documents, rows: np.ndarray) -> Documents:
    return Documents(documents.counts[rows], documents.labels[rows])


def with_share(corpus: Corpus, share: float, seed: int) -> Corpus:
    """With a random share of each class's training documents."""
    order = np.random.default_rng(seed).permutation(len(corpus.train.labels))
    return narrowed(take(corpus.train, place_in_class(corpus.train.labels, order) < share), *corpus[1:])


def validation(corpus: Corpus) -> Corpus:
    """The training documents alone, testing on the last 30% of each class."""
    late = place_in_class(corpus.train.labels, np.arange(len(corpus.train.labels))) >= 0.7
    return narrowed(take(corpus.train, ~late), take(corpus.train, late), corpus.words)


def accuracy(model: Any, corpus: Corpus) -> float:
    """In per cent, of the class."""
    model.fit(corpus.train.counts, corpus.train.labels[:, 1])
    return 100 * model.score(corpus.test.counts, corpus.test.labels[:, 1])


def _tuned(score: Callable[[Corpus, float], float], settings: Sequence[float], corpus: Corpus) -> float:
    inner = validation(corpus)
    return score(corpus, max(settings, key=lambda setting: score(inner, setting)))


def all_words(corpus: Corpus) -> float:
    return _tuned(lambda part, alpha: accuracy(MultinomialNB(alpha=alpha), part), SMOOTHINGS, corpus)


def all_words_damped(corpus: Corpus) -> float:
    """Trained on the weights that `FeatureClusterer` clusters by, to tell their gain from the clusters'."""

    def score(part: Corpus, alpha: float) -> float:
        train = part.train._replace(
            counts=_damped(part.train.counts.astype(float), np.ones(len(part.train.labels)))
        )
        return accuracy(MultinomialNB(alpha=alpha), part._replace(train=train))

    return _tuned(score, SMOOTHINGS, corpus)


def linear_svm(corpus: Corpus) -> float:
    def score(part: Corpus, cost: float) -> float:
        return accuracy(
            make_pipeline(TfidfTransformer(sublinear_tf=True), LinearSVC(C=cost, random_state=0)), part
        )

    return _tuned(score, (0.3, 1, 3), corpus)


def selected_words(corpus: Corpus, n_words: int) -> float:
    return accuracy(make_pipeline(SelectKBest(chi2, k=n_words), MultinomialNB()), corpus)


def flat(corpus: Corpus, n_clusters: int, seed: int, lam: Any = "auto") -> tuple[float, float]:
    """The accuracy, and the encoder's rate in bits."""
    clusterer = FeatureClusterer(n_clusters, lam=lam, smoothing=1, random_state=seed)
    frozen = FrozenEstimator(clusterer.fit(corpus.train.counts, corpus.train.labels[:, 1]))
    return accuracy(make_pipeline(frozen, MultinomialNB()), corpus), clusterer.rate_


def hierarchical(corpus: Corpus, n_clusters: int, seed: int, lam: Any = "auto") -> tuple[float, float]:
    """The accuracy with half the clusters at each level, and the sum of the two rates."""
    model = HierarchicalClassifier((n_clusters // 2,) * 2, lam=lam, smoothing=1, random_state=seed).fit(
        *corpus.train
    )
    return 100 * model.score(*corpus.test), model.parent_clusterer_.rate_ + model.child_clusterer_.rate_
