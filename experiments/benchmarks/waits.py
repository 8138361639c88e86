"""The commands that solve many times: each in a new process, with no compilation cache.

An import is the time of `python -c "import jax"`. Each figure is the best of three, for each of three seeds.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.first_calls import ROOT, measure
from experiments.common import parser, print_table

REPEATS, N_SEEDS = 3, 3


def write_samples(path: Path, n_values: int, n_rows: int, rng: np.random.Generator) -> Path:
    """A weak source, so that the command estimates without being asked."""
    x = rng.integers(n_values, size=n_rows)
    y = rng.random(n_rows) < rng.uniform(0.25, 0.65, n_values)[x]
    path.write_text("x,y\n" + "".join(f"v{value},{label}\n" for value, label in zip(x, y, strict=True)))
    return path


def commands(folder: Path, seed: int) -> dict[str, list[Any]]:
    rng, columns = np.random.default_rng(seed), ["--x", "x", "--y", "y"]
    whole = ["curve", write_samples(folder / "whole.csv", 56, 2400, rng), *columns]
    point = ["curve", write_samples(folder / "point.csv", 60, 2200, rng), *columns, "--rate", "6"]
    np.save(folder / "race.npy", rng.gamma(0.5, size=(24, 6)))
    return {
        "`ibjax curve` with its default estimate, 56×2 from 2,400 rows": whole,
        "The same with `--no-estimate`": [*whole, "--no-estimate"],
        "`ibjax curve --rate 6` with its default estimate, 60×2 from 2,200 rows": point,
        "`ibjax compare` on 24×6 at one λ": ["compare", "race.npy", "--lam", "0.9"],
    }


def timed(arguments: list[Any], folder: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    before = sum(os.times()[2:4])
    return measure(arguments, ROOT, folder)["process"], sum(os.times()[2:4]) - before


def main() -> None:
    given, rows = parser(__doc__).parse_args(), []
    repeats, n_seeds = (1, 1) if given.quick else (REPEATS, N_SEEDS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed(["-c", "import ibjax.cli.bottleneck, optax, pandas, scipy.optimize"], folder)
        for seed in range(given.seed, given.seed + n_seeds):
            for title, command in commands(folder, seed).items():
                both = ["-c", "import jax"], ["-m", "ibjax", *command]
                one_import, work = np.min([[timed(one, folder) for one in both] for _ in range(repeats)], 0)
                rows.append([title, seed, *(f"{figure:.1f}" for figure in (work[0], *(work / one_import)))])
    print_table(("Work", "Seed", "Process, s", "In imports", "In imports of CPU time"), rows)


if __name__ == "__main__":
    main()
