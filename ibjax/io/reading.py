"""From a file of any supported kind to counts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ibjax.io.arrays import count_array
from ibjax.io.counts import Counts
from ibjax.io.formats import open_rows
from ibjax.io.long_form import count_long_form
from ibjax.io.matrix import count_matrix
from ibjax.io.request import Layout, Variables
from ibjax.io.rows import Note


def read_counts(file: str | Path, variables: Variables, layout: Layout, note: Note) -> Counts:
    """Count a file, or standard input for "-". Doubts go to `note`, and bad input raises ValueError."""
    is_array = Path(file).suffix.lower() in (".npy", ".npz")
    with naming(file):
        if (is_array or layout.matrix) and (variables.columns or variables.bins):
            raise ValueError(
                "a matrix has X down and Y across, so --x, --y, --z, --weight and --bins do not apply"
            )
        if is_array:
            counts = count_array(Path(file), layout.sheet)
        else:
            with open_rows(file, variables.columns, layout, note) as rows:
                counts = (count_matrix if layout.matrix else count_long_form)(rows, variables, note)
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
