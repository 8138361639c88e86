import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import rel_entr

from ibjax import Status, capacity
from tests.oracles import binary_entropy as h

Z_CHANNEL = np.array([[1, 0], [0.5, 0.5]])


def divergences(channel, law):
    return rel_entr(channel, law @ channel).sum(1) / np.log(2)


@pytest.mark.parametrize("chance", [0, 0.1, 0.499, 0.5, 1])
def test_symmetric_and_erasure_channels(chance):
    symmetric = capacity([[1 - chance, chance], [chance, 1 - chance]])
    erasure = capacity([[1 - chance, chance, 0], *4 * [[0, chance, 1 - chance]]])
    assert symmetric.converged and erasure.converged
    assert (symmetric.capacity, erasure.capacity) == pytest.approx((1 - h(chance), 1 - chance), abs=1e-12)


def test_the_z_channel():
    found = capacity(Z_CHANNEL)
    assert found.converged and found.capacity == pytest.approx(np.log2(5 / 4), abs=1e-12)
    np.testing.assert_allclose([found.input, found.output], [[0.6, 0.4], [0.8, 0.2]], atol=1e-10)


def test_a_budget_on_the_z_channel():
    for budget in (0, 1e-6, 0.1, 0.39, 0.4, 0.7, np.inf):
        ones = min(budget, 0.4)
        found = capacity(Z_CHANNEL, [-3, -1], -3 + 2 * budget)
        assert found.converged
        assert (found.capacity, found.cost) == pytest.approx((h(ones / 2) - ones, 2 * ones - 3), abs=1e-8)
    assert capacity(Z_CHANNEL, [0, np.inf], 5).input.tolist() == [1, 0]


@pytest.mark.parametrize("seed", range(20))
def test_seeded_channels_meet_the_dual_bound(seed):
    rng = np.random.default_rng(seed)
    channel, cost = (
        rng.dirichlet(np.full(3, rng.choice([0.1, 1, 30])), 5),
        rng.permutation(5.0 * np.arange(5)),
    )
    channel[1], budget = channel[seed % 2], rng.uniform(0.1, 12)
    found = capacity(channel, cost, budget)
    law = np.asarray(found.input)
    assert found.converged and law @ cost <= budget + 1e-10
    assert found.capacity == pytest.approx(law @ divergences(channel, law), abs=1e-12)
    assert (divergences(channel, law) - found.slope * (cost - budget)).max() <= found.capacity + 1e-8
    cut_short = capacity(channel, cost, budget, max_steps=1)
    assert cut_short.capacity + cut_short.gap >= found.capacity - 1e-12


def test_a_sweep_of_budgets():
    curve = capacity(Z_CHANNEL, [0, 1], [0.3, 0.1])
    np.testing.assert_allclose(curve.capacity, [h(0.15) - 0.3, h(0.05) - 0.1], atol=1e-10)
    assert curve.input.shape == (2, 2) and [point.cost for point in curve] == pytest.approx([0.3, 0.1])


def test_derivatives_against_the_slope_and_differences():
    def figures(logits, cost, budget):
        found = capacity(jax.nn.softmax(logits), cost, budget)
        return jnp.concatenate([found.capacity[None], found.slope[None], found.input])

    rng, derivatives = np.random.default_rng(1), jax.jit(jax.jacrev(figures, (0, 1, 2)))
    logits = rng.normal(size=(5, 3)) + 3 * np.eye(5, 3)
    for budget in (0.6, 3.5):
        point = (logits, np.arange(5.0), budget)
        jacobians = derivatives(*point)
        assert jacobians[2][0] == pytest.approx(float(figures(*point)[1]), abs=1e-9)
        for place, jacobian in enumerate(jacobians):
            change = 1e-5 * rng.normal(size=np.shape(point[place]))
            up, down = (
                figures(*point[:place], point[place] + sign * change, *point[place + 1 :]) for sign in (1, -1)
            )
            np.testing.assert_allclose(
                np.tensordot(jacobian, change, np.ndim(change)), (up - down) / 2, atol=1e-11
            )


def test_bad_traced_lanes_leave_the_others_alone_in_float32():
    found = jax.jit(jax.vmap(capacity))(np.stack([Z_CHANNEL, 2 * Z_CHANNEL], dtype=np.float32))
    assert found.status.tolist() == [Status.SUCCESS, Status.BAD_INPUT]
    assert found.capacity[0] == pytest.approx(np.log2(5 / 4), abs=1e-5) and np.isnan(found.capacity[1])
    assert found.capacity.dtype == found.input.dtype == np.float32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.9, 0.2], [0.1, 0.8]],), "row 0 sums to 1.1.*transposed"),
        (([[1, 0], [0, 0]],), "row 1 sums to 0"),
        (([0.5, 0.5],), "rank 2"),
        ((Z_CHANNEL, [0, 1]), "together"),
        ((Z_CHANNEL, [0, 1, 2], 1), "cost has 3, channel has 2"),
        ((Z_CHANNEL, [1, 2], 0.5), "below the least cost, 1"),
        ((Z_CHANNEL, [np.inf, np.inf], 1), "forbids every input"),
        ((Z_CHANNEL, [0, 1], np.nan), "budget is NaN"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        capacity(*arguments)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("budget", [0.5, np.inf])
def test_a_tall_channel_meets_the_optimality_conditions_in_few_steps(budget, compiled):
    inputs = np.linspace(-3, 3, 2500)
    channel = np.exp(-((inputs[:, None] - np.linspace(-5, 5, 12)) ** 2) / 2)
    channel /= channel.sum(1, keepdims=True)
    found = capacity(channel, inputs**2, budget, compiled=compiled)
    worth = divergences(channel, np.asarray(found.input)) - found.slope * (inputs**2 - found.cost)
    assert found.converged and found.steps < 300 and worth.max() - found.capacity < 1e-8
