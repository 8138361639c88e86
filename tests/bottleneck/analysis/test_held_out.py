"""The held-out risk, against a sum over samples."""

import jax
import numpy as np
import pytest
from scipy import sparse

import ibjax
from ibjax import Labels, Problem, held_out_risk
from tests.oracles import seeded

LAMS = [0.5, 0.8, 0.95, 1.0]


def counts(seed, n=60):
    return np.random.default_rng(seed).multinomial(n, seeded(0, (8, 3, 2)).ravel()).reshape(8, 3, 2)


def by_hand(encoder, train, held_out, smoothing):
    total, prior_of_u = 0, train.sum((1, 2)) @ encoder / train.sum()
    for x, y, z in np.argwhere(held_out):
        n_labels = np.count_nonzero((train + held_out)[..., z].sum(0))
        prior = (train[:, y, z].sum() + 1 / n_labels) / (train[..., z].sum() + 1)
        decoder = (train[:, y, z] @ encoder + smoothing * prior) / (
            train[..., z].sum(1) @ encoder + smoothing
        )
        total -= held_out[x, y, z] * (encoder[x] if train[x].any() else prior_of_u) @ np.log2(decoder)
    return total / held_out.sum()


@pytest.mark.parametrize("smoothing", [0.1, 1, 5])
@pytest.mark.parametrize("unseen", [np.s_[:0], np.s_[:3], np.s_[:, 1], np.s_[:, :, 1]], ids=["none", *"xyz"])
def test_it_is_the_mean_loss_of_the_smoothed_decoder(unseen, smoothing):
    train, held_out = counts(1), counts(2, 500)
    train[unseen] = 0
    curve = ibjax.sweep(train, LAMS)
    found = held_out_risk(curve, train, held_out, smoothing=smoothing)
    expected = [by_hand(encoder, train, held_out, smoothing) for encoder in np.asarray(curve.encoder)]
    np.testing.assert_allclose(found.risk, expected, atol=1e-10)
    np.testing.assert_allclose(found.task_risk @ held_out.sum((0, 1)) / 500, expected, atol=1e-10)
    assert found.risk[found.best] == pytest.approx(min(expected))
    assert found.best_rate == curve.rate[found.best]


def test_on_the_training_samples_it_tends_to_the_training_risk():
    train = counts(1, 10**9)
    curve = ibjax.sweep(train, LAMS)
    np.testing.assert_allclose(held_out_risk(curve, train, train).task_risk, curve.task_risk, atol=1e-6)


def test_labels_are_matched_whatever_their_order_and_new_ones_are_unseen():
    train, held_out = counts(1), counts(2, 500)
    train[0] = train[:, 2] = 0
    fitted = Problem.from_joint(train).with_labels(Labels("abcdefgh", "ABC", "st"))
    turned = Problem.from_joint(held_out[::-1, ::-1, ::-1]).with_labels(Labels("hgfedcb?", "!BA", "ts"))
    curve = ibjax.sweep(fitted, LAMS)
    expected = held_out_risk(curve, train, held_out)
    for n_samples in train.sum(), train.sum((0, 1)):
        found = held_out_risk(curve, fitted, turned, n_samples=n_samples)
        np.testing.assert_allclose(found.task_risk[:, ::-1], expected.task_risk)


def test_sparse_tables_and_a_single_solution():
    train, held_out = np.array([[7, 3], [1, 9]]), np.array([[2, 0], [1, 3]])
    point = ibjax.solve(train, 0.9)
    found = held_out_risk(point, sparse.csr_array(train), sparse.coo_matrix(held_out))
    expected = by_hand(np.asarray(point.encoder), train[..., None], held_out[..., None], 1)
    assert found.risk.tolist() == [pytest.approx(expected)]


def test_of_equal_risks_the_least_rate_wins_and_failed_points_lose():
    train = counts(1)
    curve = jax.device_get(ibjax.sweep(train, [0.9, 0.9, 0.9]))
    encoder = np.array(curve.encoder)
    encoder[0] = np.nan
    altered = type(curve)(**vars(curve) | {"rate": np.array([0.0, 2, 1]), "_encoder": encoder[[0, 1, 1]]})
    found = held_out_risk(altered, train, counts(2))
    assert np.isnan(found.risk[0]) and (found.best, found.best_rate) == (2, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": counts(1) / 60}, "give n_samples"),
        ({"train": np.eye(8)[:, :3, None] * [1, 0] * (np.arange(8) == 0)[:, None, None]}, "give n_samples"),
        ({"train": Problem.from_joint(counts(1))}, "give n_samples"),
        ({"train": counts(3)}, "not fitted to train"),
        ({"train": counts(2), "held_out": counts(1)}, "not fitted to train"),
        ({"held_out": counts(2)[:7]}, "no labels to match"),
        ({"held_out": counts(2).sum(2)}, "no labels to match"),
        ({"n_samples": 0}, "some samples"),
        ({"n_samples": [1, 2, 3]}, "3 values"),
        ({"smoothing": 0}, "smoothing must be"),
        ({"solutions": np.eye(8)}, "one solve or sweep"),
    ],
)
def test_bad_input(change, message):
    arguments = {"solutions": ibjax.sweep(counts(1), LAMS), "train": counts(1), "held_out": counts(2)}
    with pytest.raises(ValueError, match=message):
        held_out_risk(**arguments | change)
