"""Forked workers. The compiler's threads do not survive a fork, so it would wait for them for good."""

import multiprocessing
import os
import threading
from functools import cache

import jax

PROBE_SECONDS = 10
"""A compiler that works takes a hundredth of this for the probe."""
_IMPORTED_IN = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_IN or type(multiprocessing.current_process()).__name__ == "ForkProcess"


def require_compiler(cause: str) -> None:
    """Raise where compiling, which `cause` needs, would hang."""
    if is_forked() and not _can_compile(os.getpid()):
        raise RuntimeError(
            f"with {cause} ibjax must compile, which hangs in a worker that was forked after JAX was first "
            'used; start the workers with multiprocessing.get_context("spawn")'
        )


@cache
def _can_compile(process: int) -> bool:
    """It can if the parent had not started JAX, which only a trial shows."""
    probe = threading.Thread(target=lambda: jax.jit(lambda x: x + process)(0), daemon=True)
    probe.start()
    probe.join(PROBE_SECONDS)
    return not probe.is_alive()
