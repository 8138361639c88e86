"""Messages for what goes wrong in opening a file: damage, or a library that is not installed."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_EXTRAS = {"plot": "matplotlib", "excel": "openpyxl", "parquet": "pyarrow"}


class Refusal(ValueError):
    """A sound file that cannot be used. `reading_as` lets it pass."""


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """Turn the many errors that a library raises on a damaged file into one."""
    try:
        yield
    except (Refusal, MemoryError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        raise Refusal(f"the file is damaged or is not {kind} ({error})") from error


@contextmanager
def naming(file: str | Path) -> Iterator[None]:
    """Put the file's name before the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if file == '-' else file}: {error}") from error


def require(extra: str, purpose: str) -> None:
    """Raise an ImportError that names the extra, unless it is installed."""
    try:
        importlib.import_module(_EXTRAS[extra])
    except ImportError as error:
        raise ImportError(f"{purpose} needs {_EXTRAS[extra]}: pip install 'ibjax[{extra}]'") from error
