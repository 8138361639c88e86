"""The best partition by dynamic programming: over subsets of a few rows, or over intervals for binary Y."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.bottleneck.solvers.hard.partition import worth
from ibjax.numerics.safe import matmul, normalise

MAX_SUBSET_ROWS = 12
MAX_SUBSET_CELLS = 2**24


def has_few_rows(source: Source) -> bool:
    n_rows = source.rows.n_rows
    return n_rows <= MAX_SUBSET_ROWS and 2**n_rows * source.marginal.size <= MAX_SUBSET_CELLS


def _cells(source: Source) -> Array:
    """p(x,y,z) as [X, K]."""
    rows = source.rows
    if rows.n_rows > source.marginal.size:
        basis = jnp.eye(source.marginal.size, dtype=source.marginal.dtype)
        return rows.unpad(rows.scan(lambda block: (None, block.average(basis) * block.mass[:, None]))[1])
    return (
        source.joint_of(rows.pad(jnp.eye(rows.n_rows, dtype=source.marginal.dtype)))
        .reshape(-1, rows.n_rows)
        .T
    )


def best_subsets(rule: DirectRule, width: int) -> Array:
    """The state of the best partition into at most `width` clusters. It takes 3^X steps for each cluster."""
    cells = _cells(rule.source)
    n_rows, subsets = len(cells), jnp.arange(2 ** len(cells), dtype=jnp.int32)
    members = ((subsets[None, :] >> jnp.arange(n_rows, dtype=jnp.int32)[:, None]) & 1).astype(cells.dtype)
    states = matmul(cells.T, members).reshape(*rule.source.marginal.shape[:2], -1)
    alone = worth(states, rule.beta)

    # Every pair of disjoint subsets: each row is in the first, in the second, or in neither.
    first = second = jnp.zeros(1, jnp.int32)
    for row in range(n_rows):
        first, second = (
            jnp.concatenate([first, first + 2**row, first]),
            jnp.concatenate([second, second, second + 2**row]),
        )

    def one_more(best: Array, _: None) -> tuple[Array, Array]:
        return jnp.full_like(best, -jnp.inf).at[first + second].max(alone[first] + best[second]), best

    def take(left: Array, best: Array) -> tuple[Array, Array]:
        inside = (subsets & ~left) == 0
        cluster = jnp.argmax(jnp.where(inside, alone + best[left & ~subsets], -jnp.inf)).astype(jnp.int32)
        return left - cluster, cluster

    used = min(width, n_rows)
    _, bests = lax.scan(one_more, jnp.where(subsets == 0, 0, -jnp.inf).astype(cells.dtype), length=used)
    _, clusters = lax.scan(take, subsets[-1], bests, reverse=True)
    return jnp.pad(states[..., clusters], [(0, 0), (0, 0), (0, width - used)])


def best_intervals(source: Source, width: int) -> Array:
    """Labels [X] of the most relevant partition for binary Y without Z, rising with p(y = 1|x).

    The optimum cuts the sorted rows into intervals, and the best last cut never falls as rows are added.
    So the cuts for all ends are found by halving, in X·log X steps for each cluster.
    """
    cells = _cells(source)
    shares = normalise(cells, 1)
    order = jnp.argsort(jnp.log(shares[:, 1]) - jnp.log(shares[:, 0]))
    cells, n_rows = cells[order], len(cells)
    # Each label is summed from the end where it is rare, which keeps the digits of the tails.
    ones = jnp.pad(jnp.cumsum(cells[:, 1]), (1, 0))
    zeros = jnp.pad(lax.cumsum(cells[:, 0], reverse=True), (0, 1))
    n_levels = n_rows.bit_length()
    cuts, halves = jnp.arange(n_rows + 1, dtype=jnp.int32), jnp.arange(2 ** (n_levels - 1), dtype=jnp.int32)
    endless = jnp.asarray(jnp.inf, cells.dtype)

    def interval(start: Array, end: Array) -> Array:
        end = jnp.minimum(end, n_rows)
        state = jnp.maximum(jnp.stack([zeros[start] - zeros[end], ones[end] - ones[start]]), 0)
        return jnp.where(start <= end, worth(state[:, None, :], endless), -jnp.inf)

    def one_more(best: Array, _: None) -> tuple[Array, Array]:
        def halve(level: Array, last_cut: Array) -> Array:
            """Solve the ends midway between those already solved, whose cuts bound theirs."""
            half = (len(halves) >> level).astype(jnp.int32)
            ends = jnp.where(halves < 1 << level, (2 * halves + 1) * half, len(last_cut) + half)
            low, high = (
                last_cut.at[ends + side].get(mode="fill", fill_value=n_rows) for side in (-half, half)
            )
            owner = jnp.searchsorted(high, cuts)
            values = best + interval(cuts, ends[owner])
            top = (best[low] + interval(low, ends)).at[owner].max(values)
            return last_cut.at[ends].set(
                low.at[owner].max(jnp.where(values >= top[owner], cuts, 0)), mode="drop"
            )

        bounds = jnp.zeros(2**n_levels + 1, jnp.int32).at[-1].set(n_rows)
        last_cut = lax.fori_loop(np.int32(0), np.int32(n_levels), halve, bounds)[: n_rows + 1]
        return best[last_cut] + interval(last_cut, cuts), last_cut

    _, last_cuts = lax.scan(one_more, interval(jnp.zeros_like(cuts), cuts), length=min(width, n_rows) - 1)
    _, starts = lax.scan(lambda end, last_cut: (last_cut[end],) * 2, cuts[-1], last_cuts, reverse=True)
    labels = jnp.cumsum(jnp.zeros_like(cuts).at[starts].add(1))[:-1]
    return jnp.zeros_like(labels).at[order].set(labels)
