"""From a file of any supported kind to counts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ibjax.io import arrays
from ibjax.io.counts import Counts
from ibjax.io.formats import open_rows
from ibjax.io.long_form import count_long_form
from ibjax.io.matrix import count_matrix
from ibjax.io.request import Layout, Variables
from ibjax.io.rows import Note
from ibjax.io.typed import frame_rows


def read_counts(file: str | Path, variables: Variables, layout: Layout, note: Note) -> Counts:
    """Count a file, or standard input for "-". Doubts go to `note`, and bad input raises ValueError."""
    is_array = Path(file).suffix.lower() in arrays.SUFFIXES
    with naming(file):
        if layout.matrix and (variables.columns[len(variables.x) * (not is_array) :] or variables.bins):
            raise ValueError(
                f"a matrix has X down and Y across, so {'--x, ' * is_array}--y, --z, --weight and --bins "
                "do not apply"
            )
        if not is_array:
            with open_rows(file, variables.columns, layout, note) as rows:
                counts = (count_matrix if layout.matrix else count_long_form)(rows, variables, note)
        elif not variables.columns:
            counts = arrays.count_array(arrays.read_array(Path(file), layout.sheet), layout.matrix)
        elif isinstance(array := arrays.read_array(Path(file), layout.sheet), np.ndarray) and array.ndim == 2:
            rows = frame_rows(pd.DataFrame(array), replace(layout, header=False))
            counts = count_long_form(rows, variables, note)
        else:
            raise ValueError("only a dense array with two axes has columns to name; leave out --x and --y")
        if not counts.weights.any():
            raise ValueError("every count is zero")
        if not counts.weights.max() < sys.float_info.max / counts.y.size:
            raise ValueError("the weights are too large to add up; scale them down")
    return counts


@contextmanager
def naming(file: str | Path) -> Iterator[None]:
    """Put the file's name before the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if file == '-' else file}: {error}") from error
