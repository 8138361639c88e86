"""Opening a file of rows in whichever format its name shows."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ibjax.io import typed
from ibjax.io.delimited import delimited_rows
from ibjax.io.request import Layout
from ibjax.io.rows import Note, Records

_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm"), typed.excel_rows),
    **dict.fromkeys((".parquet", ".pq"), typed.parquet_rows),
    ".dta": typed.stata_rows,
    ".arff": typed.arff_rows,
}
_UNREAD = ".xls .xlsb .ods .numbers .zip .json .jsonl .npy .npz .mat .sav .rds .rdata .rda .feather .h5 .pkl"


@contextmanager
def open_rows(file: str | Path, wanted: Sequence[str], layout: Layout, note: Note) -> Iterator[Records]:
    """Open a table, or standard input for "-". The `wanted` column names help to find its header."""
    path = Path(file)
    suffix = path.suffix.lower()
    if suffix in _UNREAD.split():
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
        yield _READERS.get(suffix, delimited_rows)(path, wanted, layout, note)
