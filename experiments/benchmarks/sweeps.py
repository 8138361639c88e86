"""Whole float64 sweeps with the default solver, beside the NumPy loop and embo."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.peers import peer_python
from experiments.common import parser, print_table
from experiments.data import datasets

SHAPES = {"32x8": (32, 8, 1), "128x16": (128, 16, 1), "512x32": (512, 32, 1), "400x8x3": (400, 8, 3)}
COLOUR = {"colour-grid": slice(0), "colour-tenth": slice(None, None, 10), "colour": slice(None)}
"""Which of the published β each takes. With none, `sweep` picks its own."""
BETAS = np.geomspace(1, 100, 50)
HEADER = (
    "Table",
    "Solver",
    "First call, s",
    "Warm, s",
    "Peak, MB",
    "Mean objective",
    "ibjax's least lead",
)


def run(solver: str, table: np.ndarray, betas: np.ndarray, repeats: bool) -> dict[str, Any]:
    python = peer_python("embo==1.1.0") if solver == "embo" else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder) / "work.npz"
        np.savez(work, table=table, betas=betas, repeats=repeats)
        command = [python, "-m", "experiments.benchmarks.contestant", solver, work]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def rows_of(name: str, results: dict[str, dict[str, Any]]) -> list[tuple[Any, ...]]:
    ours, rows = results["ibjax"], []
    for solver, result in results.items():
        lead = "" if solver == "ibjax" else f"{np.subtract(ours['objective'], result['objective']).min():.0e}"
        warm = f"{result['warm']:.3g}" if "warm" in result else ""
        costs = (f"{result['first']:.3g}", warm, f"{result['peak'] / 1e6:.0f}")
        rows.append((name, solver, *costs, f"{np.mean(result['objective']):.6f}", lead))
    return rows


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
    options.add_argument("--no-embo", action="store_true", help="leave out the slowest peer")
    given = options.parse_args()
    names = given.only or (["32x8"] if given.quick else [*SHAPES, *(COLOUR if given.data else [])])
    if set(names) & set(COLOUR) and not given.data:
        options.error("the colour model needs --data")
    rows = []
    for name in names:
        if name in COLOUR:
            model = datasets.colour_model(given.data)
            frontier = datasets.colour_frontier(given.data).to_numpy()
            table, betas = (model.p_x[:, None] * model.p_y_given_x)[..., None], frontier[COLOUR[name], 0]
        else:
            cells = np.random.default_rng(given.seed).dirichlet(np.full(np.prod(SHAPES[name]), 0.5))
            table, betas = cells.reshape(SHAPES[name]), BETAS
        repeats = name in SHAPES and not given.quick
        results = {"ibjax": run("ibjax", table, betas, repeats)}
        if name == "colour":
            check_frontier(results["ibjax"], frontier)
        # The loop cannot take λ = 1, at which the default grid ends.
        betas = np.array([beta for beta in results["ibjax"]["beta"] if beta < np.inf])
        results["NumPy"] = run("NumPy", table, betas, repeats)
        if repeats and table.shape[2] == 1 and not given.no_embo:
            results["embo"] = run("embo", table, betas, repeats=False)
        rows += rows_of(name, results)
        print(f"{name} is done", file=sys.stderr)
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
