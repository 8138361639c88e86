import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from ibjax.estimators import HierarchicalClassifier


def naive_bayes(train, y, test):
    members = np.array([y == name for name in np.unique(y)])
    counts = members @ train + 1
    return softmax(test @ np.log(counts / counts.sum(1, keepdims=True)).T + np.log(members.sum(1)), axis=1)


def test_it_is_naive_bayes_for_the_parent_times_that_for_the_child(corpus):
    (counts, y), test = corpus.train, corpus.test.counts
    model = HierarchicalClassifier((6, 6), random_state=0).fit(counts, y)
    first, second = model.parent_clusterer_.encoder_, model.child_clusterer_.encoder_
    parents = naive_bayes(counts @ first, y[:, 0], test @ first)
    families = [y[:, 0] == name for name in model.classes_[0]]
    children = np.hstack([naive_bayes(counts[rows] @ second, y[rows, 1], test @ second) for rows in families])
    children *= np.repeat(parents, 3, axis=1)
    for found, expected in zip(model.predict_proba(test), (parents, children), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_array_equal(model.predict(test), np.unique(y, axis=0)[children.argmax(1)])
    assert model.score(*corpus.test) == np.mean(model.predict(test)[:, 1] == corpus.test.labels[:, 1]) > 0.75


def test_labels_keep_their_types_and_a_child_may_recur_or_be_alone():
    counts = np.eye(5) * 20
    y = pd.DataFrame({"parent": ["a", "a", "b", "b", "c"], "child": [1, 2, 1, 2, 7]})
    model = HierarchicalClassifier((5, 5), random_state=0).fit(counts, y)
    assert model.predict(counts).tolist() == y.to_numpy().tolist()
    assert [part.shape for part in model.predict_proba(counts)] == [(5, 3), (5, 3)]
    assert model.score(counts, y.replace({7: 99})) == 0.8
    assert model.score(counts, y.replace({7: 99}), sample_weight=[1, 1, 1, 1, 4]) == 0.5


def test_an_empty_document_gets_the_classes_frequencies():
    model = HierarchicalClassifier((2, 2)).fit(np.eye(4), [["a", "x"], ["a", "x"], ["a", "y"], ["b", "z"]])
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 4)))[1], [[0.5, 0.25, 0.25]])


@pytest.mark.parametrize(
    ("n_clusters", "y", "message"),
    [
        ((4, 4, 4), [[0, 0], [0, 1], [1, 2]], "a pair"),
        ((2, 0), [[0, 0], [0, 1], [1, 2]], "n_clusters must be"),
        ((2, 2), [0, 1, 2], "two columns"),
        ((2, 2), [[0, 0], [1, 0], [2, 1]], "swapped"),
        ((2, 2), [[0, 0], [0, None], [1, 2]], r"y\[1\] is missing"),
    ],
)
def test_bad_input(n_clusters, y, message):
    with pytest.raises(ValueError, match=message):
        HierarchicalClassifier(n_clusters).fit(np.eye(3), y)
