"""From a file of any supported kind to counts."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts
from ibjax.io import arrays, typed
from ibjax.io.delimited import delimited_rows
from ibjax.io.errors import naming
from ibjax.io.long_form import count_long_form
from ibjax.io.matrix import count_matrix
from ibjax.io.request import Layout, Note, Variables
from ibjax.io.rows import Records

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


def read_counts(file: str | Path, variables: Variables, layout: Layout, note: Note) -> Counts:
    """Count a file, or standard input for "-". Bad input raises ValueError."""
    is_array = Path(file).suffix.lower() in arrays.SUFFIXES
    with naming(file):
        if layout.matrix and (variables.columns[len(variables.x) * (not is_array) :] or variables.bins):
            raise ValueError(
                f"a matrix has X down and Y across, so {'--x, ' * is_array}--y, --z, --weight and --bins "
                "do not apply"
            )
        if not is_array:
            with open_rows(file, variables.columns, layout, note) as rows:
                counts = (count_matrix if layout.matrix else count_long_form)(rows, variables)
        elif not variables.columns:
            counts = arrays.count_array(arrays.read_array(Path(file), layout.sheet), layout.matrix)
        elif isinstance(array := arrays.read_array(Path(file), layout.sheet), np.ndarray) and array.ndim == 2:
            rows = typed.frame_rows(pd.DataFrame(array), replace(layout, header=False), note)
            counts = count_long_form(rows, variables)
        else:
            raise ValueError("only a dense array with two axes has columns to name; leave out --x and --y")
        if not counts.weights.any():
            raise ValueError("every count is zero")
        if not counts.weights.max() < sys.float_info.max / counts.y.size:
            raise ValueError("the weights are too large to add up; scale them down")
    return counts
