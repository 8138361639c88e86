"""Two hints to glibc's allocator. Elsewhere they do nothing."""

import ctypes
import platform

import numpy as np

KEPT_BYTES = 30 * 2**20


def retain() -> None:
    """Keep NumPy's temporary arrays: faulting them in again takes a third of a sweep's time."""
    # Once it has seen so large a block freed, glibc stops returning smaller ones to the system.
    np.empty(KEPT_BYTES, np.uint8)


def release() -> None:
    """Return freed memory to the system. The compiler leaves about 600 MB."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
