"""The deterministic bottleneck at ten β on seeded tables, beside embo and the best cut of `merge_tree`."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from scipy.stats import entropy

import ibjax
from experiments.benchmarks.peers import peer_python
from experiments.common import parser, print_table

BETAS = np.geomspace(1.5, 30, 10)
# embo has bits inside its exponential, so it needs β·ln 2. Restarts and iterations are its defaults.
EMBO = """
import json, sys, time
import numpy as np
from embo import InformationBottleneck

table, betas = np.load(sys.argv[1]), json.loads(sys.argv[2])
p_x, began = table.sum(1), time.perf_counter()
np.random.seed(0)
found = [
    InformationBottleneck.beta_iter(0, beta * np.log(2), p_x, table.sum(0), table.T / p_x, len(p_x), 3, 100)
    for beta in betas
]
print(json.dumps([time.perf_counter() - began, np.array(found)[:, :2].tolist()]))
"""


def objective(cost: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return (BETAS * relevance - cost) / (1 + BETAS)


def with_embo(table: np.ndarray) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "table.npy", table)
        command = [peer_python("embo==1.1.0"), "-c", EMBO, path, str(BETAS.tolist())]
        seconds, found = json.loads(subprocess.check_output(command))
    return seconds, objective(*np.transpose(found))


def best_cuts(table: np.ndarray) -> np.ndarray:
    tree = ibjax.merge_tree(table)
    costs = [entropy(np.bincount(tree.cut(size), table.sum(1)), base=2) for size in range(1, len(table) + 1)]
    return objective(np.array(costs)[:, None], np.asarray(tree.relevance)[:, None]).max(0)


def contest(table: np.ndarray) -> tuple[float, ...]:
    """The seconds of ibjax and of embo, and ibjax's least lead over embo and over the tree."""
    began = time.perf_counter()
    ours = np.asarray(ibjax.sweep(table, beta=BETAS, alpha=0, compiled=False).objective)
    seconds, (embo_seconds, embo) = time.perf_counter() - began, with_embo(table)
    return seconds, embo_seconds, (ours - embo).min(), (ours - best_cuts(table)).min()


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
