"""Members and clusters by name, and results as tables in a notebook."""

import pickle
from dataclasses import replace
from xml.etree import ElementTree

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import ibjax
from ibjax.comparison.result import Comparison

SCRIPT = "<script>$5 & $10</script>"
TABLE = pd.DataFrame([[9, 1], [2, 8], [0, 0], [14, 6]], ["a", SCRIPT, "unseen", "d"], ["<b>", "no"])
TALL = np.random.default_rng(0).integers(1, 9, (80, 2))


def test_members_and_clusters_are_the_counts_of_the_table():
    found = ibjax.quantize(TABLE, 2)
    members, clusters = found.members(), found.clusters()
    assert members.mass.to_dict() == pytest.approx({"a": 0.25, SCRIPT: 0.25, "unseen": 0, "d": 0.5})
    assert members.cluster[["a", SCRIPT, "d"]].tolist() == [0, 1, 0]
    assert clusters.members.tolist() == [["d", "a"], [SCRIPT]]
    assert clusters.prediction.tolist() == ["<b>", "no"]
    np.testing.assert_allclose(clusters[["mass", "probability"]], [[0.75, 23 / 30], [0.25, 0.8]])
    assert found.clusters(top=1).members[0] == ["d"]


def test_each_task_and_side_has_its_prediction():
    number = np.arange(16).repeat(40)
    x, z = pd.DataFrame({"low": number % 2, "high": number // 2 % 2}), np.where(number < 8, "am", "pm")
    y = pd.DataFrame({"same": x.low, "flips": x.high ^ (z == "pm")})
    found = ibjax.solve(ibjax.Problem.from_samples(x, y, z), 1.0)
    assert found.members().index.names == ["low", "high"]
    row = found.clusters().loc[found.members().cluster[1, 0]]
    assert row.members == [(1, 0)]
    assert row[["prediction_same / pm", "prediction_flips / am", "prediction_flips / pm"]].tolist() == [
        1,
        0,
        1,
    ]


def test_a_cluster_that_is_no_inputs_likeliest_lists_those_with_a_chance():
    found = replace(ibjax.solve([[45, 5], [5, 45]], 0.9), _encoder=np.array([[0.9, 0.1], [0.6, 0.4]]))
    assert found.clusters().members.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("table", [TALL[:5], TALL, csr_array(TALL)], ids=["stored", "lazy", "sparse"])
def test_the_masses_survive_every_way_to_a_solution(table, tmp_path):
    curve = ibjax.sweep(table, [0.6, 0.99], n_clusters=3)
    ibjax.save(tmp_path / "curve.npz", curve)
    rates = ibjax.solve_at_rate(table, [0, 0.2], n_clusters=3, tol=1e-3)
    for copy in (curve, ibjax.load(tmp_path / "curve.npz"), pickle.loads(pickle.dumps(curve)), rates):
        np.testing.assert_allclose(copy[1].members().mass, table.sum(1) / table.sum())


def test_a_batch_of_tables_keeps_each_ones_masses_and_saves_none(tmp_path):
    tables = np.stack([TALL[:3], TALL[3:6]])
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *(ibjax.solve(own, 1.0) for own in tables))
    np.testing.assert_allclose(batch[1].members().mass, tables[1].sum(1) / tables[1].sum())
    ibjax.save(tmp_path / "batch.npz", batch)
    loaded = ibjax.load(tmp_path / "batch.npz")[1]
    assert loaded.members().mass.isna().all() and len(loaded.clusters()) == loaded.n_active
    with pytest.raises(ValueError, match="index it first"):
        batch.clusters()


def cells(result):
    page = ElementTree.fromstring(result._repr_html_())
    assert "mathjax_ignore" in page.get("class")
    assert {element.tag for element in page.iter()} <= {
        "div",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    return [element.text for element in page.iter() if element.tag in ("th", "td")]


def test_a_notebook_shows_short_tables_in_which_labels_stay_text():
    found = ibjax.quantize(TABLE, 2)
    assert {SCRIPT, "<b>", "d, a", "0.75", "SUCCESS"} <= set(cells(found))
    assert len(cells(found[None][np.zeros(1000, int)])) < 400
    assert "0.25" in cells(ibjax.Estimate(*np.full((7, 1), 0.25), level=0.9))
    ones = [np.ones((1,) * rank) for rank in (4, 4, 3, 3, 2, 1)]
    assert SCRIPT in cells(Comparison((SCRIPT,), np.ones(1), np.ones(1), 0.1, *ones))
    assert SCRIPT in cells(ibjax.efficiency([[9, 1], [1, 9]], {SCRIPT: np.eye(2)}))


def test_a_gaussian_curve_is_a_frame():
    found = ibjax.gaussian([[1, 0.9], [0.9, 1]], [0], [1], beta=[1.1, 5])
    frame = found.to_frame()
    assert frame.n_active.tolist() == [0, 1] and "2.046" in cells(found)
    np.testing.assert_allclose(frame.rate, [0, np.log2(4 * 0.81 / 0.19) / 2])
