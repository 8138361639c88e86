"""`train_encoder` on continuous targets, judged on samples that it was not fitted to."""

import pickle

import jax
import numpy as np
import optax
import pytest

import ibjax

ADAM = optax.adam(0.05)
START = tuple(np.random.default_rng(0).normal(size=shape) for shape in ((1, 16), (16,), (16, 8)))


def network(parameters, x):
    return jax.nn.tanh(x @ parameters[0] + parameters[1]) @ parameters[2]


def drawn(correlation, n_samples, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, n_samples))
    return x[:, None], correlation * x + np.sqrt(1 - correlation**2) * noise


def trained(samples, **options):
    return ibjax.train_encoder(network, START, *samples, optimizer=ADAM, steps=800, **options)


def test_noise_is_refused_as_labels_and_keeps_nothing_once_binned():
    with pytest.raises(ValueError, match=r"measurements.*y_bins"):
        trained(drawn(0, 500, 0), lam=0.99)
    found = trained(drawn(0, 500, 0), lam=0.99, y_bins=8, validation=drawn(0, 500, 1))
    assert found.held_out_relevance < 0.01 and found.relevance < 0.05


def test_held_out_points_lie_just_under_the_exact_curve():
    train, new, steps = drawn(0.8, 10_000, 0), drawn(0.8, 10_000, 1), []
    found = trained(train, beta=4, y_bins=24, validation=new, progress=lambda *report: steps.append(report))
    exact = -np.log2(1 - 0.64 * (1 - 4 ** -float(found.held_out_rate))) / 2
    assert found.held_out_rate > 1 and -0.02 < exact - found.held_out_relevance < 0.04
    assert steps[-1] == (800, 800)
    risk = ibjax.held_out_risk(found, train, new).risk[0]
    assert risk == pytest.approx(np.log2(24) - float(found.held_out_relevance), abs=1e-3)
    assert pickle.loads(pickle.dumps(found)).held_out_relevance == found.held_out_relevance
    with pytest.raises(ValueError, match="not fitted to train"):
        ibjax.held_out_risk(found, new, train)
