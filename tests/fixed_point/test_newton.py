"""Newton steps and the loop around them, against plain iteration of the direct rule's formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from ibjax.fixed_point.newton import LEAST_KEPT, newton_step
from ibjax.fixed_point.trust_region import accelerate
from ibjax.fixed_point.update import Limits, Progress
from tests.oracles import rate_and_relevance, seeded
from tests.pieces import rule_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TABLE, BETA, TOL = seeded(1, (6, 3, 2)), 4.0, np.float64(1e-10)
RULE = rule_of(TABLE, BETA)
START = np.einsum("xyz,xu->yzu", TABLE, np.random.default_rng(0).dirichlet(np.ones(2), 6))


def encoder_of(state):
    weights = np.log(state.sum(0) / state.sum((0, 2))[:, None]) + BETA * np.log(state / state.sum(0))
    return softmax(np.einsum("xyz,yzu->xu", TABLE, weights) / TABLE.sum((1, 2))[:, None], axis=1)


def iterated(state, n_steps):
    for _ in range(n_steps):
        state = np.einsum("xyz,xu->yzu", TABLE, encoder_of(state))
    return state


FIXED = iterated(START, 3000)


def near(distance):
    return FIXED * (1 + distance * np.random.default_rng(1).normal(size=FIXED.shape))


def run(state, max_steps=1000, history=0):
    limits = Limits(TOL, np.int32(max_steps), np.False_)
    return accelerate(RULE, state, limits, Progress(np.int32(0), np.full(history, np.nan)))


def test_the_update_and_its_response_follow_the_formula():
    state, change = near(0.1), np.random.default_rng(2).normal(size=FIXED.shape)
    point = RULE(state)
    assert_allclose(point.image, iterated(state, 1), atol=1e-14)
    slope = (iterated(state * (1 + 1e-6 * change), 1) - iterated(state * (1 - 1e-6 * change), 1)) / 2e-6
    assert_allclose(RULE.respond(point, RULE.metric(state)(change)), slope, atol=1e-8)


def test_a_step_converges_faster_than_linearly():
    def shrinkage(distance):
        step = newton_step(RULE, RULE(near(distance)), 1.0, TOL, 100)
        return abs(step.proposal - FIXED).sum() / abs(near(distance) - FIXED).sum()

    assert shrinkage(1e-3) < 0.1 and shrinkage(1e-6) < 0.01


def test_the_error_estimate_covers_the_error_in_rate():
    state = near(1e-4)
    rate, true_rate = (rate_and_relevance(TABLE, encoder_of(own))[0] for own in (state, FIXED))
    error = newton_step(RULE, RULE(state), 1.0, TOL, 100).error
    assert 0.8 * abs(rate - true_rate) < error < 1e-3


def test_a_step_keeps_to_its_radius_and_leaves_no_zero():
    point = RULE(START)
    step = newton_step(RULE, point, 0.01, TOL, 100)
    assert step.length == pytest.approx(0.01) and step.error > TOL
    assert np.all(newton_step(RULE, point, 1.0, TOL, 100).proposal >= LEAST_KEPT * point.image)


def test_the_loop_ends_at_the_fixed_point_and_never_lowers_the_objective():
    end = run(iterated(START, 20), history=200)
    assert end.converged and FIXED.sum((0, 1)).min() > 0.1
    assert_allclose([end.point.state, end.point.image], [FIXED] * 2, atol=1e-10)
    assert np.diff(end.progress.history[~np.isnan(end.progress.history)]).min() > -1e-14


@pytest.mark.parametrize("max_steps", [0, 1, 2, 7])
def test_the_loop_keeps_to_its_steps_and_evaluates_the_state_that_it_returns(max_steps):
    end = run(START, max_steps)
    assert end.progress.steps == max_steps and not end.converged
    assert_allclose(end.point.image, iterated(end.point.state, 1), atol=1e-14)
