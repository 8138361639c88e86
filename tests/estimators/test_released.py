"""Estimators pickled at commit 1e976d7 load, and answer as they did there."""

import pickle
from pathlib import Path

import numpy as np
import pytest

ROWS = np.arange(24)
PAIRS = np.column_stack([ROWS % 2, ROWS % 4])
COUNTS = (ROWS[:, None] * 7 + np.arange(8) * 5) % 3 + 4 * (np.arange(8) // 2 == PAIRS[:, 1:])
COLUMNS = np.column_stack([np.array(list("abcd"))[(ROWS + ROWS // 20) % 4], np.array(list("xyz"))[ROWS % 3]])


def answers(estimator):
    inputs = COLUMNS if type(estimator).__name__ == "MultiTaskClassifier" else COUNTS
    methods = [name for name in ("predict", "predict_proba", "transform") if hasattr(estimator, name)]
    return {name: flat(getattr(estimator, name)(inputs)) for name in methods}


def flat(nested):
    return np.concatenate([flat(part) for part in nested]) if np.iterable(nested) else np.array([nested])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "name", ["FeatureClusterer", "HierarchicalClassifier", "MultiTaskClassifier", "BottleneckClustering"]
)
def test_a_released_pickle_answers_as_before(name):
    saved = pickle.loads((Path(__file__).with_name("released") / f"{name}.pickle").read_bytes())
    found = answers(saved["estimator"])
    assert saved["answers"]
    for method, before in saved["answers"].items():
        np.testing.assert_allclose(found[method], before, rtol=1e-12)
