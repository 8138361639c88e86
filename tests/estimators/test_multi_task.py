import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.naive_bayes import CategoricalNB

from ibjax.estimators import MultiTaskClassifier
from tests.oracles import rate_and_relevance


def samples(n, seed=0):
    """Both tasks depend on the parity of the first column; the second column is noise."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, [12, 5], (n, 2))
    parity = x[:, 0] % 2
    return x, np.column_stack([parity ^ (rng.random(n) < 0.15), parity + (rng.random(n) < 0.5)])


@pytest.mark.parametrize("smoothing", [0.1, 1])
def test_with_no_compression_it_is_categorical_naive_bayes(smoothing):
    x, y = samples(1000)
    model = MultiTaskClassifier(1, smoothing=smoothing, n_clusters=12).fit(x, y)
    for task, found in enumerate(model.predict_proba(x)):
        expected = CategoricalNB(alpha=smoothing).fit(x, y[:, task]).predict_proba(x)
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_with_full_compression_it_predicts_the_frequencies():
    x, y = samples(100)
    model = MultiTaskClassifier(0.5).fit(x, y)
    np.testing.assert_allclose(model.predict_proba(x[:1])[1][0], np.bincount(y[:, 1]) / 100)
    assert model.transform(x).tolist() == [[1, 1]] * 100


def test_on_scarce_data_it_beats_naive_bayes_on_average():
    (new_x, new_y), gains = samples(3000, 99), []
    for x, y in (samples(80, seed) for seed in range(5)):
        found = MultiTaskClassifier(random_state=0).fit(x, y).predict_proba(new_x)
        plain = [CategoricalNB(min_categories=12).fit(x, task).predict_proba(new_x) for task in y.T]
        gains.append(sum(map(log_loss, new_y.T, plain)) - sum(map(log_loss, new_y.T, found)))
    assert np.mean(gains) > 0.02


def test_it_merges_the_values_that_say_the_same_and_reports_their_rate():
    x, y = samples(2000)
    model = MultiTaskClassifier(0.85, smoothing=1, n_clusters=12, task_weights=[3, 1]).fit(x, y)
    assert model.get_feature_names_out().tolist() == ["x0_0", "x0_1", "x1_0"]
    table = np.einsum("nx,nzy,z->xyz", np.eye(12)[x[:, 0]], np.eye(3)[y], [0.75, 0.25]) / 2000
    expected = rate_and_relevance(table, model.encoders_[0])
    assert model.rates_[0] == pytest.approx(expected[0], abs=1e-4)
    # Predicting by the mixture over clusters keeps more than drawing one does, and less than X holds.
    assert expected[1] - 0.005 < model.relevances_[0] < rate_and_relevance(table, np.eye(12))[1]


def test_the_cross_validated_loss_is_that_of_refitting_each_fold():
    x, y = samples(400)
    folds, settings = KFold(2), {"n_clusters": 12, "task_weights": [3, 1]}
    model = MultiTaskClassifier([0.8, 1], smoothing=[1, 5], cv=folds, **settings).fit(x, y)
    expected = np.zeros((2, 2))
    for (point, index), _ in np.ndenumerate(expected):
        for train, test in folds.split(x):
            one = MultiTaskClassifier([0.8, 1][point], smoothing=[1, 5][index], **settings).fit(
                x[train], y[train]
            )
            losses = list(map(log_loss, y[test].T, one.predict_proba(x[test])))
            expected[point, index] += np.average(losses, weights=[3, 1]) / np.log(2) / 2
    np.testing.assert_allclose(model.cv_results_["log_loss"][0], expected, atol=1e-5)
    point, index = np.unravel_index(expected.argmin(), (2, 2))
    assert (model.lam_, model.smoothing_) == ([0.8, 1][point], [1, 5][index])
    assert MultiTaskClassifier(cv=StratifiedKFold(2)).fit(x, y).score(x, y) > 0.6


def test_a_task_learns_from_another_about_inputs_it_never_saw():
    x = np.arange(400) % 8
    y = np.column_stack([x % 2, np.where(x < 4, np.where(x % 2, "odd", "even"), None)])
    model = MultiTaskClassifier(0.9, smoothing=0.1, n_clusters=2, random_state=0).fit(x[:, None], y)
    assert model.predict([[6], [7]]).tolist() == [[0, "even"], [1, "odd"]]


def test_a_group_captures_what_its_columns_cannot_alone():
    x = pd.DataFrame({"a": [0, 0, 1, 1] * 20, "b": ["p", "q"] * 40, "c": "same"})
    y = (x["a"] == 1) ^ (x["b"] == "q")
    assert MultiTaskClassifier(random_state=0).fit(x, y).score(x, y) == 0.5
    for groups in [["a", "b"]], [(0, 1)], [["a", 1]]:
        model = MultiTaskClassifier(groups=groups, random_state=0).fit(x, y)
        assert model.predict(x).tolist() == y.tolist()
    assert model.set_output(transform="pandas").transform(x).columns.tolist() == ["a+b_0", "a+b_1", "c_0"]
    assert model.categories_[0] == [(0, "p"), (0, "q"), (1, "p"), (1, "q")]


def test_a_column_with_many_values_can_tell_many_classes_apart():
    x = np.arange(240) % 40
    assert MultiTaskClassifier(1, cv=2, random_state=0).fit(x[:, None], x).score(x[:, None], x) == 1


def test_an_identifier_column_changes_no_prediction_and_has_its_true_rate():
    x, y = samples(1000)
    with_ids = np.column_stack([x, np.arange(1000)])
    plain, model = (
        MultiTaskClassifier(0.9, smoothing=1, n_clusters=12).fit(part, y) for part in (x, with_ids)
    )
    np.testing.assert_allclose(
        model.predict_proba(np.add(with_ids, [0, 0, 1000]))[1], plain.predict_proba(x)[1]
    )
    expected = rate_and_relevance(np.eye(3)[y].transpose(0, 2, 1) / 2000, model.encoders_[2])
    np.testing.assert_allclose([model.rates_[2], model.relevances_[2]], [expected[0], 0], atol=1e-4)


def test_data_frames_with_missing_values_and_mixed_types():
    x = pd.DataFrame(
        {
            "kind": pd.Categorical(["u", "v", None] * 10),
            "id": pd.array([2**60, 2**60 + 1, None] * 10, "Int64"),
        }
    )
    y = pd.DataFrame({"word": pd.array(["no", "yes", None] * 10, "string"), "number": [5, 5, 7] * 10})
    model = MultiTaskClassifier(random_state=0).fit(x, y)
    assert model.categories_ == [["u", "v", None], [2**60, 2**60 + 1, None]]
    assert model.predict(x)[:2].tolist() == [["no", 5], ["yes", 5]]
    assert model.score(x, y) == 1
    assert model.score(x, y.replace({"yes": "new"})) == 0.75


def test_unseen_values_say_nothing():
    x, y = samples(200)
    model = MultiTaskClassifier(random_state=0).fit(x, y)
    np.testing.assert_allclose(model.predict_proba([[99, None]])[0][0], np.bincount(y[:, 0]) / 200)
    np.testing.assert_allclose(model.transform([[99, None]])[0], model.transform(x).mean(0))
    with pytest.raises(ValueError, match="fitted as numbers but now holds text"):
        model.predict([["3", "1"]])


@pytest.mark.parametrize(
    "y", [[["a", None]] * 5 + [["b", "rare"]], [["a", "b"]] * 6, [[n, n] for n in range(6)], [["a", "b"]]]
)
def test_rare_labels_and_tiny_sets_give_finite_answers(y):
    x = np.arange(len(y))[:, None]
    for found in MultiTaskClassifier(random_state=0).fit(x, y).predict_proba([[0], [9]]):
        assert found.min() > 0
        np.testing.assert_allclose(found.sum(1), 1)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"lam": 2}, None, r"lam\[0\] is 2"),
        ({"lam": "best"}, None, "lam must hold real numbers"),
        ({"smoothing": [1, 0]}, None, r"smoothing\[1\] is 0"),
        ({"n_clusters": 2.5}, None, "integer"),
        ({"cv": 1}, None, "cv must be"),
        ({"groups": ["a", "b"]}, None, "list of lists"),
        ({"groups": 3}, None, "list of lists"),
        ({"groups": [["a", "z"]]}, None, "'z'"),
        ({"groups": [["a"], [0]]}, None, "twice"),
        ({"task_weights": [1]}, None, "each of the 2 tasks"),
        ({}, [[0, None], [1, None]], "column 1 of y has no label"),
        ({}, [0.5, 1], "continuous"),
        ({}, [0, 1, 1], "y has 3"),
    ],
)
def test_bad_input(settings, y, message):
    with pytest.raises(ValueError, match=message):
        MultiTaskClassifier(**settings).fit(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), y or [[0, 0], [1, 1]])
