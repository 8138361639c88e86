"""The second run of `ibjax curve` on a small table, against `python -c "import jax"`.

With `--data` the table is Titanic; otherwise it is a random one of the same shape.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

from experiments.common import parser, print_table


def write_table(path: Path, seed: int) -> None:
    counts = np.random.default_rng(seed).integers(0, 200, (4, 2, 2, 2))
    rows = (",".join(map(str, (*cell, counts[cell]))) for cell in product(*map(range, counts.shape)))
    path.write_text("\n".join(["Class,Age,Survived,Sex,Freq", *rows]))


def measure(arguments: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Seconds and CPU seconds of one Python process."""
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    options = parser(__doc__, data="optional").parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # An install has bytecode and a checkout may not, so both commands get theirs here.
        environment = os.environ | {
            "JAX_COMPILATION_CACHE_DIR": f"{folder}/compiled",
            "PYTHONPYCACHEPREFIX": f"{folder}/bytecode",
            "PYTHONDONTWRITEBYTECODE": "",
        }
        table = options.data / "tables" / "Titanic.csv" if options.data else Path(folder) / "table.csv"
        if not options.data:
            write_table(table, options.seed)
        columns = ["--x", "Class", "Age", "--y", "Survived", "--z", "Sex", "--weight", "Freq"]
        curve, bare = ["-m", "ibjax", "curve", str(table), *columns], ["-c", "import jax"]
        measure(["-c", "import ibjax.cli.curve"], environment)
        first = measure(curve, environment)
        runs = [
            [measure(line, environment) for line in (bare, curve)] for _ in range(1 if options.quick else 5)
        ]
    baseline, later = np.median(runs, axis=0).tolist()
    rows = {'`python -c "import jax"`': baseline, "first run": first, "later runs": later}
    print_table(
        ("Command", "Seconds", "CPU seconds", "Times the import"),
        [
            (name, f"{wall:.2f}", f"{cpu:.2f}", f"{wall / baseline[0]:.1f}")
            for name, (wall, cpu) in rows.items()
        ],
    )


if __name__ == "__main__":
    main()
