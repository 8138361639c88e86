"""Run every benchmark, one after another, each in a new process."""

import subprocess
import sys

from experiments.common import parser

# For each: whether it takes the data folder, and whether it needs it.
BENCHMARKS = {
    "sweeps": (True, False),
    "batches": (False, False),
    "layer": (False, False),
    "loops": (False, False),
    "deterministic": (False, False),
    "accelerator": (False, False),
    "growth": (False, False),
    "steps": (True, False),
    "scaling": (False, False),
    "first_calls": (True, False),
    "waits": (False, False),
    "long_files": (False, False),
    "runs": (False, False),
    "real_tables": (True, True),
    "gradient": (True, True),
    "clustering": (True, True),
}


def main() -> None:
    given = parser(__doc__, data="optional").parse_args()
    for name, (takes_data, needs_data) in BENCHMARKS.items():
        print(f"## {name}\n", flush=True)
        if needs_data and not given.data:
            print("Skipped: it needs --data.\n")
            continue
        command = [sys.executable, "-m", f"experiments.benchmarks.{name}", "--seed", str(given.seed)]
        command += ["--quick"] * given.quick + ["--data", str(given.data)] * bool(takes_data and given.data)
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
