"""scikit-learn's own checks, and its tools."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from ibjax.estimators import (
    BottleneckClustering,
    BottleneckEncoder,
    FeatureClusterer,
    HierarchicalClassifier,
    MultiTaskClassifier,
)


class OneColumn(HierarchicalClassifier):
    """The checks give one column of labels, so this adds a parent and answers for the child alone."""

    def fit(self, X, y):
        if y is not None:
            child = np.asarray(y, object).ravel()
            y = np.column_stack([child == child[:1], child])
        self.classes_ = super().fit(X, y).classes_[1]
        return self

    def predict(self, X):
        return self.predict_proba(X).argmax(1).choose(self.classes_)

    def predict_proba(self, X):
        return super().predict_proba(X)[1]

    def score(self, X, y):
        return np.mean(self.predict(X) == np.ravel(y))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    """These many fits test the interface, so one fold, two smoothings and a few steps are enough."""
    monkeypatch.setattr("ibjax.estimators._feature_clusterer.SMOOTHINGS", (1.0, 10.0))
    monkeypatch.setattr("ibjax.estimators._feature_clusterer.ENOUGH_HELD_OUT", 1)
    monkeypatch.setattr("ibjax.estimators._naive_bayes.EM_STEPS", 4)


def excused(estimator):
    if isinstance(estimator, BottleneckEncoder):
        return dict.fromkeys(
            ("check_transformer_general", "check_transformer_data_not_an_array"), "cross-fitted"
        )
    if isinstance(estimator, BottleneckClustering):
        return {"check_clustering": "its blobs are negative, and so no counts"}
    return {}


@estimator_checks.parametrize_with_checks(
    [
        FeatureClusterer(2),
        MultiTaskClassifier(cv=2),
        OneColumn((2, 2)),
        BottleneckEncoder(cv=2),
        BottleneckClustering(2),
    ],
    expected_failed_checks=excused,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "estimator", [FeatureClusterer(2), MultiTaskClassifier(cv=2), BottleneckEncoder(cv=2)], ids=repr
)
@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform_pandas",
    ],
)
def test_scikit_learns_checks_of_data_frames(estimator, check):
    getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator)


def test_a_grid_search_over_a_pipeline(corpus):
    pipeline = make_pipeline(FeatureClusterer(random_state=0), MultinomialNB())
    search = GridSearchCV(pipeline, {"featureclusterer__n_clusters": [1, 12]}, cv=2)
    search.fit(sparse.csr_matrix(corpus.train.counts), corpus.train.labels[:, 1])
    assert search.best_params_ == {"featureclusterer__n_clusters": 12}


def test_the_classifiers_score_two_columns_in_a_search(corpus):
    search = GridSearchCV(HierarchicalClassifier(random_state=0), {"n_clusters": [(1, 1), (6, 6)]}, cv=2)
    assert search.fit(*corpus.train).best_params_ == {"n_clusters": (6, 6)}
    x = np.arange(60)[:, None] % 4
    y = np.array([["even", "odd"][value % 2] for value in x[:, 0]], object)
    y = np.column_stack([y, np.where(np.arange(60) % 7 == 0, None, x[:, 0] // 2)])
    assert cross_val_score(MultiTaskClassifier(random_state=0), x, y, cv=KFold(2)).tolist() == [1, 1]


def test_a_seed_repeats_and_a_pickle_predicts_the_same(corpus):
    model = HierarchicalClassifier((6, 6), random_state=3).fit(*corpus.train)
    for twin in pickle.loads(pickle.dumps(model)), clone(model).fit(*corpus.train):
        np.testing.assert_array_equal(*(one.predict_proba(corpus.test.counts)[1] for one in (model, twin)))


def test_a_missing_scikit_learn_names_the_extra():
    program = "import sys; sys.modules['sklearn'] = None; import ibjax.estimators"
    assert (
        "ibjax[sklearn]"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
