"""A trained encoder on new inputs, with the default optimiser."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ibjax

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.choice([-1.0, 1.0], (400, 2)), columns=["a", "b"])
Z = pd.Series(RANDOM.choice(["plain", "flipped"], 400))
Y = pd.DataFrame({"first": X.a > 0, "second": (X.b > 0) ^ (Z == "flipped")}).map(["no", "yes"].__getitem__)


@pytest.fixture(scope="module")
def trained():
    return ibjax.train_encoder(lambda slopes, x: x @ slopes, RANDOM.normal(size=(2, 4)), X, Y, Z, lam=0.95)


def test_it_predicts_each_task_given_the_side_information(trained):
    # Columns and rows are matched by label.
    np.testing.assert_array_equal(trained.predict(X[["b", "a"]], Z[::-1]), Y)
    odds = np.exp(X.to_numpy()[:3] @ np.asarray(trained.parameters))
    np.testing.assert_allclose(trained.encode(X[:3]), odds / odds.sum(1, keepdims=True))
    decoder = trained.decoder[:, trained.labels.z.index(("second", "plain"))]
    np.testing.assert_allclose(
        trained.predict_proba(X[:3], ["plain"] * 3)[:, 1], trained.encode(X[:3]) @ decoder
    )


def test_what_it_cannot_predict_is_named(trained):
    for call, message in [
        (lambda: trained.predict(X), "with z, so give it"),
        (lambda: trained.predict(X[:2], ["plain", "other"]), r"z\[1\] was not seen"),
        (lambda: trained.predict(X[:2], ["plain"]), "lengths differ"),
        (lambda: trained.encode(X.rename(columns={"a": "c"})), "only x has 'c'"),
        (lambda: pickle.loads(pickle.dumps(trained)).encode(X), "pickle"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
