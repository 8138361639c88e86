"""The estimators trust a value by its count, and no `fit_transform` holds its own target."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from ibjax.estimators import BottleneckEncoder, FeatureClusterer, MultiTaskClassifier, neg_log_loss


def hidden_kinds(n_samples, seed):
    """300 values of three kinds, and four tasks that all follow the kind."""
    chances = 0.1 + 0.7 * np.eye(3)[(np.arange(3)[:, None] + np.arange(4)) % 3]
    rng = np.random.default_rng(seed)
    x = rng.integers(300, size=n_samples)
    return x[:, None], (rng.random((n_samples, 4, 1)) > chances[x % 3].cumsum(2)).sum(2)


def test_a_scarce_task_borrows_from_the_others():
    (x, y), (new_x, new_y) = hidden_kinds(1500, 1), hidden_kinds(4000, 2)
    y = y.astype(float)
    y[150:, 0] = np.nan
    shared, alone = (
        MultiTaskClassifier(random_state=0).fit(x, y),
        MultiTaskClassifier(random_state=0).fit(x, y[:, 0]),
    )
    losses = [
        log_loss(new_y[:, 0], own) for own in (shared.predict_proba(new_x)[0], alone.predict_proba(new_x))
    ]
    assert losses[0] < losses[1] - 0.05
    results = shared.cv_results_
    np.testing.assert_allclose(results["task_log_loss"].mean(-1), results["log_loss"])


@pytest.mark.parametrize(
    "encoder", [MultiTaskClassifier(), MultiTaskClassifier(lam=1), BottleneckEncoder()], ids=repr
)
def test_near_unique_values_leak_no_label(encoder):
    rng = np.random.default_rng(0)
    x, y = rng.integers(1500, size=(4000, 1)), rng.random(4000) < 0.3
    model = make_pipeline(encoder.set_params(random_state=0), LogisticRegression()).fit(x[:1000], y[:1000])
    prior = log_loss(y[1000:], np.full(3000, y[:1000].mean()))
    assert log_loss(y[1000:], model.predict_proba(x[1000:])) < prior + 0.02 * np.log(2)


def test_pooled_noise_does_not_predict_its_labels():
    rng = np.random.default_rng(0)
    counts, y = rng.poisson(0.02, (400, 3000)), rng.integers(2, size=400)
    pooled = FeatureClusterer(10, random_state=0).fit_transform(counts, y)
    np.testing.assert_allclose(pooled.sum(1), counts.sum(1))
    assert cross_val_score(LogisticRegression(max_iter=500), pooled, y).mean() < 0.6


def test_the_encoder_matches_target_encoder_on_a_continuous_target():
    rng = np.random.default_rng(0)
    x, effect = rng.integers(200, size=(2000, 1)), rng.normal(size=200)
    y, values = effect[x[:, 0]] + rng.normal(size=2000), np.arange(200)[:, None]
    ours = BottleneckEncoder(random_state=0).fit(x, y).transform(values)[:, 0] + y.mean()
    theirs = TargetEncoder().fit(x, y).transform(values)[:, 0]
    assert np.mean((ours - effect) ** 2) < 1.3 * np.mean((theirs - effect) ** 2)


def test_the_encoders_columns_are_named():
    encoder = BottleneckEncoder().fit([["a"], ["b"], ["c"]] * 3, [[0, "p"], [1, "q"], [None, "r"]] * 3)
    assert encoder.get_feature_names_out().tolist() == ["x0_0", "x0_1_p", "x0_1_q", "x0_1_r"]
    assert encoder.transform([["a"]]).shape == (1, 4)


def test_the_scorer_skips_missing_labels():
    x, y = hidden_kinds(400, 1)
    model = MultiTaskClassifier(random_state=0).fit(x, y)
    gaps = np.where(np.arange(400)[:, None] % 4 == np.arange(4), None, y)
    known = [np.arange(400) % 4 != task for task in range(4)]
    losses = [log_loss(y[rows, at], model.predict_proba(x[rows])[at]) for at, rows in enumerate(known)]
    assert neg_log_loss(model, x, gaps) == pytest.approx(-np.mean(losses) / np.log(2))
    assert (cross_val_score(model, x, gaps, cv=KFold(2), scoring=neg_log_loss) > -1.6).all()
