import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import ibjax
from ibjax import plot

BIT = [[45, 5], [5, 45]]


def test_encoders_are_drawn_under_the_curve_with_their_names():
    curve = ibjax.sweep(BIT, beta=[5, 1, 1.6, 2])
    found = ibjax.efficiency(BIT, {r"$\nonsense{$": [[1, 0], [0.5, 0.5]], 7: np.eye(2)}, curve=curve)
    ax = Figure().subplots()
    assert plot.efficiency(found, curve, ax=ax, label="mine") is ax
    line, points = (drawn.get_xydata() for drawn in ax.lines)
    np.testing.assert_array_equal(line, np.column_stack([curve.rate, curve.relevance])[[1, 2, 3, 0]])
    np.testing.assert_array_equal(points, np.column_stack([found.rate, found.relevance]))
    assert [text.get_text() for text in ax.texts] == [r"$\nonsense{$", "7"]
    ax.figure.savefig(io.BytesIO(), dpi=30)


def test_with_no_curve_the_optima_are_drawn_once():
    found, ax = ibjax.efficiency(BIT, [[1, 0], [0.5, 0.5]]), Figure().subplots()
    plot.efficiency(found, ax=plot.efficiency(found, ax=ax))
    assert len(ax.lines) == 3
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([found.rate - found.excess_rate, found.relevance])
    with pytest.raises(ValueError, match="result of efficiency"):
        plot.efficiency(found.optimum)
