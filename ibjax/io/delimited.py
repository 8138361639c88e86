"""Text files whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from ibjax.io.header import HEAD_ROWS, Grid, named_header, table_start, usual_width, without_blank_rows
from ibjax.io.labels import clean, plural
from ibjax.io.request import Layout
from ibjax.io.rows import CHUNK_CELLS, Note, Records, numbered

# In order of precedence: a file with semicolons may have decimal commas, and any file may have spaces.
_SEPARATORS = ("\t", ";", ",", "|", " ")
_OPENERS: dict[str, Callable[..., TextIO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODING_ADVICE = "Name its encoding with --encoding, such as cp1252 for Windows or utf-16"


def delimited_rows(path: Path, wanted: Sequence[str], layout: Layout, note: Note) -> Records:
    """Open a text file. The `wanted` column names help to find the separator and the header."""
    skipped = layout.skip_rows or 0
    with _opened(path, layout.encoding, skipped) as stream:
        lines = list(islice(stream, HEAD_ROWS))
    if lines and lines[0].count("\0") > len(lines[0]) // 4:
        raise ValueError(f"the file does not read as text. {_ENCODING_ADVICE}")
    separator = layout.separator or _find_separator(lines, wanted if layout.header else ())
    head, ends = _split(lines, separator)
    start = table_start(head, wanted, layout, note)
    header = head[start] if layout.header else None
    skipped += ends[start + layout.header]
    names = numbered(usual_width(head[start:])) if header is None else header
    if layout.matrix and usual_width(head[start + 1 :]) == len(names) + 1 and head[-1][-1:] != [""]:
        names = ["", *names]
    elif header and _has_row_names(head[start:], lines[ends[start]], separator):
        note("the header is one name short, as R writes it, so the first column was taken as row names")
        names = ["", *names]
    # The spare columns catch rows that are too long, which pandas would cut short in silence.
    columns = range(max(len(names), *map(len, head[start:])) + 1)

    def place(record: int) -> str:
        with _opened(path, layout.encoding, skipped) as stream:
            records = _records(stream, separator)
            for _ in islice(records, record):
                pass
            return f"line {skipped + records.line_num + 1}"

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        with _opened(path, layout.encoding, skipped) as stream:
            try:
                for frame in _parse(stream, separator, columns):
                    frame = without_blank_rows(frame)
                    _check_widths(frame, len(names), separator, place)
                    yield frame
            except pd.errors.ParserError as error:
                raise _explained(error, len(names), separator, place) from error

    return Records(names, chunks, place, replace(layout, separator=separator))


def _has_row_names(table: Grid, header_line: str, separator: str) -> bool:
    """Whether R's write.table made this. Bare commas or spaces could as well be inside a value."""
    header, *rows = (row for row in table if any(row))
    return (
        (header_line.startswith('"') or separator == "\t")
        and all(len(row) == len(header) + 1 and row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 1
    )


@contextmanager
def _opened(path: Path, encoding: str, skipped: int) -> Iterator[TextIO]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as stream:
            for _ in islice(stream, skipped):
                pass
            yield stream
    except UnicodeError as error:
        raise ValueError(
            f"the file is not {encoding.removesuffix('-sig')} text. {_ENCODING_ADVICE}"
        ) from error
    except (EOFError, OSError, zlib.error, lzma.LZMAError, csv.Error) as error:
        # A decompressor's complaint is an OSError with no number.
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"the file is damaged: {error}") from error


def _records(lines: Iterable[str], separator: str):  # type: ignore[no-untyped-def]  # csv hides the type
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(lines: list[str], separator: str) -> tuple[Grid, list[int]]:
    """The cleaned cells of each record, and the number of lines before each record and after the last."""
    records = _records(lines, separator)
    head, ends = [], [0]
    try:
        for record in records:
            head.append([clean(cell) for cell in record])
            ends.append(records.line_num)
    except csv.Error:
        pass  # A field too long for `csv`: this is the wrong separator, or the head ends here.
    return head, ends


def _find_separator(lines: list[str], wanted: Sequence[str]) -> str:
    heads = {separator: _split(lines, separator)[0] for separator in _SEPARATORS}
    likely = sorted(heads, key=lambda separator: usual_width(heads[separator]) < 2)
    for separator in likely:
        if named_header(heads[separator], wanted) is not None:
            return separator
    return likely[0]


def _parse(stream: TextIO, separator: str, columns: range) -> Iterator[pd.DataFrame]:
    return pd.read_csv(
        stream,
        sep=r"\s+" if separator == " " else separator,
        header=None,
        names=columns,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=max(CHUNK_CELLS // len(columns), 200),
    )


def _check_widths(frame: pd.DataFrame, width: int, separator: str, place: Callable[[int], str]) -> None:
    for position in frame.columns[width:]:
        if extra := [text for text in frame[position].unique() if text.strip()]:
            raise _too_long(place(frame[position].isin(extra).idxmax()), width, separator)
    if separator == " ":
        short = frame[(frame[width - 1] == "") & (frame[min(1, width - 1)] != "")]
        if len(short):
            raise ValueError(
                f"{place(short.index[0])} has fewer than {plural(width, 'field')}, and with spaces between "
                "the fields nothing shows which one is missing"
            )


def _too_long(place: str, width: int, separator: str) -> ValueError:
    return ValueError(
        f"{place} has more than the table's {plural(width, 'field')}. Put quotes around a value that holds "
        f"{separator!r}, and give every column a name, also a column of row names"
    )


def _explained(error: Exception, width: int, separator: str, place: Callable[[int], str]) -> ValueError:
    """Restate pandas' complaint with the line's number in the whole file."""
    if found := re.search(r"fields in line (\d+)", str(error)):
        return _too_long(place(int(found[1]) - 1), width, separator)
    if found := re.search(r"inside string starting at row (\d+)", str(error)):
        return ValueError(f"{place(int(found[1]))} opens a quote that is never closed")
    return ValueError(f"the file is not a table: {str(error).strip()}")
