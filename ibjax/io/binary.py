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


def stored_shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    """The shape of an array in an .npz archive, from its header alone."""
    with archive.open(member) as stream:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        )
        return read(stream)[0]
