"""The deterministic bottleneck at ten β on seeded tables, beside embo and the best cut of `merge_tree`."""

import time

import jax
import numpy as np
from scipy.stats import entropy

import ibjax
from experiments.benchmarks.sweeps import run
from experiments.common import parser, print_table

BETAS = np.geomspace(1.5, 30, 10)


def objective(cost: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return (BETAS * relevance - cost) / (1 + BETAS)


def best_cuts(table: np.ndarray) -> np.ndarray:
    tree = ibjax.merge_tree(table)
    costs = [entropy(np.bincount(tree.cut(size), table.sum(1)), base=2) for size in range(1, len(table) + 1)]
    return objective(np.array(costs)[:, None], np.asarray(tree.relevance)[:, None]).max(0)


def contest(table: np.ndarray) -> tuple[float, ...]:
    """The seconds of ibjax and of embo, and ibjax's least lead over embo and over the tree."""
    began = time.perf_counter()
    ours = np.asarray(ibjax.sweep(table, beta=BETAS, alpha=0, compiled=False).objective)
    seconds, embo = time.perf_counter() - began, run("embo, hard", table[..., None], BETAS)
    return seconds, embo["first"], (ours - embo["objective"]).min(), (ours - best_cuts(table)).min()


def main() -> None:
    given = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    rng, rows = np.random.default_rng(given.seed + 100), []
    sizes = {(24, 6): 1} if given.quick else {(240, 30): 1, (256, 32): 6, (512, 32): 4}
    for (n_rows, n_labels), count in sizes.items():
        tables = rng.dirichlet(np.full(n_labels, 0.3), (count, n_rows)) / n_rows
        found = np.array([contest(table) for table in tables])
        leads = (f"{lead:.0e}" for lead in found[:, 2:].min(0))
        rows.append((f"{count} of {n_rows}×{n_labels}", *found[:, :2].mean(0).tolist(), *leads))
    print_table(("Tables", "ibjax, s", "embo, s", "Least lead over embo", "Over `merge_tree`"), rows)


if __name__ == "__main__":
    main()
