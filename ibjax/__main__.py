"""The `ibjax` program, also run as `python -m ibjax`."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import jax

from ibjax._interrupt import hand_back
from ibjax.cli import INTERRUPTED, main


def run() -> None:
    """Run the command line in a process of its own, and exit."""
    # Imports and tracing make many objects and little garbage, so collecting often only costs time.
    gc.freeze()
    gc.set_threshold(200_000)
    _keep_compiled_code()
    hand_back()
    status = main()
    if status == INTERRUPTED:
        # An ordinary exit would wait for compiled code that is still running.
        sys.stderr.flush()
        os._exit(status)
    gc.freeze()
    sys.exit(status)


def _keep_compiled_code() -> None:
    """Use JAX's cache folder if one is set, else ~/.cache/ibjax. Where that cannot be written, use none."""
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    settings = jax.config.values
    if settings["jax_enable_compilation_cache"] and not settings["jax_compilation_cache_dir"]:
        with suppress(OSError, RuntimeError):
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ibjax"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", str(folder))


if __name__ == "__main__":
    run()
