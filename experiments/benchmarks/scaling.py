"""Time per step and peak memory of `solve`, from 1 to 10 million rows of 8 columns, with 32 clusters."""

import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np

import ibjax
from experiments.benchmarks.memory import peak_resident_bytes
from experiments.common import parser, print_table

N_COLUMNS, N_CLUSTERS, BETA, STEPS = 8, 32, 20.0, 8


def measure(n_rows: int, seed: int, whole: bool, cpu_time: bool) -> tuple[float, float, float]:
    """Seconds per step, the table's bytes, and the peak bytes, with the caller's copy of the table."""
    counts = np.random.default_rng(seed).standard_exponential((n_rows, N_COLUMNS), np.float32)
    problem = ibjax.Problem.from_joint(counts)
    clock = time.process_time if cpu_time else time.perf_counter

    # Returning these two lets the compiler drop the search behind `gap`, whose passes are not steps.
    @jax.jit
    def local(problem: ibjax.Problem) -> tuple[jax.Array, jax.Array]:
        solver = ibjax.BlahutArimoto()
        found = ibjax.solve(problem, beta=BETA, n_clusters=N_CLUSTERS, solver=solver, max_steps=STEPS)
        return found.rate, found.steps

    program, times = local.lower(problem).compile(), []
    for _ in range(2):
        start = clock()
        _, steps = jax.block_until_ready(program(problem))
        times.append((clock() - start) / int(steps))
    if whole:
        jax.block_until_ready(ibjax.solve(problem, beta=BETA, n_clusters=N_CLUSTERS, max_steps=STEPS))
    return min(times), counts.nbytes, peak_bytes()


def peak_bytes() -> int:
    """Of the accelerator, or else of this whole process."""
    on_device = jax.devices()[0].memory_stats()
    if on_device:
        return on_device["peak_bytes_in_use"]
    return peak_resident_bytes()


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser(__doc__)
    options.add_argument("--search", action="store_true", help="let the peak cover the default solver too")
    options.add_argument("--cpu-time", action="store_true", help="count CPU time, for a busy machine")
    given = options.parse_args(arguments)
    sizes = (5_000, 50_000) if given.quick else (1_000_000, 3_000_000, 10_000_000)
    # A peak never falls, so each size gets a new process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        found = [pool.submit(measure, n, given.seed, given.search, given.cpu_time).result() for n in sizes]
    results = [
        (
            f"{n_rows:,}",
            step,
            f"{step / found[0][0]:.1f}×",
            *(f"{size / 1e6:,.0f}" for size in (table, peak, 3 * table + 1e9)),
        )
        for n_rows, (step, table, peak) in zip(sizes, found, strict=True)
    ]
    header = ("Rows", "Seconds a step", "Growth", "Table, MB", "Peak memory, MB", "3 tables + 1 GB, MB")
    print_table(header, results, f"Float32, in {'CPU' if given.cpu_time else 'wall'} time")


if __name__ == "__main__":
    main()
