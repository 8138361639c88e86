import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

FRAME = pd.DataFrame({"x": ["007", "None", "None", None], "y": [1, 2, 1, 2], "w": [1.5, 2, 1.234, 9]})
TABLE = [[1.5, 0], [1.234, 2]]


def test_excel_with_a_title_and_two_sheets(read, notes, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.XLSX", engine="openpyxl") as book:
        FRAME[["w"]].to_excel(book, sheet_name="Notes", index=False)
        FRAME.assign(w=[1, "#DIV/0!", 1, 1]).to_excel(book, sheet_name="Draft", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "A title"
    counts = read(path, "X", "y", weight="w", sheet="data")
    np.testing.assert_array_equal(counts.table(), TABLE)
    assert (counts.labels["x"], counts.labels["y"]) == (("007", "None"), ("1", "2"))
    assert "(row 7)" in notes[-1]
    with pytest.raises(ValueError, match="row 3, column 'w'"):
        read(path, "x", "y", weight="w")
    assert "--sheet" in notes[-1]
    with pytest.raises(ValueError, match="The sheets are 'Notes', 'Draft', 'Data'"):
        read(path, "x", "y", sheet="Other")


def test_parquet_labels_are_the_same_in_every_chunk(read, small_chunks, tmp_path):
    frame = pd.concat([FRAME] * 100).astype({"x": "category", "y": "Int64"}).assign(nested=[[1]] * 400)
    frame.iloc[-1, 1] = None
    frame.to_parquet(path := tmp_path / "t.parquet")
    counts = read(path, "x", "y", weight="w")
    np.testing.assert_allclose(counts.table(), 100 * np.array(TABLE))
    assert counts.labels["y"] == ("1", "2")


@pytest.mark.parametrize(
    ("suffix", "module", "extra"), [("xlsx", "openpyxl", "excel"), ("parquet", "pyarrow", "parquet")]
)
def test_a_missing_extra_is_named(read, monkeypatch, suffix, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"ibjax\[{extra}\]"):
        read("", "x", "y", name=f"t.{suffix}")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "npz"])
@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n"])
def test_a_file_that_is_not_what_its_name_says(read, suffix, content):
    with pytest.raises(ValueError, match="damaged or is not"):
        read(content, name=f"t.{suffix}")


def test_arrays_dense_and_sparse(read, tmp_path):
    table = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 0]], [[2, 3], [4, 0]]], dtype=np.int32)
    np.save(tmp_path / "one.npy", np.asfortranarray(table))
    np.savez_compressed(tmp_path / "one.npz", table=table, names=["a", "b"])
    np.savez(tmp_path / "two.npz", table=table, other=np.eye(2))
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(table[..., 0]))
    np.testing.assert_array_equal(read(tmp_path / "one.npy").table(), table)
    np.testing.assert_array_equal(read(tmp_path / "one.npz").table(), table)
    np.testing.assert_array_equal(read(tmp_path / "two.npz", sheet="table").table(), table)
    np.testing.assert_array_equal(read(tmp_path / "sparse.npz").table(), table[..., 0])
    with pytest.raises(ValueError, match=r"--array.*'table', 'other'"):
        read(tmp_path / "two.npz")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(3), r"shape \(3,\)"),
        (np.array([[1, np.nan]]), r"cell \[0, 1\] is nan"),
        (np.array([[1, -2]]), r"cell \[0, 1\] is -2"),
        (np.array([["a"]]), "holds <U1"),
        (np.array([[{}]]), "not an array of numbers"),
        (np.zeros((2, 2)), "every count is zero"),
    ],
)
def test_a_bad_array_names_the_cause(read, tmp_path, array, message):
    np.save(path := tmp_path / "t.npy", array)
    with pytest.raises(ValueError, match=message):
        read(path)


def test_a_huge_array_is_refused_from_its_header(read, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.npz", "w") as archive, archive.open("t.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
        )
    with pytest.raises(ValueError, match="would need 80 GB"):
        read(path)


TYPED = pd.DataFrame(
    {
        "flag": [True, False],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01"]),
        "moment": pd.to_datetime(["2024-01-31 10:30", "2024-02-01 11:00"]),
        "month": pd.period_range("2024-01", periods=2, freq="M"),
        "y": ["p", "q"],
        "w": [1.125, 2.0],
    }
)


@pytest.mark.parametrize("column", ["flag", "day", "moment", "month"])
def test_typed_cells_get_the_labels_and_the_numbers_of_csv(read, tmp_path, column):
    TYPED.to_parquet(tmp_path / "t.parquet")
    TYPED.to_excel(tmp_path / "t.xlsx", index=False)
    expected = read(TYPED.to_csv(index=False), column, "y", weight="w")
    for name in ("t.parquet", "t.xlsx"):
        counts = read(tmp_path / name, column, "y", weight="w", decimal=",")
        assert counts.labels == expected.labels
        np.testing.assert_array_equal(counts.table(), expected.table())


def test_a_parquet_matrix_with_numbered_rows_keeps_its_first_column(read, tmp_path):
    pd.DataFrame([[30, 11, 4], [5, 14, 9]], columns=list("abc")).to_parquet(path := tmp_path / "t.parquet")
    np.testing.assert_array_equal(read(path, matrix=True).table(), [[30, 11, 4], [5, 14, 9]])
