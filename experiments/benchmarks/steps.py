"""One float32 step of the direct rule, beside NumPy on a dense table and SciPy on sparse ones.

Each side maps q(y,u) to the next one, from a table that is laid out beforehand, as inside a solve.
Where JAX has several devices, as with JAX_NUM_CPU_DEVICES=2, each table is also timed sharded.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import ibjax
from experiments.common import parser, print_table
from experiments.data import datasets
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import as_tradeoff
from ibjax.numerics.xp import matmul

BETA = 20.0


def median_times(calls: Sequence[Callable[[], Any]], repeats: int, clock: Callable[[], float]) -> np.ndarray:
    """The warm milliseconds of each call. They take turns, so that all meet the same conditions."""
    times = np.empty((repeats + 1, len(calls)))
    for repeat, index in np.ndindex(times.shape):
        start = clock()
        jax.block_until_ready(calls[index]())
        times[repeat, index] = clock() - start
    return 1e3 * np.median(times[1:], axis=0)


def plain_step(joint: Any, encoder: np.ndarray) -> tuple[Callable[[], Any], np.ndarray]:
    """The step in NumPy, or SciPy for a sparse table, and the state that it starts from."""
    mass = joint.sum(1)
    conditional = sparse.diags_array(1 / mass) @ joint
    transposed = joint.T.tocsr() if sparse.issparse(joint) else joint.T
    state = transposed @ encoder

    def step() -> tuple[np.ndarray, float]:
        q = np.maximum(state, 1e-15)
        share = q.sum(0)
        logits = conditional @ (np.log(share) + BETA * np.log(q / share))
        top = logits.max(1, keepdims=True)
        # The floor keeps denormal numbers, which are slow, out of the next product.
        moved = np.exp(np.maximum(logits - top, -40))
        total = moved.sum(1, keepdims=True)
        moved /= total
        return transposed @ moved, mass @ (top + np.log(total))[:, 0]

    return step, state


def own_step(joint: Any, state: np.ndarray, sharded: bool) -> Callable[[], Any]:
    problem = ibjax.Problem.from_joint(joint)
    table = (problem.shard() if sharded else problem).table
    rule = jax.jit(DirectRule.of)(table, as_tradeoff(None, BETA, table.dtype, rank=0))
    return partial(jax.jit(lambda rule, state: rule(state)[1:3]), rule, jax.device_put(state[:, None]))


def bare_operations(n_rows: int, n_columns: int, n_clusters: int) -> Sequence[Callable[[], Any]]:
    """The two products and the exponentials, each alone: in JAX, then in NumPy on one cached block."""
    table, logits = np.ones((n_rows, n_columns), np.float32), np.ones((n_rows, n_clusters), np.float32)
    weights, height = np.ones((n_columns, n_clusters), np.float32), 500
    in_jax = [(matmul, table, weights), (matmul, table.T, logits), (jnp.exp, logits)]
    block, own = table[:height], logits[:height]
    in_numpy = [
        partial(np.matmul, block, weights, out=own.copy()),
        partial(np.matmul, block.T, own, out=weights.copy()),
        partial(np.exp, own, out=own.copy()),
    ]

    def every_block(call: Callable[[], Any]) -> None:
        for _ in range(n_rows // height):
            call()

    return [partial(jax.jit(call), *map(jnp.asarray, given)) for call, *given in in_jax] + [  # type: ignore[arg-type]
        partial(every_block, call) for call in in_numpy
    ]


def cases(data: Path | None, quick: bool, rng: np.random.Generator) -> Iterator[tuple[str, Any, int]]:
    yield "Dense", rng.dirichlet(np.ones(20), 3000 if quick else 54_000), 64
    if data is None:
        shape = (500, 400) if quick else (20_000, 10_000)
        yield "Sparse, random", sparse.random_array(shape, density=0.007, format="csr", rng=rng), 20
        return
    corpus = datasets.newsgroups(data)
    counts = sparse.vstack([corpus.train.counts, corpus.test.counts], format="csr")
    documents = (counts > 0).sum(0)
    common = np.argsort(np.where(documents < 0.1 * counts.shape[0], -documents, 0), kind="stable")[:10_000]
    yield "20 Newsgroups, 10,000 words", counts[:, np.sort(common)], 20
    if not quick:
        yield "20 Newsgroups, training set, all words", corpus.train.counts, 20


def compare(counts: Any, n_clusters: int, repeats: int, clock: Callable[[], float]) -> Iterator[tuple]:
    """A row of results for one device, and one for all of them."""
    counts = counts[np.flatnonzero(counts.sum(1))]
    joint = (counts / counts.sum()).astype(np.float32)
    n_rows, n_columns = joint.shape
    encoder = np.random.default_rng(0).dirichlet(np.ones(n_clusters), n_rows).astype(np.float32)
    plain, state = plain_step(joint, encoder)
    bare = [] if sparse.issparse(joint) else bare_operations(n_rows, n_columns, n_clusters)
    for n_devices in sorted({1, jax.device_count()}):
        own = own_step(joint, state, n_devices > 1)
        ours, theirs, *parts = median_times([own, plain, *bare], repeats, clock)
        limit = f"{np.minimum(parts[:3], parts[3:]).sum() / ours:.0%}" if parts and n_devices == 1 else ""
        difference = np.abs(np.asarray(own()[0])[:, 0] - plain()[0]).sum()
        times = f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}×"
        yield f"{n_rows:,}×{n_columns:,}", n_clusters, n_devices, *times, limit, f"{difference:.0e}"


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser(__doc__, data="optional")
    options.add_argument("--cpu-time", action="store_true", help="count CPU time, for a busy machine")
    given = options.parse_args(arguments)
    clock = time.process_time if given.cpu_time else time.perf_counter
    results = [
        (name, *row)
        for name, counts, n_clusters in cases(given.data, given.quick, np.random.default_rng(given.seed))
        for row in compare(counts, n_clusters, 3 if given.quick else 30, clock)
    ]
    header = ("Table", "Size", "Clusters", "Devices", "ibjax, ms", "NumPy or SciPy, ms", "Speed-up")
    title = f"Float32 on {jax.devices()[0].device_kind}, in {'CPU' if given.cpu_time else 'wall'} time"
    print_table((*header, "Share of the limit", "L1 difference in q"), results, title)


if __name__ == "__main__":
    main()
