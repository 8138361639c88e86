"""The distributed bottleneck against closed forms, `solve`, a numerical search and planted rules."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import entr, softmax

import ibjax
from ibjax import distributed_bottleneck
from ibjax.bottleneck.distributed import path as driver
from ibjax.bottleneck.distributed.fixed_point import fixed_point, update


def cells(*shape):
    return np.indices(shape).reshape(len(shape), -1).T


def of_table(table, **options):
    """From p(x₁, …, xₘ, y, z)."""
    grid = cells(*table.shape)
    return distributed_bottleneck(grid[:, :-2], grid[:, -2], grid[:, -1], table.ravel(), **options)


def figures(table, encoders):
    """The rates and the relevance of two encoders of p(x₁, x₂, y, z), by their definitions."""

    def bits(p):
        return entr(p).sum() / np.log(2)

    q, side = np.einsum("abyz,au,bv->uvyz", table, *encoders), bits(table.sum((0, 1, 2)))
    rates = []
    for encoder, margin in zip(encoders, (table.sum((1, 2)), table.sum((0, 2))), strict=True):
        given_x = margin.sum(1) @ entr(encoder).sum(1) / np.log(2)
        rates.append(bits(encoder.T @ margin) - side - given_x)
    return np.array(rates), bits(q.sum(2)) + bits(q.sum((0, 1))) - bits(q) - side


@pytest.fixture
def short_grid(monkeypatch):
    monkeypatch.setattr(driver, "GRID", np.array([1.0, 4, 8, 16, 64]))


@pytest.mark.parametrize("bits", [2, 3, 4])
def test_parity(bits):
    x, beta = cells(*[2] * bits), np.array([7, bits - 0.1, bits + 0.1])
    path = distributed_bottleneck(x, x.sum(1) % 2, beta=beta)
    assert path.objective / path.lam == pytest.approx(np.maximum(0, 1 - bits / beta), abs=1e-6)
    assert path.converged.all() and len(path) == 3


@pytest.mark.parametrize("width", [5, 12])
def test_parity_is_found_among_other_columns(width):
    x = cells(*[2] * width)
    found = distributed_bottleneck(x, x[:, [0, 2, 3]].sum(1) % 2, beta=7)
    assert found.rates == pytest.approx([1, 0, 1, 1] + [0] * (width - 4), abs=1e-12)


def test_copies_and_views_of_a_bit():
    grid = cells(2, 2, 2)
    weights = np.where(grid[:, 0] == grid[:, 2], 0.9, 0.1) * np.where(grid[:, 1] == grid[:, 2], 0.8, 0.2) / 2
    copies = distributed_bottleneck(grid[:, [0, 0]], grid[:, 2], sample_weight=weights, beta=5)
    views = distributed_bottleneck(grid[:, :2], grid[:, 2], sample_weight=weights, beta=10)
    assert copies.objective / copies.lam == pytest.approx(0.3310485, abs=1e-6)
    assert views.objective / views.lam == pytest.approx(0.4425972, abs=1e-6)


@pytest.mark.parametrize(("sides", "limit"), [(1, None), (3, None), (1, 2)])
def test_one_column_is_the_bottleneck(sides, limit):
    table = np.random.default_rng(sides).dirichlet(np.full(18 * sides, 0.5)).reshape(6, 3, sides)
    found, known = of_table(table, beta=9, n_clusters=limit), ibjax.solve(table, beta=9, n_clusters=limit)
    assert (found.rate, found.relevance) == pytest.approx(np.r_[known.rate, known.relevance], abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_figures_are_the_encoders_and_no_numerical_search_does_better(seed):
    rng = np.random.default_rng(seed)
    table = rng.dirichlet(np.full(24, 0.3)).reshape(3, 2, 2, 2)
    found = of_table(table, beta=6)
    rates, relevance = figures(table, [own.to_numpy() for own in found.encoders.values()])
    assert (*found.rates, found.relevance) == pytest.approx((*rates, relevance), abs=1e-9)

    def loss(logits):
        rates, relevance = figures(table, [softmax(own, 1) for own in np.split(logits.reshape(5, 3), [3])])
        return rates.sum() / 6 - relevance

    searched = min(minimize(loss, 3 * rng.normal(size=15), method="L-BFGS-B").fun for _ in range(3))
    assert found.objective / found.lam > -searched - 1e-7


def test_the_fixed_point_is_the_same_compiled_and_in_any_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(200, 3))
    rows = driver.read_rows(x, x.sum(1) > 2, rng.integers(2, size=200), None, None, None, False)[0]
    used, start = dict.fromkeys(range(3), np.arange(3)), [rng.dirichlet([1] * k, 3).T for k in (2, 3, 2)]
    whole, betas = rows.table(used), np.array([5.0, 20.0])
    monkeypatch.setattr("ibjax.bottleneck.distributed.rows.BLOCK_ROWS", 16)
    table = jax.tree.map(jnp.asarray, rows.table(used))
    lanes = jax.jit(jax.vmap(lambda beta: fixed_point(table, [*map(jnp.asarray, start)], beta, 1e-9, 500)))(
        betas
    )
    for lane, beta in enumerate(betas):
        plain = fixed_point(whole, start, beta, 1e-9, 500)
        assert plain.score(beta) > update(whole, start, beta)[0].score(beta)
        assert np.asarray(lanes.rates[lane]) == pytest.approx(plain.rates, abs=1e-7)


def test_a_near_copy_that_enters_first_gives_way():
    rng = np.random.default_rng(0)
    a, b, *noise = rng.integers(2, size=(8, 3000))
    y = 2 * a + b
    mixed = np.where(rng.random(3000) < 0.15, 1 - a, a)
    found = distributed_bottleneck(np.column_stack([mixed, *noise, a, b]), y, beta=10)
    assert np.flatnonzero(found.rates).tolist() == [7, 8]


def test_a_planted_parity_is_found_and_joined_and_a_shuffled_one_is_not(short_grid, monkeypatch):
    monkeypatch.setattr(driver, "ENOUGH_HELD_OUT", 1600)
    rng = np.random.default_rng(0)
    x = rng.integers(6, size=(4000, 25))
    y = (x[:, 3] < 3) ^ (x[:, 7] % 2 == 0) ^ (x[:, 20] < 3) ^ (rng.random(4000) < 0.1)
    best, halves = distributed_bottleneck(x, y).best, [[0, 1, 2], [3, 4, 5]]
    assert best.clusters() == {3: halves, 7: [[0, 2, 4], [1, 3, 5]], 20: halves}
    assert best.held_out_relevance == pytest.approx(0.531, abs=0.05)
    assert distributed_bottleneck(x, rng.permutation(y)).best.rate == 0


def test_measurements_become_ranges_and_a_missing_value_is_a_level(short_grid):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"dose": rng.random(1000), "noise": rng.normal(size=1000)}).mask(
        rng.random((1000, 2)) < 0.1
    )
    best = distributed_bottleneck(x, np.where(x.dose.isna() | (x.dose > 0.7), "yes", "no")).best
    (low,), *_, (high, missing) = best.clusters()["dose"]
    assert float(low[7:-1]) == pytest.approx(0.7, abs=0.01) and high.endswith("inf)") and missing is None
    chances = best.predict_proba(pd.DataFrame({"noise": 0.0, "dose": [-5, 0.9, np.nan]}))
    assert best.classes == ("no", "yes") and chances[:, 1] == pytest.approx([0, 1, 1], abs=0.02)


def test_groups_keep_a_subject_from_passing_for_a_rule(short_grid):
    subject = np.repeat(np.arange(16), 20)
    y = np.random.default_rng(0).integers(2, size=16)[subject]
    assert distributed_bottleneck(subject, y).best.held_out_relevance > 0.8
    assert distributed_bottleneck(subject, y, groups=subject).best.rate == 0


def test_tasks_side_information_and_new_levels_in_predictions():
    a, b, z = np.tile(cells(2, 2, 2), (30, 1)).T
    x = pd.DataFrame({"a": a, "b": b})
    found = distributed_bottleneck(x, np.column_stack([a ^ z, b]), np.array(["p", "q"])[z], beta=9)
    assert (*found.rates, found.relevance) == pytest.approx((1, 1, 1))
    chances = found.predict_proba([[1, 1], [1, 0], [7, 0]], ["q", "p", "p"])
    assert chances[..., 1] == pytest.approx(np.array([[0, 1], [1, 0], [0.5, 0]]), abs=0.02)
    with pytest.raises(ValueError, match="out of 'p', 'q'"):
        found.predict_proba([[1, 1]], ["r"])
    with pytest.raises(ValueError, match="fitted as numbers but now holds text"):
        found.predict_proba([["1", 1]], ["p"])


def test_a_full_decoder_stops_the_path_and_says_so(short_grid, monkeypatch):
    monkeypatch.setattr("ibjax.bottleneck.distributed.search.MAX_CELLS", 4)
    x = np.tile(cells(2, 2, 2), (40, 1))
    with pytest.warns(UserWarning, match="limit of 4 combinations"):
        path = distributed_bottleneck(x, x @ [4, 2, 1])
    assert path.status[-1] == ibjax.Status.TOO_FEW_CLUSTERS and path.rate[-1] == pytest.approx(2, abs=0.01)


def test_ids_and_constant_targets_are_harmless():
    x = pd.DataFrame(
        {"id": [f"n{at}" for at in range(60)], "number": np.arange(60), "bit": np.arange(60) // 30}
    )
    with pytest.warns(UserWarning, match="as an id does"):
        assert distributed_bottleneck(x, x.bit, beta=5).rates.round(6).tolist() == [0, 0, 1]
    assert distributed_bottleneck(x.bit, ["same"] * 60).best.rate == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2]], [0]), "too few"),
        (([[1], [2]], [0]), "lengths differ"),
        ((pd.DataFrame([[1, 2]], columns=["a", "a"]), [0]), "more than one column named 'a'"),
        (([[1], [2]], [0, 1], None, [0, 0]), "zero"),
        (([[1], [2]], [0, 1], None, [0.5, 0.5]), "give beta"),
        ((np.arange(50) % 2, np.linspace(0, 1, 50)), "y looks like measurements"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        distributed_bottleneck(*arguments)
