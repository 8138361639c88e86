"""A solution and an estimate that commit 12ce121 saved load, and answer as they did there."""

import json
from pathlib import Path

import numpy as np
import pytest

import ibjax
from ibjax.cli import main

RELEASED = Path(__file__).with_name("released")


def test_a_released_solution_has_its_figures_and_labels():
    curve = ibjax.load(RELEASED / "solution.npz")
    np.testing.assert_array_equal(curve.rate, [0.6217566656096731, 1.9965884680615629])
    np.testing.assert_array_equal(curve.relevance, [0.1044807198437111, 0.17323621947246104])
    assert curve.labels.x[1:3] == (("[-inf, 172.5)", "oak"), ("[172.5, inf)", "fir"))
    assert (curve.labels.z, curve.labels.x_names) == (("east", "west"), ("cm", "tree"))


def test_a_released_solution_bins_and_encodes_new_rows(tmp_path, capsys):
    (new := tmp_path / "new.csv").write_text("cm,tree,site\n150,oak,east\n199,fir,west\n")
    assert main(["encode", str(RELEASED / "solution.npz"), str(new), "--format", "json", "--point", "0"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["cluster"], row["prediction"]) for row in rows] == [(0, "kept"), (1, "kept")]
    chances = [row[name] for row in rows for name in ("cluster_probability", "prediction_probability")]
    assert chances == pytest.approx([0.92537448575553, 0.55735863629299, 0.65295149199295, 0.54063723041274])


def test_a_released_estimate_has_its_figures():
    found = ibjax.load(RELEASED / "estimate.npz")
    assert found.level == 0.9
    assert found.to_frame().to_dict("list") == {
        "rate": [0.5, 1.0],
        "relevance": [0.29678175089240416, 0.5243508361825862],
        "low": [0.2152333406110755, 0.3687180810746834],
        "high": [0.37833016117373286, 0.6799835912904889],
        "fitted": [0.3026841347304705, 0.5310044064107186],
        "held_out": [0.2960724263056085, 0.5187911850599012],
        "chance": [0.001170793348519996, 0.0019253417281908103],
    }
