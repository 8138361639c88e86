import jax
import numpy as np
import optax
import pytest

import ibjax
from tests.oracles import binary_entropy, rate_and_relevance, seeded

OPTIMIZER = optax.adam(optax.cosine_decay_schedule(0.05, 12_000))
TABLE = seeded(2)
X, Y, Z = (axis.ravel() for axis in np.indices(TABLE.shape))


def look_up(logits, x):
    return logits[x]


def train(**changes):
    options = {"encode": look_up, "parameters": np.zeros((4, 4)), "x": X, "y": Y, "z": Z, "lam": 0.85}
    options |= {"optimizer": OPTIMIZER, "steps": 12_000, "batch_size": 8, "sample_weight": TABLE.ravel()}
    return ibjax.train_encoder(**options | changes)


def test_free_logits_and_tiny_batches_reach_the_solvers_optimum():
    """A rate estimated inside each batch of eight would be biased far beyond this."""
    trained, best = train(), ibjax.solve(TABLE, 0.85)
    assert best.objective > 0.05
    assert best.objective - 2e-3 < trained.objective <= best.objective + 1e-9
    expected = rate_and_relevance(TABLE, jax.nn.softmax(trained.parameters))
    np.testing.assert_allclose([trained.rate, trained.relevance], expected, atol=1e-10)
    # The least loss is λ·H(Y|Z) − V.
    least = 0.85 * (best.risk + best.relevance) - best.objective
    assert trained.losses[-4000:].mean() == pytest.approx(float(least), abs=0.02)


def test_the_key_decides_the_draws_and_steps_is_exact():
    first, again, other = (train(steps=300, key=key) for key in (1, 1, 2))
    assert first.losses.shape == (300,)
    np.testing.assert_array_equal(first.parameters, again.parameters)
    assert not np.allclose(first.parameters, other.parameters)


def test_a_linear_float32_encoder_for_two_tasks_with_text_and_missing_labels():
    points = np.random.default_rng(0).choice([-1, 1], (400, 3)).astype(np.float32)
    y = np.where(points[:, :2] > 0, "yes", "no").astype(object)
    y[::2, 1] = None
    start = {"slopes": np.random.default_rng(1).normal(0, 0.3, (3, 8)).astype(np.float32)}

    def linear(parameters, x):
        return x["point"] @ parameters["slopes"]

    trained = ibjax.train_encoder(linear, start, {"point": points}, y, lam=0.9, optimizer=OPTIMIZER)
    assert trained.labels.y == ("no", "yes")
    assert trained.parameters["slopes"].dtype == np.float32
    # It keeps the two coordinates that the tasks ask for, and drops the third.
    np.testing.assert_allclose(trained.task_relevance, 1, atol=0.03)
    assert trained.rate == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X[1:]}, "lengths differ"),
        ({"x": (X, X[1:])}, "one row for each sample"),
        ({"x": ["a"] * 24}, "arrays of numbers"),
        ({"parameters": np.zeros((4, 4), int)}, "floats only"),
        ({"parameters": np.zeros(4)}, r"logits \[8, U\]"),
        ({"parameters": np.full((4, 4), np.nan)}, r"NaN or infinite logits for x\[0\]"),
        ({"optimizer": optax.adam}, "optax transformation"),
        ({"sample_weight": -TABLE.ravel()}, "negative"),
        ({"beta": 2}, "not both"),
        ({"steps": 0}, "steps"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        train(**changes)


def test_an_overflow_is_named():
    with pytest.raises(ValueError, match="smaller learning rate"):
        train(optimizer=optax.sgd(np.inf))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("tied", "bins"), [(0.8, 4), (0.95, 2)])
def test_a_target_tied_at_either_end_keeps_its_information(sign, tied, bins):
    x = (np.arange(400) >= 400 * tied).astype(int)
    y = sign * np.where(x, np.linspace(0, 0.9, 400), 1.0)
    trained = train(x=x, y=y, z=None, sample_weight=None, y_bins=bins, steps=1500, batch_size=8, lam=0.99)
    assert trained.relevance == pytest.approx(binary_entropy(tied), abs=0.02)
    assert len(trained.labels.y) == bins and trained.y_edges.shape == (bins - 1,)
