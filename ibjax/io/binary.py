"""Care in opening binary files, which may be damaged or huge."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """Turn the many errors that a library raises on a damaged file into one."""
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        raise ValueError(f"the file is damaged or is not {kind} ({error})") from error


def stored_array(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    """A stand-in with the shape and dtype of an array in an .npz archive, from its header alone."""
    with archive.open(member) as stream:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(stream)
    return np.broadcast_to(np.zeros((), dtype if dtype.itemsize <= 64 else dtype.kind + "1"), shape)


def check_whole(archive: zipfile.ZipFile, member: str, array: np.ndarray) -> None:
    """NumPy would make room for all that a header claims. Deflate packs at most 1,032 bytes into one."""
    stored = archive.getinfo(member)
    if array.nbytes > min(stored.file_size, 1032 * stored.compress_size):
        raise ValueError(f"{member} is shorter than its shape")
