"""Most tests pad their source to one shape, so that they share one compiled program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse

import ibjax
from ibjax import Status, rate_distortion
from ibjax.shannon import path
from ibjax.shannon.coding import CodingRule
from ibjax.shannon.tilting import AT_COST, CostGoal
from ibjax.tables.dense import DenseTable
from tests.oracles import binary_entropy as h
from tests.oracles import entropy, padded, rate_and_relevance, seeded

HAMMING = 1 - np.eye(2)
SHAPE = (4, 2, 2)


def flips(chance):
    return np.array([[1 - chance, chance], [chance, 1 - chance]])


def wyner_ziv(chance):
    return padded(np.eye(2)[:, :, None] * flips(chance)[:, None, :] / 2, SHAPE)


def expected_loss(table, loss, found):
    losses = loss[:, found.decoder]
    mass = np.einsum("xyz,xu->yuz", table / table.sum(), found.encoder)
    return (mass[mass > 0] * losses[mass > 0]).sum()


@pytest.mark.parametrize("bias", [0.5, 0.3, 0.01])
def test_a_biased_bit_in_every_mode(bias):
    p = [1 - bias, bias]
    for distortion in bias * np.array([1e-6, 0.1, 0.5, 0.99]):
        rate, slope = h(bias) - h(distortion), np.log2(1 / distortion - 1)
        for asked in ({"distortion": distortion}, {"rate": rate}, {"slope": slope}):
            found = rate_distortion(p, HAMMING, **asked)
            assert found.converged and found.gap <= 1e-8
            assert (found.rate, found.distortion) == pytest.approx((rate, distortion), abs=1e-9)
            assert found.slope == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize(
    ("asked", "rate", "distortion"),
    [
        *(
            ({name: value}, h(0.3), 0)
            for name, value in [("distortion", 0), ("slope", np.inf), ("rate", 5), ("rate", np.inf)]
        ),
        *(
            ({name: value}, 0, 0.3)
            for name, value in [
                ("distortion", 0.3),
                ("distortion", np.inf),
                ("rate", 0),
                ("slope", 0),
                ("slope", 0.5),
                ("slope", np.log2(7 / 3)),
            ]
        ),
    ],
)
def test_the_ends_of_the_curve(asked, rate, distortion):
    found = rate_distortion([7, 3], HAMMING, **asked)
    assert found.converged
    assert (found.rate, found.distortion) == pytest.approx((rate, distortion), abs=1e-7)


def test_a_bit_seen_through_noise():
    for distortion in (0.1, 0.11, 0.3, 0.499):
        found = rate_distortion(flips(0.1) / 2, HAMMING, distortion=distortion)
        assert found.converged and found.rate == pytest.approx(1 - h((distortion - 0.1) / 0.8), abs=1e-9)


@pytest.mark.parametrize("chance", [0.05, 0.25, 0.45])
def test_wyner_ziv_with_its_straight_part(chance):
    def curve(d):
        return h(chance * (1 - d) + d * (1 - chance)) - h(d)

    tangent = optimize.minimize_scalar(
        lambda d: curve(d) / (chance - d), bounds=(0, chance), options={"xatol": 1e-12}
    )
    for distortion in np.linspace(0, chance, 21):
        is_straight = distortion > tangent.x
        rate = tangent.fun * (chance - distortion) if is_straight else curve(distortion)
        found = rate_distortion(wyner_ziv(chance), HAMMING, distortion=distortion)
        assert found.converged and found.rate == pytest.approx(rate, abs=1e-9)
        if is_straight and distortion < chance:
            assert found.slope == pytest.approx(tangent.fun, abs=1e-6)
        inverse = rate_distortion(wyner_ziv(chance), HAMMING, rate=rate)
        assert inverse.converged and inverse.distortion == pytest.approx(distortion, abs=1e-9)


def test_forbidden_pairs_give_the_erasure_curve():
    p, loss = np.pad([1, 1], (0, 99)), np.full((101, 101), np.inf)
    loss[:2, :3] = [[0, np.inf, 1], [np.inf, 0, 1]]
    for distortion in (0, 0.25, 0.9, 1):
        found = rate_distortion(p, loss, distortion=distortion)
        assert found.rate == pytest.approx(1 - distortion, abs=1e-9)
        assert found.encoder[0, 1] == found.encoder[1, 0] == 0


def test_forbidden_pairs_can_need_a_rate():
    loss = [[0, np.inf], [np.inf, 0]]
    assert rate_distortion([1, 1], loss, 0).rate == pytest.approx(1)
    with pytest.raises(ValueError, match="takes at least 1 bits"):
        rate_distortion([1, 1], loss, rate=0.5)


@pytest.mark.parametrize(("scale", "shift"), [(1, -7), (1e-12, 0), (1e12, -1e12)])
def test_the_unit_and_the_zero_of_the_loss_do_not_matter(scale, shift):
    found = rate_distortion([7, 3], HAMMING * scale + shift, distortion=0.1 * scale + shift)
    assert found.rate == pytest.approx(h(0.3) - h(0.1), abs=1e-9)
    assert found.slope * scale == pytest.approx(np.log2(9))


@pytest.mark.parametrize("seed", range(25))
def test_seeded_sources_against_their_own_encoders_and_plain_iteration(seed):
    rng = np.random.default_rng(seed)
    table, loss = seeded(seed, SHAPE) * (rng.random(SHAPE) < 0.8), rng.normal(size=(2, 2)) + 2 * HAMMING
    table, slope = table / table.sum(), rng.uniform(0.5, 8)
    found = rate_distortion(table, loss, slope)
    assert found.converged
    assert found.rate == pytest.approx(rate_and_relevance(table, found.encoder)[0], abs=1e-10)
    assert found.distortion == pytest.approx(expected_loss(table, loss, found), abs=1e-12)

    encoder, mass = np.full((4, 4), 0.25), table.sum((1, 2))[:, None] + 1e-300
    penalty = slope * np.einsum("xyz,yuz->xu", table, loss[:, found.decoder])
    for _ in range(300):
        encoder = np.exp2((table.sum(1) @ np.log2(table.sum(1).T @ encoder + 1e-300) - penalty) / mass)
        encoder /= encoder.sum(1, keepdims=True)
    plain = rate_and_relevance(table, encoder)[0] + (penalty * encoder).sum()
    assert plain - 1e-2 < found.rate + slope * found.distortion <= plain + 1e-8

    cut_short = rate_distortion(table, loss, slope, max_steps=2)
    missed = cut_short.rate - found.rate + slope * (cut_short.distortion - found.distortion)
    assert missed <= cut_short.gap + 1e-12
    assert cut_short.converged == (cut_short.gap <= 1e-8)


def test_a_gaussian_on_a_fine_grid():
    x = np.linspace(-7, 7, 101)
    for distortion in (0.1, 0.5, 0.9):
        found = rate_distortion(np.exp(-(x**2) / 2), (x[:, None] - x) ** 2, distortion=distortion)
        assert found.converged and found.steps < 300
        assert found.rate == pytest.approx(-np.log2(distortion) / 2, abs=1e-6)


def test_a_large_state_gets_the_same_answer_by_conjugate_gradients(monkeypatch):
    monkeypatch.setattr(path, "MAX_SIZE", 0)
    found = rate_distortion(np.ones(5), 1 - np.eye(5), distortion=0.2)
    assert found.converged and found.rate == pytest.approx(np.log2(5) - h(0.2) - 0.4, abs=1e-9)
    p = np.array([0.4, 0.3, 0.2, 0.06, 0.04])
    found = rate_distortion(p, 1 - np.eye(5), distortion=0.1)
    assert found.converged and found.rate == pytest.approx(entropy(p) - h(0.1) - 0.2, abs=1e-9)


def test_the_response_and_its_matrix_are_the_jacobian():
    rng = np.random.default_rng(0)
    joint, share = rng.dirichlet(np.ones(6)).reshape(3, 1, 2), rng.dirichlet(np.ones(4), 2)

    @jax.jit
    def three_ways(excess):
        goal = CostGoal(joint.sum((1, 2)), excess, excess >= 0, *map(jnp.asarray, (AT_COST, 0.4, 1.0)))
        rule = CodingRule(DenseTable(jnp.asarray(joint)).rows(), joint.sum(0).T, goal)
        exact, tilted = jax.jacfwd(lambda push: rule.step(share * jnp.exp(push)), has_aux=True)(0 * share)
        products = jax.vmap(lambda push: rule.respond(tilted, push))(jnp.eye(8).reshape(8, 2, 4))
        own, factor = rule.response(tilted)
        return exact.reshape(8, 8), products.reshape(8, 8), own - factor @ factor.T, tilted.binds

    exact, products, matrix, binds = three_ways(np.array([rng.permutation(4) / 3 for _ in range(3)]))
    assert binds
    np.testing.assert_allclose([products, matrix], [exact, exact], atol=1e-12)


def test_a_sweep_keeps_its_order_and_the_default_draws_the_curve():
    curve = rate_distortion([7, 3], HAMMING)
    np.testing.assert_allclose(curve.distortion, np.linspace(0, 0.3, 25), atol=1e-12)
    np.testing.assert_allclose(curve.rate, [h(0.3) - h(d) for d in np.linspace(0, 0.3, 25)], atol=1e-9)
    slopes = np.random.default_rng(0).uniform(2, 9, 25)
    curve = rate_distortion([7, 3], HAMMING, slopes)
    np.testing.assert_allclose(curve.distortion, 1 / (1 + 2**slopes), atol=1e-9)
    assert len(curve) == 25 and curve[-1].encoder.shape == (2, 2) and curve[3].slope == slopes[3]


def test_sparse_tables_and_problems_are_sources():
    for source in (sparse.csr_array(flips(0.1)), ibjax.Problem.from_joint(flips(0.1))):
        assert rate_distortion(source, HAMMING, distortion=0.3).rate == pytest.approx(1 - h(0.25))


def _figures(table, loss, distortion):
    found = rate_distortion(table, loss, distortion=distortion)
    return jnp.stack([found.rate, found.slope, found.encoder[0, 1]])


def test_derivatives_against_the_slope_and_differences():
    derivatives = jax.jit(jax.jacrev(_figures, (0, 1, 2)))
    for distortion in (0.01, 0.05, 0.15, 0.24):
        slope = rate_distortion(wyner_ziv(0.25), HAMMING, distortion=distortion).slope
        assert derivatives(wyner_ziv(0.25), HAMMING, distortion)[2][0] == pytest.approx(
            -float(slope), abs=1e-8
        )
    for distortion in (0.0, 0.25, 0.4):
        assert all(np.isfinite(part).all() for part in derivatives(wyner_ziv(0.25), HAMMING, distortion))

    rng, table = np.random.default_rng(0), seeded(3, SHAPE)
    ends = [rate_distortion(table, HAMMING, slope).distortion for slope in (0, np.inf)]
    point = (table, HAMMING, float(np.mean(ends)))
    for place, jacobian in enumerate(derivatives(*point)):
        change = 1e-6 * rng.normal(size=np.shape(point[place])) * (table if place == 0 else 0.1)
        up, down = (
            _figures(*point[:place], point[place] + sign * change, *point[place + 1 :]) for sign in (1, -1)
        )
        np.testing.assert_allclose(
            np.tensordot(jacobian, change, np.ndim(change)), (up - down) / 2, rtol=1e-5, atol=1e-13
        )


def test_the_second_derivative_at_a_given_rate():
    def distortion(rate):
        return rate_distortion(np.array([0.7, 0.3]), HAMMING, rate=rate).distortion

    slope, rate = np.log2(9), h(0.3) - h(0.1)
    first, second = jax.jit(lambda rate: jax.jvp(jax.jacfwd(distortion), (rate,), (1.0,)))(rate)
    assert (first, second) == pytest.approx((-1 / slope, 1 / (0.09 * np.log(2) * slope**3)))


def test_bad_traced_lanes_leave_the_others_alone_in_float32():
    p = np.array([[7, 3], [7, -3], [7, 3], [7, 3], [7, 3]], np.float32)
    loss = np.stack([HAMMING, HAMMING, HAMMING * np.nan, HAMMING, HAMMING], dtype=np.float32)
    solve = jax.jit(jax.vmap(lambda p, loss, distortion: rate_distortion(p, loss, distortion=distortion)))
    found = solve(p, loss, np.array([0.1, 0.1, 0.1, -0.1, np.nan]))
    assert found.status.tolist() == [Status.SUCCESS] + 4 * [Status.BAD_INPUT]
    assert found.rate[0] == pytest.approx(h(0.3) - h(0.1), abs=1e-5) and np.isnan(found.rate[1:]).all()
    assert found.rate.dtype == found.encoder.dtype == np.float32


@pytest.mark.parametrize(
    ("p", "loss", "asked", "message"),
    [
        ([1, 1], np.ones((3, 2)), {"slope": 1}, "one row for each of the 2 x.*transposed"),
        (np.ones((3, 2)), np.ones((3, 3)), {"slope": 1}, "each of the 2 y"),
        ([1, -1], HAMMING, {"slope": 1}, r"p\[1\] is negative"),
        ([0, 0], HAMMING, {"slope": 1}, "all zero"),
        ([1, 1], [[0, np.nan], [1, 0]], {"slope": 1}, r"loss\[0, 1\] is NaN"),
        ([1, 1], [[0, -np.inf], [1, 0]], {"slope": 1}, r"loss\[0, 1\] is infinite"),
        ([1, 1], [[0, 1], [np.inf, np.inf]], {"slope": 1}, "every reproduction of x = 1"),
        ([1, 1], HAMMING, {"slope": -1}, "slope is negative"),
        ([1, 1], HAMMING, {"rate": [0.1, -1]}, r"rate\[1\] is negative"),
        ([1, 1], HAMMING, {"slope": 1, "rate": 1}, "not slope and rate"),
        (flips(0.1), HAMMING, {"distortion": 0.05}, "least possible distortion is 0.1,"),
        (np.ones((2, 2, 17)), HAMMING, {"slope": 1}, r"2\^17 Wyner-Ziv maps; the limit is 65,536"),
        (np.ones((2000, 2, 16)), HAMMING, {"slope": 1}, "over the limit"),
    ],
)
def test_bad_input_names_its_cause(p, loss, asked, message):
    with pytest.raises(ValueError, match=message):
        rate_distortion(p, loss, **asked)
