"""Types for the values of options. Each refuses a bad value before any file is read."""

import argparse
import io
import math
import os
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from ibjax.io.atomic import FileKind, check_replaceable
from ibjax.io.saved import SOLUTION_FILE


def number(low: float, high: float = math.inf, *, strict: bool = False) -> Callable[[str], float]:
    """A number from `low` to `high`; with `strict`, not the ends themselves."""

    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            advice = "; write 0.5, and put spaces between values" if "," in text else ""
            raise argparse.ArgumentTypeError(f"{text!r} is not a number{advice}") from None
        if not (low < value < high if strict else low <= value <= high):
            allowed = f"{low:g} or more" if high == math.inf else f"between {low:g} and {high:g}"
            raise argparse.ArgumentTypeError(f"must be {allowed}, not {text}")
        return value

    return parse


def whole_number(low: int, high: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"must be a whole number from {low} to {high:,}, not {text!r}")
        return int(text)

    return parse


def bin_count(text: str) -> tuple[str | None, int]:
    name, _, count = text.rpartition("=")
    if not (count.isdecimal() and 2 <= int(count) < 2**31):
        raise argparse.ArgumentTypeError(f"give 2 or more bins as N or COL=N, not {text!r}")
    return name or None, int(count)


def separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise argparse.ArgumentTypeError(f"give one ASCII character, tab or space, not {text!r}")
    return character


def encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no text encoding; try cp1252 or utf-16") from None
    return name


def output_file(text: str, kind: FileKind = SOLUTION_FILE) -> Path:
    """A file that can be written, checked now so that no long run is lost to a typing error."""
    path = Path(text)
    if path.exists() and not path.is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is a folder or a device, not a file")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise argparse.ArgumentTypeError(f"there is no permission to write {text!r}")
    try:
        check_replaceable(path, kind)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return path


def check_distinct_files(**files: str | Path | TextIO | None) -> None:
    """Refuse to write over an input, or one output over another. "-" is standard input."""
    names: dict[object, str] = {}
    for name, file in files.items():
        identity = _identity(sys.stdin if file == "-" else file)
        if identity is not None and names.setdefault(identity, name) != name:
            raise ValueError(f"{names[identity]} and {name} are the same file; choose another name")


def _identity(file: str | Path | TextIO | None) -> object:
    """Equal for two names of one ordinary file, which need not exist yet. None for a pipe or a terminal."""
    if file is None:
        return None
    try:
        found = os.stat(file if isinstance(file, str | Path) else file.fileno())
    except OSError:
        return os.path.realpath(file) if isinstance(file, str | Path) else None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
