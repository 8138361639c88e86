"""Environments for the peers, which are never dependencies of ibjax."""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

FOLDER = Path(__file__).parents[2] / ".venv-peers"


def peer_python(*requirements: str) -> Path:
    """The interpreter of an environment that holds these packages, built on first use."""
    folder = FOLDER / hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    finished = folder / "installed"
    if not finished.exists():
        print(f"Installing {', '.join(requirements)}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr
        )
        finished.touch()
    return python
