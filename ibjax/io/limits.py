"""What stops a file from being read or written: its size, damage, or a library that is not installed."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_LABELS = 10_000_000
MAX_CELLS = 250_000_000
MAX_COLUMNS = 250_000
MAX_LINE = 2**23
MAX_WORKBOOK = 10**9
MAX_SAVED_NUMBERS = 4_000_000_000
"""Each limit stands for a few gigabytes of memory."""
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


def check(what: str, count: int, unit: str, limit: int, bytes_each: int, advice: str = "") -> None:
    if count > limit:
        raise Refusal(
            f"{what} has {count:,} {unit} and would need {count * bytes_each / 1e9:,.0f} GB of memory; "
            f"the limit is {limit:,} {unit}{advice}"
        )


def check_cells(cells: int, what: str, bytes_each: int = 8) -> None:
    check(what, cells, "cells", MAX_CELLS, bytes_each)


def check_labels(labels: int, what: str) -> None:
    """A label takes about 150 bytes, as a string with its entry in a dictionary."""
    check(what, labels, "different values", MAX_LABELS, 150)


def check_saved(numbers: int) -> None:
    check("the solution", numbers, "numbers", MAX_SAVED_NUMBERS, 8, ". Save fewer points or fewer clusters")


def check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Refusal(f"a row has too many columns; the limit is {MAX_COLUMNS:,}")
