"""How often `GradientDescent()` converges, and how much Blahut-Arimoto still gains from where it does."""

import jax
import numpy as np

import ibjax
from experiments.common import parser, print_table
from experiments.data import datasets

SHAPES = ((8, 3, 2), (16, 6, 1), (24, 4, 2), (6, 2, 1), (40, 5, 1))
PAST_CRITICAL = np.geomspace(1.1, 100, 8)
"""β − 1, in units of its critical value."""


def outcomes(table: np.ndarray, beta: np.ndarray | None) -> np.ndarray:
    """[3, points]: whether each converged, its steps, and the further gain."""
    curve = jax.device_get(ibjax.sweep(table, beta=beta, solver=ibjax.GradientDescent()))
    polished = [
        ibjax.solve(table, beta=point.beta, init=point.encoder, solver=ibjax.BlahutArimoto()).objective
        for point in curve
    ]
    return np.array([curve.converged, curve.steps, np.array(polished) - curve.objective])


def row(name: str, found: np.ndarray) -> tuple:
    converged, steps, gain = found
    return (
        name,
        len(steps),
        f"{converged.mean():.1%}",
        f"{np.median(steps):.0f}",
        f"{gain[converged > 0].max():.0e}",
    )


def main() -> None:
    given = parser(__doc__, data="optional").parse_args()
    jax.config.update("jax_enable_x64", True)
    rng, rows, found = np.random.default_rng(given.seed), [], []
    if given.data:
        cells = datasets.cell_counts(given.data, "Titanic")
        problem = ibjax.Problem.from_samples(cells[["Class", "Age"]], cells.Survived, cells.Sex, cells.Freq)
        rows.append(row("Titanic, default grid", outcomes(np.asarray(problem.joint), None)))
    for index in range(1 if given.quick else 50):
        table = rng.gamma(0.5, size=SHAPES[index % len(SHAPES)])
        critical = float(ibjax.critical_lambda(table))
        found.append(outcomes(table, 1 + PAST_CRITICAL * (2 * critical - 1) / (1 - critical)))
    rows.append(row(f"{len(found)} random tables", np.hstack(found)))
    print_table(
        ("Tables", "Points", "Converged", "Median steps", "Most that Blahut-Arimoto gains, bits"), rows
    )


if __name__ == "__main__":
    main()
