import csv
import io
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.stats import entropy

import ibjax
from ibjax import examples

SURVEY = "curve survey.csv --x Town --y Vote --z Sex --weight Freq"


def h(p):
    return entropy([p, 1 - p], base=2)


def binary_optimum(lam):
    def loss(d):
        return (1 - lam) * (1 - h(d)) - lam * (1 - h(0.1 + 0.8 * d))

    return -minimize_scalar(loss, bounds=(0, 0.5), options={"xatol": 1e-12}).fun


def information(table):
    """I(X;Y|Z) in bits."""
    xz, yz, z, xyz = (entropy(table.sum(axes).ravel(), base=2) for axes in (1, 0, (0, 1), ()))
    return xz + yz - z - xyz


@pytest.mark.parametrize(
    ("solver", "error"), [("search", 1e-7), ("direct", 1e-7), ("paper", 1e-7), ("adam", 1e-4)]
)
def test_every_solver_gives_the_closed_form_in_the_order_asked(ibjax_command, solver, error):
    points = ibjax_command(f"curve --example binary --beta 3 0 2 --solver {solver} --format json").json
    assert [point["beta"] for point in points] == [3, 0, 2]
    for point in points:
        assert point["objective"] == pytest.approx(binary_optimum(point["lam"]), abs=error)


def test_the_default_grid_draws_the_whole_curve(ibjax_command, survey):
    result = ibjax_command(f"{SURVEY} --format json")
    first, *_, last = points = result.json
    assert (first["rate"], last["lam"], last["beta"]) == (
        pytest.approx(0),
        1,
        None,
    ) and "note" not in result.err
    assert last["relevance"] == pytest.approx(information(survey[0]), abs=1e-9)
    assert all(point["converged"] is True and point["gap"] < 1e-6 for point in points)


def test_the_three_formats_agree(ibjax_command, survey):
    line = f"{SURVEY} --lam 0.95 1 --format"
    points = ibjax_command(line, "json").json
    rows = list(csv.DictReader(io.StringIO(ibjax_command(line, "csv").out)))
    header, *lines = map(str.split, ibjax_command(line, "table").out.splitlines())
    for point, row, cells in zip(points, rows, lines, strict=True):
        shown = dict(zip(header, cells, strict=True))
        assert float(row["rate"]) == point["rate"] == pytest.approx(float(shown["rate"]), abs=1e-6)
        assert int(shown["clusters"]) == point["n_active"]


def test_several_y_columns_give_what_from_samples_gives(ibjax_command, tmp_path):
    random = np.random.default_rng(1)
    x = random.integers(0, 8, 3000)
    y = (random.random((3000, 2)) < np.column_stack([x / 8, (x % 3) / 3])).astype(int)
    np.savetxt(tmp_path / "samples.txt", np.column_stack([x, y]), fmt="%d")
    (point,) = ibjax_command("curve samples.txt --no-header --x 1 --y 2 3 --lam 0.9 --format json").json
    direct = ibjax.solve(ibjax.Problem.from_samples(x, y), 0.9)
    assert point["objective"] == pytest.approx(float(direct.objective), abs=1e-9)


def test_a_matrix_on_standard_input_and_in_an_array(ibjax_command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b";p;q\r\na;4,5;0,5\r\nb;0,5;4,5\r\n")))
    np.save("table.npy", np.float32([[9, 1], [1, 9]]))
    for source in ("- --matrix", "table.npy"):
        (point,) = ibjax_command(f"curve {source} --lam 0.75 --format json").json
        assert point["objective"] == pytest.approx(binary_optimum(0.75), abs=1e-9)


def test_a_dash_with_no_pipe_does_not_wait(ibjax_command, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert "nothing is piped in" in ibjax_command("curve - --matrix").err


def test_titanic(ibjax_command, data_folder):
    options = ("--x", "Class", "Age", "--y", "Survived", "--z", "Sex", "--weight", "Freq")
    result = ibjax_command("curve", data_folder / "tables" / "Titanic.csv", *options)
    assert (result.status, result.out.count("yes")) == (0, len(result.out.splitlines()) - 1)
    assert result.err == "ibjax: read 2,201 samples: 8 of x (Class, Age), 2 of y (Survived), 2 of z (Sex)\n"


def test_running_out_of_steps_is_told(ibjax_command, survey):
    result = ibjax_command(f"{SURVEY} --lam 0.95 --max-steps 1 --format json")
    assert not result.json[0]["converged"] and "did not converge" in result.err


def test_few_samples_are_told(ibjax_command, tmp_path):
    (tmp_path / "few.csv").write_text("x,y\na,p\na,p\na,q\nb,q\nb,p\nb,q\n")
    assert "too few samples" in ibjax_command("curve few.csv --x x --y y --lam 1").err


def test_holdout_prefers_the_rate_of_the_true_structure(ibjax_command, tmp_path):
    # Eight towns of two kinds: all that is worth one bit, and the rest is noise.
    random = np.random.default_rng(0)
    x, z = random.integers(0, [8, 2], (400, 2)).T
    y = (x % 2) ^ (random.random(400) < 0.15)
    np.savetxt(tmp_path / "samples.txt", np.column_stack([x, y, z]), fmt="%d")
    line = "curve samples.txt --no-header --x 1 --y 2 --z 3 --lam 0.5 0.9 1 --holdout 0.5 --save s.npz"
    result = ibjax_command(line, "--format", "json", "--plot", "c.png")
    risks = [point["held_out_risk"] for point in result.json]
    assert risks[:2] == pytest.approx([1, h(0.15)], abs=0.12) and risks[2] > risks[1]
    assert result.json[2]["risk"] < result.json[1]["risk"]
    assert "best at point 1" in result.err and "too few" not in result.err
    assert "using point 1" in ibjax_command("show s.npz").err


def test_rates_and_relevances_lie_on_the_closed_form(ibjax_command):
    rates, relevances = zip(*((1 - h(d), 1 - h(0.1 + 0.8 * d)) for d in (0.05, 0.5, 0.2)), strict=True)
    for option, goals in (("--rate", rates), ("--relevance", relevances)):
        points = ibjax_command("curve --example binary --save s.npz --format json", option, *goals).json
        assert [point["rate"] for point in points] == pytest.approx(rates, abs=1e-6)
        assert [point["relevance"] for point in points] == pytest.approx(relevances, abs=1e-6)
        saved = ibjax.load("s.npz")[2]
        assert saved.labels.x == ("0", "1") and float(saved.encoder.max()) == pytest.approx(0.8, abs=1e-5)


def test_alpha_0_jumps_from_nothing_to_everything(ibjax_command):
    # One bit of H(U) buys 1 - h(0.1) = 0.531 bits, which pays from beta = 1.883.
    points = ibjax_command("curve --example binary --alpha 0 --beta 1.8 2 --format json").json
    assert [point["rate"] for point in points] == pytest.approx([0, 1], abs=1e-9)


def test_certify_brackets_the_closed_form_and_refuses_a_poor_point(ibjax_command):
    line = "curve --example binary --lam 0.55 0.75 --certify --format json"
    for point in ibjax_command(line).json:
        assert point["proved"] and 0 <= point["upper"] - binary_optimum(point["lam"]) <= 1e-6
    result = ibjax_command(line, "--max-steps", 1)
    poor = result.json[1]
    assert not poor["proved"] and poor["upper"] >= binary_optimum(0.75) and "no proof" in result.err


@pytest.mark.parametrize(("name", "start"), [("c.png", b"\x89PNG"), ("c.SVG", b"<?xml"), ("c.pdf", b"%PDF")])
def test_the_picture_has_the_format_of_its_name(ibjax_command, tmp_path, name, start):
    assert ibjax_command("curve --example binary --beta 1 3 --plot", name).status == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_missing_extra_is_named_before_any_work(ibjax_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = ibjax_command("curve absent.csv --plot c.png")
    assert result.status == 2 and "ibjax[plot]" in result.err


def test_a_table_of_identifiers_is_refused_with_its_memory(ibjax_command, tmp_path):
    (tmp_path / "ids.csv").write_text("x,y\n" + "".join(f"a{n},b{n}\n" for n in range(50_000)))
    result = ibjax_command("curve ids.csv --x x --y y")
    assert result.status == 2 and "50,000 x 50,000" in result.err and "GB of memory" in result.err


def test_a_billion_empty_rows_are_refused(ibjax_command):
    sparse.save_npz("tall.npz", sparse.coo_array(([1, 2], ([0, 5], [0, 1])), shape=(10**9, 2)))
    result = ibjax_command("curve tall.npz --clusters 1 --lam 1")
    assert result.status == 2 and "GB of memory" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("curve", "give a FILE"),
        ("curve absent.csv --x a --y b", "absent.csv: No such file"),
        ("curve . --x a --y b", "Is a directory"),
        ("curve survey.csv", "'Town', 'Vote', 'Sex', 'Freq'"),
        ("curve --x Town --y Vote survey.csv", "before the options"),
        ("curve survey.csv --x Twon --y Vote", "Did you mean 'Town'"),
        ("curve survey.csv --x Town town --y Vote", "twice"),
        ("curve survey.csv --x Town --y Vote --weight Sex", "line 2, column 'Sex'"),
        ("curve survey.csv --example binary", "no FILE"),
        (f"{SURVEY} --matrix", "do not apply"),
        (f"{SURVEY} --lam 1.5", "between 0 and 1"),
        (f"{SURVEY} --lam nan", "between 0 and 1"),
        (f"{SURVEY} --lam 0,5", "write 0.5"),
        (f"{SURVEY} --beta -1", "0 or more"),
        (f"{SURVEY} --lam 0.9 --beta 2", "not allowed with"),
        (f"{SURVEY} --clusters 0", "whole number"),
        (f"{SURVEY} --clusters 100000", "of memory"),
        (f"{SURVEY} --clusters 1000000000", "of memory"),
        (f"{SURVEY} --holdout 20", "between 0 and 1"),
        ("curve --example binary --holdout", "whole-number counts"),
        (f"{SURVEY} --budget 1e9", "--certify"),
        (f"{SURVEY} --lamda 1", "--lamda 1 (see ibjax curve --help)"),
        (f"{SURVEY} --rate 1 --alpha 0", "need --alpha 1"),
        ("curve --example binary --relevance 0.6", "more than 0.531"),
        (f"{SURVEY} --bins 1", "2 or more"),
        (f"{SURVEY} --bins Town=3", "finite number"),
        (f"{SURVEY} --encoding hex", "no text encoding"),
        (f"{SURVEY} --separator ab", "one ASCII character"),
        (f"{SURVEY} --plot c.docx", "must end in"),
        (f"{SURVEY} --save absent/c.npz", "no folder"),
        (f"{SURVEY} --save ./survey.csv", "is not replaced"),
        (f"{SURVEY} --save c.png --plot c.png", "same file"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(ibjax_command, survey, line, message):
    result = ibjax_command(line)
    assert (result.status, result.out) == (2, "") and message in result.err


@pytest.mark.parametrize("name", examples.SOURCES)
def test_an_example_has_a_label_for_every_index(name):
    table, labels = examples.SOURCES[name]()
    assert table.shape == tuple(len(own) for own in (labels.x, labels.y, labels.z) if own)
    assert information(np.atleast_3d(table)) > 0.1
