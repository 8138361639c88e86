"""Text files whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import bz2
import csv
import gzip
import io
import lzma
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibjax.io import limits
from ibjax.io.header import HEAD_ROWS, Grid, named_header, table_start, usual_width
from ibjax.io.labels import clean, plural
from ibjax.io.request import Layout
from ibjax.io.rows import CHUNK_CELLS, Note, Records, numbered

# In order of precedence: a file with semicolons may have decimal commas, and any file may have spaces.
_SEPARATORS = ("\t", ";", ",", "|", " ")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODING_ADVICE = "Name its encoding with --encoding, such as cp1252 for Windows or utf-16"
_HEAD_CHARACTERS, _LEAST_HEAD_ROWS = 2**19, 4
_BLOCK = 2**16
_END = "\ue000"
"""A line put after the last. An open quote swallows it."""


def delimited_rows(path: Path, wanted: Sequence[str], layout: Layout, note: Note) -> Records:
    """Open a text file. The `wanted` column names help to find the separator and the header."""
    skipped = layout.skip_rows or 0
    lines: list[str] = []
    with _lines(path, layout.encoding, skipped) as stream:
        for line in islice(stream, HEAD_ROWS):
            lines.append(line)
            if len(lines) >= _LEAST_HEAD_ROWS and sum(map(len, lines)) > _HEAD_CHARACTERS:
                break
    if lines and lines[0].count("\0") > len(lines[0]) // 4:
        raise ValueError(f"the file does not read as text. {_ENCODING_ADVICE}")
    if "".join(lines[:2])[:200].replace("\n", "").replace(" ", "").startswith(('[{"', '{"', "[[")):
        raise ValueError("the file is JSON, not a table; save it as .csv")
    separator = layout.separator or _find_separator(lines, wanted if layout.header else ())
    head, ends = _split(lines, separator)
    limits.check_columns(max(map(len, head), default=0))
    start = table_start(head, wanted, layout, note)
    header = head[start] if layout.header else None
    skipped += ends[start + layout.header]
    names = numbered(usual_width(head[start:])) if header is None else header
    if separator == " " and names[0] == "#" and usual_width(head[start + 1 :]) == len(names) - 1:
        names = names[1:]
    elif layout.matrix and usual_width(head[start + 1 :]) == len(names) + 1 and head[-1][-1:] != [""]:
        names = ["", *names]
    elif header and _has_row_names(head[start:], lines[ends[start]], separator):
        note("the header is one name short, as R writes it, so the first column was taken as row names")
        names = ["", *names]
    # Trailing separators make no columns.
    while (
        len(names) > 1 and not names[-1] and not any(row[len(names) - 1 : len(names)] > [""] for row in head)
    ):
        names.pop()
    size = max(CHUNK_CELLS // max(map(len, head)), 200 if max(map(len, head)) < 1000 else 1)

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        with _lines(path, layout.encoding, skipped) as stream:
            for rows, places in _batches(_records(chain(stream, [_END]), separator), size, skipped):
                if set(map(len, rows)) - {len(names)}:
                    pairs = zip(rows, places, strict=True)
                    rows = [_fitted(row, line, len(names), separator) for row, line in pairs]
                columns = list(dict.fromkeys(positions))
                cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * len(names))
                yield pd.DataFrame(cells.reshape(-1, len(names))[:, columns], places, columns, object)

    return Records(names, chunks, lambda line: f"line {line}", replace(layout, separator=separator))


def _has_row_names(table: Grid, header_line: str, separator: str) -> bool:
    """Whether R's write.table made this. Bare commas or spaces could as well be inside a value."""
    header, *rows = (row for row in table if any(row))
    return (
        (header_line.startswith('"') or separator == "\t")
        and all(len(row) == len(header) + 1 and row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 1
    )


@contextmanager
def _lines(path: Path, encoding: str, skipped: int) -> Iterator[Iterator[str]]:
    def blocks(stream: Any) -> Iterator[Iterable[str]]:
        while block := stream.read(_BLOCK):
            rest = stream.readline(limits.MAX_LINE)
            if len(rest) == limits.MAX_LINE:
                raise ValueError(f"a line is too long; the limit is {limits.MAX_LINE:,} characters")
            yield io.StringIO(block + rest)

    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as stream:
            yield islice(chain.from_iterable(blocks(stream)), skipped, None)
    except UnicodeError as error:
        raise ValueError(
            f"the file is not {encoding.removesuffix('-sig')} text. {_ENCODING_ADVICE}"
        ) from error
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        # A decompressor's complaint is an OSError with no number.
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"the file is damaged: {error}") from error


def _records(lines: Iterable[str], separator: str) -> Any:
    csv.field_size_limit(limits.MAX_LINE)
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _batches(records: Any, size: int, before: int) -> Iterator[tuple[Grid, np.ndarray]]:
    """The rows that are not blank, and the line on which each starts."""
    is_last = False
    while not is_last:
        first, is_cut = before + records.line_num + 1, False
        rows: Grid = []
        try:
            rows.extend(islice(records, size))
        except csv.Error:
            is_cut = True
        texts = list(map("".join, rows))
        places = first + np.arange(len(rows) + 1)
        if places[-1] != before + records.line_num + 1:
            places[1:] += np.cumsum([text.count("\n") for text in texts], dtype=int)
        is_last = is_cut or _END in texts[-1][-2:]
        if is_last and (is_cut or rows[-1] != [_END]):
            raise ValueError(f"line {places[-1 if is_cut else -2]} opens a quote that is never closed")
        if not is_last and all(map(str.strip, texts)):
            yield rows, places[:-1]
        else:
            filled = list(map(bool, map(str.strip, texts[: len(texts) - is_last])))
            yield list(compress(rows, filled)), places[: len(filled)][np.array(filled, bool)]


def _fitted(row: list[str], line: int, width: int, separator: str) -> list[str]:
    is_long = bool("".join(row[width:]).strip())
    if separator == " " and (is_long or 1 < len(row) < width):
        raise ValueError(
            f"line {line} has {'more' if is_long else 'fewer'} than {plural(width, 'field')}. Where spaces "
            "part the fields, as in a table printed for reading, nothing shows which label or cell is left "
            "out or split; save the table as .csv, with every label in every row"
        )
    if is_long:
        raise ValueError(
            f"line {line} has more than the table's {plural(width, 'field')}. Put quotes around a value that "
            f"holds {separator!r}, and give every column a name, also a column of row names"
        )
    return row[:width] + [""] * (width - len(row))


def _split(lines: list[str], separator: str) -> tuple[Grid, list[int]]:
    """The cleaned cells of each record, and the number of lines before each record and after the last."""
    records = _records(lines, separator)
    head, ends = [], [0]
    try:
        for record in records:
            head.append([cell and clean(cell) for cell in record[: limits.MAX_COLUMNS + 1]])
            ends.append(records.line_num)
    except csv.Error:
        pass  # An open quote: this is the wrong separator, or the head ends here.
    return head, ends


def _find_separator(lines: list[str], wanted: Sequence[str]) -> str:
    heads = {separator: _split(lines, separator)[0] for separator in _SEPARATORS}
    likely = sorted(heads, key=lambda separator: usual_width(heads[separator]) < 2)
    for separator in likely:
        is_too_wide = usual_width(heads[separator]) > limits.MAX_COLUMNS
        if is_too_wide or named_header(heads[separator], wanted) is not None:
            return separator
    return likely[0]
