"""Options as data, and those that commands share. A bad value is refused before any file is read."""

import io
import math
import os
from argparse import ArgumentTypeError as BadValue
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ibjax import examples
from ibjax.cli.output import PICTURES
from ibjax.io.limits import require
from ibjax.io.request import Request
from ibjax.io.saved import SOLUTION_FILE, FileKind


class Option(NamedTuple):
    """`usage` is as --help shows it: "--flag", "--flag VALUE", "--flag VALUE..." or "FILE".

    `kind` converts a value, or lists the choices. `more` goes to argparse as it is.
    """

    usage: str
    help: str
    kind: Any = None
    default: Any = None
    more: dict | None = None


def add_options(group: Any, options: Iterable[Option | list[Option]]) -> None:
    """Of the options in an inner list, only one may be given."""
    for option in options:
        if isinstance(option, list):
            add_options(group.add_mutually_exclusive_group(), option)
            continue
        flags, _, value = option.usage.partition(" ")
        settings = {"type" if callable(option.kind) else "choices": option.kind, "default": option.default}
        if flags.isupper():
            flags, value = flags.lower(), flags
        if value.endswith("..."):
            settings |= {"nargs": "+", "action": "extend"}
        settings["metavar"] = value.removesuffix("...") or None
        settings = settings if value or option.kind else {"action": "store_true"}
        group.add_argument(*flags.split("/"), help=option.help, **settings | (option.more or {}))


def number(low: float, high: float = math.inf, *, strict: bool = False, whole: bool = False) -> Callable:
    """A number from `low` to `high`; with `strict`, not the ends themselves. A `whole` one fits an int32."""
    kind = "a whole number" if whole else "a number"

    def parse(text: str) -> float:
        try:
            value = int(text) if whole else float(text)
        except ValueError:
            advice = "; write 0.5, and put spaces between values" * ("," in text and not whole)
            raise BadValue(f"{text!r} is not {kind}{advice}") from None
        most = 2**31 - 1 if whole and value > low else high
        if not (low < value < most if strict else low <= value <= most):
            allowed = f"of {low:g} or more" if most == math.inf else f"between {low:g} and {most:,.10g}"
            raise BadValue(f"must be {kind} {allowed}, not {text}")
        return value

    return parse


def _bin_count(text: str) -> tuple[str | None, int]:
    name, _, count = text.rpartition("=")
    return name or None, number(2, whole=True)(count)


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise BadValue(f"give one ASCII character, tab or space, not {text!r}")
    return character


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise BadValue(f"{name!r} is no text encoding; try cp1252 or utf-16") from None
    return name


def _output_file(text: str, kind: FileKind = SOLUTION_FILE) -> Path:
    """A file that can be written, checked now so that no long run is lost to a typing error."""
    path = Path(text)
    if not path.parent.is_dir():
        raise BadValue(f"there is no folder {str(path.parent)!r}")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise BadValue(f"there is no permission to write {text!r}")
    try:
        kind.check_replaceable(path)
    except ValueError as error:
        raise BadValue(str(error)) from None
    return path


def _picture_file(text: str) -> Path:
    if (suffix := Path(text).suffix.lower()) not in PICTURES:
        raise BadValue(f"the name must end in one of {' '.join(PICTURES)}")
    require("plot", "--plot")
    return _output_file(text, PICTURES[suffix])


def plot(subject: str) -> Option:
    return Option("--plot FILE", f"draw {subject}: .png, .svg or .pdf", _picture_file)


def limits(tol: str) -> list[Option]:
    return [Option("--tol BITS", tol, SHARE), Option("--max-steps N", "the most steps at each point", COUNT)]


COUNT, INDEX, SHARE = number(1, whole=True), number(0, whole=True), number(0, 1, strict=True)
CLUSTERS = Option("--clusters N", "the most clusters to use", COUNT)
BETA = Option("--beta B...", "the same as lam / (1 - lam)", number(0))
FORMAT = Option("--format", "(default: %(default)s)", ("table", "csv", "json"), "table")
SAVE = Option("--save FILE", "keep the encoders, as .npz", _output_file)
_FILE = "text, Excel, Parquet, NumPy, MATLAB, Stata or ARFF; - for standard input"

LAYOUT = {
    "the file's layout": [
        Option("--no-header", "the file has no header; number its columns from 1"),
        Option("--separator CHAR", "one character, tab or space", _separator),
        Option("--decimal MARK", "the decimal mark: . or ,", (".", ",")),
        Option("--encoding NAME", "(default: UTF-8)", _encoding, Request.encoding),
        Option("--skip-rows N", "the table starts after N lines", INDEX),
        Option("--sheet/--array NAME", "the sheet of a workbook, or the array of an .npz file"),
        Option("--missing TEXT...", "read these as empty cells"),
    ]
}
TABLE = {
    "the table": [
        Option("FILE", _FILE, more={"nargs": "?"}),
        Option("--example", "a source generated in code, in place of FILE", examples.SOURCES),
        Option("--x COL...", "the input; several columns form one variable"),
        Option("--y COL...", "the target; several columns are tasks"),
        Option("--joint-y", "several --y columns form one variable"),
        Option("--z COL...", "side information, which only the decoder sees"),
        Option("--weight COL", "counts, survey weights or probabilities (default: each row is one sample)"),
        Option("--weight-kind", "a row is that many samples, or one that important", ("counts", "survey")),
        Option("--matrix", "FILE is a contingency table, with X down and Y across"),
        Option("--bins [COL=]N...", "cut COL, or all measurements, into N bins of equal weight", _bin_count),
        Option("--as-labels COL...", "take these columns' values as they are written, empty cells too"),
        Option("--merge-similar", "merge all labels that differ only in case"),
        Option("--fill-down", "an empty cell takes the label above it"),
        Option("--unweighted", "each row is one sample, though a column looks like counts"),
    ],
    **LAYOUT,
}
