import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import ibjax
from ibjax.estimators import FeatureClusterer
from ibjax.estimators._encoders import BLUR, Tally, refine
from tests.oracles import rate_and_relevance

WORD = np.arange(120)
CLASS = np.arange(600) % 4


def planted(strength, seed=0):
    """Each word is likelier in one of four classes."""
    return np.random.default_rng(seed).poisson(5 + strength * (CLASS[:, None] == WORD % 4))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strength", [2, 20], ids=["faint", "strong"])
def test_it_finds_planted_clusters_however_little_each_word_says(strength, seed):
    model = FeatureClusterer(4, random_state=seed).fit(planted(strength, seed), CLASS)
    assert adjusted_rand_score(model.labels_, WORD % 4) == 1
    assert model.encoder_.max(1).min() > 0.6


def test_side_information_is_not_encoded_again():
    parent = CLASS // 2
    counts = np.random.default_rng(0).poisson(
        (1 + 9 * (parent[:, None] == WORD // 60)) * (1 + (CLASS[:, None] % 2 == WORD % 2))
    )
    alone, helped = (FeatureClusterer(2, random_state=0).fit(counts, CLASS, side) for side in (None, parent))
    assert adjusted_rand_score(alone.labels_, WORD // 60) == 1
    assert adjusted_rand_score(helped.labels_, WORD % 2) == 1


def test_its_figures_are_those_of_its_encoder_on_the_counts():
    counts, side = planted(20), np.arange(600) // 300
    model = FeatureClusterer(4, lam=0.88, smoothing=0, weighting="counts", random_state=0).fit(
        counts, CLASS, side
    )
    table = np.einsum("nx,ny,nz->xyz", counts, np.eye(4)[CLASS], np.eye(2)[side])
    expected = rate_and_relevance(table / table.sum(), model.encoder_)
    np.testing.assert_allclose([model.rate_, model.relevance_], expected, atol=1e-5)
    assert model.rate_ > 0.5


def test_every_storage_gives_the_same_and_is_left_alone(corpus):
    counts, y = corpus.train.counts.astype(float), corpus.train.labels[:, 1]
    # The same counts, stored as halves and zeros.
    data = np.repeat(counts.data, 3) * np.tile([0.5, 0.5, 0], counts.nnz)
    untidy = sparse.csr_array((data.copy(), np.repeat(counts.indices, 3), counts.indptr * 3), counts.shape)
    expected = FeatureClusterer(8, smoothing=1, random_state=0).fit_transform(counts, y)
    for stored in sparse.csr_matrix(counts), counts.tocoo(), counts.toarray(), untidy:
        found = FeatureClusterer(8, smoothing=1, random_state=0).fit_transform(stored, y)
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_array_equal(untidy.data, data)


def test_unseen_words_get_the_prior_and_documents_keep_their_totals():
    counts = planted(20)
    counts[:, :2] = counts[0] = 0
    model = FeatureClusterer(4, random_state=0).fit(counts, CLASS)
    np.testing.assert_allclose(model.encoder_[0], 0.25, atol=0.02)
    new = np.vstack([planted(20, 1), np.zeros(120)])
    np.testing.assert_allclose(model.transform(new).sum(1), new.sum(1))
    assert sorted(word for words in model.top_features(n=120) for word in words) == list(range(2, 120))


def test_top_features_are_a_clusters_heaviest():
    counts = pd.DataFrame([[9, 3, 0, 0], [0, 0, 1, 4]] * 20, columns=["cat", "dog", "tyre", "road"])
    model = FeatureClusterer(2, random_state=0).fit(counts, ["pets", "cars"] * 20)
    assert model.top_features() == [["cat", "dog"], ["road", "tyre"]]
    assert model.top_features(list("abcd"), n=1) == [["a"], ["d"]]
    with pytest.raises(ValueError, match="4 features"):
        model.top_features(["cat"])


def test_spare_clusters_stay_empty_and_lam_one_is_hard():
    model = FeatureClusterer(5, lam=1).fit([[9, 3, 0], [0, 3, 4]], [0, 1])
    np.testing.assert_array_equal(model.encoder_.sum(0), [1, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"n_clusters": 0}, {}, "n_clusters must be"),
        ({"lam": 0.5}, {}, "lam must be"),
        ({"lam": "best"}, {}, "lam must be"),
        ({"smoothing": -1}, {}, "smoothing must be"),
        ({"weighting": "tfidf"}, {}, "weighting must be"),
        ({"n_clusters": 10**9}, {}, "limit"),
        ({"n_clusters": 10**7}, {"X": sparse.eye_array(2, 1000)}, "limit"),
        ({}, {"X": [[0, 0], [0, 0]]}, "all zero"),
        ({}, {"X": [[1, -1], [0, 2]]}, "Negative"),
        ({}, {"y": ["a", None]}, r"y\[1\] is missing"),
        ({}, {"y": [0.5, 1.5]}, "continuous"),
        ({}, {"y": [[0, 1], [1, 0]]}, "2 columns"),
        ({}, {"side": [0, 1, 1]}, "side has 3"),
    ],
)
def test_bad_input(settings, data, message):
    with pytest.raises(ValueError, match=message):
        FeatureClusterer(**settings).fit(**{"X": [[1, 0], [0, 2]], "y": [0, 1]} | data)


@pytest.mark.parametrize("lam", [0.4, 0.9, 1.0])
def test_the_estimators_steps_are_the_solvers(lam):
    rng = np.random.default_rng(0)
    tally, cluster = Tally(rng.gamma(0.4, size=(20, 5)), np.array([0, 0, 0, 1, 1])), rng.integers(3, size=20)
    expected = np.eye(4)[cluster]
    expected += BLUR * (lam < 1) * (expected.mean(0) - expected)
    for _ in range(5):
        expected = ibjax.step(tally.table(), expected, lam)
    np.testing.assert_allclose(refine(tally, cluster, 4, np.array([lam]), 5)[0], expected, atol=1e-4)
