"""`jit(vmap(...))` beside a Python loop of jitted calls, over λ and over tables."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import ibjax
from experiments.benchmarks.contestant import timed
from experiments.common import parser, print_table

BETAS = np.geomspace(1, 100, 50)


def race(function: Callable[[Any], Any], items: np.ndarray, seconds: float) -> tuple[str, ...]:
    single, batched = jax.jit(function), jax.jit(jax.vmap(function))
    ways = (
        lambda: jax.block_until_ready([single(item) for item in items]),
        lambda: jax.block_until_ready(batched(items)),
    )
    looped, mapped = (way() for way in ways)
    difference = abs(np.stack([one.objective for one in looped]) - mapped.objective).max()
    # In turns, so that a busy spell of the machine falls on both.
    loop, vmap = np.median([[np.median(timed(way, seconds, 1)[0]) for way in ways] for _ in range(3)], 0)
    return f"{loop:.3g}", f"{vmap:.3g}", f"{vmap / loop:.2f}", f"{difference:.0e}"


def main() -> None:
    given = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    count, seconds = (2, 0) if given.quick else (32, 1)
    tables = np.random.default_rng(given.seed).dirichlet(np.full(64 * 8, 0.5), count).reshape(-1, 64, 8)
    small = np.random.default_rng(given.seed).gamma(0.5, size=(count // 2, 48, 6))
    lams = np.linspace(0.5, 0.99, count)
    print_table(
        ("Work", "Loop, s", "vmap, s", "Ratio", "Largest difference in objective"),
        [
            (f"`solve` at {count} λ", *race(lambda lam: ibjax.solve(tables[0], lam), lams, seconds)),
            (f"`sweep` of {count} tables", *race(lambda one: ibjax.sweep(one, beta=BETAS), tables, seconds)),
            (
                f"`solve` of {len(small)} tables of 48×6, with 16 clusters",
                *race(lambda one: ibjax.solve(one, 0.9, n_clusters=16), small, seconds),
            ),
        ],
    )


if __name__ == "__main__":
    main()
