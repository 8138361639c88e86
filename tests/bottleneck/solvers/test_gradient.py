import jax
import numpy as np
import optax
import pytest

import ibjax
from experiments.data import datasets
from tests.oracles import binary_entropy, objective, padded

BINARY = np.array([[0.45, 0.05], [0.05, 0.45]])
ADAM = ibjax.GradientDescent(optax.adam(0.1))
LBFGS = ibjax.GradientDescent(optax.lbfgs())


@pytest.fixture(scope="module")
def titanic(data_folder):
    cells = datasets.cell_counts(data_folder, "Titanic")
    return ibjax.Problem.from_samples(cells[["Class", "Age"]], cells.Survived, cells.Sex, cells.Freq)


def shortfall(problem, lam, solver, key):
    start = np.random.default_rng(key).dirichlet(np.ones(8), 8)
    found = ibjax.solve(problem, lam, solver=solver, init=start, max_steps=3000)
    assert found.objective == pytest.approx(objective(problem.joint, found.encoder, lam), abs=1e-12)
    return ibjax.solve(problem, lam, solver=ibjax.BlahutArimoto(), init=start).objective - found.objective


@pytest.mark.parametrize("key", range(4))
def test_adam_matches_blahut_arimoto_on_the_binary_source(key):
    problem = ibjax.Problem.from_joint(padded(BINARY, (8, 2, 2)))
    assert all(abs(shortfall(problem, lam, ADAM, key)) < 1e-4 for lam in (0.4, 0.6, 0.65, 0.8, 0.95))


@pytest.mark.parametrize("key", range(4))
def test_adam_matches_blahut_arimoto_on_titanic(titanic, key):
    assert all(abs(shortfall(titanic, lam, ADAM, key)) < 1e-4 for lam in (0.6, 0.9, 0.95, 0.98))


@pytest.mark.parametrize("key", range(4))
def test_a_line_search_matches_blahut_arimoto_on_the_binary_source(key):
    for lam in (0.65, 0.8, 0.9):
        found, expected = (
            float(ibjax.solve(BINARY, lam, solver=solver, key=key, max_steps=3000).objective)
            for solver in (LBFGS, ibjax.BlahutArimoto())
        )
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_line_search_on_titanic_may_lose_a_cluster_but_never_runs_off(titanic):
    """The optimum is 0.0074. Left to itself, L-BFGS came near it and then fell below −0.05."""
    shortfalls = [shortfall(titanic, 0.9, LBFGS, key) for key in range(4)]
    assert min(shortfalls) < 1e-4 and max(shortfalls) < 0.0075


def test_a_saturated_encoder_is_not_called_converged_and_the_optimum_is():
    """The hard encoder has almost no gradient in its logits, though the optimum at β = 2 is soft."""
    solver, start = ibjax.GradientDescent(optax.sgd(1e-3)), np.array([[1, 1e-12], [1e-12, 1]])
    stuck = ibjax.solve(BINARY, beta=2, solver=solver, init=start, max_steps=100)
    assert stuck.rate > 0.999 and stuck.status == ibjax.Status.MAX_STEPS
    optimum = ibjax.solve(BINARY, beta=2).encoder
    found = ibjax.solve(BINARY, beta=2, solver=solver, init=optimum, max_steps=100)
    assert found.converged and found.rate == pytest.approx(0.6964, abs=1e-4)


def test_one_step_is_the_optimisers_alone():
    """Adam's first step moves every logit by the learning rate, against its gradient's sign."""
    table = np.random.default_rng(0).random((8, 2, 2))
    start = np.random.default_rng(1).dirichlet(np.ones(8), 8)
    nudges = 1e-6 * np.eye(64).reshape(64, 8, 8)

    def value(logits):
        return objective(table, np.exp(logits) / np.exp(logits).sum(1, keepdims=True), 0.9)

    signs = np.sign([value(np.log(start) + nudge) - value(np.log(start) - nudge) for nudge in nudges])
    expected = start * np.exp(0.1 * signs.reshape(8, 8))
    found = ibjax.solve(table, 0.9, solver=ADAM, init=start, max_steps=1)
    np.testing.assert_allclose(found.encoder, expected / expected.sum(1, keepdims=True), rtol=1e-2)


def test_a_line_search_in_float32_under_jit_and_vmap_over_lambda_and_learning_rate():
    def run(beta, rate):
        solver = ibjax.GradientDescent(optax.lbfgs(rate))
        found = ibjax.solve(BINARY.astype(np.float32), beta=beta, solver=solver, key=0, max_steps=300)
        return found.objective, found.status

    beta, rate = np.float32([2, 5, 0.5, 5, -1]), np.float32([1, 0.5, 1, np.nan, 1])
    found, status = jax.jit(jax.vmap(run))(beta, rate)
    flips = np.linspace(0, 0.5, 20001)
    kept = np.array([[1 - binary_entropy(0.1 + 0.8 * flip), 1 - binary_entropy(flip)] for flip in flips])
    expected = [(kept @ [at, -1]).max() / (1 + at) for at in beta[:3]]
    assert found.dtype == np.float32
    np.testing.assert_allclose(found[:3], expected, atol=1e-5)
    assert status[3:].tolist() == [ibjax.Status.NON_FINITE, ibjax.Status.BAD_INPUT]


@pytest.mark.parametrize(
    "optimizer",
    [optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(10)), optax.polyak_sgd()],
    ids=["backtracking", "polyak"],
)
def test_optimisers_that_ask_for_the_loss_fit_the_loop(optimizer):
    found = jax.eval_shape(lambda: ibjax.solve(BINARY, 0.8, solver=ibjax.GradientDescent(optimizer)))
    assert (found.encoder.shape, found.rate.dtype) == ((2, 2), np.float64)


def test_an_optimiser_is_required():
    with pytest.raises(ValueError, match="optax transformation"):
        ibjax.GradientDescent(optax.adam)


def test_the_default_leaves_a_saddle_and_reports_none_as_a_success():
    uniform, solver = np.full((2, 2), 0.5), ibjax.GradientDescent()
    found = ibjax.solve(BINARY, beta=5, solver=solver, init=uniform)
    assert found.converged and found.objective == pytest.approx(float(ibjax.solve(BINARY, beta=5).objective))
    assert not ibjax.solve(BINARY, beta=5, solver=solver, init=uniform, max_steps=1).converged


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.lookahead(optax.adam(0.1), 5, 0.5),
        optax.contrib.sophia(0.1),
        optax.MultiSteps(optax.chain(optax.adam(0.1), optax.contrib.reduce_on_plateau()), 2),
    ],
    ids=["lookahead", "sophia", "MultiSteps"],
)
def test_an_optimiser_that_cannot_be_driven_is_refused(optimizer):
    with pytest.raises(ValueError, match="cannot be driven"):
        ibjax.solve(BINARY, 0.8, solver=ibjax.GradientDescent(optimizer))
