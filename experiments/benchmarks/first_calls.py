"""The wait for a first answer, and the cost of many: each in a new process, with no compilation cache.

An import is the time of `python -c "import jax"`. With `--data` the command's table is Titanic; otherwise it
is a random one of the same shape.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from experiments.common import parser, print_table

ROOT = Path(__file__).parents[2]
TITLES = {
    "loop": "The NumPy loop, 50 β on 128×16",
    "sweep": "`sweep`, 50 β on 128×16",
    "command": "`ibjax curve` on Titanic",
    "tiny": "`solve` on 4×3×2",
    "new shapes": "20 solves, each of a new shape under 25×5×3",
    "solve_at_rate": "`solve_at_rate` on 20×5",
    "efficiency": "`efficiency` on 20×5",
    "quantize": "`quantize`, 20×5 into 4",
    "certify": "`solve` and `certify` on 20×3",
    "rate_distortion": "`rate_distortion`, 25 points on 8×8",
    "capacity": "`capacity` on 8×8",
    "grad": "`grad` of the rate on 20×5",
    "jit": "`jit(solve)` on 40×6",
    "deterministic": "The deterministic bottleneck, ten β on 240×30",
    "sweeps": "300 sweeps, 50 β on 32×8",
    "solves": "300 solves, 40×6 with 3 clusters",
    "many shapes": "200 solves, each of a new shape of 5 to 600 rows",
}
REPEATED_SECONDS, REPEATS = 15, 3
"""Work that takes less than this many seconds is run this often, and the median counts."""


def write_table(path: Path, seed: int) -> Path:
    counts = np.random.default_rng(seed).integers(0, 200, (4, 2, 2, 2))
    rows = (",".join(map(str, (*cell, counts[cell]))) for cell in product(*map(range, counts.shape)))
    path.write_text("\n".join(["Class,Age,Survived,Sex,Freq", *rows]))
    return path


def measure(arguments: list[Any], source: Path, folder: Path) -> dict[str, Any]:
    """One Python process, with the package that is in `source`."""
    # An install has bytecode and a checkout may not, so every process gets it here.
    environment = os.environ | {
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPATH": os.pathsep.join(map(str, (source, ROOT))),
    }
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment, text=True)
    return {"process": time.perf_counter() - began} | (json.loads(printed) if printed.startswith("{") else {})


def row(arguments: list[Any], source: Path, folder: Path) -> list[str]:
    runs: list[dict[str, Any]] = []
    while len(runs) < REPEATS and (not runs or runs[0]["process"] < REPEATED_SECONDS):
        one_import = measure(["-c", "import jax"], source, folder)["process"]
        runs.append(measure(arguments, source, folder) | {"import": one_import})
    median = {name: np.median([run[name] or 0 for run in runs]) for name in runs[0]}
    cells = [f"{median['process']:.2f}", f"{median['process'] / median['import']:.1f}"]
    if "call" not in median:
        return [*cells, "", "", ""]
    return [*cells, f"{median['call']:.2f}", f"{median['peak'] / 1e6:.0f}", f"{median['maps']:.0f}"]


def main() -> None:
    options = parser(__doc__, data="optional")
    options.add_argument("--against", metavar="COMMIT", help="also time the package as it was at this commit")
    options.add_argument("--only", nargs="+", choices=TITLES, help="(default: all)")
    given, rows = options.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder, sources = Path(name), {"this checkout": ROOT}
        if given.against:
            archive = subprocess.check_output(["git", "archive", given.against, "ibjax"], cwd=ROOT)
            sources[given.against] = folder / "earlier"
            sources[given.against].mkdir()
            subprocess.run(["tar", "-x"], input=archive, cwd=sources[given.against], check=True)
        table = (
            given.data / "tables" / "Titanic.csv" if given.data else write_table(folder / "t.csv", given.seed)
        )
        columns = ["--x", "Class", "Age", "--y", "Survived", "--z", "Sex", "--weight", "Freq"]
        for source in sources.values():
            measure(["-m", "ibjax", "curve", table.resolve(), *columns], source, folder)
        for work in given.only or (["tiny", "command"] if given.quick else TITLES):
            arguments = [Path(__file__).with_name("first_work.py"), work]
            if work == "command":
                arguments = ["-m", "ibjax", "curve", table.resolve(), *columns]
            for version, source in sources.items():
                # A package that compiles each shape would run out of memory maps.
                if source == ROOT or work not in ("loop", "many shapes"):
                    rows.append([TITLES[work], version, *row(arguments, source, folder)])
                    print(*rows[-1], sep=" | ", file=sys.stderr)
    print_table(("Work", "Version", "Process, s", "In imports", "Call alone, s", "Peak, MB", "Maps"), rows)


if __name__ == "__main__":
    main()
