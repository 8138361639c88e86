"""Whole float64 sweeps with the default solver, beside the NumPy loop and embo."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.contestant import EMBO_ALPHAS, LEAST_GAINS, REPEATS
from experiments.benchmarks.peers import peer_python
from experiments.common import parser, print_table
from experiments.data import datasets

SHAPES = {
    "x".join(map(str, shape)): (*shape, 1)[:3]
    for shape in [(32, 8), (128, 16), (160, 12), (400, 8, 3), (480, 30), (512, 32)]
}
COLOUR = {"colour-grid": slice(0), "colour-tenth": slice(None, None, 10), "colour": slice(None)}
"""Which of the published β each takes. With none, `sweep` picks its own."""
BETAS = np.geomspace(1, 100, 50)
N_SEEDS, RATE_ACCURACY = 3, 1e-6
HEADER = ("Table", "Solver", "First call, s", "Warm, s", "Peak, MB", "ibjax's least lead")


def run(solver: str, tables: np.ndarray, betas: np.ndarray) -> Any:
    """The first call on one table [X, Y, Z], or the warm times on a stack."""
    python = peer_python("embo==1.1.0") if solver in EMBO_ALPHAS else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder) / "work.npz"
        np.savez(work, tables=tables, betas=betas)
        command = [python, "-m", "experiments.benchmarks.contestant", solver, work]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def race(
    name: str, solvers: list[str], tables: np.ndarray, betas: np.ndarray, repeats: int
) -> tuple[list, dict]:
    """A row for each solver, with the mean over the tables of its best times; and ibjax's last result."""
    firsts: dict[str, list[dict[str, Any]]] = {solver: [] for solver in solvers}
    for table in tables:
        for solver in solvers:
            runs = [run(solver, table, betas) for _ in range(1 if solver == "embo" else repeats)]
            firsts[solver].append(min(runs, key=lambda found: found["first"]))
            # The loop cannot take λ = 1, at which the default grid ends.
            betas = np.array([beta for beta in firsts["ibjax"][-1]["beta"] if beta < np.inf])
    rows = []
    for solver in solvers:
        first, peak, objective = (
            [own[key] for own in firsts[solver]] for key in ("first", "peak", "objective")
        )
        warm = f"{np.mean(run(solver, tables, betas)):.3g}" if repeats > 1 and solver != "embo" else ""
        lead = np.subtract([own["objective"] for own in firsts["ibjax"]], objective).min()
        costs = f"{np.mean(first):.3g}", warm, f"{max(peak) / 1e6:.0f}"
        rows.append((name, solver, *costs, "" if solver == "ibjax" else f"{lead:.0e}"))
    return rows, firsts["ibjax"][-1]


def to_our_accuracy(table: np.ndarray, ours: dict[str, Any]) -> tuple[Any, ...]:
    """The loop with ever finer stops, until it has our rate wherever it has our optimum."""
    for solver in list(LEAST_GAINS)[3::2]:
        found = run(solver, table, BETAS)
        same = np.subtract(ours["objective"], found["objective"]) < 1e-9
        if (error := abs(np.subtract(ours["rate"], found["rate"]))[same].max()) < RATE_ACCURACY:
            break
    return solver, f"{found['first']:.3g}", f"{error:.0e}", int((~same).sum())


def check_frontier(ours: dict[str, Any], frontier: np.ndarray) -> None:
    """Print how the curve lies against the published one, [points, (β, rate, relevance)]."""
    betas, rate, relevance = frontier.T
    lead = ours["objective"] - (betas * relevance - rate) / (1 + betas)
    rate, relevance = np.array(ours["rate"]), np.array(ours["relevance"])
    # The curve is concave if no point lies above the supporting line of another.
    scores = (betas[:, None] * relevance - rate) / (1 + betas[:, None])
    figures = {
        "Points converged": f"{sum(ours['converged'])} of {len(betas)}",
        "Least lead over the published objective": lead.min(),
        "Largest lead": lead.max(),
        "Largest gap": max(ours["gap"]),
        "Largest fall in rate or relevance as β rises": -np.diff([rate, relevance]).min(),
        "Most that a point lies above another's supporting line": (scores.max(1) - scores.diagonal()).max(),
        "Median steps a point": np.median(ours["steps"]),
    }
    print_table(("Colour model", ""), figures.items())


def main() -> None:
    options = parser(__doc__, data="optional")
    options.add_argument("--only", nargs="+", choices=[*SHAPES, *COLOUR], help="(default: all)")
    options.add_argument("--embo", action="store_true", help="add the slowest peer")
    options.add_argument("--accuracy", action="store_true", help="also run the loop to ibjax's accuracy")
    given = options.parse_args()
    names = given.only or (["32x8"] if given.quick else [*SHAPES, *(COLOUR if given.data else [])])
    if set(names) & set(COLOUR) and not given.data:
        options.error("the colour model needs --data")
    rows, accurate = [], []
    for name in names:
        if name in COLOUR:
            model = datasets.colour_model(given.data)
            frontier = datasets.colour_frontier(given.data).to_numpy()
            tables = (model.p_x[:, None] * model.p_y_given_x)[None, ..., None]
            found, ours = race(name, ["ibjax", "NumPy"], tables, frontier[COLOUR[name], 0], 1)
            if name == "colour":
                check_frontier(ours, frontier)
        else:
            shape, count = SHAPES[name], 1 if given.quick else N_SEEDS
            draws = (np.random.default_rng(given.seed + index) for index in range(count))
            tables = np.array([rng.dirichlet(np.full(np.prod(shape), 0.5)).reshape(shape) for rng in draws])
            solvers = ["ibjax", "NumPy", *["embo"] * (given.embo and shape[2] == 1)]
            found, ours = race(name, solvers, tables, BETAS, 1 if given.quick else REPEATS)
            accurate += [(name, *to_our_accuracy(tables[-1], ours))] if given.accuracy else []
        rows += found
        print(*found, sep="\n", file=sys.stderr)
    print_table(HEADER, rows)
    if accurate:
        print_table(
            ("Table", "Stop", "Seconds", "Error in rate, bits", "Points at a worse optimum"), accurate
        )


if __name__ == "__main__":
    main()
