"""`BottleneckEncoder` on skewed targets, and on columns whose type has changed."""

import datetime

import numpy as np
import pandas as pd
import pytest

from ibjax.estimators import BottleneckEncoder


def encoder(**settings):
    return BottleneckEncoder(cv=3, random_state=0).set_params(**settings)


@pytest.mark.parametrize(
    ("usual", "rare", "share"),
    [(0, [100.5, 1005], 0.01), (1005.5, [905, 0.5], 0.01), (1e9, [1e9 - 0.25, 1e9 + 3], 0.03)],
    ids=["mostly zero", "tied at the top", "far from zero"],
)
def test_a_mostly_tied_target_keeps_its_shifts(usual, rare, share):
    rng = np.random.default_rng(0)
    plan = rng.integers(2, size=20_000)
    y = np.where(rng.random(20_000) < share, np.take(rare, plan), usual)
    found = encoder().fit(plan[:, None], y).transform([[0], [1]])[:, 0]
    np.testing.assert_allclose(found, [y[plan == own].mean() - y.mean() for own in (0, 1)], rtol=0.05)


@pytest.mark.parametrize(("n_values", "size", "mean"), [(3, 100, 1000), (100, 20, -5000)])
def test_a_small_far_group_keeps_its_mean(n_values, size, mean):
    rng = np.random.default_rng(0)
    x = np.r_[np.zeros(size, int), rng.integers(1, n_values, 20_000 - size)]
    y = rng.normal(size=20_000) + mean * (x == 0)
    found = encoder().fit(x[:, None], y).transform(np.arange(n_values)[:, None])[:, 0] + y.mean()
    assert found[0] == pytest.approx(mean, rel=0.005) and np.abs(found[1:]).max() < 0.3


def test_weights_and_missing_targets_give_the_weighted_means():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(3, size=3000), rng.integers(3, size=3000)
    y = np.where(rng.random(3000) < 0.3, np.nan, rng.exponential(1 + 3 * x + weights))
    means = [np.ma.average(np.ma.masked_invalid(y), weights=weights * own) for own in (x == 0, x == 2, 1)]
    found = encoder().fit(x[:, None], np.column_stack([x > 0, y]), weights).transform([[0], [2]])
    np.testing.assert_allclose(found[:, 1], np.subtract(means[:2], means[2]), rtol=0.02)


@pytest.mark.parametrize(
    ("target", "n_outputs"),
    [
        (lambda codes: 500 + 5 * codes, 1),
        (lambda codes: pd.Series(18.0 + codes), 1),
        (lambda codes: codes**2, 1),
        (lambda codes: codes, 30),
        (lambda codes: pd.Series(500 + 5 * codes, dtype="category"), 30),
        (lambda codes: 100 * (codes % 5), 5),
    ],
    ids=["rents", "ages", "counts", "class codes", "declared classes", "few"],
)
def test_many_whole_numbers_are_one_continuous_target(target, n_outputs):
    codes = np.arange(300) % 30
    x, y = codes[:, None] // 10, target(codes)
    assert encoder().fit(x, y).transform(x).shape == (300, n_outputs)
    assert encoder(target_type="continuous").fit(x, y).classes_ == [None]
    assert len(encoder(target_type="multiclass").fit(x, y).classes_[0]) == len(set(y))


@pytest.mark.parametrize("scores", [np.arange(101), np.arange(1.0, 61)], ids=["0 to 100", "1 to 60"])
def test_scores_that_fill_their_range_are_one_continuous_target(scores):
    x, y = np.tile(scores > 30, 6)[:, None], np.tile(scores, 6)
    found = encoder().fit(x, y).transform([[False], [True]])
    np.testing.assert_allclose(found, [[y[y <= 30].mean() - y.mean()], [y[y > 30].mean() - y.mean()]], 0.02)


@pytest.mark.parametrize("is_continuous", [True, False])
def test_a_rows_own_target_never_changes_its_output(is_continuous):
    rng = np.random.default_rng(0)
    x = rng.integers(20, size=(400, 1))
    y = rng.normal(x[:, 0] % 2)
    y, changed = (y, 10_000) if is_continuous else (y > 0, y[7] <= 0)
    before, after = (
        encoder().fit_transform(x, own) for own in (y, np.where(np.arange(400) == 7, changed, y))
    )
    assert before[7] == after[7] != 0 and (before != after).any()


@pytest.mark.parametrize(
    ("fitted", "given"), [("f8", "f4"), ("f4", "f8"), ("f8", "f2"), ("f8", "Float32"), ("f4", object)]
)
def test_a_float_matches_in_another_width(fitted, given):
    x = pd.DataFrame({"dose": [0.1, 0.7, 2.3, np.nan] * 10, "arm": "a"})
    for groups in None, [["dose", "arm"]]:
        model = encoder(groups=groups).fit(x.astype({"dose": fitted}), [0, 1, 1, 0] * 10)
        expected = model.transform(x.astype({"dose": fitted}))
        assert expected[:, 0].all()
        np.testing.assert_array_equal(model.transform(x.astype({"dose": given})), expected)


def test_large_codes_are_exact_or_refused():
    x = 2**25 + np.array([[1.0], [2.0]] * 10)
    model = encoder().fit(x, [0, 1] * 10)
    assert not model.transform(x - 2).any()
    with pytest.raises(ValueError, match="comes as float32"):
        model.transform(x.astype("f4"))


DAYS = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"] * 10))
KINDS = {
    "dates": DAYS,
    "text": DAYS.astype(str),
    "numbers": DAYS.astype(int),
    "zoned": DAYS.dt.tz_localize("UTC"),
    "days": DAYS.map(datetime.datetime.date),
    "periods": DAYS.dt.to_period("D"),
    "bytes": DAYS.astype(str).str.encode("ascii"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_that_comes_as_another_kind_is_refused(kind):
    model = encoder().fit(KINDS[kind].to_frame("day"), [0, 1] * 10)
    assert model.transform(KINDS[kind].astype(object).to_frame("day")).all()
    for other in KINDS.keys() - {kind}:
        with pytest.raises(ValueError, match="day was fitted as"):
            model.transform(KINDS[other].to_frame("day"))
