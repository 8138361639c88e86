"""How far `certify` reaches: seeded tables of growing size, each solved and then proved to 1e-6 bits."""

import time

import jax
import numpy as np

import ibjax
from experiments.common import parser, print_table
from experiments.studies.local_optima import seeded_table

LAMBDAS = (0.8, 0.9, 0.99)
# Every table is padded with zeros to this shape, so that one compiled solve serves them all.
PADDED = (32, 32, 2)
CASES = (
    ((32, 4, 1), False),
    ((4, 32, 2), False),
    ((32, 6, 1), False),
    ((32, 4, 2), True),
    ((32, 4, 2), False),
    ((32, 8, 1), False),
    ((6, 32, 1), False),
    ((8, 32, 1), False),
    ((32, 10, 1), False),
)


def draw(seed: int, shape: tuple[int, int, int], tasks: bool) -> np.ndarray:
    """With `tasks`, Z is independent of X, as it is when every sample has every label."""
    table = seeded_table(seed, shape)
    if tasks:
        table *= table.sum((1, 2), keepdims=True) / table.sum(1, keepdims=True)
    return np.pad(table, [(0, full - size) for full, size in zip(PADDED, shape, strict=True)])


def main() -> None:
    arguments = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    rows = []
    for shape, tasks in CASES[:2] if arguments.quick else CASES:
        table = draw(arguments.seed, shape, tasks)
        row = ["×".join(map(str, shape)) + ", two tasks" * tasks]
        for solution in ibjax.sweep(table, LAMBDAS):
            began = time.process_time()
            proof = ibjax.certify(table, solution)
            outcome = "proved" if proof.proved else f"within {proof.upper - proof.lower:.0e}"
            row.append(f"{outcome}, {time.process_time() - began:.1f} s")
        rows.append(row)
    print_table(["X×Y×Z", *(f"λ = {lam}" for lam in LAMBDAS)], rows)


if __name__ == "__main__":
    main()
