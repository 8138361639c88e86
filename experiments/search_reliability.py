"""How often the default solver misses the best objective that any of its runs finds, by kind of table."""

from collections.abc import Callable

import jax
import numpy as np

import ibjax
from experiments.common import parser, print_table

SHAPE = (32, 4, 2)
LAMBDAS = np.array([0.55, 0.62, 0.7, 0.76, 0.8, 0.85, 0.9, 0.95, 0.99, 0.999])
MISS = 1e-6


def dirichlet(rng: np.random.Generator, concentration: float) -> np.ndarray:
    return rng.dirichlet(np.full(np.prod(SHAPE), concentration)).reshape(SHAPE)


KINDS: dict[str, tuple[Callable[[np.random.Generator], np.ndarray], int | None]] = {
    "Dirichlet 0.5": (lambda rng: dirichlet(rng, 0.5), None),
    "Dirichlet 0.1": (lambda rng: dirichlet(rng, 0.1), None),
    "about 60 counts": (lambda rng: np.round(60 * dirichlet(rng, 0.5)), None),
    "very uneven rows": (lambda rng: dirichlet(rng, 0.5) * rng.lognormal(0, 3, (SHAPE[0], 1, 1)), None),
    "Dirichlet 0.5, at most 4 clusters": (lambda rng: dirichlet(rng, 0.5), 4),
}


def misses_and_gaps(table: np.ndarray, n_clusters: int | None) -> np.ndarray:
    """[2, runs, λ], for three keys and a sweep."""
    runs = [[ibjax.solve(table, lam, key=key, n_clusters=n_clusters) for lam in LAMBDAS] for key in range(3)]
    runs.append(list(jax.device_get(ibjax.sweep(table, LAMBDAS, n_clusters=n_clusters))))
    objective, gap = np.moveaxis([[(found.objective, found.gap) for found in run] for run in runs], -1, 0)
    return np.array([objective.max(0) - objective, gap])


def main() -> None:
    options = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    rng, rows = np.random.default_rng(options.seed), []
    for name, (draw, n_clusters) in KINDS.items():
        tables = [draw(rng) for _ in range(1 if options.quick else 25)]
        miss, gap = np.stack([misses_and_gaps(table, n_clusters) for table in tables], axis=1)
        rows.append((name, miss.size, (miss > MISS).sum(), (miss > gap + MISS).sum(), f"{miss.max():.0e}"))
    print_table(("Table", "Solves", "Misses", "Misses beyond `gap`", "Worst, bits"), rows)


if __name__ == "__main__":
    main()
