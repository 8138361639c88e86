"""What a user does in a new process, in float64: `python first_work.py NAME`.

It uses only documented names, so that it runs on any release. It prints its figures as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import ibjax
from experiments.benchmarks.memory import peak_resident_bytes
from experiments.benchmarks.numpy_loop import anneal

BETAS = np.geomspace(1, 100, 50)
random = np.random.default_rng(0)


def table(*shape: int) -> np.ndarray:
    return random.dirichlet(np.full(np.prod(shape), 0.5)).reshape(shape)


def each(calls: Any) -> None:
    for result in calls:
        jax.block_until_ready(result)


def new_shapes() -> None:
    shapes = [(rows, 2 + rows % 4, 1 + rows % 3) for rows in range(5, 25)]
    each(ibjax.solve(table(*shape), 0.9) for shape in shapes)


def many_shapes() -> None:
    heights = np.linspace(5, 600, 200).astype(int)
    each(ibjax.solve(table(rows, 2 + rows % 15), 0.9).encoder for rows in heights)


WORK: dict[str, Callable[[], Any]] = {
    "loop": lambda: anneal(table(128, 16, 1), BETAS),
    "sweep": lambda: ibjax.sweep(table(128, 16), beta=BETAS),
    "new shapes": new_shapes,
    "jit": lambda: jax.jit(ibjax.solve)(table(40, 6), 0.9),
    "deterministic": lambda: ibjax.sweep(table(240, 30), beta=np.geomspace(1.5, 30, 10), alpha=0),
    "sweeps": lambda: each(ibjax.sweep(table(32, 8), beta=BETAS) for _ in range(300)),
    "solves": lambda: each(ibjax.solve(table(40, 6), 0.9, n_clusters=3) for _ in range(300)),
    "tiny": lambda: ibjax.solve(table(4, 3, 2), 0.9),
    "many shapes": many_shapes,
    "solve_at_rate": lambda: ibjax.solve_at_rate(table(20, 5), 1.0),
    "efficiency": lambda: ibjax.efficiency(table(20, 5), random.dirichlet(np.ones(3), 20)).optimum,
    "quantize": lambda: ibjax.quantize(table(20, 5), 4),
    "certify": lambda: ibjax.certify(given := table(20, 3), ibjax.solve(given, 0.9)).upper,
    "rate_distortion": lambda: ibjax.rate_distortion(table(8), random.random((8, 8))),
    "capacity": lambda: ibjax.capacity(random.dirichlet(np.ones(8), 8)),
    "grad": lambda: jax.grad(lambda table: ibjax.solve(table, 0.9).rate)(table(20, 5)),
}

if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    began = time.perf_counter()
    jax.block_until_ready(WORK[sys.argv[1]]())
    seconds, maps = time.perf_counter() - began, Path("/proc/self/maps")
    n_maps = len(maps.read_text().splitlines()) if maps.exists() else None
    print(json.dumps({"call": seconds, "peak": peak_resident_bytes(), "maps": n_maps}))
