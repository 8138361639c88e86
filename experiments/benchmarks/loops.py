"""Plain calls in a loop: the cost of compiling unasked, and a pool of forked workers."""

import multiprocessing
import time

import jax
import numpy as np

import ibjax
from experiments.common import parser, print_table

BETAS = np.geomspace(1, 100, 50)


def rate_of(seed: int) -> float:
    return float(ibjax.solve(np.random.default_rng(seed).gamma(0.5, size=(8, 3)), 0.9).rate)


def main() -> None:
    given = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)
    shape, n_sweeps, n_solves = ((32, 8), 2, 20) if given.quick else ((512, 32), 30, 3000)

    began = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        n_finished = np.isfinite(pool.map(rate_of, range(n_solves))).sum()
    print(f"Two forked workers finish {n_finished} solves in {time.perf_counter() - began:.1f} s.\n")

    def seconds(table: np.ndarray, compiled: bool | None) -> float:
        began = time.perf_counter()
        jax.block_until_ready(ibjax.sweep(table, beta=BETAS, compiled=compiled))
        return time.perf_counter() - began

    tables = np.random.default_rng(given.seed).gamma(0.5, size=(n_sweeps, *shape))
    default, never = np.cumsum([[seconds(table, way) for way in (None, False)] for table in tables], 0).T
    shown = sorted({0, int(np.argmax(default / never)), n_sweeps - 1})
    print_table(
        ("Sweeps so far", "Default, s", "`compiled=False`, s", "Ratio"),
        [(at + 1, default[at], never[at], default[at] / never[at]) for at in shown],
        f"Sweeps of {shape[0]}×{shape[1]}: the first, the worst and the last",
    )


if __name__ == "__main__":
    main()
