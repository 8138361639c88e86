"""What a caller compiles. XLA takes about the same time for each fusion, so their number has a budget."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import ibjax
from experiments.benchmarks import layer
from tests.oracles import binary_entropy, padded

pytestmark = pytest.mark.jax_defaults


def compiled_within(budget, function, *arguments):
    program = function.lower(*arguments).compile()
    text = program.as_text()
    assert "callback" not in text
    # Other versions fuse otherwise.
    assert text.count(" fusion(") <= budget * (1 if jax.__version_info__[:2] == (0, 10) else 1.25)
    return program


def test_a_layer_is_small_and_trains_as_one_written_by_hand():
    step, state = layer.training_step(layer.with_ibjax, 0)
    logits, _, loss = compiled_within(275, step, *state)(*state)
    expected, _, expected_loss = layer.training_step(layer.by_hand, 0)[0](*state)
    assert_allclose(loss, expected_loss, atol=1e-4)
    assert_allclose(logits, expected, atol=1e-3)


def test_the_search_is_within_its_budget_and_right_just_past_a_transition():
    table, solve = (
        padded([[45, 5], [5, 45]], (40, 6, 1)),
        jax.jit(lambda table, beta: ibjax.solve(table, beta=beta)),
    )
    with jax.enable_x64(True):
        program = compiled_within(525, solve, table, np.float64(2))
        for beta in np.array([1.0001, 1.01, 2]) / 0.8**2:
            # The encoder flips the bit with chance (1 − m) / 2, where the two slopes balance.
            m = brentq(lambda m: np.arctanh(m) - 0.8 * beta * np.arctanh(0.8 * m), 1e-4, 1 - 1e-9, xtol=1e-15)  # noqa: B023
            found = program(table, beta)
            assert found.converged and found.rate == pytest.approx(1 - binary_entropy((1 - m) / 2), abs=2e-8)
