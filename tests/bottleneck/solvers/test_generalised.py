import jax
import numpy as np
import pytest

import ibjax
from experiments.benchmarks import deterministic
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import as_tradeoff
from ibjax.bottleneck.solvers.hard import partition
from ibjax.fixed_point.update import as_limits
from ibjax.tables.dense import DenseTable
from tests.bottleneck.solvers.hard.brute_force import best_hard_objective
from tests.oracles import binary_entropy, generalised, iterated, padded, seeded

SHAPE = (16, 3, 2)
"""Past the size that is solved exactly, so empty rows send a small table to the local search."""


def test_the_deterministic_bottleneck_matches_brute_force():
    for seed in range(40):
        table, lam = seeded(seed, (7, 3, 2), [0.1, 0.5, 2][seed % 3]), [0.6, 0.7, 0.8, 0.9, 0.97][seed % 5]
        found = ibjax.solve(padded(table, SHAPE), lam, alpha=0)
        assert found.converged and found.gap == np.inf and found.alpha == 0
        assert set(np.unique(found.encoder)) <= {0, 1}
        assert found.objective == pytest.approx(best_hard_objective(table, lam, 7), abs=1e-9), seed


@pytest.mark.parametrize("alpha", [0.05, 0.5, 0.9, 0.999])
def test_no_random_restart_beats_the_default(alpha):
    for seed in range(3):
        table, beta = seeded(seed, (7, 3, 2)), [2.0, 4.0, 9.0][seed % 3]
        lam, found = beta / (1 + beta), ibjax.solve(padded(table, SHAPE), beta=beta, alpha=alpha)
        assert found.converged
        assert found.objective == pytest.approx(generalised(table, np.asarray(found.encoder)[:7], lam, alpha))
        starts = np.random.default_rng(seed).dirichlet(np.full(7, 0.2), (30, 7))
        restarts = [generalised(table, end, lam, alpha) for end in iterated(table, starts, beta, alpha, 60)]
        assert found.objective >= max(restarts) - 1e-9, seed


def test_a_sweep_of_the_deterministic_bottleneck_jumps_where_it_should():
    table, jump = padded([[45, 5], [5, 45]], SHAPE), 1 / (1 - binary_entropy(0.1))
    curve = ibjax.sweep(
        table, beta=[0.5, jump - 1e-4, jump + 1e-4, np.inf], alpha=0, solver=ibjax.ClusterSearch()
    )
    np.testing.assert_allclose(curve.rate, [0, 0, 1, 1], atol=1e-12)
    assert curve.converged.all() and curve.n_active.tolist() == [1, 1, 2, 2]


def test_running_out_of_steps_is_reported():
    assert ibjax.solve(seeded(0, SHAPE), 0.9, alpha=0.7, max_steps=2).status == ibjax.Status.MAX_STEPS


@pytest.mark.parametrize("rule", ["direct", "paper"])
@pytest.mark.parametrize("alpha", [0, 0.3, 0.8])
def test_a_step_never_lowers_the_generalised_objective(rule, alpha):
    table, encoder = seeded(0), np.random.default_rng(0).dirichlet(np.ones(4), 4)
    if rule == "direct" and alpha:
        expected = iterated(table, encoder[None], 4, alpha, 1)[0]
        np.testing.assert_allclose(ibjax.step(table, encoder, 0.8, alpha=alpha), expected, atol=1e-12)
    for _ in range(10):
        before, encoder = encoder, np.asarray(ibjax.step(table, encoder, 0.8, rule=rule, alpha=alpha))
        assert generalised(table, encoder, 0.8, alpha) >= generalised(table, before, 0.8, alpha) - 1e-12


@pytest.mark.parametrize("alpha", [-0.1, 1.5, np.nan, [0, 1], "hard"])
def test_a_bad_alpha_is_refused(alpha):
    for call in (ibjax.solve, ibjax.sweep):
        with pytest.raises(ValueError, match="alpha"):
            call(np.eye(2), 0.8, alpha=alpha)


def test_on_a_large_table_the_deterministic_bottleneck_is_over_the_best_cut_of_the_merge_tree():
    table = np.random.default_rng(0).dirichlet(np.full(32, 0.3), 256) / 256
    curve = ibjax.sweep(table, beta=deterministic.BETAS[::3], alpha=0, compiled=False)
    assert curve.converged.all() and np.all(curve.objective >= deterministic.best_cuts(table)[::3] - 1e-12)


def plain_rule(table, beta):
    return DirectRule.of(DenseTable(table[:, :, None]), as_tradeoff(None, beta, table.dtype, rank=0))


@np.errstate(over="ignore")
def test_rows_that_are_alone_leave_the_empty_slots_to_those_that_are_not():
    rule = plain_rule(np.random.default_rng(100).dirichlet(np.full(30, 0.3), 240) / 240, 7.9)
    start, limits = (
        partition.Partition.of(rule, np.zeros(240, np.int32), 240),
        as_limits(None, None, 999, float),
    )
    end = partition.local_search(rule, start, limits, np.int32(0), np.uint32(0), partition.Moves(joins=True))
    # Where they compete for them, one row leaves in each pass, and it takes over 100 steps.
    assert end.done and end.steps < 30 and (end.partition.mass > 0).sum() == 239


def joined_rows(table):
    rule = plain_rule(table, 50.0)
    return partition.merged(
        rule, partition.Partition.of(rule, np.arange(len(table), dtype=np.int32), len(table))
    )


@pytest.mark.parametrize("join", [joined_rows, jax.jit(joined_rows)], ids=["plain", "compiled"])
def test_clusters_join_in_pairs_even_where_their_gains_tie(join):
    joined, changed = join(np.array([[9, 1], [1, 9], [9, 1], [0, 0], [9, 1], [1, 9], [9, 1.0]]))
    assert changed and joined.labels.tolist() == [0, 1, 0, 3, 4, 1, 6]
