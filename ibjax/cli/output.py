"""Results on standard output as a table, CSV or JSON, and in files; everything else on standard error."""

import csv
import io
import json
import math
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from ibjax.io.saved import FileKind, Saved, replacing, write_saved
from ibjax.labelled.text import plural, printable
from ibjax.plot.style import RESIZABLE

LEAST_LISTED = 1e-9
"""Smaller probabilities are below the solvers' tolerance, and are left out of a listing."""
_STARTS = {".png": rb"\x89PNG", ".svg": rb"\W*(<[?!].*)?<svg\b", ".pdf": rb"%PDF", ".eps": rb"%!PS"}
_STARTS |= dict.fromkeys((".jpg", ".jpeg"), rb"\xff\xd8\xff")
PICTURES = {suffix: FileKind(f"a {suffix} picture", start) for suffix, start in _STARTS.items()}
_FORMATS = {"beta": ".5g", "gap": ".0e", "proved_gap": ".1e"}
_FORMATS |= dict.fromkeys(("slope", "distortion", "cost", "budget"), ".6g")

# A spreadsheet may split a line at semicolons or tabs, whatever the quotes, so a cell can begin after either.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\n]))(?=(?:[^\S\t\n]|")*[-+=@＝＋－＠])[^;\t\n]*')
_NUMBER = re.compile(r" *[+-](\.?\d[\d.,'’ \xa0\u202f]*(e[+-]?\d+)? ?%?|inf(inity)?) *", re.IGNORECASE)


def tell(message: str) -> None:
    print(f"ibjax: {printable(message)}", file=sys.stderr)


def note(message: str) -> None:
    tell(f"note: {message}")


def note_points(message: str, flags: np.ndarray) -> None:
    """If any point is flagged, with their number in the place of {}."""
    if flags.any():
        note(message.format(f"{flags.sum():,} of {plural(len(flags), 'point')}"))


def write_files(arguments: Namespace, *panels: Callable, saved: Saved | None = None) -> None:
    """What --save and --plot ask for. Each panel draws on the axes `ax`, and they stand side by side.

    A command calls this before it prints, since a pipe may close, and prints even if this fails.
    """
    if saved and arguments.save:
        write_saved(arguments.save, saved)
    if panels and (path := arguments.plot):
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6.4 * len(panels), 4.8), dpi=150, layout="constrained")
        figure.set_gid(RESIZABLE)
        for ax, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            panel(ax=ax)
        suffix = path.suffix.lower()
        with warnings.catch_warnings(record=True) as caught, replacing(path, PICTURES[suffix]) as stream:
            warnings.simplefilter("always")
            figure.savefig(stream, format=suffix[1:])
        # A font that lacks a script gives one warning for each letter.
        if caught:
            note(f"while drawing: {caught[0].message}")


def write_points(columns: Mapping[str, Any], form: str) -> None:
    """Print these columns, after one that numbers their rows."""
    values = zip(count(), *(np.asarray(column).tolist() for column in columns.values()))
    write_rows(["point", *columns], values, form)


def write_rows(names: Sequence[str], rows: Iterable, form: str, formats: Mapping = _FORMATS) -> None:
    """Print rows of plain Python values. CSV and JSON keep every digit, and are written as the rows come."""
    if form == "table":
        _write_table(names, list(rows), formats)
    elif form == "csv":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_csv_cell, names))
        writer.writerows(map(_csv_cell, row) for row in rows)
    else:
        before = "[\n"
        for row in rows:
            record = dict(zip(names, map(finite, row), strict=True))
            sys.stdout.write(before + json.dumps(record, default=str))
            before = ",\n"
        print("[]" if before == "[\n" else "\n]")


def _csv_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    if not value.isprintable():
        value = "\n".join("\t".join(map(printable, line.split("\t"))) for line in value.split("\n"))
    return _FORMULA.sub(lambda cell: cell[0] if _NUMBER.fullmatch(cell[0]) else f"'{cell[0]}", value)


def finite(value: Any) -> Any:
    """None for infinity and NaN, which JSON lacks."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _table_cell(value: Any, form: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, "z" + form)
    return "" if value is None else printable(value)


def _write_table(names: Sequence[str], rows: list[Sequence], formats: Mapping[str, str]) -> None:
    # Columns are padded here because a rich table would cut digits off to fit the terminal.
    from rich.cells import cell_len

    columns = []
    for place, name in enumerate(names):
        values = [row[place] for row in rows]
        texts = [printable(name), *(_table_cell(value, formats.get(name, ".6f")) for value in values)]
        width, is_text = max(map(cell_len, texts)), any(isinstance(value, str | tuple) for value in values)
        pad = str.ljust if is_text else str.rjust
        columns.append([pad(text, width + len(text) - cell_len(text)) for text in texts])
    for cells in zip(*columns, strict=True):
        print("  ".join(cells).rstrip())
