"""Splitters, groups of rows and metadata routing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

from ibjax.estimators import BottleneckEncoder, MultiTaskClassifier, neg_log_loss

# A subject's rows share a label, so the column of subjects predicts it only from that subject's other rows.
SUBJECT = np.repeat(np.array(list("abcdefghijkl")), 10)
X, Y = SUBJECT[:, None], np.arange(120) // 30 % 2
both = pytest.mark.parametrize("kind", [MultiTaskClassifier, BottleneckEncoder])


def says_nothing(encoded):
    return np.ptp(encoded, axis=0).max() < 1e-9


@both
@pytest.mark.parametrize("cv", [GroupKFold(3), LeaveOneGroupOut(), 3], ids=repr)
def test_a_subjects_rows_stay_together(kind, cv):
    assert says_nothing(kind(cv=cv, random_state=0).fit_transform(X, Y, groups=SUBJECT))


@both
def test_groups_are_routed_and_their_lack_is_named(kind):
    assert not says_nothing(kind(cv=3, random_state=0).fit_transform(X, Y))
    with pytest.raises(ValueError, match=r"GroupKFold needs .* fit\(X, y, groups="):
        kind(cv=GroupKFold(3)).fit(X, Y)
    with pytest.raises(ValueError, match="groups has 5"):
        kind().fit(X, Y, groups=SUBJECT[:5])
    with sklearn.config_context(enable_metadata_routing=True):
        for first in kind(cv=GroupKFold(3)), kind(cv=3).set_fit_request(groups=True):
            pipeline = make_pipeline(first, LogisticRegression())
            found = cross_validate(
                pipeline, X, Y, cv=GroupKFold(2), params={"groups": SUBJECT}, return_estimator=True
            )
            assert np.abs(found["estimator"][0][-1].coef_).max() < 0.01


@both
@pytest.mark.parametrize("cv", [ShuffleSplit(2, random_state=0), TimeSeriesSplit(3)], ids=repr)
def test_cross_fitting_needs_every_row_held_out(kind, cv):
    assert kind(cv=cv).fit(X, Y).transform(X).any()
    with pytest.raises(ValueError, match="holds out every row"):
        kind(cv=cv).fit_transform(X, Y)


@both
@pytest.mark.parametrize("cv", [[], [(np.arange(120), np.arange(120))]], ids=["none", "overlapping"])
def test_splits_that_test_nothing_are_refused(kind, cv):
    with pytest.raises(ValueError, match="cv must hold out"):
        kind(cv=cv).fit(X, Y)


@both
def test_a_generator_serves_a_second_fit(kind):
    model = kind(cv=KFold(3, shuffle=True, random_state=0).split(X), random_state=0)
    first = model.fit_transform(X, Y)
    assert not says_nothing(first)
    np.testing.assert_array_equal(model.fit_transform(X, Y), first)


@both
def test_rows_pair_by_position(kind):
    x, y = pd.DataFrame(X), pd.Series(Y, index=np.random.default_rng(0).permutation(120))
    models = (kind(cv=2, random_state=0).fit(x, own) for own in (y, Y))
    np.testing.assert_array_equal(*(model.transform(x) for model in models))


@pytest.mark.parametrize("name", ["sample_weight", "importance"])
def test_a_weighted_search_scores_alike_with_routing(name):
    y, weights = np.arange(120) % 2, np.where(np.arange(120) % 2, 19, 1)
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=neg_log_loss, cv=KFold(2))
    expected = 0.95 * np.log2(0.95) + 0.05 * np.log2(0.05)
    with sklearn.config_context(enable_metadata_routing=True):
        search.estimator.set_fit_request(sample_weight=name)
        if name != "sample_weight":
            search.scoring = neg_log_loss.set_score_request(sample_weight=name)
        search = pickle.loads(pickle.dumps(search)).fit(np.zeros((120, 1)), y, **{name: weights})
    assert search.best_score_ == pytest.approx(expected, abs=1e-3)
    assert neg_log_loss.get_metadata_routing().score.requests == {"sample_weight": True}


def test_a_weighted_search_with_several_scorers():
    search = GridSearchCV(
        LogisticRegression(), {"C": [1]}, scoring={"bits": neg_log_loss}, refit="bits", cv=2
    )
    search.fit(np.zeros((120, 1)), Y, sample_weight=1 + 2 * Y)
    assert search.best_score_ == pytest.approx(0.75 * np.log2(0.75) + 0.25 * np.log2(0.25), abs=1e-3)


@both
def test_a_fold_with_no_label_to_train_on_says_nothing(kind):
    found = kind(cv=KFold(2)).fit_transform([["a"], ["b"], ["a"], ["b"]], [0, 1, None, None])
    assert np.isfinite(found).all() and says_nothing(found[:2])
