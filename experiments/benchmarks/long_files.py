"""Time and peak memory of `ibjax curve` on CSV files of 1 million and 10 million rows.

It writes 260 MB to a temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments.common import parser, print_table

BLOCK_ROWS = 10_000


def write_samples(path: Path, rows: int, seed: int) -> None:
    """An unused identifier, 8 inputs, 3 targets that depend on them, and 2 values of side information."""
    random = np.random.default_rng(seed)
    with path.open("w") as file:
        file.write("id,shop,product,day\n")
        for start in range(0, rows, BLOCK_ROWS):
            x, noise, z = random.integers(0, [8, 2, 2], (BLOCK_ROWS, 3)).T
            columns = zip(x.tolist(), ((x + noise) % 3).tolist(), z.tolist(), strict=True)
            file.writelines(f"{start + n},shop{x},item{y},day{z}\n" for n, (x, y, z) in enumerate(columns))


def measure(path: Path) -> tuple[float, float, int]:
    """Seconds, CPU seconds and peak megabytes of one whole run."""
    command = [sys.executable, "-m", "ibjax", "curve", str(path), "--x", "shop", "--y", "product"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--z", "day", "--lam", "0.9"], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("ibjax curve failed")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, round(megabytes)


def main() -> None:
    options = parser(__doc__).parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.csv"
        for rows in (BLOCK_ROWS, BLOCK_ROWS, *((100_000,) if options.quick else (1_000_000, 10_000_000))):
            write_samples(path, rows, options.seed)
            results.append((f"{rows:,}", *measure(path)))
    # The first run only fills the compilation cache.
    print_table(("Rows", "Seconds", "CPU seconds", "Peak memory, MB"), results[1:])


if __name__ == "__main__":
    main()
