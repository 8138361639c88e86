"""Time and peak memory of `ibjax curve` on CSV files of 1 million and 10 million rows.

Run with `python -m experiments.long_files`. It writes 300 MB to a temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BLOCK_ROWS = 100_000


def write_samples(path: Path, rows: int) -> None:
    """An unused identifier, 200 inputs, 5 targets that depend on them, and 2 values of side information."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("id,shop,product,day\n")
        for start in range(0, rows, BLOCK_ROWS):
            x, noise, z = random.integers(0, [200, 2, 2], (BLOCK_ROWS, 3)).T
            columns = zip(x.tolist(), ((x + noise) % 5).tolist(), z.tolist(), strict=True)
            file.writelines(f"{start + n},shop{x},item{y},day{z}\n" for n, (x, y, z) in enumerate(columns))


def measure(path: Path) -> tuple[float, float]:
    """Seconds and peak megabytes of one whole run."""
    command = [sys.executable, "-m", "ibjax", "curve", path, "--x", "shop", "--y", "product", "--z", "day"]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--lam", "0.9", "--clusters", "8"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("ibjax curve failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    print("| Rows | Seconds | Peak memory, MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.csv"
        write_samples(path, BLOCK_ROWS)
        measure(path)  # Fills the compilation cache.
        for rows in (BLOCK_ROWS, 1_000_000, 10_000_000):
            write_samples(path, rows)
            seconds, megabytes = measure(path)
            print(f"| {rows:,} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
