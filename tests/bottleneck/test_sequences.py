"""Windows of streams as people have them: dated, masked, delayed, and in several channels."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ibjax
from ibjax import Samples

pytestmark = pytest.mark.filterwarnings("ignore::ibjax.SamplingWarning")
A = np.random.default_rng(0).integers(2, size=600)
B = np.roll(A, 1)
DAYS = pd.date_range("2024-01-01", periods=600)


def information(samples):
    return float(ibjax.evaluate(samples, np.eye(samples.problem.shape[0])).relevance)


def assert_windows(samples, windows):
    problem = samples.problem
    labels = [own for own in (problem.labels.x, problem.labels.y, problem.labels.z) if own]
    counts = np.rint(np.asarray(problem.joint) * len(samples))
    found = {tuple(map(tuple.__getitem__, labels, cell)): counts[tuple(cell)] for cell in np.argwhere(counts)}
    assert found == Counter(windows)


@pytest.mark.parametrize("index", [DAYS, DAYS.to_period(), pd.Index(DAYS.date)])
def test_dated_streams_are_matched_and_run_in_the_order_of_time(index):
    a, b = pd.Series(A, index), pd.Series(B, index)
    for source, target in [(a, b[::-1]), (a.sample(frac=1, random_state=0), b), (a[::-1], B[::-1])]:
        assert_windows(Samples.from_sequence(source, 1, target=target), zip(A[:-1], B[1:], strict=True))
    with pytest.raises(ValueError, match="labels of target and symbols differ"):
        Samples.from_sequence([a[5:]], 1, target=[b[:-5]])


def test_numbered_streams_are_matched_unless_their_order_is_unknown():
    a, b = pd.Series(A), pd.Series(B).sample(frac=1, random_state=0)
    assert information(Samples.from_sequence(a, 1, target=b)) > 0.99
    with pytest.raises(ValueError, match="different orders"):
        Samples.from_sequence(b, 1, target=a)


@pytest.mark.parametrize(
    "hide",
    [
        lambda gone: np.ma.array(np.where(gone, 9, A), mask=gone),
        lambda gone: np.where(gone, np.nan, A),
        lambda gone: [None if out else symbol for out, symbol in zip(gone, A, strict=True)],
        lambda gone: pl.Series(A).scatter(np.flatnonzero(gone), None),
    ],
)
@pytest.mark.parametrize("gap", [0, 2])
def test_no_window_holds_a_missing_step(hide, gap):
    gone = np.random.default_rng(1).random(600) < 0.2
    kept = [at for at in range(598 - gap) if not gone[at : at + 3 + gap].any()]
    windows = (((A[at], A[at + 1]), A[at + 2 + gap]) for at in kept)
    assert_windows(Samples.from_sequence(hide(gone), 2, gap=gap), windows)


def test_padded_and_masked_trials_are_the_trials_themselves():
    lengths = np.random.default_rng(0).integers(0, 30, 20)
    padded = np.ma.array(A.reshape(20, 30), mask=np.arange(30) >= lengths[:, None])
    trials = [trial.compressed() for trial in padded]
    windows = [pair for trial in trials for pair in pairwise(trial)]
    assert_windows(Samples.from_sequence(list(padded), 1), windows)
    assert_windows(Samples.from_sequence(trials, 1, target=list(trials)), windows)
    with pytest.raises(ValueError, match="every window holds"):
        Samples.from_sequence([0, None, 1, None], 1)


@pytest.mark.parametrize(("past", "gap"), [(1, 2), (2, 1)])
def test_side_information_is_the_past_just_before_y(past, gap):
    def steps(stream, start):
        return stream[start] if past == 1 else tuple(stream[start : start + past])

    b = np.cumsum(np.random.default_rng(1).random(600) < 0.2) % 2
    windows = ((steps(A, at), b[at + past + gap], steps(b, at + gap)) for at in range(600 - past - gap))
    assert_windows(Samples.from_sequence(A, past, target=b, side=b, gap=gap), windows)


def test_channels_form_one_symbol_or_the_message_says_how():
    for channels, wrap in [((A, B), np.array), ((A, B, A[::-1]), pd.DataFrame)]:
        symbols = list(zip(*channels, strict=True))
        samples = Samples.from_sequence(wrap(np.column_stack(channels)), 1)
        assert_windows(samples, pairwise(symbols))
    with pytest.raises(ValueError, match=r"list\(symbols\).*DataFrame\(symbols\)"):
        Samples.from_sequence(A.reshape(20, 30), 1)
