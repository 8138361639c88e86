"""What a gradient in every cell of the table costs, in solves: 20 Newsgroups' words by class, 50 clusters."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import ibjax
from experiments import common
from experiments.data import datasets

N_CLUSTERS = 50


def timed(function: Callable[..., Any], table: jax.Array, lam: float) -> tuple[float, Any]:
    """Wall seconds, and the result. A first call of one step compiles everything."""
    jax.block_until_ready(function(table, lam, 1))
    began = time.perf_counter()
    result = jax.block_until_ready(function(table, lam, None))
    return time.perf_counter() - began, result


def solve(table: jax.Array, lam: float, max_steps: int | None) -> ibjax.Solution:
    return ibjax.solve(table, lam, n_clusters=N_CLUSTERS, max_steps=max_steps, compiled=True)


def output(name: str, *arguments: Any) -> jax.Array:
    return getattr(solve(*arguments), name)


def error_of(gradient: np.ndarray, name: str, table: np.ndarray, found: ibjax.Solution) -> float:
    """Relative to a central difference in one random direction, from the encoder that was found."""
    direction, start = table * np.random.default_rng(0).normal(size=table.shape), found.encoder
    ahead, behind = (
        ibjax.solve(table + move * direction, found.lam, solver=ibjax.BlahutArimoto(), init=start, tol=1e-11)
        for move in (1e-5, -1e-5)
    )
    expected = (getattr(ahead, name) - getattr(behind, name)) / 2e-5
    return abs(float((gradient * direction).sum() / expected) - 1)


def main() -> None:
    parser = common.parser(__doc__, data="required")
    parser.add_argument("--lam", type=float, default=0.9, help="(default: 0.9)")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    counts = datasets.words_by_class(datasets.newsgroups(options.data))[: 500 if options.quick else None]
    table = jax.device_put(counts)
    plain, found = timed(solve, table, options.lam)
    rows = [["solve", f"{plain:.2f}", "1", ""]]
    for name in ("objective", "rate"):
        seconds, gradient = timed(jax.grad(partial(output, name)), table, options.lam)
        error = error_of(np.asarray(gradient), name, counts, found)
        rows.append(
            [f"solve and gradient of `{name}`", f"{seconds:.2f}", f"{seconds / plain:.2f}", f"{error:.0e}"]
        )
    title = f"{counts.shape[0]:,}×{counts.shape[1]}, λ = {options.lam}, float64, {int(found.steps)} steps"
    common.print_table(["", "seconds", "in solves", "error against differences"], rows, title)


if __name__ == "__main__":
    main()
