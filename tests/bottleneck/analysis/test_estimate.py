import warnings
from collections import Counter
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import ibjax
import ibjax.plot
from ibjax import Samples, SamplingWarning
from tests.oracles import binary_entropy


@pytest.fixture(autouse=True)
def in_numpy(monkeypatch):
    """No table here is solved often enough to repay compiling."""
    monkeypatch.setattr("ibjax.runtime.engine.COMPILING", np.inf)


def entropy(*columns):
    counts = np.array(list(Counter(zip(*columns, strict=True)).values()))
    return -(counts * np.log2(counts / counts.sum())).sum() / counts.sum()


@pytest.fixture
def few_resamples(monkeypatch):
    """The parts and shuffles that a large table gets: 7 curves in place of 16."""
    monkeypatch.setattr("ibjax.bottleneck.analysis.estimate.LARGE_TABLE", 0)


def test_a_fair_coin_warns_and_its_interval_holds_zero(few_resamples):
    samples = Samples.from_sequence(np.random.default_rng(0).integers(2, size=200), 4, 2)
    with pytest.warns(SamplingWarning, match=r"0\.\d+ of its 0\.\d+ bits.*estimate"):
        fitted = ibjax.solve_at_rate(samples, 1.0).relevance
    found = ibjax.estimate(samples, 1.0)
    assert found.fitted == pytest.approx(float(fitted)) and found.low == 0 and found.held_out < 0
    assert found.relevance < found.fitted / 2 and found.fitted / 2 < found.chance < 2 * found.fitted


def test_laws_and_large_samples_do_not_warn():
    x, y = np.random.default_rng(0).integers(4, size=(2, 30))
    law = np.random.default_rng(0).random(16)
    with warnings.catch_warnings(action="error"):
        ibjax.Problem.from_samples(*np.indices((4, 4)).reshape(2, -1), sample_weight=law)
        ibjax.Problem.from_samples([0, 1, 2], [0, 1, 2], sample_weight=[0.2, 0.3, 0.5])
        ibjax.Problem.from_samples(x, y, sample_weight=np.full(30, 1000))
    with pytest.warns(SamplingWarning):
        ibjax.Problem.from_samples(x, y)


def test_the_interval_is_that_of_the_delta_method_on_a_large_sample(tmp_path):
    found = ibjax.estimate([[4500, 500], [500, 4500]], [0, 2], key=3)
    error = np.sqrt(0.09) * np.log2(9) / 100
    assert found.relevance == pytest.approx([0, 0.531], abs=1e-3)
    assert found.high[1] - found.low[1] == pytest.approx(2 * 1.96 * error, rel=0.4)
    ibjax.save(tmp_path / "e.npz", found)
    again = ibjax.estimate([[4500, 500], [500, 4500]], [0, 2], key=3)
    assert ibjax.load(tmp_path / "e.npz").to_frame().equals(found.to_frame())
    np.testing.assert_allclose(again.to_frame(), found.to_frame(), atol=1e-6)
    assert ibjax.plot.curve(found, ax=Figure().subplots()).collections


def test_the_few_points_that_are_resampled_give_what_every_point_would(few_resamples, monkeypatch):
    table, rates = np.random.default_rng(0).poisson(np.arange(1, 17).reshape(8, 2) % 7 * 4), [0.1, 0.6, 1.5]
    found = ibjax.estimate(table, rates)
    monkeypatch.setattr("ibjax.bottleneck.analysis.estimate.MOST_BULGE", 1e-3)
    exact = ibjax.estimate(table, rates)
    np.testing.assert_allclose(found.to_frame(), exact.to_frame(), atol=0.02 * found.fitted.max())


def test_a_rate_past_the_end_takes_no_search(monkeypatch):
    monkeypatch.setattr("ibjax.bottleneck.analysis.estimate.sweep", sweep := Mock(wraps=ibjax.sweep))
    ibjax.estimate([[30, 10], [12, 25], [20, 20]], 6.0)
    assert all(call.kwargs["beta"].tolist() == [1, np.inf] for call in sweep.call_args_list) and sweep.called


def test_copies_in_one_group_count_as_one_sample(few_resamples):
    x = np.random.default_rng(0).integers(3, size=80)
    y, copies = (x + (np.random.default_rng(1).random(80) < 0.3)) % 3, np.repeat(np.arange(80), 25)
    widths = [
        (found := ibjax.estimate(Samples(x[copies], y[copies], groups=groups), 2.0)).high - found.low
        for groups in (copies, None)
    ]
    assert widths[0] > 2.5 * widths[1]


def test_tasks_and_side_information_are_shuffled_within_each_z(few_resamples):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=600)
    x = 2 * z + rng.integers(2, size=600)
    y = np.column_stack([np.where(rng.random(600) < 0.2, None, x % 2), z])
    found = ibjax.estimate(Samples(x, y, z), 1.0)
    assert found.low <= 0.5 <= found.high + 0.01 and found.chance < 0.02


def test_the_end_of_the_curve_is_the_transfer_entropy():
    rng = np.random.default_rng(0)
    sources = [rng.integers(2, size=size) for size in (900, 2, 700)]
    targets = [(np.roll(source, 2) + (rng.random(len(source)) < 0.1)) % 2 for source in sources]
    rows = [
        (tuple(source[at : at + 2]), target[at + 2], tuple(target[at : at + 2]))
        for source, target in zip(sources, targets, strict=True)
        for at in range(len(source) - 2)
    ]
    x, y, z = zip(*rows, strict=True)
    samples = Samples.from_sequence(sources, 2, target=targets, side=targets)
    expected = entropy(x, z) + entropy(y, z) - entropy(x, y, z) - entropy(z)
    assert ibjax.sweep(samples).relevance[-1] == pytest.approx(expected, abs=1e-9)
    assert jax.jit(ibjax.evaluate)(samples, np.eye(4)).relevance == pytest.approx(expected, abs=1e-9)


def test_a_gap_skips_steps_and_long_windows_take_little_room():
    assert Samples.from_sequence("abcd" * 300, 1, 2, gap=1).problem.joint[0].argmax() == 2
    assert Samples.from_sequence(list(range(50)) * 400, 30, 30).problem.shape == (50, 50)


def test_joint_y_keeps_what_tasks_would_halve():
    x = np.arange(400) % 4
    y = np.column_stack([x % 2, x // 2])
    assert [float(ibjax.solve(Samples(x, y, joint_y=joint), 1.0).relevance) for joint in (False, True)] == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ibjax.estimate([[0.5, 20], [3, 4]]), "whole counts"),
        (lambda: ibjax.estimate(np.eye(2)), "2 samples are too few"),
        (lambda: ibjax.estimate(ibjax.Problem.from_joint(np.eye(2))), "give Samples"),
        (lambda: ibjax.estimate(Samples([0, 1] * 9, [0, 1] * 9, groups=[0, 1] * 9)), "2 groups are too few"),
        (lambda: ibjax.estimate(9 * np.eye(2), level=95), "level"),
        (lambda: Samples.from_sequence([[0, 1], [1, 0, 1]], 3), "longest trial has 3"),
        (lambda: Samples.from_sequence("abab", 1, target="aba"), "lengths differ"),
        (lambda: Samples.from_sequence(np.linspace(0, 1, 99), 1), "measurements"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("table", "truth"),
    [
        ([[44, 0], [0, 56]], 1 - binary_entropy(0.01)),
        ([[70, 0, 0], [0, 0, 80], [0, 0, 0]], binary_entropy(70 / 150) - binary_entropy(0.012)),
        ([[100, 0], [100, 0]], binary_entropy(0.01) - binary_entropy(0.02) / 2),
        (Samples(["a"] * 200, ["no"] * 200), binary_entropy(0.01)),
    ],
)
def test_the_interval_allows_for_what_was_never_drawn(table, truth):
    found = ibjax.estimate(table, 1.0)
    assert found.low <= truth <= found.high < found.low + 0.3


@pytest.mark.parametrize(
    ("table", "most"), [(20 * np.eye(2), 1), (np.tile(6 * np.eye(3), (2, 1)), np.log2(3))]
)
def test_the_interval_ends_at_the_rate_and_at_the_number_of_labels(few_resamples, table, most):
    np.testing.assert_allclose(ibjax.estimate(table, [0.3, 2.0]).high, [0.3, most])


def survey(seed, shape=(4, 3), n=200):
    rng = np.random.default_rng(seed)
    return *rng.integers(shape, size=(n, 2)).T, None, rng.integers(50, 151, n)


@pytest.mark.parametrize("rows", [survey(0), survey(1, (6, 5), 150)])
def test_survey_weights_count_a_row_once_and_whole_ones_must_say_so(few_resamples, rows):
    x, y, _, weights = rows
    for call in (ibjax.estimate, lambda s: ibjax.held_out_risk(ibjax.solve(s, 1.0), s, s)):
        with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=r"counts.*survey"):
            call(Samples(*rows))
    with pytest.warns(SamplingWarning, match="weight_kind"):
        ibjax.Problem.from_samples(*rows)
    whole = ibjax.estimate(Samples(*rows, weight_kind="survey"), 1.0)
    fractions = Samples(x, y, None, weights / 97.3)
    with pytest.warns(SamplingWarning, match=f"with {weights.sum() ** 2 / (weights**2).sum():.0f} in effect"):
        assert fractions.problem
    np.testing.assert_allclose(ibjax.estimate(fractions, 1.0).to_frame(), whole.to_frame(), atol=1e-4)
    assert whole.low == 0 < ibjax.estimate(Samples(*rows, weight_kind="counts"), 1.0).low


def test_a_table_of_counts_with_unused_columns_is_no_survey(few_resamples):
    x, y, *_ = np.indices((2, 2, 4, 2)).reshape(4, -1)
    assert ibjax.estimate(Samples(x, y, None, 5 + 20 * (x == y)), 1.0).low > 0.2


@pytest.mark.parametrize(("kind", "message"), [("counts", "fractions"), ("frequency", "must be")])
def test_a_wrong_kind_of_weights_is_refused(kind, message):
    with pytest.raises(ValueError, match=message):
        Samples([0, 1], [0, 1], None, [0.5, 2], weight_kind=kind)
