"""Calls of every kind, run to their end, against answers in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, rel_entr

from tests.crossing.cases import (
    CHOICES,
    MESHES,
    SIZES,
    SOLVERS,
    call_of,
    cost_of,
    every_pair,
    goal_of,
    in_its_way,
    loss_of,
    table_of,
)
from tests.oracles import generalised, iterated, rate_and_relevance


def sample(function, n_compiled, **narrowed):
    """Every pair of the choices that NumPy runs on a short table, and some cases from all the others."""
    choices = CHOICES[function] | narrowed
    in_numpy = {
        "way": ["plain"],
        "size": [*SIZES[:4], (16, 4)],
        "storage": [kind for kind in choices["storage"] if "sharded" not in kind],
        "solver": [name for name in choices.get("solver", ()) if name != "gradient"],
        "points": [kind for kind in choices.get("points", ()) if kind not in ("lanes", "many", "default")],
    }
    plain = every_pair(function, **narrowed | {name: in_numpy[name] for name in in_numpy if name in choices})
    others = {"way": choices["way"][1:], "size": [(16, 4), (60, 2), (300, 8), (2100, 3)]}
    compiled = list(every_pair(function, **narrowed | others))
    cases = [*plain, *compiled[2 :: -(-len(compiled) // n_compiled)]]
    return [pytest.param(case, marks=[pytest.mark.jax_defaults] * is_as_users_run(case)) for case in cases]


def is_as_users_run(case):
    return case.dtype == "float32" and "sharded" not in case.storage and case.way not in MESHES


def run(case, **options):
    """The table, each point of the result, and the accuracy that the dtype allows."""
    call, cells = call_of(case, **options)
    found, gradient = in_its_way(case, call, cells)()
    # Cells are shares of their sum, or of their row's, so the gradient is orthogonal to them.
    assert gradient is None or abs(np.vdot(gradient, cells)) < 1e-3 * (1 + np.vdot(abs(gradient), cells))
    points = [found] if found.converged.ndim == 0 else list(found)
    yield from ((table_of(case).astype(float), point, ACCURACY[case.dtype]) for point in points)


ACCURACY = {"float32": 3e-4, "float64": 1e-6}


def checked_encoder(table, found, accuracy):
    encoder = np.asarray(found.encoder, float)
    assert_allclose(encoder.sum(1), 1, atol=1e-5)
    assert_allclose([found.rate, found.relevance], rate_and_relevance(table, encoder), atol=accuracy)
    return encoder


def starts(table, width):
    return np.random.default_rng(0).dirichlet(np.full(min(width, 8), 0.3), (4, len(table)))


@pytest.mark.parametrize(
    "case", sample("solve", 4, limit=[None, 1, 3], points=["one", "few", "lanes"]), ids=str
)
def test_solve_ends_at_a_fixed_point_and_the_search_at_the_best(case):
    solver, alpha = SOLVERS[case.solver]
    for table, found, accuracy in run(case):
        encoder, lam, beta = checked_encoder(table, found, accuracy), float(found.lam), float(found.beta)
        assert found.objective == pytest.approx(generalised(table, encoder, lam, alpha), abs=accuracy)
        if lam == 1:
            most = rate_and_relevance(table, np.eye(len(table)))[1] if len(table) < 1000 else 0
            assert solver or case.limit or found.relevance >= most - accuracy
            continue
        assert found.converged
        rivals = [encoder, *(() if solver else starts(table, encoder.shape[1]))]
        for rival in rivals:
            end = iterated(table, rival[None], max(beta, 1), alpha, 1 if rival is encoder else 100)[0]
            assert found.objective >= generalised(table, end, lam, alpha) - accuracy


@pytest.mark.parametrize("case", sample("quantize", 3, limit=[1, 3]), ids=str)
def test_quantize_is_hard_of_its_kind_and_ahead_of_random_partitions(case):
    ((table, found, accuracy),) = run(case)
    encoder, rng = checked_encoder(table, found, accuracy), np.random.default_rng(0)
    assert found.converged and set(np.unique(encoder)) <= {0, 1}
    labels, rivals = encoder.argmax(1), rng.integers(case.limit, size=(20, len(table)))
    if case.kind == "free":
        rivals = iterated(table, starts(table, case.limit), 1e4, 1, 30).argmax(2)
    if case.kind in ("contiguous", "both"):
        assert np.all(np.diff(labels) >= 0)
        rivals = np.sort(rivals)
    if case.kind in ("symmetric", "both"):
        assert np.all(labels + labels[::-1] == case.limit - 1)
        half = np.minimum(rivals[:, : len(table) // 2], case.limit // 2)
        rivals = np.hstack(
            [half, np.full((20, len(table) % 2), case.limit // 2), case.limit - 1 - half[:, ::-1]]
        )
    best = max(rate_and_relevance(table, np.eye(case.limit)[rival])[1] for rival in rivals)
    assert found.relevance >= best - accuracy


@pytest.mark.parametrize("case", sample("solve_at", 1, way=["plain", "compiled"]), ids=str)
def test_solve_at_meets_its_goal_and_the_search_lies_on_the_curve(case):
    # The goal must be met even where a slow solver runs out of steps.
    points = run(case, max_steps=None if case.solver in ("search", "direct") else 200)
    for (table, found, accuracy), goal in zip(points, np.ravel(goal_of(case)), strict=True):
        checked_encoder(table, found, accuracy)
        assert found.rate <= goal + 1e-7 if case.goal == "rate" else found.relevance >= goal - 1e-7
        if case.solver == "search" and not case.limit and found.lam < 1:
            ends = iterated(table, starts(table, 8), float(found.beta), 1, 100)
            rival = max(generalised(table, end, float(found.lam), 1) for end in ends)
            assert found.converged and found.objective >= rival - accuracy


@pytest.mark.parametrize("case", sample("rate_distortion", 3, goal=["slope", "distortion", "rate"]), ids=str)
def test_rate_distortion_is_under_blahut_arimoto_at_its_slope(case):
    for table, found, accuracy in run(case):
        table = np.atleast_3d(np.diag(table.sum(1)) if case.storage == "marginal" else table) / table.sum()
        mass, joint, encoder = table.sum((1, 2)), table.sum(1), np.asarray(found.encoder, float)
        losses = np.einsum("xyz,yuz->xu", table, loss_of(case)[:, found.decoder])

        def figures(encoder, table=table, losses=losses):
            return rate_and_relevance(table, encoder)[0], np.vdot(encoder, losses)

        assert found.converged
        assert_allclose([found.rate, found.distortion], figures(encoder), atol=accuracy)
        slope, rival = min(float(found.slope), 1e3), np.full_like(encoder, 1 / encoder.shape[1])
        for _ in range(300):
            logits = (joint @ np.log(joint.T @ rival + 1e-300) - slope * np.log(2) * losses) / mass[:, None]
            rival = np.exp(logits - logsumexp(logits, 1, keepdims=True))
        assert np.dot(figures(encoder), [1, slope]) <= np.dot(figures(rival), [1, slope]) + accuracy


@pytest.mark.parametrize("case", sample("capacity", 2), ids=str)
def test_capacity_meets_its_dual_bound(case):
    for channel, found, accuracy in run(case):
        law = np.asarray(found.input, float)
        divergences = rel_entr(channel, law @ channel).sum(1) / np.log(2)
        price = float(found.slope) * (cost_of(case) - float(found.cost)) if case.budget else 0
        assert found.converged
        assert_allclose([law @ divergences, (divergences - price).max()], found.capacity, atol=accuracy)
