"""Whether sweeps find the very light clusters that a table with many faint cells can hide."""

import jax
import numpy as np

import ibjax
from experiments.common import parser, print_table

BETAS = np.geomspace(1.2, 30, 36)
MISS = 1e-8


def faint_table(seed: int) -> np.ndarray:
    """Of 90 to 150 rows, from a Dirichlet law of concentration 0.05, 0.1 or 0.2."""
    rng = np.random.default_rng([7, seed])
    n_rows = int(rng.integers(90, 151))
    shape = (n_rows, *[(8, 1), (16, 1), (4, 3), (6, 2)][seed % 4])
    return rng.dirichlet(np.full(np.prod(shape), [0.05, 0.1, 0.2][seed % 3])).reshape(shape)


def shortfalls(table: np.ndarray) -> np.ndarray:
    """How far the default sweep lies under the best of itself, a sweep with another key, and cold solves."""
    sweeps = [ibjax.sweep(table, beta=BETAS, key=key, compiled=False).objective for key in (None, 1)]
    cold = [ibjax.solve(table, beta=beta, compiled=False).objective for beta in BETAS]
    return np.max([*sweeps, cold], 0) - np.asarray(sweeps[0])


def main() -> None:
    given = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    seeds = range(given.seed, given.seed + (1 if given.quick else 12))
    found = np.array([shortfalls(faint_table(seed)) for seed in seeds])
    print_table(
        ("Points", "Misses", "Worst, bits"), [(found.size, (found > MISS).sum(), f"{found.max():.0e}")]
    )


if __name__ == "__main__":
    main()
