"""How often the default solver misses the best objective that any of its runs finds, by kind of table.

Under a limit on clusters it is also set beside `quantize`, and beside Blahut-Arimoto started from that.
"""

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


LIMITED_LAMBDAS = (0.8, 0.9, 0.95, 0.99, 1.0)
SQUARE_KINDS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "nearly diagonal": lambda rng, n: np.eye(n) + 10 ** rng.uniform(-4, -1) / n,
    "noisy diagonal": lambda rng, n: np.eye(n) + rng.uniform(0.05, 0.5) * rng.dirichlet(np.ones(n), n),
    "Dirichlet 0.05": lambda rng, n: rng.dirichlet(np.full(n * n, 0.05)).reshape(n, n),
}


def leads_over_quantize(table: np.ndarray, n_clusters: int) -> np.ndarray:
    """[λ]: the default's objective, less the better of `quantize`'s encoder and Blahut-Arimoto from it."""
    hard, leads = ibjax.quantize(table, n_clusters), []
    for lam in LIMITED_LAMBDAS:
        polished = ibjax.solve(table, lam, solver=ibjax.BlahutArimoto(), init=hard.encoder)
        rival = max(lam * float(hard.relevance) - (1 - lam) * float(hard.rate), float(polished.objective))
        leads.append(float(ibjax.solve(table, lam, n_clusters=n_clusters).objective) - rival)
    return np.array(leads)


def limited(rng: np.random.Generator, tables_by_size: dict[int, int]) -> None:
    rows = []
    for size, n_tables in tables_by_size.items():
        for name, draw in SQUARE_KINDS.items():
            tables = [draw(rng, size) for _ in range(n_tables)]
            leads = np.array(
                [leads_over_quantize(table, size // part) for table in tables for part in (4, 2)]
            )
            behind, ahead = (leads < -MISS).sum(), (leads > MISS).sum()
            rows.append((f"{size}×{size}, {name}", leads.size, behind, ahead, f"{leads.min():.0e}"))
    print_table(("Table", "Solves", "Behind", "Ahead", "Least lead, bits"), rows)


def main() -> None:
    options = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    rng, rows = np.random.default_rng(options.seed), []
    for name, (draw, n_clusters) in KINDS.items():
        tables = [draw(rng) for _ in range(1 if options.quick else 25)]
        miss, gap = np.stack([misses_and_gaps(table, n_clusters) for table in tables], axis=1)
        rows.append((name, miss.size, (miss > MISS).sum(), (miss > gap + MISS).sum(), f"{miss.max():.0e}"))
    print_table(("Table", "Solves", "Misses", "Misses beyond `gap`", "Worst, bits"), rows)
    limited(rng, {16: 1} if options.quick else {32: 4, 128: 1})


if __name__ == "__main__":
    main()
