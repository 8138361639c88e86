"""Whether sweeps find the light clusters that no single row leads to."""

from typing import Any
from unittest import mock

import jax
import numpy as np

import ibjax
from experiments.common import parser, print_table
from ibjax.bottleneck.pricing import starts

BETAS, RUGGED_BETAS = np.geomspace(1.2, 30, 36), np.geomspace(5, 18, 40)
MISS = 1e-8
BLUR = 2.5
"""The longer search's smoothing of a start. Rows this blurred lead to other peaks than the default's do."""


def faint_table(seed: int) -> np.ndarray:
    """Of 90 to 150 rows, from a Dirichlet law of concentration 0.05, 0.1 or 0.2."""
    rng = np.random.default_rng([7, seed])
    n_rows = int(rng.integers(90, 151))
    shape = (n_rows, *[(8, 1), (16, 1), (4, 3), (6, 2)][seed % 4])
    return rng.dirichlet(np.full(np.prod(shape), [0.05, 0.1, 0.2][seed % 3])).reshape(shape)


def plain_table(seed: int, family: int = 9) -> np.ndarray:
    """Of 24 to 100 rows, from a Dirichlet law of concentration 0.5."""
    rng = np.random.default_rng([family, seed])
    shape = (int(rng.integers(24, 101)), *[(4, 2), (6, 1), (3, 3)][seed % 3])
    return rng.dirichlet(np.full(np.prod(shape), 0.5)).reshape(shape)


class ManyPairs(ibjax.ClusterSearch):
    """Ends only when five more batches of pairs of rows have found nothing."""

    def _n_batches(self, *given: Any) -> Any:
        return super()._n_batches(*given) + 5


def curve(table: np.ndarray, betas: np.ndarray, **options: Any) -> np.ndarray:
    return np.asarray(ibjax.sweep(table, beta=betas, compiled=False, **options).objective)


def faint_shortfalls(seed: int) -> np.ndarray:
    """How far the default sweep lies under a sweep with another key, or a cold solve."""
    table = faint_table(seed)
    cold = [ibjax.solve(table, beta=beta, compiled=False).objective for beta in BETAS]
    return np.maximum(curve(table, BETAS, key=1), cold) - curve(table, BETAS)


def plain_shortfalls(seed: int) -> np.ndarray:
    """How far it lies under a longer search from other starts."""
    table = plain_table(seed)
    with mock.patch.object(starts, "SMOOTHING", BLUR):
        longer = curve(table, RUGGED_BETAS, key=1, solver=ManyPairs())
    return longer - curve(table, RUGGED_BETAS)


def main() -> None:
    given, rows = parser(__doc__).parse_args(), []
    jax.config.update("jax_enable_x64", True)
    for name, shortfalls, count in [("Faint cells", faint_shortfalls, 12), ("Plain", plain_shortfalls, 90)]:
        found = np.array([shortfalls(given.seed + index) for index in range(1 if given.quick else count)])
        rows.append((name, found.size, (found > MISS).sum(), f"{found.max():.0e}"))
    print_table(("Tables", "Points", "Misses", "Worst, bits"), rows)


if __name__ == "__main__":
    main()
