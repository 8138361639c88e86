from types import SimpleNamespace

import numpy as np
import pytest

from ibjax.io.reading import read_counts
from ibjax.io.request import Request


def table_of(counts):
    """The weights, summed into a dense table."""
    (row, _, cell), table = counts.entries(), np.zeros(counts.shape)
    np.add.at(table, cell[: table.ndim], counts.weights[row])
    return table


def view(counts):
    labels = vars(counts.labels)
    return SimpleNamespace(
        **vars(counts) | {"counts": counts, "labels": labels, "table": lambda: table_of(counts)}
    )


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    """Read text, bytes or a path. Column names are given as one string a variable."""

    def read(content, x="", y="", z="", *, name="table.csv", **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        columns = (tuple(names.split()) if isinstance(names, str) else names for names in (x, y, z))
        return view(read_counts(path, Request(*columns, **options, note=notes.append)))

    return read


@pytest.fixture
def small_chunks(monkeypatch):
    """Read 100 or 200 rows at a time."""
    monkeypatch.setattr("ibjax.io.delimited.CHUNK_CELLS", 1)
    monkeypatch.setattr("ibjax.io.typed.CHUNK_CELLS", 1)
