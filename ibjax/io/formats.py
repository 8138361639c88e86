"""Opening a file of rows in whichever format its name shows."""

import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import pandas as pd

from ibjax.io.binary import reading_as
from ibjax.io.delimited import delimited_rows
from ibjax.io.extras import require
from ibjax.io.header import HEAD_ROWS, Grid, named_header, table_start, without_blank_rows
from ibjax.io.labels import clean, fold, listing, quoted
from ibjax.io.request import Layout
from ibjax.io.rows import CHUNK_CELLS, Note, Records, numbered


@contextmanager
def open_rows(file: str | Path, wanted: Sequence[str], layout: Layout, note: Note) -> Iterator[Records]:
    """Open a table, or standard input for "-". The `wanted` column names help to find its header."""
    path = Path(file)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".json", ".jsonl", ".npy", ".npz"):
        raise ValueError(f"rows cannot be read from a {suffix} file; save the table as .csv or .xlsx")
    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("nothing is piped in; give a file's name in place of -")
    with ExitStack() as stack:
        if file == "-" or not path.is_file():
            # A pipe can be read only once, and the rows are read more than once.
            pipe = sys.stdin.buffer if file == "-" else stack.enter_context(path.open("rb"))
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / f"input{suffix}"
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        if suffix in (".xlsx", ".xlsm"):
            yield _excel_rows(path, wanted, layout, note)
        elif suffix in (".parquet", ".pq"):
            yield _parquet_rows(path, layout)
        else:
            yield delimited_rows(path, wanted, layout, note)


def _excel_rows(path: Path, wanted: Sequence[str], layout: Layout, note: Note) -> Records:
    require("excel", "reading an Excel file")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles that it cannot keep.
        with reading_as("an Excel workbook"):
            book = pd.ExcelFile(path, engine="openpyxl")
        with book:
            frame = _sheet_cells(book, _chosen_sheet(book, wanted, layout.sheet, note))
    frame = frame.iloc[layout.skip_rows or 0 :]
    if layout.matrix:
        frame = frame.loc[:, (frame != "").any()]
        frame.columns = range(frame.shape[1])
    head = _head(frame)
    start = table_start(head, wanted, layout, note)
    names = head[start] if layout.header else numbered(frame.shape[1])
    body = without_blank_rows(frame.iloc[start + layout.header :])
    return Records(names, lambda positions: iter([body]), lambda record: f"row {record + 1}", layout)


def _sheet_cells(book: pd.ExcelFile, sheet: str, rows: int | None = None) -> pd.DataFrame:
    with reading_as("an Excel workbook"):
        cells = pd.read_excel(book, sheet, header=None, nrows=rows, dtype=object, na_filter=False)
    return cells.map(_cell_text).astype(object)


def _cell_text(cell: object) -> str:
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    # pandas gives NaN for a cell that shows an error such as #DIV/0!, which is not an empty cell.
    return "#ERROR" if cell != cell else str(cell)


def _head(frame: pd.DataFrame) -> Grid:
    return [[clean(cell) for cell in row] for row in frame.head(HEAD_ROWS).to_numpy()]


def _chosen_sheet(book: pd.ExcelFile, wanted: Sequence[str], asked: str | None, note: Note) -> str:
    """The sheet asked for, or else the first that has the wanted columns."""
    sheets = book.sheet_names
    if asked is not None:
        for sheet in sheets:
            if fold(sheet) == fold(asked):
                return sheet
        raise ValueError(f"there is no sheet {quoted(asked)}. The sheets are {listing(sheets)}.")
    if len(sheets) == 1:
        return sheets[0]
    heads = ((sheet, _head(_sheet_cells(book, sheet, HEAD_ROWS))) for sheet in sheets)
    sheet = next((sheet for sheet, head in heads if named_header(head, wanted) is not None), sheets[0])
    note(f"read the sheet {quoted(sheet)}; --sheet chooses from {listing(sheets)}")
    return sheet


def _parquet_rows(path: Path, layout: Layout) -> Records:
    require("parquet", "reading a Parquet file")
    import pyarrow as pa
    import pyarrow.parquet as pq

    with reading_as("a Parquet table"):
        stored = pq.read_schema(path).names
    if layout.matrix:
        # pandas stores a frame's index, which holds a matrix's row labels, after the other columns.
        index = (pq.read_schema(path).pandas_metadata or {}).get("index_columns", [])
        stored.sort(key=lambda name: name not in index)

    def text(column: pa.Array) -> pd.Series:
        if pa.types.is_floating(column.type):
            column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)  # NaN is missing.
        return pd.Series(column.cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False), dtype=object)

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        done = 0
        with reading_as("a Parquet table of labels and numbers"), pq.ParquetFile(path) as table:
            columns = list({stored[position] for position in positions})
            for batch in table.iter_batches(max(CHUNK_CELLS // len(columns), 200), columns=columns):
                frame = pd.DataFrame({position: text(batch[stored[position]]) for position in positions})
                yield frame.set_axis(range(done, done + len(frame)))
                done += len(frame)

    names = [clean(name) for name in stored] if layout.header else numbered(len(stored))
    return Records(names, chunks, lambda record: f"row {record + 1}", layout)
