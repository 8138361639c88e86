"""Files whose cells have types: Excel, Parquet, Stata and ARFF. A cell gets the text that CSV would hold."""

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
from ibjax.io.limits import reading_as, require
from ibjax.io.request import Request, quiet
from ibjax.io.rows import CHUNK_CELLS, HEAD_ROWS, Grid, Records, named_header, table_start
from ibjax.labelled.text import clean, fold, listing, numbered, plural, quoted

_NUMBERS = ("int", "uint", "halffloat", "float", "double", "decimal")
_STRAY_GAP, _MOST_STRAYS = 50, 5
"""So few cells, beyond so many empty rows or columns, are no part of the table."""


def cell_text(cell: Any, request: Request) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0").replace(".", request.decimal or ".")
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
    with reading_as("a Stata table"):
        return frame_rows(pd.read_stata(path), request)


def arff_rows(path: Path, request: Request) -> Records:
    from scipy.io.arff import loadarff

    with reading_as("an ARFF table of nominal and numeric columns; save it as .csv"):
        return frame_rows(pd.DataFrame(loadarff(path)[0]), request)


def excel_rows(path: Path, request: Request) -> Records:
    require("excel", "reading an Excel file")
    import openpyxl

    with warnings.catch_warnings(), reading_as("an Excel workbook"), zipfile.ZipFile(path) as archive:
        unpacked = sum(own.file_size for own in archive.infolist() if ".xml" in own.filename)
        limits.check("the unpacked workbook", unpacked, "bytes", limits.MAX_WORKBOOK, 1, ". Save it as .csv")
        warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles that it cannot keep.
        sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(path, data_only=True).worksheets}
    frame = _sheet_cells(sheets[_chosen_sheet(sheets, request)], request)
    frame = frame.loc[(request.skip_rows or 0) + 1 :]
    if request.matrix:
        frame = frame.loc[:, (frame != "").any()]
        frame.columns = range(frame.shape[1])
    head = _head(frame)
    start = table_start(head, request)
    names = head[start] if request.header else numbered(frame.shape[1])
    body = frame.loc[frame.index[0] + start + request.header :]
    return Records(names, lambda positions: iter([body]), request)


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
    """The sheet asked for, or else the first that has the wanted columns."""
    names = list(sheets)
    if request.sheet is not None:
        for name in names:
            if fold(name) == fold(request.sheet):
                return name
        raise ValueError(f"there is no sheet {quoted(request.sheet)}. The sheets are {listing(names)}.")
    if len(names) == 1:
        return names[0]
    heads = ((name, _head(_sheet_cells(sheets[name], replace(request, note=quiet)))) for name in names)
    name = next((name for name, head in heads if named_header(head, request.columns) is not None), names[0])
    request.note(f"read the sheet {quoted(name)} (--sheet chooses from {listing(names)})")
    return name


def parquet_rows(path: Path, request: Request) -> Records:
    require("parquet", "reading a Parquet file")
    import pyarrow as pa
    import pyarrow.parquet as pq

    pd.io.parquet.get_engine("pyarrow")  # It tells Arrow of periods and intervals.
    with reading_as("a Parquet table"):
        schema = pq.read_schema(path)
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
            return [number.replace(".", request.decimal or ".") for number in own]
        if not is_nested and "string" in str(column.type):
            return own
        cells = column.to_pylist() if pa.types.is_nested(column.type) else column.to_pandas().array
        texts = [cell_text(cell, request) for cell in cells]
        arrow_texts.update(zip(texts, own, strict=False))
        return texts

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        rows, columns = range(1), list({stored[position] for position in positions} - {None})
        with reading_as("a Parquet table of labels and numbers"), pq.ParquetFile(path) as table:
            for batch in table.iter_batches(max(CHUNK_CELLS // max(len(columns), 1), 200), columns=columns):
                rows = range(rows.stop, rows.stop + len(batch))
                arrow_texts.clear()
                texts = {at: text(batch, stored[at], rows) for at in positions}
                yield pd.DataFrame(texts, rows, dtype=object)

    names = ["" if name is None or name.startswith("__index_level") else clean(name) for name in stored]
    return Records(names if request.header else numbered(len(stored)), chunks, request, "row", arrow_texts)
