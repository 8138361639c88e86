"""`curve --save`, then `show` and `encode`."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import ibjax


@pytest.fixture
def saved(ibjax_command, survey):
    line = "curve survey.csv --x Town --y Vote --z Sex --weight Freq --lam 0.5 0.95 1 --save s.npz"
    assert ibjax_command(line).status == 0
    return ibjax.load("s.npz")


def test_encode_gives_the_saved_encoder_and_the_mixture_of_its_decoders(ibjax_command, saved):
    point, labels = saved[1], saved.labels
    rows = ibjax_command("encode s.npz survey.csv --lam 0.95 --soft --format json").json
    assert len(rows) == 32 and 1 < point.n_active < 8
    for row in rows:
        chances = np.asarray(point.encoder)[labels.x.index(row["Town"])]
        mixture = chances @ np.asarray(point.decoder)[:, labels.z.index(row["Sex"])]
        assert [row.get(f"cluster_{u}", 0) for u in range(8)] == pytest.approx(chances)
        assert (row["cluster"], row["prediction"]) == (chances.argmax(), labels.y[mixture.argmax()])
        assert row["prediction_probability"] == pytest.approx(mixture.max())


def test_unseen_rows_are_kept_and_counted(ibjax_command, saved, tmp_path):
    (tmp_path / "new.csv").write_text("cluster;TOWN;sex\n1;7;f\n2;nONE;f\n3;;m\n4; None ;other\n")
    result = ibjax_command("encode s.npz new.csv --point 1 --format json")
    rows = result.json
    assert [row["cluster"] for row in rows] == ["1", "2", "3", "4"]
    assert [row["cluster_probability"] for row in rows[:3]] == [float(saved.cluster_mass[1, 0])] * 3
    assert rows[3]["prediction"] is None
    assert "3 rows had an empty or unseen input, such as '7'" in result.err and "'other'" in result.err
    merged = ibjax_command("encode s.npz new.csv --point 1 --merge-similar --format json").json
    assert merged[1]["cluster_probability"] == rows[3]["cluster_probability"]


def test_an_input_with_a_count_of_zero_is_unseen(ibjax_command, tmp_path):
    (tmp_path / "a.csv").write_text("x,y,n\na,p,90\na,q,10\nb,q,0\n")
    assert ibjax_command("curve a.csv --x x --y y --weight n --lam 1 --save s.npz").status == 0
    assert "1 row had an empty or unseen input, such as 'b'" in ibjax_command("encode s.npz a.csv").err


def test_encode_needs_side_information_only_to_predict(ibjax_command, saved, tmp_path):
    (tmp_path / "new.csv").write_text("Place\n007\n")
    result = ibjax_command("encode s.npz new.csv --x Place --format json")
    assert list(result.json[0]) == ["Place", "cluster", "cluster_probability"] and "--z" in result.err


def test_bins_are_applied_to_new_measurements(ibjax_command, tmp_path):
    (tmp_path / "a.csv").write_text("cm,size\n" + "".join(f"{n / 4},{'SL'[n >= 40]}\n" for n in range(80)))
    (tmp_path / "b.csv").write_text("cm;note\n-5;\n9,99;\n10;\n1e6;\n")
    assert ibjax_command("curve a.csv --x cm --y size --bins 2 --lam 1 --save s.npz").status == 0
    assert [row["prediction"] for row in ibjax_command("encode s.npz b.csv --format json").json] == list(
        "SSLL"
    )


def test_tasks_and_labels_saved_from_python(ibjax_command, tmp_path):
    number = np.arange(8)
    x = pd.DataFrame({"half": pd.cut(number, [-1, 3, 7]), "rest": number % 4})
    y = pd.DataFrame({"odd": number % 2 == 1, "large": number > 3})
    ibjax.save("s.npz", ibjax.solve(ibjax.Problem.from_samples(x, y), 1.0))
    (tmp_path / "new.csv").write_text("half,rest\n3,3.0\n3.5,2\n")
    rows = ibjax_command("encode s.npz new.csv --format json").json
    assert [(row["prediction_odd"], row["prediction_large"]) for row in rows] == [
        ("True", "False"),
        ("False", "True"),
    ]
    assert "predicts large: True (100%)" in ibjax_command("show s.npz").out


def test_a_solution_without_labels_uses_indices(ibjax_command, tmp_path):
    ibjax.save("s.npz", ibjax.solve([[45, 5], [5, 45]], 1.0))
    (tmp_path / "new.csv").write_text("1\n0\n")
    assert "--x" in ibjax_command("encode s.npz new.csv").err
    rows = ibjax_command("encode s.npz new.csv --no-header --x 1 --format json").json
    assert [row["prediction"] for row in rows] == ["1", "0"]


def test_show_lists_each_cluster_with_the_counts_of_its_members(ibjax_command, saved, survey):
    table, labels = survey
    clusters = ibjax_command("show s.npz --format json").json
    assert len(clusters) == 8
    for cluster in clusters:
        (member,) = cluster["members"]
        counts = table[labels.index(member["label"])]
        assert cluster["mass"] == pytest.approx(counts.sum() / table.sum())
        for entry in cluster["predictions"]:
            side = counts[:, "fm".index(entry["side"])]
            assert entry["probability"] == pytest.approx(side["ny".index(entry["label"])] / side.sum())


def test_labels_are_never_markup_or_formulas(ibjax_command, saved, tmp_path):
    for line in ("show s.npz --plot e.svg", "encode s.npz survey.csv --format table"):
        out = ibjax_command(line).out
        assert "[bold]b[/]" in out and r"\x1b[31mred" in out and "\x1b" not in out
    assert "<!-- $a_$ -->" in (tmp_path / "e.svg").read_text(encoding="utf-8")
    for line in ("show s.npz --format csv", "encode s.npz survey.csv"):
        cells = {cell for row in csv.reader(io.StringIO(ibjax_command(line).out)) for cell in row}
        assert {"'=1+1", "007", "-2", "é"} <= cells and not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize(
    ("choice", "point"),
    [("", 2), ("--point 0", 0), ("--lam 0.9", 1), ("--beta inf", 2), ("--rate 0", 0), ("--clusters 7", 1)],
)
def test_choosing_a_point(ibjax_command, saved, choice, point):
    assert f"using point {point} of 3" in ibjax_command(f"show s.npz {choice}").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show s.npz --point 3", "points 0 to 2"),
        ("show survey.csv", "not a solution saved by ibjax"),
        ("show absent.npz", "No such file"),
        ("curve s.npz", "ibjax show"),
        ("encode s.npz survey.csv --x Town Sex", "1 column, but 2"),
        ("encode s.npz survey.csv --x Twon", "Did you mean"),
        ("encode s.npz s.npz", "cannot be read"),
    ],
)
def test_bad_input_exits_with_2(ibjax_command, saved, line, message):
    result = ibjax_command(line)
    assert (result.status, result.out) == (2, "") and message in result.err


def test_an_unticked_box_and_a_large_double_are_found_among_the_saved_labels(ibjax_command, tmp_path):
    (tmp_path / "a.csv").write_text("box,y\nx,p\n,q\n,q\n")
    assert ibjax_command("curve a.csv --x box --y y --as-labels box --lam 1 --save s.npz").status == 0
    assert [row["prediction"] for row in ibjax_command("encode s.npz a.csv --format json").json] == list(
        "pqq"
    )
    labels = ibjax.Labels(("1e+16", "7"), ("p", "q"), x_names=("x",))
    ibjax.save("s.npz", ibjax.solve(ibjax.Problem.from_joint(np.eye(2)).with_labels(labels), 1.0))
    pd.DataFrame({"x": [7.0, 1e16]}).to_parquet("new.parquet")
    assert "unseen" not in ibjax_command("encode s.npz new.parquet").err
