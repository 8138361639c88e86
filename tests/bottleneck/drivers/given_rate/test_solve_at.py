import itertools

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import minimize
from scipy.special import softmax

import ibjax
from ibjax.bottleneck.drivers.given_rate.bracket import Goal
from ibjax.bottleneck.drivers.given_rate.mixing import Clusters, independent
from tests.oracles import padded, rate_and_relevance, seeded

TRIANGLE = [[8, 1, 1], [1, 8, 1], [1, 1, 8]]
TWO_BITS = [[[1, 1], [0, 0]], [[0, 1], [1, 0]], [[1, 0], [0, 1]], [[0, 0], [1, 1]]]


def check_figures(table, found):
    encoder = np.asarray(found.encoder)
    np.testing.assert_allclose(encoder.sum(1), 1, atol=1e-12)
    np.testing.assert_allclose(rate_and_relevance(table, encoder), [found.rate, found.relevance], atol=1e-12)
    objective = found.lam * found.relevance - (1 - found.lam) * found.rate
    assert float(found.objective) == pytest.approx(float(objective), abs=1e-12)
    assert (np.diff(found.cluster_mass) <= 1e-12).all()
    assert found.decoder.shape[0] == encoder.shape[1]
    assert found.converged


@pytest.mark.parametrize("value", [1e-6, 1e-3, 0.1, 0.5, 0.531])
@pytest.mark.parametrize(("figure", "solve"), [(0, ibjax.solve_at_rate), (1, ibjax.solve_at_relevance)])
def test_the_binary_curve_matches_its_closed_form(binary, figure, solve, value):
    rate, relevance, beta = binary.where(figure, value)
    found = solve(binary.table, value)
    check_figures(binary.table, found)
    np.testing.assert_allclose([found.rate, found.relevance], [rate, relevance], atol=1e-8, rtol=0)
    assert found.relevance >= value if figure else found.rate <= value
    assert float(found.beta) == pytest.approx(beta, rel=1e-5)
    assert found.n_active == 2
    assert found.encoder.shape == (2, 3)


def test_the_inside_of_a_jump_takes_four_clusters():
    found = ibjax.solve_at_rate(TRIANGLE, 0.05)
    check_figures(TRIANGLE, found)
    assert float(found.relevance) == pytest.approx(0.024834, abs=5e-7)
    assert (found.n_active, found.limit_binds) == (4, False)
    assert ibjax.certify(TRIANGLE, found).proved
    assert float(ibjax.solve_at_relevance(TRIANGLE, found.relevance).rate) == pytest.approx(0.05, abs=1e-8)


@pytest.mark.parametrize("value", [1e-9, 0.3, 0.9])
@pytest.mark.parametrize(
    ("table", "slope"), [([[1, 0, 0], [0, 2, 0], [0, 0, 3], [0, 0, 1]], 1), (TWO_BITS, 0.5)]
)
def test_a_straight_curve_is_reached_from_both_axes(table, slope, value):
    for found in (
        ibjax.solve_at_rate(padded(table), value),
        ibjax.solve_at_relevance(padded(table), slope * value),
    ):
        check_figures(padded(table), found)
        np.testing.assert_allclose([found.rate, found.relevance], [value, slope * value], atol=1e-8, rtol=0)


@pytest.mark.parametrize("seed", range(12))
def test_results_on_seeded_tables_are_proved_optimal(seed):
    table = seeded(seed)
    rate = float(ibjax.solve(table, 1).rate) * [0.01, 0.2, 0.5, 0.9][seed % 4]
    found = ibjax.solve_at_rate(table, rate, key=seed)
    check_figures(table, found)
    # An encoder that is optimal at some λ and uses the whole rate is the best at that rate.
    assert rate - 1e-8 <= found.rate <= rate
    assert ibjax.certify(table, found, tol=1e-7).proved
    assert float(ibjax.solve_at_relevance(table, found.relevance).rate) == pytest.approx(rate, abs=1e-7)


def test_the_ends_of_the_curve(binary):
    most = binary.point(1e-300)[1]
    for found in (ibjax.solve_at_rate(binary.table, 0), ibjax.solve_at_relevance(binary.table, 0)):
        check_figures(binary.table, found)
        assert (found.rate, found.relevance, found.n_active) == (0, 0, 1)
    ends = [ibjax.solve_at_rate(binary.table, rate) for rate in (1, 1.5, np.inf)]
    for found in (*ends, ibjax.solve_at_relevance(binary.table, most)):
        check_figures(binary.table, found)
        np.testing.assert_allclose([found.rate, found.relevance], [1, most], atol=1e-8)


def test_a_list_of_goals_keeps_its_order(binary):
    rates, calls = [0.7, 0, 2, 0.2, 0.7], []
    found = ibjax.solve_at_rate(binary.table, rates, progress=lambda *counts: calls.append(counts))
    expected = [binary.where(0, np.clip(rate, 1e-12, 1 - 1e-12))[1] for rate in rates]
    np.testing.assert_allclose(found.relevance, expected, atol=1e-8)
    for point in found:
        check_figures(binary.table, point)
    assert calls == [(done, 5) for done in range(1, 6)]
    assert ibjax.certify(binary.table, found, progress=lambda *counts: calls.append(counts)).proved.all()
    assert calls[5:] == calls[:5]


def test_an_independent_label_spends_no_rate():
    table = [[6, 24], [14, 56]]
    assert ibjax.solve_at_rate(table, 0.5).rate == pytest.approx(0, abs=1e-12)
    with pytest.raises(ValueError, match="no encoder keeps more"):
        ibjax.solve_at_relevance(table, 1e-6)


def test_the_end_of_the_curve_may_need_a_random_encoder():
    """Orlitsky and Roche's example: X and Z are two of three cards, and Y says which is higher.

    Only the outer cards can be confused. The middle one is sent as either, each half of the time.
    """
    table = np.zeros((3, 2, 3))
    for card, other in itertools.permutations(range(3), 2):
        table[card, int(card > other), other] = 1
    least = rate_and_relevance(table, np.array([[1, 0], [0.5, 0.5], [0, 1]]))
    assert least[0] < rate_and_relevance(table, np.array([[1, 0], [1, 0], [0, 1]]))[0] - 0.1
    solver = ibjax.BlahutArimoto()
    for found in (
        ibjax.solve_at_relevance(table, 1 / 3, solver=solver),
        ibjax.solve_at_rate(table, 5, solver=solver),
    ):
        np.testing.assert_allclose([found.rate, found.relevance], least, atol=1e-8)


def best_with_few_clusters(table, rate, n_clusters):
    def point(logits):
        return rate_and_relevance(table, softmax(logits.reshape(-1, n_clusters), axis=1))

    limit = {"type": "ineq", "fun": lambda logits: rate - point(logits)[0]}
    starts = np.random.default_rng(0).normal(size=(8, len(table) * n_clusters))
    ends = (minimize(lambda x: -point(x)[1], start, constraints=limit, tol=1e-13).x for start in starts)
    return max(relevance for used, relevance in map(point, ends) if used <= rate + 1e-9)


def test_a_binding_limit_reaches_the_dents_of_its_curve():
    best = best_with_few_clusters(TRIANGLE, 0.05, 3)
    found = ibjax.solve_at_rate(TRIANGLE, 0.05, n_clusters=3)
    check_figures(TRIANGLE, found)
    assert found.encoder.shape == (3, 3)
    assert found.rate <= 0.05
    assert best - 1e-8 <= found.relevance < 0.02483
    assert found.limit_binds
    assert found.gap > 1e-5
    back = ibjax.solve_at_relevance(TRIANGLE, best, n_clusters=3)
    assert back.relevance >= best
    assert back.rate <= 0.05 + 1e-7


def test_a_local_solver_under_a_limit_refuses_what_it_cannot_keep():
    options = {"n_clusters": 2, "solver": ibjax.BlahutArimoto()}
    with pytest.raises(ValueError, match=r"n_clusters = 2 keeps 0\.3\d+ of 0\.663"):
        ibjax.solve_at_relevance(TRIANGLE, 0.5, **options)
    found = ibjax.solve_at_rate(TRIANGLE, 0.05, **options)
    assert float(found.relevance) == pytest.approx(best_with_few_clusters(TRIANGLE, 0.05, 2), abs=1e-8)


def test_dependent_clusters_are_dropped_at_no_loss():
    table, encoder = seeded(0), np.random.default_rng(0).dirichlet(np.ones(12), 4)
    clusters = Clusters.of(ibjax.Problem.from_joint(table).table, encoder)
    for goal in (Goal(True, clusters.rate), Goal(False, clusters.relevance)):
        fewer = independent(clusters, goal)
        assert len(fewer) <= 5
        np.testing.assert_allclose(fewer.encoder.sum(1), 1)
        np.testing.assert_allclose(rate_and_relevance(table, fewer.encoder), [fewer.rate, fewer.relevance])
        assert goal.room(fewer) == pytest.approx(0, abs=1e-13)
        assert goal.score(fewer) >= goal.score(clusters)


@jax.enable_x64(False)
def test_float32_meets_its_goal_as_reported():
    table = padded(TRIANGLE).astype(np.float32)
    found = ibjax.solve_at_rate(table, 0.05)
    assert found.encoder.dtype == found.gap.dtype == np.float32
    assert float(found.rate) <= 0.05
    assert float(found.relevance) == pytest.approx(0.024834, abs=1e-4)
    assert float(ibjax.solve_at_relevance(table, 0.3).relevance) >= 0.3


def test_a_tall_sparse_table_keeps_its_labels(binary):
    labels = ibjax.Labels(x=range(100))
    problem = ibjax.Problem.from_joint(scipy.sparse.csr_array(np.tile(binary.table, (50, 1)))).with_labels(
        labels
    )
    found = ibjax.solve_at_rate(problem, 0.5, n_clusters=2, solver=ibjax.BlahutArimoto())
    assert float(found.relevance) == pytest.approx(binary.where(0, 0.5)[1], abs=1e-8)
    assert found.labels == labels
    assert found.encoder.shape == (100, 2)


def test_running_out_of_steps_is_reported():
    found = ibjax.solve_at_rate(seeded(1), 0.5, max_steps=3)
    assert found.rate <= 0.5
    assert (found.converged, found.status) == (False, ibjax.Status.MAX_STEPS)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (-0.1, "negative"),
        (np.nan, "NaN"),
        ([[0.1, 0.2]], "rank 0 or 1"),
        ([], "empty"),
        ("half", "numbers"),
        (None, "NaN"),
    ],
)
@pytest.mark.parametrize("solve", [ibjax.solve_at_rate, ibjax.solve_at_relevance])
def test_a_bad_goal_is_refused(binary, solve, value, message):
    with pytest.raises(ValueError, match=message):
        solve(binary.table, value)


def test_what_cannot_be_done_is_refused(binary):
    for relevance in (0.5311, np.inf):
        with pytest.raises(ValueError, match=r"no encoder keeps more than 0\.5310044"):
            ibjax.solve_at_relevance(binary.table, relevance)
    with pytest.raises(ValueError, match="n_clusters"):
        ibjax.solve_at_rate(binary.table, 0.5, n_clusters=0)
    for call in (
        lambda rate: ibjax.solve_at_rate(binary.table, rate),
        lambda _: ibjax.solve_at_rate(binary.table, 1),
    ):
        with pytest.raises(ValueError, match="outside jit"):
            jax.jit(call)(0.5)
