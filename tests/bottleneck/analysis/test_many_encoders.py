import jax
import numpy as np
import pandas as pd
import pytest
from jax.test_util import check_grads

import ibjax
from tests.oracles import entropy, rate_and_relevance

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TABLE = np.random.default_rng(0).dirichlet(np.full(24, 0.3)).reshape(6, 4)
P_X, ROWS = TABLE.sum(1), list("fedcba")
FRAME = pd.DataFrame(TABLE, ROWS)
COUNTS = pd.DataFrame([[9, 1], [7, 0], [2, 5], [0, 3], [4, 4], [1, 8]], ROWS, ["ka", "mo"])
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0).to_numpy()


def random_encoder(seed, width, concentration=0.3):
    return np.random.default_rng(seed).dirichlet(np.full(width, concentration), len(TABLE))


def direct_gnid(p_x, first, second):
    def shared(one, other):
        joint = np.einsum("x,xw,xv->wv", p_x, one, other)
        return entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint)

    return 1 - shared(first, second) / max(shared(first, first), shared(second, second))


@pytest.fixture(scope="module")
def curve():
    return ibjax.sweep(FRAME, beta=np.geomspace(30, 1, 60))


@pytest.mark.parametrize("seed", range(6))
def test_gnid_follows_its_definition_and_ignores_the_words_names(seed):
    first, second = random_encoder(seed, 3, 0.1 * 4**seed), random_encoder(seed + 10, 5, 0.1 * 4**seed)
    assert ibjax.gnid(7 * P_X, first, second) == pytest.approx(direct_gnid(P_X, first, second), abs=1e-9)
    assert ibjax.gnid(P_X, second, np.pad(second, [(0, 0), (0, 1)])[:, [3, 5, 0, 4, 2, 1]]) == 0


def test_gnid_of_encoders_that_say_little_or_nothing():
    constant, hard = np.tile([0.3, 0.7], (6, 1)), np.eye(2)[[0, 1] * 3]
    assert ibjax.gnid(P_X, constant, np.ones((6, 1))) == 0
    assert ibjax.gnid(P_X, constant, hard) == pytest.approx(1)
    # Information goes with the square of a weak link, so halving one leaves a quarter.
    weak, weaker = (np.float32(0.5 + step * (2 * hard - 1)) for step in (2**-7, 2**-8))
    assert jax.jit(ibjax.gnid)(np.float32(P_X), weak, weaker) == pytest.approx(0.75, abs=1e-4)


def test_gnid_under_transformations():
    def of_logits(*logits):
        return ibjax.gnid(*(jax.nn.softmax(own) for own in logits))

    first, second, hard = random_encoder(0, 3, 1), random_encoder(1, 4, 1), np.eye(4)[[0, 0, 1, 1, 2, 2]]
    check_grads(jax.jit(of_logits), tuple(map(np.log, (P_X, first, second))), 1, eps=1e-5)
    slopes = jax.jit(jax.grad(ibjax.gnid, (0, 1, 2)))(P_X, hard, hard[::-1])
    assert all(np.isfinite(slope).all() for slope in slopes)
    lanes = jax.jit(jax.vmap(ibjax.gnid, (None, 0, None)))(P_X, np.stack([first, 2 * first]), second)
    np.testing.assert_allclose(lanes, [direct_gnid(P_X, first, second), np.nan], atol=1e-12)


def test_gnid_matches_labels():
    assert ibjax.gnid(pd.Series(P_X, ROWS), SHARES, COUNTS[::-1]) == 0
    assert ibjax.gnid(P_X, COUNTS, COUNTS[::-1]) == 0
    with pytest.raises(ValueError, match="other needs one row for each of the 6 x"):
        ibjax.gnid(P_X, SHARES, SHARES[1:])


def test_a_mapping_agrees_with_numpy_on_the_same_curve(curve):
    encoders = {("seed", width): random_encoder(width, width) for width in (5, 2, 3, 9)}
    found = ibjax.efficiency(TABLE, encoders, curve=curve)
    frame, beta = found.to_frame(), np.asarray(curve.beta)
    assert list(frame.index) == list(encoders) and frame.converged.all()
    for at, (name, encoder) in enumerate(encoders.items()):
        rate, relevance = rate_and_relevance(TABLE, encoder)
        excess = rate - beta * relevance - np.asarray(curve.rate - beta * curve.relevance)
        best = int(excess.argmin())
        expected = beta[best], excess[best] / beta[best], direct_gnid(P_X, encoder, curve.encoder[best])
        np.testing.assert_allclose(
            frame.loc[name, ["beta", "inefficiency", "gnid"]].astype(float), expected, atol=1e-9, rtol=0
        )
        np.testing.assert_array_equal(found.optimum[at].encoder, curve.encoder[best])


@pytest.mark.parametrize("beta", [[9, 12, 20], [1, 1.1, 1.2], [0.5], [np.inf], [9]])
@pytest.mark.parametrize("n_clusters", [None, 2])
def test_a_curve_that_stops_short_gives_the_whole_curves_answer(beta, n_clusters):
    table, encoders = TABLE[:3], {"low": random_encoder(1, 3)[:3], "high": SHARES[1:4]}
    short = ibjax.sweep(table, beta=beta, n_clusters=n_clusters, history=2)
    found = ibjax.efficiency(table, encoders, curve=short)
    whole = ibjax.efficiency(table, encoders, n_clusters=n_clusters)
    pd.testing.assert_frame_equal(found.to_frame(), whole.to_frame(), atol=1e-6)
    np.testing.assert_allclose(found.optimum.relevance, found.relevance, atol=1e-6)


def test_only_the_encoders_past_the_end_leave_the_grid(curve):
    short = curve[:30]
    inside = short[20].encoder
    found = ibjax.efficiency(TABLE, {"inside": inside, "outside": SHARES}, curve=short)
    assert found.beta[0] == short.beta[20] and found.beta[1] < short.beta.min()
    np.testing.assert_array_equal(found.optimum.beta, found.beta)
    assert found.inefficiency[1] == pytest.approx(ibjax.efficiency(TABLE, SHARES).inefficiency, abs=1e-8)


def test_a_coarse_grid_is_warned_of():
    with pytest.warns(UserWarning, match="too few points"):
        ibjax.efficiency(TABLE, random_encoder(5, 5), curve=ibjax.sweep(TABLE, beta=[1, np.inf]))


def test_counts_are_matched_by_label(curve):
    forms = {
        "shares": SHARES,
        "integers": COUNTS.to_numpy(),
        "shuffled": COUNTS.sort_index(),
        "holes": COUNTS.where(COUNTS > 0)[::-1],
        "percent": 100 * pd.DataFrame(SHARES, ROWS),
    }
    frame = ibjax.efficiency(FRAME, forms, curve=curve).to_frame().astype(float)
    np.testing.assert_allclose(frame, frame.loc[["shares"] * len(forms)], atol=1e-12)


@pytest.mark.parametrize(
    ("problem", "encoder", "named"),
    [
        (FRAME, COUNTS.drop("d")[::-1], "'d'"),
        (FRAME, COUNTS.drop("d").reindex(ROWS), "'d'"),
        (TABLE, SHARES * (np.arange(6) != 2)[:, None], "2"),
        (TABLE, COUNTS.reset_index(drop=True).drop(2), "2"),
    ],
)
def test_a_row_with_no_answers_is_named_and_says_nothing(curve, problem, encoder, named):
    filled, answered = SHARES.copy(), np.arange(6) != 2
    filled[2] = np.average(SHARES[answered], 0, P_X[answered])
    with pytest.warns(
        UserWarning, match=rf"encoder\['mine'\] has no answers for 1 of 6 .*: {named}\."
    ) as seen:
        found = ibjax.efficiency(problem, {"mine": encoder}, curve=curve)
    assert seen[0].filename == __file__
    assert (found.rate[0], found.relevance[0]) == pytest.approx(rate_and_relevance(TABLE, filled))


@pytest.mark.parametrize(
    ("problem", "encoder", "message"),
    [
        (FRAME, {}, "empty mapping"),
        (
            FRAME,
            {"mine": COUNTS.rename({"a": "A"})},
            r"encoder\['mine'\] has rows whose labels no x has: 'A'",
        ),
        (FRAME, COUNTS.T, "labels no x has: 'ka', 'mo'"),
        (FRAME, COUNTS.rename({"a": "b"}), "repeated"),
        (FRAME, COUNTS / COUNTS.sum(), "columns of encoder sum to one"),
        (FRAME, {"mine": -COUNTS}, r"encoder\['mine'\].*negative"),
        (FRAME, np.zeros((6, 2)), "no answers for any x"),
        (TABLE, COUNTS[1:], "nothing to be matched to"),
        (TABLE, COUNTS[:5].set_axis(range(1, 6)), "nothing to be matched to"),
        (TABLE, {"one": COUNTS, "other": COUNTS[::-1]}, "nothing to be matched to"),
        (TABLE, COUNTS.reset_index(drop=True)[::-1], "out of order"),
        (TABLE[::-1], SHARES, "rows in another order"),
    ],
)
def test_doubtful_encoders_are_refused(curve, problem, encoder, message):
    with pytest.raises(ValueError, match=message):
        ibjax.efficiency(problem, encoder, curve=curve)
