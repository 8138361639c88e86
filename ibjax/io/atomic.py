"""Writing a file so that it is either whole or untouched, and only over one of its own kind."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple


class FileKind(NamedTuple):
    """What is written: its name in a message, and a test of whether an open file is one."""

    name: str
    holds: Callable[[BinaryIO], bool]


def check_replaceable(path: str | os.PathLike, kind: FileKind) -> None:
    """Refuse a path at which there is anything but an empty file or one of this kind."""
    if not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise ValueError(f"cannot write to {path}: it is a folder or a device, not a file")
    with open(path, "rb") as stream:
        if stream.peek(1) and not kind.holds(stream):
            raise ValueError(
                f"{path} exists and is not {kind.name}, so it is not replaced; "
                "choose another name, or delete it first"
            )


@contextmanager
def replacing(path: str | os.PathLike, kind: FileKind) -> Iterator[BinaryIO]:
    """Write to a hidden file beside `path`, which takes its place only once it is complete and on disk."""
    check_replaceable(path, kind)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".ibjax-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        partial.unlink(missing_ok=True)
