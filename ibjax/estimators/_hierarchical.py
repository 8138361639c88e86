"""The paper's two encoders for classes that come in families."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ibjax.estimators._encoders import one_hot
from ibjax.estimators._feature_clusterer import FeatureClusterer
from ibjax.estimators._inputs import as_counts, as_seed, as_weights
from ibjax.estimators._labels import as_column, as_labels, compare, side_by_side


class HierarchicalClassifier(ClassifierMixin, BaseEstimator):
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

    def __init__(
        self,
        n_clusters: Any = (25, 25),
        *,
        lam: float | str = "auto",
        smoothing: float | str = "auto",
        weighting: str = "damped",
        n_steps: int = 30,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.lam, self.smoothing, self.weighting, self.n_steps = lam, smoothing, weighting, n_steps

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "HierarchicalClassifier":
        """From counts [n, features], dense or sparse, and labels [n, 2] as (parent, child).

        A child's name may recur under several parents.
        """
        sizes = tuple(self.n_clusters) if np.iterable(self.n_clusters) else (self.n_clusters,) * 2
        if len(sizes) != 2:
            raise ValueError(f"n_clusters must be a pair, for (parent, child), not {self.n_clusters!r}")
        counts = as_counts(self, X, reset=True)
        columns, _ = as_labels("y", y, counts.shape[0])
        if len(columns) != 2:
            raise ValueError(f"y must have two columns, (parent, child), but it has {len(columns)}")
        weights = as_weights(sample_weight, counts.shape[0])
        columns = [as_column("y", column.classes[column.codes[weights > 0]]) for column in columns]
        parent, child = (column.codes for column in columns)
        counts, weights = counts[weights > 0], weights[weights > 0]
        pairs = np.unique(np.column_stack([parent, child]), axis=0)
        if len(columns[1].classes) < len(columns[0].classes) == len(pairs) and len(columns[1].classes) > 1:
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
        self.classes_ = [column.classes for column in columns]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """[n, 2]: the likeliest (parent, child), always a pair that `fit` saw."""
        best = self._pair_probabilities(X).argmax(1)
        return side_by_side(
            [names[codes[best]] for names, codes in zip(self.classes_, self._pairs.T, strict=True)]
        )

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """The probabilities [n, parents] and [n, children], in the order of `classes_`."""
        joint = self._pair_probabilities(X)
        return [joint @ one_hot(codes, codes.max() + 1) for codes in self._pairs.T]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of samples whose parent and child are both right."""
        right, known = compare(y, HierarchicalClassifier.predict(self, X))
        if not known.all():
            raise ValueError(f"y[{known.all(1).argmin()}] is missing (None or NaN); drop that sample")
        return float(np.average(right.all(1), weights=sample_weight))

    def _pair_probabilities(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "classes_")
        counts = as_counts(self, X, reset=False)
        parents = self._parent_model.predict_proba(counts @ self.parent_clusterer_.encoder_)
        pooled = counts @ self.child_clusterer_.encoder_
        children = np.hstack([model.predict_proba(pooled) for model in self._child_models])
        return parents[:, self._pairs[:, 0]] * children

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        # As for MultinomialNB: scikit-learn's test of accuracy uses Gaussian blobs, which are not counts.
        tags.classifier_tags.poor_score = True
        return tags
