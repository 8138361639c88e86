"""Files whose cells have types: Excel, Parquet, Stata and ARFF. A cell gets the text that CSV would hold."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibjax.io import limits
from ibjax.io.delimited import text_lines
from ibjax.io.limits import reading_as, require
from ibjax.io.request import Request, quiet
from ibjax.io.rows import CHUNK_CELLS, HEAD_ROWS, Grid, Records, named_header, table_start
from ibjax.labelled.text import clean, fold, listing, numbered, plural, quoted

_ARFF_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(numeric|real|integer)?""")
_ARFF_VALUE = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s{}][^,\t\n}]*)|[{}]""")
"""Quoted or bare. The braces of a sparse row count too, so that it does not fit."""
_NUMBERS = ("int", "uint", "halffloat", "float", "double", "decimal")
_STRAY_GAP, _MOST_STRAYS = 50, 5
"""So few cells, beyond so many empty rows or columns, are no part of the table."""


def cell_text(cell: Any, request: Request) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, float | np.floating):
        is_whole = abs(float(cell)) < 2**63 and cell % 1 == 0
        return str(int(cell)) if is_whole else str(cell).replace(".", request.decimal or ".")
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def frame_rows(frame: pd.DataFrame, request: Request) -> Records:
    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        texts = {at: [cell_text(cell, request) for cell in frame.iloc[:, at].array] for at in positions}
        yield pd.DataFrame(texts, range(1, len(frame) + 1), dtype=object)

    names = [clean(str(name)) for name in frame.columns] if request.header else numbered(frame.shape[1])
    return Records(names, chunks, request)


def stata_rows(path: Path, request: Request) -> Records:
    # pandas would refuse value labels that repeat, and only a private list ties them to their columns.
    with reading_as("a Stata table"), pd.io.stata.StataReader(path, convert_categoricals=False) as reader:
        frame, tables = reader.read(), reader.value_labels()
        for name, table in zip(frame, reader._lbllist, strict=True):
            if table in tables:
                frame[name] = frame[name].map(tables[table]).astype(object).where(pd.notna, frame[name])
    return frame_rows(frame, request)


def arff_rows(path: Path, request: Request) -> Records:
    names, rows = [], []
    for line in text_lines(path, request.encoding):
        if found := _ARFF_ATTRIBUTE.match(line):
            names.append((found[1].strip("'\""), found[2]))
        elif line.lstrip()[:1] not in "%@":
            rows.append([re.sub(r"\\(.)", r"\1", "".join(parts)) for parts in _ARFF_VALUE.findall(line)])
    with reading_as("an ARFF table with every value in every row; save it as .csv"):
        cells = np.array(rows, str).reshape(len(rows), len(names))
        frame = pd.DataFrame(cells, columns=[name for name, _ in names], dtype=object).mask(cells == "?")
        return frame_rows(frame.astype({name: float for name, is_number in names if is_number}), request)


def excel_rows(path: Path, request: Request) -> Records:
    require("excel", "reading an Excel file")
    import openpyxl

    with warnings.catch_warnings(), reading_as("an Excel workbook"), zipfile.ZipFile(path) as archive:
        unpacked = sum(own.file_size for own in archive.infolist() if ".xml" in own.filename)
        limits.check("the unpacked workbook", unpacked, "bytes", limits.MAX_WORKBOOK, 1, ". Save it as .csv")
        warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles that it cannot keep.
        sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(path, data_only=True).worksheets}
        sheet = sheets[_chosen_sheet(sheets, request)]
        parts = (archive.read(name) for name in archive.namelist() if "sheets/" in name)
        has_formulas = any(re.search(rb"<(\w+:)?f[ >]", part) for part in parts)
        unsaved = _unsaved_formulas(openpyxl.load_workbook(path), sheet) if has_formulas else []
    frame = _sheet_cells(sheet, request)
    frame = frame.loc[(request.skip_rows or 0) + 1 :]
    if request.matrix:
        frame = frame.loc[:, (frame != "").any()]
        frame.columns = range(frame.shape[1])
    head = _head(frame)
    start = table_start(head, request)
    names = head[start] if request.header else numbered(frame.shape[1])
    body = frame.loc[(top := frame.index[0] + start) + request.header :]
    if request.takes_blanks(names):
        body = body.reindex(range(top + request.header, frame.index[-1] + 1), fill_value="")
    rows = Records(names, lambda positions: iter([body]), request)
    used = {rows.position(name) + 1 for name in request.columns if unsaved}
    for cell in unsaved:
        if cell.row >= top and (request.matrix or cell.column in used):
            raise ValueError(
                f"cell {cell.coordinate} holds a formula whose value was not saved; open the workbook in a "
                "spreadsheet program, and save it there"
            )
    return rows


def _unsaved_formulas(book: Any, sheet: Any) -> list:
    """Given the workbook with its formulas, and a sheet with their values."""
    cells = [sheet._cells[at] for at, cell in book[sheet.title]._cells.items() if cell.data_type == "f"]
    # Some libraries write 0 for every value, and ask the program that opens the file to work them out.
    if book.calculation.fullCalcOnLoad and all(cell.value == 0 for cell in cells):
        return cells
    return [cell for cell in cells if cell.value is None and cell.data_type == "n"]


def _sheet_cells(sheet: Any, request: Request) -> pd.DataFrame:
    """The rows that are not blank, under their numbers from 1."""
    # openpyxl's public iterators would make every cell of the rectangle.
    texts = ((place, cell_text(cell.value, request)) for place, cell in sheet._cells.items())
    cells = {place: text for place, text in texts if text.strip()}
    for merged in sheet.merged_cells.ranges:
        if top := cells.get((merged.min_row, merged.min_col)):
            cells |= {(row, merged.min_col): top for row in range(merged.min_row, merged.max_row + 1)}
    places = np.array(list(cells), int).reshape(-1, 2) - 1
    is_near = np.ones(len(places), bool)
    for axis in places.T:
        last = np.sort(axis)[-_MOST_STRAYS - 1 :]
        for edge in last[:-1][np.diff(last) > _STRAY_GAP]:
            is_near &= axis <= edge
    if not is_near.all():
        request.note(f"left out {plural(int((~is_near).sum()), 'cell')} far from the table")
    numbers, rows = np.unique(places[is_near, 0], return_inverse=True)
    shape = len(numbers), places[is_near, 1].max(initial=0) + 1
    limits.check_cells(shape[0] * shape[1], "the sheet")
    grid = np.full(shape, "", object)
    grid[rows, places[is_near, 1]] = np.array(list(cells.values()), object)[is_near]
    return pd.DataFrame(grid, numbers + 1, dtype=object)


def _head(frame: pd.DataFrame) -> Grid:
    """From the first row that is not blank, with the blank ones below it."""
    top = range(frame.index[0], frame.index[-1] + 1)[:HEAD_ROWS] if frame.size else []
    return [[cell and clean(cell) for cell in row] for row in frame.reindex(top, fill_value="").to_numpy()]


def _chosen_sheet(sheets: dict[str, Any], request: Request) -> str:
    """The sheet asked for, or else the first visible one that has the wanted columns."""
    names = list(sheets)
    if request.sheet is not None:
        for name in names:
            if fold(name) == fold(request.sheet):
                return name
        raise limits.Refusal(f"there is no sheet {quoted(request.sheet)}. The sheets are {listing(names)}.")
    if len(names) == 1:
        return names[0]
    shown = [name for name in names if sheets[name].sheet_state == "visible"] or names
    heads = ((name, _head(_sheet_cells(sheets[name], replace(request, note=quiet)))) for name in shown)
    name = next((name for name, head in heads if named_header(head, request.columns) is not None), shown[0])
    request.note(f"read the sheet {quoted(name)} (--sheet chooses from {listing(names)})")
    return name


def parquet_rows(path: Path, request: Request) -> Records:
    require("parquet", "reading a Parquet file")
    import pyarrow as pa
    import pyarrow.dataset

    pd.io.parquet.get_engine("pyarrow")  # It tells Arrow of periods and intervals.
    with reading_as("a Parquet table"):
        schema = (table := pa.dataset.dataset(path, format="parquet", partitioning="hive")).schema
    stored: list[Any] = schema.names
    limits.check_columns(len(stored))
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    if request.matrix:
        # pandas stores a frame's index, which holds a matrix's row labels, after the other columns.
        stored.sort(key=lambda name: name not in index)
        is_range = request.header and index and isinstance(index[0], dict)
        if is_range and str(schema.field(stored[0]).type).startswith(_NUMBERS):
            stored.insert(0, None)
    arrow_texts: dict[str, str] = {}

    def text(batch: Any, name: str | None, rows: range) -> list[str]:
        if name is None:
            return [str(index[0]["start"] + index[0]["step"] * (row - 1)) for row in rows]
        column = batch[name]
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if pa.types.is_floating(column.type):
            column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)  # NaN is missing.
        is_nested = pa.types.is_nested((plain := getattr(column, "storage", column)).type)
        own = [] if is_nested else plain.cast("string").fill_null("").to_pylist()
        if str(column.type).startswith(_NUMBERS):
            # Arrow gives large and small numbers an exponent of its own style.
            exact = {text: cell_text(float(text), Request()) for text in own if "e" in text}
            arrow_texts.update(zip(exact.values(), exact, strict=True))
            return [exact.get(text, text).replace(".", request.decimal or ".") for text in own]
        if not is_nested and "string" in str(column.type):
            return own
        cells = column.to_pylist() if pa.types.is_nested(column.type) else column.to_pandas().array
        texts = [cell_text(cell, request) for cell in cells]
        arrow_texts.update(zip(texts, own, strict=False))
        return texts

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        rows, columns = range(1), list({stored[position] for position in positions} - {None})
        size = max(CHUNK_CELLS // max(len(columns), 1), 200)
        with reading_as("a Parquet table of labels and numbers"):
            for batch in filter(len, table.to_batches(columns=columns, batch_size=size, use_threads=False)):
                rows = range(rows.stop, rows.stop + len(batch))
                arrow_texts.clear()
                texts = {at: text(batch, stored[at], rows) for at in positions}
                yield pd.DataFrame(texts, rows, dtype=object)

    names = ["" if name is None or name.startswith("__index_level") else clean(name) for name in stored]
    return Records(names if request.header else numbered(len(stored)), chunks, request, "row", arrow_texts)
