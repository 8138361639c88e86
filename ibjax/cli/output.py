"""Results on standard output as a table, CSV or JSON; everything else on standard error."""

import argparse
import csv
import io
import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ibjax.io.labels import printable

# A spreadsheet may split a line at semicolons or tabs, whatever the quotes, so a cell can begin after either.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\n]))(?=(?:[^\S\t\n]|")*[-+=@＝＋－＠])[^;\t\n]*')
_NUMBER = re.compile(r" *[+-](\.?\d[\d.,'’ \xa0\u202f]*(e[+-]?\d+)? ?%?|inf(inity)?) *", re.IGNORECASE)


def tell(message: str) -> None:
    print(f"ibjax: {printable(message)}", file=sys.stderr)


def note(message: str) -> None:
    tell(f"note: {message}")


def add_format_option(parser: argparse._ActionsContainer, default: str = "table") -> None:
    parser.add_argument(
        "--format", choices=("table", "csv", "json"), default=default, help=f"(default: {default})"
    )


def write_records(
    records: Sequence[Mapping[str, Any]], form: str, formats: Mapping[str, str] | None = None
) -> None:
    """Print records that share their keys. `formats` gives a key's format in a table, such as ".3g"."""
    names = list(records[0])
    write_rows(names, ([record[name] for name in names] for record in records), form, formats)


def write_rows(
    names: Sequence[str], rows: Iterable[Sequence], form: str, formats: Mapping[str, str] | None = None
) -> None:
    """Print rows of plain Python values. CSV and JSON keep every digit, and are written as the rows come."""
    if form == "table":
        _write_table(names, list(rows), formats or {})
    elif form == "csv":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_csv_cell, names))
        writer.writerows(map(_csv_cell, row) for row in rows)
    else:
        before = "[\n"
        for row in rows:
            record = dict(zip(names, map(_json_cell, row), strict=True))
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


def _json_cell(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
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
        width = max(map(cell_len, texts))
        is_text = any(isinstance(value, str | tuple) for value in values)
        padded = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([text + space if is_text else space + text for text, space in padded])
    for cells in zip(*columns, strict=True):
        print("  ".join(cells).rstrip())
