"""Input that is only padded reads, and input past a limit is refused before the memory is spent."""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from scipy import sparse

import ibjax
from ibjax.io import limits

ROWS = ["a,p", "a,p", "a,q", "b,q", "b,q"] * 4


def stray_cell():
    book = openpyxl.Workbook()
    for row in ["x,y", *ROWS]:
        book.active.append(row.split(","))
    book.active["XFD1048576"] = 1
    book.save("t.xlsx")


def claim(archive, name, shape, kind="<f8"):
    with archive.open(f"{name}.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": kind, "fortran_order": False, "shape": shape})


@pytest.mark.parametrize(
    "padding", ["stray cell", "," * 16_382, "".join(f",{n}" for n in range(20_000))], ids=len
)
def test_padding_changes_nothing(ibjax_command, padding):
    is_sheet = padding == "stray cell"
    stray_cell() if is_sheet else Path("t.csv").write_text(
        "".join(f"{row}{padding}\n" for row in ["x,y", *ROWS])
    )
    cells = ibjax_command(f"inspect t.{'xlsx' if is_sheet else 'csv'} --x x --y y --format json").json
    assert [cell["weight"] for cell in cells] == [8, 4, 8]


@pytest.mark.parametrize("command", ["curve", "quantize --clusters 2", "compare", "capacity", "inspect"])
def test_a_billion_empty_rows_are_refused_by_every_command(ibjax_command, command):
    sparse.save_npz("t.npz", sparse.coo_array(([1, 2, 3], ([0, 1, 2], [0, 1, 0])), shape=(10**9, 2)))
    result = ibjax_command(f"{command} t.npz")
    assert result.status == 2 and "the limit is" in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n" + "a" * 2 * limits.MAX_LINE, "line is too long"),
        ("x,y" + ",z" * limits.MAX_COLUMNS, "too many columns"),
        (json.dumps([{"x": "a", "y": "p"}] * 1000), "is JSON"),
    ],
    ids=["line", "columns", "JSON"],
)
def test_text_that_is_no_table_is_refused(ibjax_command, text, message):
    Path("t.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    assert message in ibjax_command("curve t.csv.gz --x x --y y").err


def test_arrays_are_judged_by_their_headers(ibjax_command):
    with zipfile.ZipFile("t.npz", "w") as archive:
        claim(archive, "t", (1000, 1000), "<U100000")
    assert "holds <U" in ibjax_command("curve t.npz").err
    ibjax.save("s.npz", ibjax.solve(np.eye(2), 1.0))
    with zipfile.ZipFile("s.npz") as saved, zipfile.ZipFile("lie.npz", "w") as archive:
        for name in set(saved.namelist()) - {"encoder.npy", "row_mass.npy"}:
            archive.writestr(name, saved.read(name))
        claim(archive, "encoder", (1_300_000_000, 2))
        claim(archive, "row_mass", (1_300_000_000,))
    assert "shorter than its shape" in ibjax_command("show lie.npz").err
