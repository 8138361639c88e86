"""No file is lost to a save, a picture or a redirection, and no output runs in a spreadsheet."""

import csv
import io
import sys
from pathlib import Path

import numpy as np
import pytest

import ibjax

TEXT = "x,y\na,p\nb,q\n"


@pytest.mark.parametrize("command", ["curve", "quantize --clusters 2"])
@pytest.mark.parametrize(
    ("option", "name"), [("--save", "a.csv"), ("--save", "a.npz"), ("--plot", "a.png"), ("--plot", "a.svg")]
)
def test_a_file_of_another_kind_is_refused_before_anything_is_read(ibjax_command, command, option, name):
    np.savez("a.npz", table=np.eye(2)) if name == "a.npz" else Path(name).write_text(TEXT)
    before = Path(name).read_bytes()
    result = ibjax_command(f"{command} absent.csv {option} {name}")
    assert result.status == 2 and "is not replaced" in result.err and Path(name).read_bytes() == before


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf", "jpg", "eps"])
def test_an_empty_file_and_an_earlier_result_are_replaced(ibjax_command, suffix):
    Path("s.npz").touch()
    for lam in (0.9, 1):
        assert ibjax_command(f"curve --example binary --lam {lam} --save s.npz --plot c.{suffix}").status == 0
        assert ibjax.load("s.npz").lam == lam


def test_save_in_python_keeps_a_file_of_another_kind(tmp_path):
    (path := tmp_path / "a.csv").write_text(TEXT)
    with pytest.raises(ValueError, match="is not replaced"):
        ibjax.save(path, ibjax.solve(np.eye(2), 1.0))
    assert path.read_text() == TEXT


@pytest.mark.parametrize(
    ("stream", "mode", "line"),
    [
        ("stdin", "r", "curve - --x x --y y --save in.csv"),
        ("stdout", "a", "curve in.csv --x x --y y"),
        ("stdout", "a", "encode s.npz in.csv"),
    ],
)
def test_a_redirection_never_harms_the_input(ibjax_command, monkeypatch, stream, mode, line):
    Path("in.csv").write_text(TEXT)
    assert ibjax_command("curve in.csv --x x --y y --lam 1 --save s.npz").status == 0
    with open("in.csv", mode) as file, monkeypatch.context() as patch:
        patch.setattr(sys, stream, file)
        assert ibjax_command(line).status == 2
    assert Path("in.csv").read_text() == TEXT


def test_encode_keeps_numbers_and_guards_formulas_however_a_line_is_split(ibjax_command):
    numbers = ["+1.5", "-2", "+1e-3", "-.5", "-5.", "+12%", "-1,234.5", "-inf", "a;-3"]
    formulas = ["=1+1", "+1+1", "-2+A1", "@SUM(1)", " =1", "x;=1+1", "x\t=1+1", 'x;"=1+1;', "x\n=1+1"]
    Path("in.csv").write_text(TEXT)
    with open("new.csv", "w", newline="") as file:
        csv.writer(file).writerows([("x", "other"), *(("a", cell) for cell in numbers + formulas)])
    ibjax_command("curve in.csv --x x --y y --lam 1 --save s.npz")
    out = ibjax_command("encode s.npz new.csv").out
    written = [row[1] for row in csv.reader(io.StringIO(out))][1:]
    assert written[: len(numbers)] == numbers and all("'" in cell for cell in written[len(numbers) :])
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(out), delimiter=separator)
        assert not any(cell.lstrip().startswith(("=", "@")) for row in rows for cell in row)
