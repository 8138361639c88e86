from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ibjax

NAMES = [f"a label that is long enough to have been cut before, number {row}" for row in range(100)]
TABLE = pd.DataFrame(np.random.default_rng(0).integers(1, 50, (100, 2)), NAMES, ["stay", "leave"])


def test_a_new_figure_shows_a_hundred_labels_whole_and_apart():
    ax = ibjax.plot.encoder(ibjax.quantize(TABLE, 3))
    ax.figure.draw_without_rendering()
    plt.close(ax.figure)
    assert sorted(text.get_text() for text in ax.get_yticklabels()) == sorted(NAMES)
    boxes = [text.get_window_extent() for text in ax.get_yticklabels()]
    assert all(upper.y0 >= lower.y1 for upper, lower in pairwise(boxes))
    for box in boxes + [text.get_window_extent() for text in ax.texts]:
        assert box.x0 >= 0 and box.x1 <= ax.figure.bbox.x1


def test_each_cluster_has_its_mass_and_prediction_beside_its_members():
    figure = Figure(figsize=(5, 4))
    table = pd.DataFrame([[9, 1], [2, 8], [14, 6]], list("abc"), ["stay", "leave"])
    ax = ibjax.plot.encoder(ibjax.quantize(table, 2), ax=figure.subplots())
    assert [text.get_text() for text in ax.get_yticklabels()] == ["c", "a", "b"]
    notes = {text.xy[1]: text.get_text() for text in ax.texts}
    assert notes == {
        0.5: "cluster 0 (75.0%) predicts stay (77%)",
        2: "cluster 1 (25.0%) predicts leave (80%)",
    }
    assert figure.get_size_inches().tolist() == [5, 4]


def test_a_merge_tree_joins_its_labels_at_the_relevance_lost():
    tree = ibjax.merge_tree(pd.DataFrame([[9, 1], [2, 8], [7, 3]], ["a", "$b_$", "c"], ["p", "q"]))
    ax = ibjax.plot.merge_tree(tree, ax=Figure().subplots())
    names = [text.get_text() for text in ax.get_yticklabels()]
    lost, heights = min((line.get_data() for line in ax.lines), key=lambda data: data[0].max())
    assert {names[round(height)] for height in heights} == {"a", "c"}
    assert lost.max() == tree.linkage[0, 2]


def test_curves_differ_in_more_than_colour():
    curve, ax = ibjax.sweep([[45, 5], [5, 45]], beta=[1, 5]), Figure().subplots()
    for name in "abc":
        ibjax.plot.curve(curve, ax=ax, label=name)
    assert len({line.get_linestyle() for line in ax.lines if line.get_label() in tuple("abc")}) == 3
