"""Text files whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibjax.io.limits import MAX_COLUMNS, MAX_LINE, Refusal, check_columns, reading_as
from ibjax.io.request import Request
from ibjax.io.rows import CHUNK_CELLS, HEAD_ROWS, Grid, Records, named_header, table_start, usual_width
from ibjax.labelled.text import any_number, clean, fold, numbered, plural

# In order of precedence: a file with semicolons may have decimal commas, and any file may have spaces.
_SEPARATORS = ("\t", ";", ",", "|", " ")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ADVICE = "Name its encoding with --encoding, such as cp1252 for Windows or utf-16"
_HEAD_CHARACTERS, _LEAST_HEAD_ROWS = 2**19, 4
"""The head is split once for each separator, so that of a wide file is cut short."""
_AS_WRITTEN = {"dtype": object, "na_filter": False, "index_col": False, "skip_blank_lines": False}
_AS_WRITTEN |= {"skipinitialspace": True, "low_memory": False}
_COMMENT_LINES = 5000
"""The head runs on below comments, which can be long where an instrument lists its settings."""
_SPARE_FIELDS = 8
"""Read past the last column, to catch a row that a stray separator has shifted."""


def delimited_rows(path: Path, request: Request) -> Records:
    """Open a text file. The names of the columns asked for help to find the separator and the header."""
    skipped, lines = request.skip_rows or 0, list[str]()
    for line in islice(text_lines(path, request.encoding), skipped, skipped + _COMMENT_LINES):
        lines.append(line)
        is_long = len(lines) >= _LEAST_HEAD_ROWS and sum(map(len, lines)) > _HEAD_CHARACTERS
        if is_long or (len(lines) >= HEAD_ROWS and lines[-HEAD_ROWS // 2].lstrip()[:1] not in "#%"):
            break
    if lines and lines[0].count("\0") > len(lines[0]) // 4:
        raise ValueError(f"the file does not read as text. {_ADVICE}")
    if "".join(lines[:2])[:200].replace("\n", "").replace(" ", "").startswith(('[{"', '{"', "[[")):
        raise ValueError("the file is JSON, not a table; save it as .csv")
    lines, comment = _without_comments(lines, request)
    separator = request.separator or _find_separator(lines, request.columns if request.header else ())
    head, ends = _split(lines, separator)
    check_columns(max(map(len, head), default=0))
    start = table_start(head, request)
    header = head[start] if request.header else None
    above = ends[start + request.header]
    names = numbered(usual_width(head[start:])) if header is None else header
    below = usual_width(head[start + 1 :])
    if separator == " " and names[0] in ("#", "%") and below == len(names) - 1:
        names = names[1:]
    elif request.matrix and below == len(names) + 1 and head[-1][-1:] != [""]:
        names = ["", *names]
    elif header and _has_row_names(head[start:], lines[ends[start]], separator):
        request.note("the header is one name short, as R writes it, so the first column holds row names")
        names = ["", *names]
    # Trailing separators make no columns.
    while len(names) > 1 and not names[-1] and not any(any(row[len(names) - 1 : len(names)]) for row in head):
        names.pop()

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        rest = islice(text_lines(path, request.encoding), skipped + len(lines), None)
        body = chain(lines[above:], (comment.sub("", line) for line in rest) if comment else rest)
        for frame in _parsed(body, separator, len(names) + _SPARE_FIELDS, skipped + above + 1):
            yield _table_rows(frame, len(names), separator, request.takes_blanks(names))

    return Records(names, chunks, replace(request, separator=separator), "line")


def _without_comments(lines: list[str], request: Request) -> tuple[list[str], re.Pattern | None]:
    """With the comment lines blank; and, if numbers follow them, what marks one further down."""

    def words(text: str) -> list[str]:
        return re.findall(r'[^\s,;|"#%]+', fold(text))

    first = next((at for at, line in enumerate(lines) if line.lstrip()[:1] not in "#%"), 0)
    numbers = np.isfinite([*map(any_number, words("".join(lines[first : first + 1])) or [""])])
    # Above text, a label may start with a mark too, but hardly with a mark and a space.
    comment = re.compile(r"^\s*[#%](?![,;|\t]|N/A|\S+[!?]\W).*" if numbers[0] else r"^[#%]+(?= |$).*")
    found = {at for at, line in enumerate(lines if numbers[0] else lines[:first]) if comment.match(line)}
    # NumPy writes the header as a comment. That of a matrix has a name for each column.
    for at in sorted(found & {*range(first)} if request.header else (), reverse=True):
        own, names = words(lines[at]), words(" ".join(request.columns))
        fits = numbers.any() and len(numbers) - len(own) in (0, not numbers[0]) and ":" not in lines[at]
        if {*names} <= {*own} if names else fits:
            found.remove(at)
            break
    if min(found, default=first) >= first:
        return lines, None
    request.note(f"skipped {plural(len(found), 'comment line')}")
    return ["\n" if at in found else line for at, line in enumerate(lines)], comment if numbers[0] else None


def _has_row_names(table: Grid, header_line: str, separator: str) -> bool:
    """Whether R's write.table made this. Bare commas or spaces could as well be inside a value."""
    header, *rows = (row for row in table if any(row))
    return (
        (header_line.startswith('"') or separator == "\t")
        and all(len(row) == len(header) + 1 and row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 1
    )


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    with reading_as("text"), _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as stream:
        try:
            while line := stream.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise Refusal(f"a line is too long; the limit is {MAX_LINE:,} characters")
                yield line if line[-1] == "\n" else line + "\n"
        except UnicodeError:
            raise Refusal(f"the file is not {encoding.removesuffix('-sig')} text. {_ADVICE}") from None


def _parsed(lines: Iterator[str], separator: str, width: int, first: int) -> Iterator[pd.DataFrame]:
    """Frames of `width` columns, indexed by the line on which each record starts."""
    # pandas spends tens of microseconds on each column, so a wide frame gets more cells.
    size, header = max(int(CHUNK_CELLS / width**0.75), 100), separator.join(numbered(width)) + "\n"
    batch = [*islice(lines, size)]
    while batch:
        # The added line closes a quote that the batch ends in. That record then waits for the next batch.
        closed = [*batch, 'end"\n']
        text = io.StringIO(header + "".join(_spaced(closed, separator)))
        cells = pd.read_csv(text, sep=separator, usecols=range(width), **_AS_WRITTEN).to_numpy()
        *starts, end = range(len(closed)) if len(cells) == len(closed) else _split(closed, separator)[1][:-1]
        waiting, more = batch[end:], [*islice(lines, size)]
        if waiting and (not more or sum(map(len, waiting)) > MAX_LINE):
            raise ValueError(f"line {first + end} opens a quote that is never closed")
        frame = pd.DataFrame(cells[:-1], first + np.array(starts, int), dtype=object)
        yield frame.drop([first + at for at in starts if batch[at] == "\n"]) if "\n" in batch else frame
        first, batch = first + end, waiting + more


def _table_rows(frame: pd.DataFrame, width: int, separator: str, takes_blanks: bool) -> pd.DataFrame:
    """Without the blank rows and the spare fields. A row that does not fit is refused."""
    cells = frame.to_numpy()
    is_long = _is_filled(cells[:, width:])
    is_short = (cells[:, 1] != "") & (cells[:, width - 1] == "") if separator == " " else False
    if (is_wrong := is_long | is_short).any():
        line, amount = frame.index[is_wrong.argmax()], "more" if is_long[is_wrong.argmax()] else "fewer"
        raise ValueError(
            f"line {line} has {amount} than {plural(width, 'field')}. Where spaces part the fields, as in a "
            "table printed for reading, nothing shows which label or cell is left out or split; save the "
            "table as .csv, with every label in every row"
            if separator == " "
            else f"line {line} has more than the table's {plural(width, 'field')}. Put quotes around a value "
            f"that holds {separator!r}, and give every column a name, also a column of row names"
        )
    return frame.iloc[_is_filled(cells[:, :width]) | takes_blanks, :width]


def _is_filled(cells: np.ndarray) -> np.ndarray:
    """Whether each row holds more than white space. Mostly its first cell tells, or all are empty."""
    is_filled = np.fromiter(map(str.strip, cells[:, 0]), object, len(cells)).astype(bool)
    for row in np.flatnonzero(~is_filled & cells.astype(bool).any(1)):
        is_filled[row] = bool("".join(cells[row]).strip())
    return is_filled


def _spaced(lines: list[str], separator: str) -> list[str]:
    """Where spaces part the fields, tabs do too. An empty last field gets a space, to show it is there."""
    if separator != " ":
        return lines
    return [re.sub(' ""$', ' " "', line.replace("\t", " ").strip(" \n")) + "\n" for line in lines]


def _split(lines: list[str], separator: str) -> tuple[Grid, list[int]]:
    """What pandas does not tell: each record's own fields, and the lines before each and after the last."""
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(_spaced(lines, separator), delimiter=separator, skipinitialspace=True)
    found = [([cell and clean(cell) for cell in row[: MAX_COLUMNS + 1]], reader.line_num) for row in reader]
    return [record for record, _ in found], [0, *(end for _, end in found)]


def _find_separator(lines: list[str], wanted: Sequence[str]) -> str:
    heads = {separator: _split(lines, separator)[0] for separator in _SEPARATORS}
    likely = sorted(heads, key=lambda separator: usual_width(heads[separator]) < 2)
    for separator in likely:
        is_too_wide = usual_width(heads[separator]) > MAX_COLUMNS
        if is_too_wide or named_header(heads[separator], wanted) is not None:
            return separator
    return likely[0]
