import dataclasses
import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import ibjax
from ibjax import plot

BIT = [[45, 5], [5, 45]]


@pytest.fixture(scope="module")
def curve():
    problem = ibjax.Problem.from_joint(BIT).with_labels(
        ibjax.Labels(x=(r"$\nonsense{$", "b\nc"), x_names=("$_$",))
    )
    return ibjax.sweep(problem, beta=[5, 1, np.inf, 2])


@pytest.fixture
def ax():
    """Axes that are rendered afterwards, which fails if a label is read as mathematics."""
    ax = Figure().subplots()
    yield ax
    ax.figure.savefig(io.BytesIO(), dpi=30)


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_curve_draws_points_in_order_with_bounds_transitions_and_failures(curve, ax):
    failed = dataclasses.replace(curve, converged=np.array([False, True, True, True]))
    assert plot.curve(failed, BIT, ax=ax, label="$_$") is ax
    drawn, points = lines(ax), np.column_stack([curve.rate, curve.relevance])
    np.testing.assert_array_equal(drawn["$_$"], points[[1, 3, 0, 2]])
    np.testing.assert_array_equal(drawn["number of clusters changes"], points[[3]])
    np.testing.assert_array_equal(drawn["not converged"], points[[0]])
    np.testing.assert_allclose(drawn["I(X;Y) = 0.531"][:, 1], 1 + 0.1 * np.log2(0.1) + 0.9 * np.log2(0.9))


def test_two_curves_share_their_bounds(curve, ax):
    plot.curve(curve, BIT, ax=ax, label="one")
    plot.curve(curve[0], BIT, ax=ax, label="two")
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert len(names) == len(set(names)) and {"one", "two"} < set(names)


def test_encoder_rows_stay_with_their_labels(curve, ax):
    skewed = dataclasses.replace(curve[3], _encoder=np.array([[0.2, 0.8], [0.7, 0.3]]))
    plot.encoder(skewed, ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"b\nc", r"$\nonsense{$"]
    np.testing.assert_array_equal(ax.images[0].get_array(), [[0.7, 0.3], [0.2, 0.8]])


def test_splitting_branches_from_the_middle_to_the_rows(curve, ax):
    segments = np.array(plot.splitting(curve, ax=ax).collections[0].get_segments())
    assert len(segments) == 6
    np.testing.assert_allclose(segments[:2, 0], [[0, 0.5], [0, 0.5]])
    np.testing.assert_allclose(sorted(segments[-2:, 1, 1]), [0, 1])


def test_convergence_shows_the_shortfall_at_each_step(curve, ax):
    final = float(curve.objective[3])
    history = final - np.array([1e-1, 1e-3, 1e-5, 1e-5])
    plot.convergence(dataclasses.replace(curve[3], history=history, steps=np.array(3)), ax=ax, label="run")
    np.testing.assert_allclose(lines(ax)["run"], [[1, 1e-1], [2, 1e-3], [3, 1e-5]])


def test_held_out_marks_the_best_rate(curve, ax):
    plot.held_out(curve, [0.9, 1.0, np.inf, 0.8], ax=ax)
    np.testing.assert_array_equal(lines(ax)["held out"][:, 1], [1.0, 0.8, 0.9, np.inf])
    assert lines(ax)["best rate, 0.696 bits"][0, 0] == curve.rate[3]


def test_the_wrong_input_names_the_cause(curve, ax):
    for draw, message in [
        (lambda: plot.encoder(curve, ax=ax), "index it first"),
        (lambda: plot.splitting(curve[0], ax=ax), "two or more"),
        (lambda: plot.convergence(curve, ax=ax), "history=n"),
        (lambda: plot.held_out(curve, [1.0], ax=ax), "each of the 4 points"),
        (lambda: plot.curve(BIT, ax=ax), "result of sweep"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
