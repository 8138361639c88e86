"""The best 16 runs of a 2,000×4 table, beside a vectorised NumPy programme; and `merge_tree` on 2,000×20."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import stats

import ibjax
from experiments.common import parser, print_table

LEVELS = 16


def programme(table: np.ndarray) -> float:
    """The least H(Y|U) in bits, from the costs of all runs at once."""
    sums = np.vstack([np.zeros(table.shape[1]), table.cumsum(0) / table.sum()]).T

    def weighted_log(mass: np.ndarray) -> np.ndarray:
        return mass * np.log2(np.maximum(mass, 1e-300))

    costs = weighted_log(sums.sum(0)[:, None] - sums.sum(0))
    for column in sums:
        costs -= weighted_log(column[:, None] - column)
    costs[np.triu_indices(len(costs), 1)] = np.inf
    best = costs[:, 0]
    for _ in range(LEVELS - 1):
        best = (costs + best).min(1)
    return best[-1]


def timed(work: Callable[[], Any]) -> tuple[str, str, str]:
    seconds = []
    for _ in range(6):
        began, figure = time.perf_counter(), float(work())
        seconds.append(time.perf_counter() - began)
    return f"{seconds[0]:.3f}", f"{np.median(seconds[1:]):.3f}", f"{figure:.9f}"


def main() -> None:
    given = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    n_rows = 200 if given.quick else 2000
    table = stats.norm.pdf(np.linspace(-6, 6, n_rows)[:, None], [-3, -1, 1, 3], 0.8)
    wide = np.random.default_rng(given.seed).gamma(0.5, size=(n_rows, 20))
    works = {
        "`quantize(contiguous=True)`": lambda: ibjax.quantize(table, LEVELS, contiguous=True).risk,
        "The NumPy programme": lambda: programme(table),
        "`merge_tree`": lambda: ibjax.merge_tree(wide).relevance[LEVELS - 1],
    }
    print_table(
        ("Work", "First call, s", "Later calls, s", "Bits"),
        [(name, *timed(work)) for name, work in works.items()],
    )


if __name__ == "__main__":
    main()
