"""The paper's two encoders for classes that come in families."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils import check_random_state

from ibjax.estimators._encoders import one_hot
from ibjax.estimators._feature_clusterer import FeatureClusterer
from ibjax.estimators._inputs import CountsEstimator, as_classes, as_labels, as_seed, as_weights, named
from ibjax.estimators._scoring import true_classes


@dataclass(eq=False, repr=False)
class HierarchicalClassifier(ClassifierMixin, CountsEstimator):
    """Classifies counts into a parent class and a child class, through two sets of feature clusters.

    The first set is fitted to the parent. The second is fitted to the child, with the parent as side
    information. Naive Bayes gives p(parent) from the first and p(child | parent) from the second.

    Args:
        n_clusters: the sizes of the two sets, or one size for both.
        lam, smoothing, weighting, n_steps, random_state: as in `FeatureClusterer`, for both sets.

    Attributes:
        classes_: a list of two arrays, the parents and the children.
        parent_clusterer_, child_clusterer_: the two fitted `FeatureClusterer`.

    >>> counts = [[5, 0, 2, 0], [5, 0, 0, 2], [0, 5, 2, 0], [0, 5, 0, 2]]
    >>> y = [["pet", "kitten"], ["pet", "cat"], ["farm", "calf"], ["farm", "cow"]]
    >>> HierarchicalClassifier((3, 3), random_state=0).fit(counts, y).predict([[0, 3, 4, 0]]).tolist()
    [['farm', 'calf']]
    """

    n_clusters: Any = (25, 25)
    _: KW_ONLY
    lam: float | str = "auto"
    smoothing: float | str = "auto"
    weighting: str = "damped"
    n_steps: int = 30
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "HierarchicalClassifier":
        """From counts [n, features], dense or sparse, and labels [n, 2] as (parent, child).

        A child's name may recur under several parents.
        """
        sizes = tuple(self.n_clusters) if np.iterable(self.n_clusters) else (self.n_clusters,) * 2
        if len(sizes) != 2:
            raise ValueError(f"n_clusters must be a pair, for (parent, child), not {self.n_clusters!r}")
        counts = self._counts(X, reset=True)
        columns = as_labels("y", y, counts.shape[0], pair=True)
        weights = as_weights(sample_weight, counts.shape[0])
        kept = (as_classes(np.take(labels, codes[weights > 0])) for codes, labels in columns)
        (parent, parents), (child, children) = kept
        counts, weights = counts[weights > 0], weights[weights > 0]
        pairs = np.unique(np.column_stack([parent, child]), axis=0)
        if 1 < len(children) < len(parents) == len(pairs):
            raise ValueError("each parent in y has one child, which it shares: the columns look swapped")

        rng = check_random_state(self.random_state)
        shared = {name: getattr(self, name) for name in ("lam", "smoothing", "weighting", "n_steps")}
        first, second = (FeatureClusterer(n, **shared, random_state=as_seed(rng)) for n in sizes)
        self.parent_clusterer_ = first.fit(counts, parent, sample_weight=weights)
        self.child_clusterer_ = second.fit(counts, child, side=parent, sample_weight=weights)
        self._parent_model = MultinomialNB().fit(counts @ first.encoder_, parent, weights)
        pooled = counts @ second.encoder_
        families = (parent == index for index in range(parent.max() + 1))
        self._child_models = [
            MultinomialNB().fit(pooled[rows], child[rows], weights[rows]) for rows in families
        ]
        self._pairs = pairs
        self.classes_ = [np.asarray(parents), np.asarray(children)]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """[n, 2]: the likeliest (parent, child), always a pair that `fit` saw."""
        best = self._pair_probabilities(X).argmax(1)
        return named(self.classes_, self._pairs[best].T)

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """The probabilities [n, parents] and [n, children], in the order of `classes_`."""
        joint = self._pair_probabilities(X)
        return [joint @ one_hot(codes) for codes in self._pairs.T]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of samples whose parent and child are both right."""
        best = self._pair_probabilities(X).argmax(1)
        as_labels("y", y, len(best), pair=True)  # refuses a missing label
        truth, weights = true_classes(self, y, len(best), sample_weight)
        return float(np.average((self._pairs[best] == truth.T).all(1), weights=weights[0]))

    def _pair_probabilities(self, X: Any) -> np.ndarray:
        counts = self._counts(X)
        parents = self._parent_model.predict_proba(counts @ self.parent_clusterer_.encoder_)
        pooled = counts @ self.child_clusterer_.encoder_
        children = np.hstack([model.predict_proba(pooled) for model in self._child_models])
        return parents[:, self._pairs[:, 0]] * children

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        # As for MultinomialNB: scikit-learn's test of accuracy uses Gaussian blobs, which are not counts.
        tags.classifier_tags.poor_score = True
        return tags
