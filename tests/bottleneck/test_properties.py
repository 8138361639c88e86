"""What holds for every table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ibjax
from tests.oracles import SMALL, objective, rate_and_relevance, seeded

SOLVERS = [None, ibjax.BlahutArimoto(), ibjax.BlahutArimoto("paper"), ibjax.BlahutArimoto("paper", True)]
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**31)


@st.composite
def tables(draw):
    """From nearly even to nearly one-hot, half of them with zero cells."""
    table = seeded(draw(seeds), concentration=draw(st.sampled_from([0.05, 0.5, 5])))
    return np.round(40 * table) if draw(st.booleans()) else table


@quick
@given(tables(), seeds, st.floats(0, 1), st.sampled_from(["direct", "paper"]))
def test_a_step_never_lowers_the_objective(table, seed, lam, rule):
    encoder = np.random.default_rng(seed).dirichlet(np.ones(4), 4)
    for _ in range(8):
        moved = ibjax.step(table, encoder, lam, rule=rule)
        assert objective(table, moved, lam) >= objective(table, encoder, lam) - 1e-12
        encoder = moved


def test_the_papers_step_follows_its_formula():
    table, lam = seeded(3), 0.8
    encoder = np.random.default_rng(0).dirichlet(np.ones(4), 4)
    joint = table[..., None] * encoder[:, None, None, :]
    x_given_zu = joint.sum(1) / joint.sum((0, 1))
    u_given_yz = joint.sum(0) / table.sum(0)[..., None]
    rows = table / table.sum((1, 2), keepdims=True)
    logits = (2 * lam - 1) / lam * np.einsum("xz,xzu->xu", rows.sum(1), np.log(x_given_zu))
    expected = np.exp(logits + np.einsum("xyz,yzu->xu", rows, np.log(u_given_yz)))
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(ibjax.step(table, encoder, lam, rule="paper"), expected, atol=1e-12)


@quick
@given(tables(), seeds, st.floats(0.5, 0.999))
def test_relabelling_changes_nothing(table, seed, lam):
    rng = np.random.default_rng(seed)
    shuffled = table[np.ix_(*map(rng.permutation, SMALL))]
    assert ibjax.solve(shuffled, lam).objective == pytest.approx(
        float(ibjax.solve(table, lam).objective), abs=1e-8
    )


@pytest.mark.parametrize("solver", SOLVERS)
@quick
@given(tables(), st.floats(0, 1))
def test_the_figures_are_those_of_the_encoder_and_within_their_bounds(solver, table, lam):
    found = ibjax.solve(table, lam, solver=solver)
    np.testing.assert_allclose(found.encoder.sum(1), 1, atol=1e-12)
    np.testing.assert_allclose(found.decoder.sum(-1), 1, atol=1e-12)
    figures = [found.rate, found.relevance]
    np.testing.assert_allclose(figures, rate_and_relevance(table, found.encoder), atol=1e-10)
    assert found.objective == pytest.approx(objective(table, found.encoder, lam), abs=1e-10)
    assert found.risk == pytest.approx(float(ibjax.evaluate(table, found.encoder).risk), abs=1e-12)
    _, information = rate_and_relevance(table, np.eye(len(table)))
    assert 0 <= found.relevance <= min(found.rate, information + 1e-12)


@quick
@given(table=tables(), lam=st.floats(0.5, 0.999), key=seeds)
def test_the_gap_reaches_the_concave_envelope_and_so_does_the_search(envelope, table, lam, key):
    best = envelope(table, lam)
    found = [ibjax.solve(table, lam, solver=solver, key=key) for solver in SOLVERS]
    assert found[0].objective >= best - 1e-8
    assert all(own.objective + own.gap >= best - 1e-8 for own in found)
    assert all(own.objective <= found[0].objective + 1e-8 <= own.objective + own.gap + 2e-8 for own in found)


@quick
@given(tables(), st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_a_sweep_agrees_with_solve_in_the_callers_order(table, lams):
    curve = ibjax.sweep(table, lams)
    assert curve.lam.tolist() == pytest.approx(lams) and np.all(curve.converged)
    alone = [ibjax.solve(table, lam).objective for lam in lams]
    np.testing.assert_allclose(curve.objective, alone, atol=1e-8)


@pytest.mark.parametrize("solver", [ibjax.BlahutArimoto(), ibjax.BlahutArimoto("paper")])
def test_the_history_rises_to_the_objective(solver):
    found = ibjax.solve(seeded(1), 0.85, solver=solver, key=0, history=2000)
    assert found.steps < 2000 and found.history[0] < found.objective - 1e-3
    assert np.diff(found.history).min() >= -1e-12
    assert found.history[-1] == pytest.approx(float(found.objective), abs=1e-9)
