import numpy as np
import optax
import pytest

import ibjax
from ibjax import plot
from ibjax.comparison.race import NAMES, as_entrants, tune
from tests.oracles import binary_entropy

BINARY = [[45, 5], [5, 45]]
SOLVERS = ["direct", "search", "adam"]


def optimum(lam):
    flips = np.linspace(0, 0.5, 20001)
    return max(lam * (1 - binary_entropy(0.1 + 0.8 * d)) - (1 - lam) * (1 - binary_entropy(d)) for d in flips)


@pytest.fixture(scope="module")
def result():
    return ibjax.compare(BINARY, [0.8, 0.3, 0.65], solvers=SOLVERS, starts=2, max_steps=200)


def test_every_solver_arrives_at_the_closed_form(result):
    np.testing.assert_allclose(result.best, [optimum(lam) for lam in result.lam], atol=1e-7)
    assert result.objective.shape == result.seconds.shape == (3, 3, 2, 200)
    assert (result.objective <= result.best[:, None, None] + 1e-12).all()
    assert (result.distance[..., -1] < 1e-4).all()
    assert np.isnan(result.learning_rate[:2]).all() and (result.learning_rate[2] > 0).all()


def test_the_direct_rules_record_is_that_of_single_steps_from_the_shared_start(result):
    encoder = np.random.default_rng([0, 1]).dirichlet(np.ones(2), 2)
    for recorded in result.objective[0, 2, 1, :5]:
        encoder = ibjax.step(BINARY, encoder, 0.65)
        figures = ibjax.evaluate(BINARY, encoder)
        assert recorded == pytest.approx(float(0.65 * figures.relevance - 0.35 * figures.rate), abs=1e-12)


def test_an_optimisers_record_is_that_of_its_solver(result):
    start = np.random.default_rng([0, 1]).dirichlet(np.ones(2), 2)
    solver = ibjax.GradientDescent(optax.adam(result.learning_rate[2, 2]))
    found = ibjax.solve(BINARY, 0.65, solver=solver, init=start, max_steps=200, history=200)
    np.testing.assert_allclose(result.objective[2, 2, 1], found.history, atol=1e-9)
    assert (result.steps[2, 2, 1], result.converged[2, 2, 1]) == (found.steps, found.converged)


def test_a_target_that_is_missed_still_has_a_time_and_progress_reaches_its_end():
    calls, settings = [], {"solvers": ["direct"], "starts": 2, "max_steps": 200, "target": 1e-12}
    found = ibjax.compare(BINARY, 0.611, progress=lambda *call: calls.append(call), **settings)
    (row,) = found.to_frame().itertuples()
    assert (row.arrived, row.steps, row.seconds_to_target) == (0, 200, np.inf) and 0 < row.seconds < np.inf
    assert calls == [(2, 2)]


def test_compiling_changes_only_the_times(result):
    found = ibjax.compare(BINARY, 0.65, solvers=["direct"], starts=2, max_steps=200, compiled=True)
    np.testing.assert_allclose(found.objective[0, 0], result.objective[0, 2], atol=1e-12)


def test_the_frame_sums_up_the_records(result):
    frame = result.to_frame()
    assert frame.solver.tolist() == SOLVERS * 3
    assert frame.lam.tolist() == np.repeat([0.8, 0.3, 0.65], 3).tolist()
    row = frame.iloc[-1]
    late = (result.distance[2, 2] > 1e-4).sum(-1)
    assert row.arrived == 2 and row.steps_to_target == np.median(late + 1) > 1


def test_the_picture_has_a_line_for_each_solver(result):
    ax = plot.comparison(result, 2)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == SOLVERS
    np.testing.assert_allclose(ax.lines[0].get_ydata()[:3], np.median(result.distance[0, 2], 0)[:3])


@pytest.mark.parametrize("best", [1e-4, 1.0, 10**2.5])
def test_tuning_walks_to_the_fastest_rate_that_does_not_diverge(best):
    def trial(rate):
        return -(np.abs(1 - rate / best) ** np.arange(1, 31))

    assert tune(trial, 1.0, 1e-9) == pytest.approx(best)


def test_solvers_may_be_named_and_given_freely():
    own = ibjax.BlahutArimoto("paper", accelerate=True)
    assert tuple(as_entrants(None)) == NAMES
    entrants = as_entrants({"mine": own, "RMSProp": optax.rmsprop, "default": "search"})
    assert entrants == {"mine": own, "RMSProp": optax.rmsprop, "default": ibjax.ClusterSearch()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solvers": ["newton"]}, "one of paper"),
        ({"solvers": "adam"}, "list of names"),
        ({"solvers": []}, "empty"),
        ({"solvers": {"mine": optax.adam(0.1)}}, "GradientDescent"),
        ({"solvers": {"mine": abs}}, "optax transformation"),
        ({"starts": 0}, "starts"),
        ({"target": 0}, "target"),
        ({"max_steps": 10**8}, "limit"),
        ({"lam": [0.5, 2]}, "λ must lie"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ibjax.compare(BINARY, **options)
