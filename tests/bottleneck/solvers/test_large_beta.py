"""Where most rows are sure of their cluster, the search does less work and must find the same."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ibjax
from ibjax.bottleneck.pricing.objective import PricingObjective
from ibjax.bottleneck.pricing.price import PricingConfig, price
from ibjax.bottleneck.solvers import local_solve
from tests.oracles import iterated, objective, rate_and_relevance
from tests.pieces import rule_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def dirichlet(seed, *shape):
    return np.random.default_rng(seed).dirichlet(np.full(np.prod(shape), 0.5)).reshape(shape)


def with_close_pairs(n_tasks):
    """80 rows that are far apart, but for five pairs."""
    table = dirichlet(0, 80, 40 // n_tasks, n_tasks)
    table[:5] = 0.75 * table[5:10] + 0.25 * table[:5]
    return table / table.sum()


def fixed_point(table, beta):
    encoder = iterated(table, 0.99 * np.eye(len(table))[None] + 0.01 / len(table), beta, 1, 400)[0]
    return encoder, np.einsum("xyz,xu->yzu", table, encoder)


@pytest.mark.parametrize("beta", [40, 80, 1e4, 1e9])
def test_the_solution_is_that_of_plain_iteration(beta):
    table = with_close_pairs(2)
    found, (encoder, _) = ibjax.solve(table, beta=beta, compiled=False), fixed_point(table, beta)
    assert found.converged
    assert_allclose([found.rate, found.relevance], rate_and_relevance(table, encoder), atol=1e-8)


def test_candidates_end_on_reaching_a_cluster(monkeypatch):
    table, widths, step = dirichlet(0, 128, 16), [], PricingObjective.step
    monkeypatch.setattr(
        PricingObjective, "step", lambda self, shapes: widths.append(shapes.shape[-1]) or step(self, shapes)
    )
    betas, work = np.geomspace(15, 100, 6), []
    for _ in range(2):
        found = ibjax.sweep(table, beta=betas, compiled=False)
        assert found.converged.all() and found.gap.max() < 1e-9
        work.append(sum(widths) - sum(work))
        monkeypatch.setattr(local_solve, "growth_of", lambda point: np.inf)
    assert work[0] < 0.6 * work[1]


def test_a_cluster_that_would_grow_counts_in_the_gap():
    table = with_close_pairs(1)[10:]
    rule = rule_of(table, 200)
    # Its shape is right, so its row's candidate reaches it at once; but it lacks a hundredth of its mass.
    best = rule.source.cells()
    state = best * np.where(np.arange(70) == 3, 0.99, 1)[None, None]
    point, tiny = rule(state / state.sum()), np.float64(1e-9)
    config = PricingConfig(70, np.int32(1), np.uint32(0), tiny, tiny, np.inf)
    config = config._replace(is_at_rest=local_solve.growth_of(point) < tiny)
    assert price(rule, point.state, point.cache.log_norm, config).gap > rule(best).merit - point.merit > 1e-7


@pytest.mark.parametrize("compiled", [False, True])
def test_candidates_that_have_ended_do_not_hide_a_light_cluster(compiled):
    table, betas = dirichlet(0, 160, 12, 1), np.geomspace(1, 100, 50)[19:26]
    curve = ibjax.sweep(table, beta=betas, compiled=compiled)
    for point, beta in zip(curve, betas, strict=True):
        cold = ibjax.solve(table, beta=beta, key=1, compiled=False)
        assert point.objective > objective(table, np.asarray(cold.encoder), beta / (1 + beta)) - 1e-9
