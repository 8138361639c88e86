import io
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import ibjax
import ibjax.plot


def test_a_legend_label_may_start_with_an_underscore():
    ax = ibjax.plot.curve(ibjax.sweep(np.eye(2), [0.4, 1]), ax=Figure().subplots(), label="_mine")
    assert "_mine" in [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("label", ["a\uffff", "a\ufffe", "a\x01"])
def test_any_label_leaves_an_svg_valid(label):
    problem = ibjax.Problem.from_samples([label, "b"], ["p", "q"])
    ax = ibjax.plot.encoder(ibjax.solve(problem, 1.0), ax=Figure().subplots())
    ax.figure.savefig(picture := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(picture.getvalue()).tag.endswith("svg")
