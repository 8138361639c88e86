"""Data frames: margins, matching by label, other libraries, and what is missing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ibjax
from ibjax import Problem

COUNTS = pd.DataFrame(
    [[41, 7, 12], [6, 33, 19], [9, 14, 52], [22, 25, 3]], ["ash", "elm", "fir", "oak"], ["dry", "mild", "wet"]
)
TRUTH = COUNTS.to_numpy() / COUNTS.to_numpy().sum()
CELLS = COUNTS.stack().rename_axis(["x", "y"]).reset_index(name="n")
SAMPLES = CELLS.loc[CELLS.index.repeat(CELLS.n), ["x", "y"]].reset_index(drop=True)
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0)
SMALL = pd.DataFrame({"x": list("abbbbbbbbb"), "y": list("pqqqqqqqpq")})


def crosstab(**options):
    return pd.crosstab(SAMPLES.x, SAMPLES.y, **options)


SAME = {
    "margins": (crosstab(margins=True), 0),
    "another name": (crosstab(margins=True, margins_name="Kaikki"), 0),
    "only a row, under another name": (crosstab(margins=True, margins_name="Kaikki").iloc[:, :-1], 0),
    "totals first": (crosstab(margins=True, margins_name="Total").iloc[::-1, ::-1], 0),
    "shares of the whole": (crosstab(margins=True, normalize=True), 0),
    "rounded": (crosstab(margins=True, normalize=True).round(2), 0.006),
    "whole percentages": ((100 * crosstab(margins=True, normalize=True)).round(), 0.006),
    "row shares and sizes": (SHARES.assign(N=COUNTS.sum(axis=1)), 0),
    "percentages, 100 and sizes": ((100 * SHARES).round(1).assign(Total=100, n=COUNTS.sum(axis=1)), 2e-4),
    "overall shares and sizes": (
        crosstab(margins=True, normalize="index").round(3).assign(n=crosstab(margins=True).All),
        2e-4,
    ),
    "column shares and sizes": (pd.concat([COUNTS / COUNTS.sum(), COUNTS.sum().to_frame("Base").T]), 0),
    "labels in a column": (crosstab(margins=True).reset_index(), 0),
    "nullable": (COUNTS.astype("Int64"), 0),
    "polars": (pl.from_pandas(crosstab(margins=True).reset_index()), 0),
    "lazy": (pl.from_pandas(COUNTS.reset_index()).lazy(), 0),
    "arrow": (pa.Table.from_pandas(COUNTS.reset_index()), 0),
}


@pytest.mark.parametrize("form", SAME)
def test_a_frame_gives_its_counts(form):
    frame, error = SAME[form]
    problem = Problem.from_joint(frame)
    joint = pd.DataFrame(np.asarray(problem.joint), problem.labels.x, problem.labels.y)
    np.testing.assert_allclose(joint.sort_index().sort_index(axis=1), TRUTH, atol=error + 1e-12)


def test_solve_leaves_out_margins_but_takes_a_plain_array_as_it_is():
    relevance = ibjax.evaluate(TRUTH, np.eye(4)).relevance
    assert ibjax.solve(crosstab(margins=True), 1.0).relevance == pytest.approx(relevance)
    assert Problem.from_joint(crosstab(margins=True).to_numpy()).shape == (5, 4)
    two_levels = pd.crosstab([SAMPLES.x, SAMPLES.x.str[0]], SAMPLES.y, margins=True)
    np.testing.assert_allclose(Problem.from_joint(two_levels).joint, TRUTH)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([[20, 25, 5], [2, 3, 45]], ["a", "b"], ["None", "Some", "All"]),
        pd.DataFrame([[30, 9, 4], [2, 8, 41]], ["a", "b"], ["None", "Partial", "Total"]),
        pd.DataFrame([[0.15, 0, 0.15], [0, 0.35, 0.35]], ["0", "1"], ["0", "1", "erased"]),
        pd.DataFrame([[0.225, 0.025], [0.025, 0.225], [0.25, 0.25]], ["a", "b", "either"], ["y", "n"]),
        pd.DataFrame([[1, 0], [0, 1], [1, 1]], ["a", "b", "c"], ["p", "q"]),
        pd.DataFrame(np.arange(12).reshape(4, 3), columns=["p", "q", "r"]),
        pd.DataFrame([[9, 4, 1], [3, 8, 6]], ["a", "b"], ["none", "<50%", "100%"]),
        SHARES,
    ],
)
def test_real_labels_are_kept(frame):
    np.testing.assert_allclose(Problem.from_joint(frame).joint, frame / frame.to_numpy().sum())


def test_seeded_tables_lose_their_margins_and_nothing_else():
    random = np.random.default_rng(0)
    for _ in range(200):
        shape = random.integers(2, 9, 2)
        table = random.multinomial(random.integers(200, 3000), random.dirichlet(np.ones(shape.prod())))
        frame = pd.DataFrame(table.reshape(shape)).rename(index="x{}".format, columns="y{}".format)
        assert Problem.from_joint(frame).shape == frame.shape
        name = random.choice(["All", "Total", "Hele"])
        frame[name] = frame.sum(axis=1)
        frame.loc[name] = frame.sum()
        for written in (frame, (frame / table.sum()).round(3), (100 * frame / table.sum()).round(1)):
            assert Problem.from_joint(written).shape == tuple(shape)


GRADES = COUNTS.reset_index(drop=True).assign(mark=[5, 6, 7, 8])[["mark", *COUNTS]]
OFF = crosstab(margins=True, margins_name="Total").iloc[:, :-1] + np.array([[0], [0], [0], [0], [9]])


@pytest.mark.parametrize(
    ("frame", "message", "remedy", "truth"),
    [
        (GRADES, r"set_index\('mark'\)", lambda frame: frame.set_index("mark"), TRUTH),
        (OFF, r"drop\(index=\['Total'\]\)", lambda frame: frame.drop(index=["Total"]), TRUTH),
        (
            crosstab(margins=True, normalize="index"),
            r"sizes of the rows are lost.*drop\(index=\['All'\]\)",
            lambda frame: frame.drop(index=["All"]),
            SHARES / 4,
        ),
        (
            SHARES.assign(trees=COUNTS.sum(axis=1)),
            "name it 'N'",
            lambda frame: frame.rename(columns={"trees": "N"}),
            TRUTH,
        ),
    ],
)
def test_an_ambiguous_frame_is_refused_with_remedies_that_work(frame, message, remedy, truth):
    with pytest.raises(ValueError, match=message):
        Problem.from_joint(frame)
    np.testing.assert_allclose(Problem.from_joint(remedy(frame)).joint, truth)
    assert Problem.from_joint(frame.to_numpy()).shape == frame.shape


def test_measurements_are_not_labels():
    x, y = pd.Series(np.random.default_rng(0).normal(size=100)), pd.Series([0, 1] * 50)
    for build in (Problem.from_samples, lambda x, y: Problem.from_joint(pd.crosstab(x, y))):
        with pytest.raises(ValueError, match=r"looks like measurements.*qcut.*astype\(str\)"):
            build(x, y)
        assert build(pd.qcut(x, 4), y).shape == (4, 2) and build(x.astype(str), y).shape == (100, 2)
    assert Problem.from_samples(x, y, sample_weight=np.full(100, 0.01)).shape == (100, 2)


@pytest.mark.parametrize("margins", [False, True])
def test_a_prior_and_a_channel_are_matched_by_label(margins):
    channel = pd.crosstab(SMALL.x, SMALL.y, normalize="index", margins=margins)
    with_unseen = SMALL.x.astype(pd.CategoricalDtype(["c", "b", "a"]))
    for prior in (SMALL.x.value_counts(), with_unseen.value_counts(), pl.Series(SMALL.x).value_counts()):
        problem = Problem.from_conditional(prior, channel)
        np.testing.assert_allclose(problem.joint, [[0.1, 0], [0.1, 0.8]])
        assert (problem.labels.x, problem.labels.y) == (("a", "b"), ("p", "q"))


def test_tasks_are_matched_by_label():
    problem = Problem.from_tasks([COUNTS, crosstab(margins=True).iloc[::-1, ::-1]])
    np.testing.assert_allclose(problem.joint, np.stack([TRUTH / 2] * 2, axis=-1))
    assert (problem.labels.x, problem.labels.y) == (tuple(COUNTS.index), tuple(COUNTS.columns))
    other = Problem.from_tasks([COUNTS, COUNTS.iloc[::-1].add_prefix("very ")])
    np.testing.assert_allclose(other.joint, problem.joint)
    y = pd.DataFrame({"s": ["p", "q"], "t": ["p", "p"]})
    weighed = Problem.from_samples([0, 1], y, task_weights=pd.Series({"t": 3, "s": 1}))
    np.testing.assert_allclose(weighed.joint.sum((0, 1)), [0.25, 0.75])


def test_samples_are_matched_by_their_index():
    shuffled = [CELLS.sample(frac=1, random_state=seed) for seed in range(3)]
    problem = Problem.from_samples(CELLS.x, shuffled[0].y, shuffled[1].y, shuffled[2].n)
    np.testing.assert_allclose(problem.joint, TRUTH[:, :, None] * np.eye(3))
    by_position = Problem.from_samples(
        shuffled[0].x, pl.Series(shuffled[0].y), None, shuffled[0].n.to_numpy()
    )
    np.testing.assert_allclose(by_position.joint, TRUTH)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Problem.from_conditional(pd.Series({"ash": 1, "elm": 1, "fir": 1, "yew": 1}), SHARES),
        lambda: Problem.from_tasks([COUNTS, COUNTS.rename(index={"oak": "yew"})]),
        lambda: Problem.from_samples(SMALL.x[1:], SMALL.y[:-1]),
        lambda: Problem.from_samples(pd.Series([1, 2, 3], [0, 0, 1]), pd.Series([1, 2, 3], [1, 0, 0])),
    ],
)
def test_labels_that_differ_are_refused(call):
    with pytest.raises(ValueError, match=r"labels of .* differ.*to_numpy"):
        call()


TWO_TASKS = {"s": [1, 2, None, 2], "t": [3, None, 3, 1]}


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame(TWO_TASKS, dtype="Int64"),
        pl.DataFrame(TWO_TASKS),
        pa.table(TWO_TASKS),
        pa.record_batch(TWO_TASKS),
        np.ma.masked_equal([[1, 3], [2, -9], [-9, 3], [2, 1]], -9),
    ],
)
def test_what_is_missing_in_any_frame_leaves_one_task(y):
    problem = Problem.from_samples(list("aabb"), y)
    expected = [[[1, 0], [1, 0], [0, 1]], [[0, 1], [1, 0], [0, 1]]]
    np.testing.assert_allclose(problem.joint, np.array(expected) / 6)
    assert repr(problem.labels.y) == "(1, 2, 3)"


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([2**53 + 1, None, 2**53], dtype="Int64"),
        pd.array([2**53 + 1, None, 2**53], dtype="Int64"),
        pl.Series([2**53 + 1, None, 2**53]),
        pa.chunked_array([[2**53 + 1, None, 2**53]]),
        pa.array([2**53 + 1, None, 2**53]),
        np.ma.masked_equal([2**53 + 1, 0, 2**53], 0),
    ],
)
def test_a_missing_integer_is_missing(column):
    problem = Problem.from_samples(list("aab"), column)
    assert problem.labels.y == (2**53, 2**53 + 1) and problem.joint.tolist() == [[0, 0.5], [0.5, 0]]
    with pytest.raises(ValueError, match=r"x\[1\] is missing"):
        Problem.from_samples(column, list("aab"))


def test_a_missing_count_is_named():
    for frame in (pd.DataFrame(TWO_TASKS, dtype="Int64"), pl.DataFrame(TWO_TASKS)):
        with pytest.raises(ValueError, match=r"table\[1, 1\] is NaN"):
            Problem.from_joint(frame)
