"""Check JAX's default device against NumPy, then time sweeps, batches and the dense kernel on it.

It needs no data. A wrong answer ends it with an error, before anything is timed.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.sparse import coo_array

import ibjax
from experiments.benchmarks.contestant import timed
from experiments.common import parser, print_table
from ibjax.tables import kernel

ACCURACY = {np.float64: 1e-7, np.float32: 1e-4}
"""Of the objective, in bits."""


def draw(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.gamma(0.5, size=shape)


def checks(rng: np.random.Generator, is_quick: bool) -> Iterator[tuple[str, float, float]]:
    """For each: the largest difference from NumPy's objectives, and the most allowed."""
    device, betas = jax.devices()[0], np.geomspace(2, 20, 3 if is_quick else 16)
    tables = draw(rng, 2, *((6, 3) if is_quick else (48, 6, 2)))
    expected = np.array([ibjax.sweep(table, beta=betas, compiled=False).objective for table in tables])

    def swept(problem: Any) -> jax.Array:
        return ibjax.sweep(problem, beta=betas, compiled=True).objective

    single = swept(jax.device_put(tables[0].astype(np.float32), device))
    yield "A float32 sweep", abs(single - expected[0]).max(), ACCURACY[np.float32]
    batch = jax.jit(jax.vmap(lambda table: ibjax.solve(table, beta=betas[-1]).objective))(tables)
    yield "A float64 batch", abs(batch - expected[:, -1]).max(), ACCURACY[np.float64]
    if not is_quick:
        yield "A sparse sweep", abs(swept(coo_array(tables[0])) - expected[0]).max(), ACCURACY[np.float64]


def sweeps(rng: np.random.Generator, is_quick: bool) -> Iterator[tuple[str, Callable, Callable]]:
    """For each: the work on the device, and the same in NumPy."""
    betas = np.geomspace(1, 100, 3 if is_quick else 50)
    for shape in [(6, 3)] if is_quick else [(128, 16), (512, 32)]:
        work = partial(ibjax.sweep, draw(rng, *shape).astype(np.float32), beta=betas)
        title = f"A sweep of {len(betas)} β on {shape[0]}×{shape[1]}"
        yield title, partial(work, compiled=True), partial(work, compiled=False)


def batches(rng: np.random.Generator, is_quick: bool) -> Iterator[tuple[str, Callable, Callable]]:
    count = 2 if is_quick else 1024
    tables = draw(rng, count, 16, 6).astype(np.float32)
    solve = partial(ibjax.solve, beta=6.0, n_clusters=4, solver=ibjax.BlahutArimoto())
    batched = jax.jit(jax.vmap(lambda table: solve(table).objective))
    yield (
        f"`vmap` over {count:,} tables of 16×6",
        partial(batched, tables),
        lambda: [solve(table, compiled=False) for table in tables],
    )


def kernels(rng: np.random.Generator, is_quick: bool) -> Iterator[tuple[str, Callable, Callable]]:
    n_rows, n_labels, n_clusters = (3000, 4, 3) if is_quick else (1_000_000, 32, 64)
    table, weights = draw(rng, n_rows, n_labels), rng.normal(size=(n_labels, n_clusters)).astype(np.float32)
    joint = (table / table.sum()).astype(np.float32)
    conditional = joint / joint.sum(1, keepdims=True)
    rows = jax.jit(lambda own: own.rows())(ibjax.Problem.from_joint(joint).table)
    on_device = partial(jax.jit(lambda rows, weights: kernel.assign(rows, weights).joint), rows, weights)

    def in_numpy() -> np.ndarray:
        scaled = np.exp(conditional @ weights)
        return joint.T @ (scaled / scaled.sum(1, keepdims=True))

    np.testing.assert_allclose(on_device(), in_numpy(), rtol=1e-3)
    yield f"One pass over {n_rows:,}×{n_labels}, {n_clusters} clusters", on_device, in_numpy


def main(arguments: Sequence[str] | None = None) -> None:
    given = parser(__doc__).parse_args(arguments)
    rng, rows = np.random.default_rng(given.seed), []
    with jax.enable_x64(True):
        found = list(checks(rng, given.quick))
    title = f"{jax.devices()[0].device_kind}, jax {jax.__version__}"
    print_table(("Check", "Off NumPy by, bits"), [(name, f"{off:.0e}") for name, off, _ in found], title)
    if wrong := [name for name, off, allowed in found if not off <= allowed]:
        raise SystemExit(f"These differ from NumPy: {', '.join(wrong)}")
    for works in (sweeps, batches, kernels):
        for name, on_device, in_numpy in works(rng, given.quick):
            first, *later = timed(lambda: jax.block_until_ready(on_device()), 0, 4)[0]  # noqa: B023
            rows.append((name, first, float(np.median(later)), timed(in_numpy, 0, 1)[0][0]))
    print_table(("Work, in float32", "First call, s", "Later calls, s", "NumPy on the host, s"), rows)


if __name__ == "__main__":
    main()
