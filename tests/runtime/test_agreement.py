"""NumPy and the compiler give the same answers, in the same arrays."""

from functools import partial

import jax
import numpy as np
import pytest

import ibjax
from tests.oracles import padded, seeded


def drawn(seed, shape):
    """Up to `shape`, from nearly even to nearly one-hot; some have zero cells, and some very uneven rows."""
    rng = np.random.default_rng(seed)
    own = tuple(rng.integers(min(2, size), size + 1) for size in shape)
    table = seeded(seed, own, rng.choice([0.1, 0.5, 3])) * rng.lognormal(
        0, 2 * (seed % 3 == 1), (own[0], 1, 1)
    )
    return padded(np.round(80 * table / table.max()) // 8 if seed % 3 == 2 else table, shape)


def assert_same_arrays(plain, traced):
    assert jax.tree.structure(plain) == jax.tree.structure(traced)
    for one, other in zip(jax.tree.leaves(plain), jax.tree.leaves(traced), strict=True):
        assert isinstance(one, jax.Array) and (one.shape, one.dtype) == (other.shape, other.dtype)


def test_a_hundred_tables_agree_in_rate_and_relevance():
    jitted = jax.jit(ibjax.solve)
    for seed, lam in enumerate(np.random.default_rng(0).uniform(0.6, 0.995, 100)):
        table = drawn(seed, (24, 5, 3))
        plain, traced = ibjax.solve(table, lam, compiled=False), jitted(table, lam)
        assert plain.converged and traced.converged, seed
        assert max(abs(plain.rate - traced.rate), abs(plain.relevance - traced.relevance)) < 1e-6, seed
    assert_same_arrays(plain, traced)


CALLS = {
    "limit": partial(ibjax.solve, lam=0.9, n_clusters=2, history=5),
    "paper": partial(ibjax.solve, lam=0.9, solver=ibjax.BlahutArimoto("paper"), key=1),
    "generalised": partial(ibjax.solve, lam=0.9, alpha=0.5),
    "quantize": partial(ibjax.quantize, n_clusters=3),
    "rate_distortion": partial(ibjax.rate_distortion, loss=1 - np.eye(3), slope=[1.0, 6.0]),
    "capacity": lambda table, **options: ibjax.capacity(table[..., 0] / table.sum(1)[:, :1], **options),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_other_calls_agree_in_float32(name):
    jitted = jax.jit(CALLS[name])
    for seed in range(4):
        table = seeded(seed, (6, 3, 2)).astype(np.float32)
        plain, traced = CALLS[name](table, compiled=False), jitted(table)
        assert_same_arrays(plain, traced)
        figure = next(field for field in ("objective", "rate", "capacity") if hasattr(plain, field))
        np.testing.assert_allclose(getattr(plain, figure), getattr(traced, figure), atol=2e-4)


def test_a_tall_tables_encoder_agrees_with_its_empty_clusters():
    table, lams = seeded(0, (70, 3)), np.array([0.4, 0.8, 1.0])
    plain, traced = ibjax.sweep(table, lams, compiled=False), jax.jit(ibjax.sweep)(table, lams)
    assert 1 < plain.n_active[1] < 70
    for name in ("encoder", "decoder", "cluster_mass"):
        np.testing.assert_allclose(getattr(plain[:2], name), getattr(traced[:2], name), atol=1e-6)
    np.testing.assert_allclose(plain.relevance, traced.relevance, atol=1e-9)
