"""`MultiTaskClassifier` on raw frames, and what its attributes say of them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, ShuffleSplit

from experiments.data import datasets
from experiments.studies import wide_frames
from ibjax.estimators import MultiTaskClassifier, neg_log_loss
from ibjax.estimators._encoders import Compression, Tally


def fitted(x, y, **settings):
    return MultiTaskClassifier(cv=3, random_state=0).set_params(**settings).fit(x, y)


def bits(chances):
    return np.mean(entr(chances) + entr(1 - chances)) / np.log(2)


@pytest.fixture(scope="module")
def churn(data_folder):
    return pd.read_csv(data_folder / "tables" / "wa_churn.csv.gz")


@pytest.mark.parametrize(
    "written",
    [
        pd.Series,
        lambda values: pd.Series(values * 1e4).round().astype("Int64"),
        lambda values: pd.Series(values).astype(object),
        lambda values: pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(values * 50, "D")),
        lambda values: pd.Series(pd.to_timedelta(values, "h")),
    ],
    ids=["fractions", "whole", "objects", "dates", "durations"],
)
def test_a_measurement_is_binned_and_a_missing_one_is_a_level(written):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(4000) < 0.1, np.nan, rng.normal(size=4000))
    chances = np.where(np.isnan(values), 0.05, expit(2 * values))
    x, y = written(values).to_frame("size"), rng.random(4000) < chances
    model = fitted(x[:2000], y[:2000])
    assert len(model.categories_[0]) == 21 and model.categories_[0][-1] is None
    assert np.abs(model.predict_proba(x[2000:])[:, 1] - chances[2000:]).mean() < 0.03
    assert model.predict_proba(pd.DataFrame({"size": [None]}))[0, 1] == pytest.approx(0.05, abs=0.04)
    with pytest.raises(ValueError, match=r"size was fitted as .* but now holds text"):
        model.predict(x.astype(str))


def test_codes_and_categories_are_not_binned():
    rng = np.random.default_rng(0)
    code, noise = rng.integers(60, size=(2, 900))
    x = pd.DataFrame({"code": code, "declared": pd.Categorical(noise / 7), "measured": noise / 7})
    assert list(map(len, fitted(x, code % 2).categories_)) == [60, 60, 20]


def test_each_fold_has_bins_of_its_own_training_rows():
    # The later values all lie above the earlier ones, whose top bin says 1. Common bins would know nothing.
    x = np.r_[np.linspace(0, 1, 200), np.linspace(2, 3, 200)][:, None]
    model = fitted(x, x[:, 0] > 0.5, cv=[(np.arange(200), np.arange(200, 400))])
    assert model.relevances_[0] > 0.9


def test_a_tied_measurement_keeps_its_bin_in_float32():
    x = np.where(np.arange(300) % 3, np.random.default_rng(0).uniform(10, 30, 300), 19.99)[:, None]
    model = fitted(x, x[:, 0] == 19.99)
    np.testing.assert_array_equal(model.predict_proba(x.astype("f4")), model.predict_proba(x))
    assert model.score(x, x[:, 0] == 19.99) == 1


def test_copies_of_a_column_count_once():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=(6000, 2))
    chances = expit(x.sum(1) - 3.0)
    y, wide = rng.random(6000) < chances, x[:, [0] * 8 + [1]]
    assert np.abs(fitted(wide[:3000], y[:3000]).predict_proba(wide)[:, 1] - chances).mean() < 0.02


def test_a_column_that_says_nothing_alone_is_used_beside_another():
    rng = np.random.default_rng(0)
    signal, offset = rng.integers([2, 6], size=(2000, 2)).T
    x = np.column_stack([2 * signal + offset, offset]).astype(str)
    assert fitted(x, signal).score(x, signal) == 1


def test_a_raw_frame_matches_logistic_regression(churn):
    x, y = churn.drop(columns="churn"), churn[["churn"]]
    ours, theirs = (
        wide_frames.log_loss(method(x[:3000], y[:3000], x[3000:]), y[3000:])
        for method in (wide_frames.multi_task, wide_frames.logistic)
    )
    assert ours < theirs + 0.005


def test_a_hundred_mushrooms(data_folder):
    x, y = datasets.mushroom(data_folder)
    splits = ShuffleSplit(5, train_size=100, random_state=0).split(x)
    models = ((fitted(x.iloc[old], y.iloc[old], cv=5), new) for old, new in splits)
    assert np.mean([-neg_log_loss(model, x.iloc[new], y.iloc[new]) for model, new in models]) < 0.146


def test_the_contracts_stay_apart(churn):
    model = fitted(churn[["contract"]], churn["churn"])
    levels = pd.DataFrame({"contract": model.categories_[0]})
    np.testing.assert_allclose(model.predict_proba(levels)[:, 1], [0.427, 0.113, 0.028], atol=0.003)
    assert sorted(model.transform(levels).tolist()) == np.eye(3)[::-1].tolist()


@pytest.mark.parametrize(("n_values", "n_clusters"), [(6, "auto"), (6, 2), (150, "auto"), (150, 1)])
def test_the_log_odds_follow_from_the_output_of_transform(n_values, n_clusters):
    rng = np.random.default_rng(1)
    x = rng.integers([n_values, 3], size=(3000, 2))
    y = rng.random((3000, 2)) < expit(rng.normal(size=(n_values, 2))[x[:, 0]] + x[:, 1:] - 1)
    model = fitted(x.astype(str), y, n_clusters=n_clusters)
    encoded = model.transform(x.astype(str))
    assert model.n_clusters_ == (min(n_values, 32) if n_clusters == "auto" else n_clusters)
    encoded = np.hstack([encoded, np.log(np.where(encoded > 0, encoded, 1))])
    for chances in model.predict_proba(x.astype(str)):
        odds = np.log(chances[:, 1] / chances[:, 0])
        np.testing.assert_allclose(encoded @ np.linalg.lstsq(encoded, odds)[0], odds, atol=1e-6)


def test_soft_clusters_lose_none_of_the_evidence():
    rng = np.random.default_rng(0)
    evidence, tally = rng.standard_t(3, (500, 16)), Tally(rng.random((500, 16)), np.arange(16) // 4)
    found = Compression(evidence, tally, 32, 1e-3)
    assert found.encoder.shape == (500, 32)
    np.testing.assert_allclose(found.evidence, evidence, atol=1e-8)


@pytest.mark.parametrize(
    "settings", [{}, {"lam": 0.9, "smoothing": 1, "n_clusters": 12}], ids=["auto", "lam"]
)
def test_relevance_is_held_out_and_identifiers_have_none(settings):
    rng = np.random.default_rng(0)
    y = np.arange(2000) // 1000
    x = pd.DataFrame({"kind": y ^ (rng.random(2000) < 0.1), "row": np.arange(2000)})
    x["name"], x["noise"] = x["row"].map("c{}".format), rng.integers(700, size=2000).astype(str)
    model = fitted(x, y, **settings)
    assert model.relevances_[0] == pytest.approx(1 - bits(np.array(0.1)), abs=0.04)
    assert model.relevances_[1:3].tolist() == [0, 0] and model.relevances_[3] < 0.01
    assert settings or [own.shape[1] for own in model.encoders_[:3]] == [2, 1, 1]


def test_identifiers_beside_a_real_frame(churn):
    x = churn[["contract", "tenure", "payment_method"]].assign(id=np.arange(len(churn)))
    model = fitted(x, churn["churn"])
    assert model.relevances_.argmax() == 0 and model.relevances_[-1] == model.rates_[-1] == 0
    assert model.cv_results_["log_loss"] == pytest.approx(-neg_log_loss(model, x, churn["churn"]), abs=0.01)


def test_a_table_of_counts_is_fitted_as_its_samples_are():
    cells = np.array(list(np.ndindex(3, 2, 2)))
    chances = expit(cells[:, 0] - cells[:, 1] - 0.5)
    counts = (200 * np.where(cells[:, 2], chances, 1 - chances)).round()
    model = MultiTaskClassifier(random_state=0).fit(cells[:, :2], cells[:, 2], counts)
    np.testing.assert_allclose(model.predict_proba(cells[:, :2])[:, 1], chances, atol=0.02)


def test_the_cross_fitted_output_serves_the_next_model():
    rng = np.random.default_rng(0)
    x = rng.integers([200, 4], size=(6000, 2))
    chances = expit(rng.normal(size=200)[x[:, 0]] + x[:, 1] - 1.5)
    model, y = MultiTaskClassifier(cv=KFold(5), random_state=0), rng.random(6000) < chances
    follower = LogisticRegression().fit(model.fit_transform(x[:3000], y[:3000]), y[:3000])
    direct = neg_log_loss(model, x[3000:], y[3000:])
    assert neg_log_loss(follower, model.transform(x[3000:]), y[3000:]) > direct - 0.01
