"""Every fit has 13 to 128 rows, 3 to 16 features and 3 clusters, so that one program is compiled."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from ibjax.estimators import BottleneckClustering
from tests.oracles import rate_and_relevance

TOPICS = np.random.default_rng(0).dirichlet(np.full(15, 0.2), 3)


def documents(seed, n=90):
    rng = np.random.default_rng(seed)
    topic = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    return np.array([rng.multinomial(rng.integers(30, 200), TOPICS[own]) for own in topic]), topic


@pytest.mark.parametrize("weighting", ["equal", "counts"])
def test_it_finds_planted_topics_and_places_new_documents(weighting):
    (counts, topic), (new_counts, new_topic) = documents(0), documents(1)
    clusterer = BottleneckClustering(3, weighting=weighting, random_state=0).fit(counts)
    assert (clusterer.labels_ == topic).all() and (clusterer.predict(counts) == topic).all()
    assert (pickle.loads(pickle.dumps(clusterer)).predict(new_counts) == new_topic).all()
    table = counts / counts.sum(1, keepdims=True) if weighting == "equal" else counts
    assert clusterer.relevance_ == pytest.approx(rate_and_relevance(table, np.eye(3)[topic])[1])
    np.testing.assert_allclose(clusterer.cluster_centers_, TOPICS, atol=0.05)


def test_sparse_input_empty_rows_and_unseen_features():
    counts, topic = documents(2)
    stored = sparse.csr_matrix(np.pad(counts, [(0, 2), (0, 1)]).astype(float))
    before = stored.copy()
    clusterer = clone(BottleneckClustering(3, random_state=0))
    labels = clusterer.fit_predict(stored)
    assert adjusted_rand_score(labels[:-2], topic) == 1 and labels[-2:].tolist() == [0, 0]
    assert (stored != before).nnz == 0
    assert clusterer.predict([np.zeros(16), [*100 * TOPICS[1], 1]]).tolist() == [0, 1]


def test_fewer_kinds_of_row_than_clusters():
    clusterer = BottleneckClustering(3).fit(np.tile([[1, 2, 0], [0, 0, 5], [2, 4, 0]], (5, 1)))
    assert clusterer.labels_.tolist() == 5 * [0, 1, 0] and len(clusterer.cluster_centers_) == 2


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning):
        BottleneckClustering(3, max_steps=2).fit(documents(0)[0])


@pytest.mark.parametrize(
    ("settings", "counts", "message"),
    [
        ({"n_clusters": 0}, np.eye(3), "n_clusters"),
        ({"weighting": "tf"}, np.eye(3), "weighting"),
        ({"tol": -1}, np.eye(3), "tol"),
        ({}, -np.eye(3), "Negative"),
        ({}, np.zeros((3, 3)), "all zero"),
    ],
)
def test_bad_input_names_its_cause(settings, counts, message):
    with pytest.raises(ValueError, match=message):
        BottleneckClustering(**settings).fit(counts)


def test_predict_needs_a_fit():
    with pytest.raises(NotFittedError):
        BottleneckClustering().predict(np.eye(3))
