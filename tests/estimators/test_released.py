"""Estimators that a release pickled load, and answer as they did there.

Each file is named for the release's commit, and holds {"estimator": ..., "answers": answers(estimator)}.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ibjax.estimators

ROWS = np.arange(24)
PAIRS = np.column_stack([ROWS % 2, ROWS % 4])
COUNTS = (ROWS[:, None] * 7 + np.arange(8) * 5) % 3 + 4 * (np.arange(8) // 2 == PAIRS[:, 1:])
COLUMNS = np.column_stack([np.array(list("abcd"))[(ROWS + ROWS // 20) % 4], np.array(list("xyz"))[ROWS % 3]])
# The later pickles were fitted on the first 20 rows, with `kind` and `flag` as a group.
FRAME = pd.DataFrame(
    {
        "letter": np.where(ROWS % 11 == 5, None, np.where(ROWS == 22, "new", COLUMNS[:, 0])),
        "size": np.where(ROWS == 7, np.nan, ROWS % 4 + ROWS / 32),
        "kind": pd.Categorical(COLUMNS[:, 1]),
        "flag": ROWS % 2 == 0,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS % 4, "D"),
    }
)
ATTRIBUTES = {
    "FeatureClusterer": "encoder_ labels_ lam_ smoothing_ rate_ relevance_",
    "HierarchicalClassifier": "classes_ parent_clusterer_ child_clusterer_",
    "BottleneckClustering": "labels_ cluster_centers_ cluster_weights_ relevance_ n_steps_",
    "BottleneckEncoder": "classes_ groups_ categories_ encodings_",
    "MultiTaskClassifier": "classes_ n_clusters_ lam_ smoothing_ cv_results_ groups_ categories_ encoders_ "
    "rates_ relevances_",
}


def answers(estimator):
    """From every method and documented attribute."""
    kind = type(estimator).__name__
    is_categorical = kind in ("MultiTaskClassifier", "BottleneckEncoder")
    inputs = FRAME if hasattr(estimator, "feature_names_in_") else COLUMNS if is_categorical else COUNTS
    calls = dict.fromkeys(("predict", "predict_proba", "transform"), (inputs,))
    calls |= {"score": (inputs, PAIRS), "get_feature_names_out": (), "top_features": ()}
    found = {name: getattr(estimator, name)(*own) for name, own in calls.items() if hasattr(estimator, name)}
    if "predict_proba" in found:
        found["neg_log_loss"] = ibjax.estimators.neg_log_loss(estimator, inputs, PAIRS)
    attributes = (name for name in ATTRIBUTES[kind].split() if hasattr(estimator, name))
    found |= {name: getattr(estimator, name) for name in attributes}
    return {name: flat(value) for name, value in (found | {"parameters": estimator.get_params()}).items()}


def flat(nested):
    if hasattr(nested, "get_params"):
        return flat(answers(nested))
    if isinstance(nested, dict):
        return flat(sorted(nested.items()))
    if np.iterable(nested) and not isinstance(nested, str):
        return [leaf for part in nested for leaf in flat(part)]
    return [nested.item() if isinstance(nested, np.number | np.bool_ | np.str_) else nested]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("released").glob("*.pickle")), ids=lambda path: path.stem
)
def test_a_released_pickle_answers_as_before(path):
    saved = pickle.loads(path.read_bytes())
    # Saving it again must lose nothing either.
    for estimator in saved["estimator"], pickle.loads(pickle.dumps(saved["estimator"])):
        found = answers(estimator)
        assert saved["answers"] and repr(estimator)
        for name, before in saved["answers"].items():
            close = [pytest.approx(leaf, rel=1e-12) if type(leaf) is float else leaf for leaf in flat(before)]
            assert found[name] == close, name
