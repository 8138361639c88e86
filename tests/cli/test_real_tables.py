"""Tables as people have them give the clean table, or a refusal whose remedy does."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

import ibjax

TABLE = pd.DataFrame(
    [[41, 7, 12], [9, 33, 18], [6, 21, 53], [24, 19, 7]],
    pd.Index(["ash", "elm", "fir", "oak"], name="tree"),
    pd.Index(["clay", "loam", "sand"], name="soil"),
)
CELLS = TABLE.stack().rename("n").reset_index()
SAMPLES = CELLS.loc[CELLS.index.repeat(CELLS.n), ["tree", "soil"]].sample(frac=1, random_state=0)
HALVES = pd.concat({"east": TABLE // 3, "west": TABLE - TABLE // 3}, names=["site"])
NESTED = HALVES.stack().rename("n")
NUMBERED = TABLE.set_axis(pd.Index([2, 4, 6, 8], name="age")).set_axis([1, 2, 3], axis=1)
SHARES = TABLE.div(TABLE.sum(axis=1), axis=0)
LONG, WEIGHED = "--x tree --y soil", "--x tree --y soil --weight n"


def information(table):
    joint = np.asarray(table, float) / np.sum(np.asarray(table))
    return (joint * np.log2(joint / joint.sum(0) / joint.sum(1, keepdims=True))).sum()


def margins(table, name):
    table = table.assign(**{name: table.sum(axis=1)})
    return pd.concat([table, table.sum().to_frame(name).T])


def samples(before="", after="", frame=SAMPLES, **options):
    header, _, rows = frame.to_csv(index=False, **options).partition("\n")
    return f"{header}\n{before}{rows}{after}"


def sheet(*rows):
    def write(path):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)

    return write


def lines(frame):
    return [[label, *map(int, row)] for label, row in zip(frame.index, frame.to_numpy(), strict=True)]


def outlined():
    frame = NESTED.reset_index()
    return frame.mask(frame.eq(frame.shift()) & [True, True, False, False], "").to_csv(index=False)


def nested_pivot():
    rows = [
        row
        for site in ("east", "west")
        for row in ([site, *HALVES.loc[site].sum()], *lines(HALVES.loc[site]))
    ]
    return "Row Labels,clay,loam,sand\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def codes(path):
    np.save(path, np.column_stack([pd.factorize(SAMPLES[name])[0] for name in SAMPLES]))


ARFF = "@relation t\n@attribute tree {ash,elm,fir,oak}\n@attribute soil {clay,loam,sand}\n@data\n"
PIVOT = [
    ["Count of soil", "Column Labels"],
    ["Row Labels", *TABLE, "Grand Total"],
    *lines(margins(TABLE, "Grand Total")),
]
SPSS = [
    ["age * stars Crosstabulation"],
    [None, None, "stars", None, None, "Total"],
    [None, None, 1, 2, 3],
    *(["age" if not at else None, *row, sum(row[1:])] for at, row in enumerate(lines(NUMBERED))),
]
ALL = TABLE.rename(columns={"sand": "All"}).stack().rename("n").reset_index()
ROUNDED = (margins(TABLE, "All") / 2.5).round(0)

# For each kind: the file's suffix, its text or what writes it, the options, and the remedy if it is refused.
KINDS = {
    "rounded totals": ("csv", ROUNDED.to_csv(), "--matrix", None, ROUNDED.iloc[:-1, :-1]),
    "missing on a matrix": ("csv", margins(TABLE, "Both").to_csv(), "--matrix --missing Both", None),
    "row shares with All": (
        "csv",
        pd.concat([SHARES, (TABLE.sum() / 250).to_frame("All").T]).to_csv(),
        "--matrix",
        "--missing All",
        SHARES,
    ),
    "row percent with N": ("csv", (100 * SHARES).assign(Base=TABLE.sum(axis=1)).to_csv(), "--matrix", None),
    "merged cells": ("xlsx", NESTED.to_excel, WEIGHED, None),
    "labels written once": ("csv", outlined(), WEIGHED, "--fill-down"),
    "excel pivot": ("xlsx", sheet([], *PIVOT), "--matrix", None),
    "nested pivot": ("csv", nested_pivot(), "--matrix", "--missing east west"),
    "index column": ("csv", NUMBERED.reset_index().to_csv(), "--matrix", "--x age"),
    "two label columns": ("csv", HALVES.to_csv(), "--matrix", "--x site tree", HALVES),
    "two header rows": ("csv", pd.concat({"n": NUMBERED}, axis=1).to_csv(), "--matrix", "--skip-rows 1"),
    "spss crosstab": ("xlsx", sheet(*SPSS), "--matrix", ""),
    "missing markers": ("csv", samples("ash,?\n#N/A,clay\n" * 9), LONG, None),
    "bare NA": ("csv", samples('"ash",NA\nNA,"clay"\n' * 9, quoting=1), LONG, None),
    "a star": ("txt", samples("ash\t*\nelm\t*\n", sep="\t"), LONG, "--missing '*'"),
    "a comment mark": ("txt", "# made by hand\n# " + samples(sep=" "), LONG, None),
    "a comment mark and commas": ("csv", "# " + samples(), LONG, None),
    "arff": ("arff", ARFF + SAMPLES.to_csv(index=False, header=False) + "ash,?\n% end\n", LONG, None),
    "matlab": ("mat", lambda path: savemat(path, {"p": TABLE.to_numpy(), "n": 250, "who": "me"}), "", None),
    "stata": ("dta", lambda path: SAMPLES.astype("category").to_stata(path), LONG, None),
    "a printed table": ("txt", HALVES.to_string(), "--matrix", ""),
    "percent and count": ("csv", TABLE.map(lambda n: f"{n} ({n / 2.5:.1f}%)").to_csv(), "--matrix", None),
    "an array of samples": ("npy", codes, "", "--x 1 --y 2"),
    "a label named All": ("csv", ALL.to_csv(index=False), WEIGHED, None),
    "a lone grand total": ("csv", CELLS.to_csv(index=False) + "Total,Total,250\n", WEIGHED, None),
    "margins of another name": ("csv", margins(TABLE, "Woodland").to_csv(), "--matrix", None),
    "an unused count": ("csv", CELLS.to_csv(index=False), LONG, "--weight n"),
    "an unnamed count": ("csv", CELLS.rename(columns={"n": "stems"}).to_csv(), LONG, "--weight stems"),
    "letter case": ("csv", samples().replace("ash", "Ash", 20).replace("sand", "SAND", 30), LONG, None),
    "short labels in two cases": (
        "csv",
        samples().replace("ash", "as", 20).replace("ash", "AS"),
        LONG,
        "--merge-similar",
    ),
    "a repeated header": (
        "csv",
        samples(frame=SAMPLES[:99]) + "\ufeff" + samples(frame=SAMPLES[99:]),
        LONG,
        None,
    ),
    "units": ("csv", samples("[name],[type]\n"), LONG, "--missing '[name]'"),
    "a footer": ("csv", samples(after="Source,a survey\n"), LONG, "--missing Source"),
    "no row labels": ("csv", TABLE.to_csv(index=False), "--matrix", "--no-header --skip-rows 1"),
    "NA as a code": (
        "csv",
        re.sub("elm|fir|oak", lambda m: m[0][:2].upper(), samples()).replace("ash", "NA"),
        LONG,
        None,
    ),
}


def relevance(ibjax_command, *arguments):
    return ibjax_command("curve --lam 1 --no-estimate --format json", *arguments).json[0]["relevance"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_gives_its_value_or_a_remedy_that_does(ibjax_command, kind):
    suffix, content, options, remedy, *clean = KINDS[kind]
    path = Path(f"table.{suffix}")
    content(path) if callable(content) else path.write_text(content, encoding="utf-8")
    if remedy is not None:
        refusal = ibjax_command(f"curve {path} {options}")
        assert refusal.status == 2 and (remedy or "label") in refusal.err
    if remedy != "":
        found = relevance(ibjax_command, path, *options.split(), *shlex.split(remedy or ""))
        assert found == pytest.approx(information(clean[0] if clean else TABLE), abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "remedy", "shape"),
    [
        ("labels written once", "--missing ''", "1 of y"),
        ("a star", "--as-labels soil", "4 of y"),
        ("an unused count", "--unweighted", "12 samples"),
        ("short labels in two cases", "--as-labels tree", "5 of x"),
        ("units", "--as-labels tree soil", "5 of x"),
        ("no row labels", "--x clay", "2 of y"),
        ("index column", "--as-labels column", "4 of y"),
        ("row shares with All", "--as-labels row", "5 of x"),
        ("an array of samples", "--matrix", "250 of x"),
    ],
)
def test_the_other_remedy_takes_the_file_as_written(ibjax_command, kind, remedy, shape):
    suffix, content, options, *_ = KINDS[kind]
    path = Path(f"table.{suffix}")
    content(path) if callable(content) else path.write_text(content, encoding="utf-8")
    assert remedy in ibjax_command(f"inspect {path} {options}").err
    assert shape in ibjax_command(f"inspect {path} {options}", *shlex.split(remedy)).out


def test_the_reported_cases(ibjax_command, data_folder, monkeypatch):
    monkeypatch.chdir(data_folder.parent / "inputs")
    for case in json.loads(Path("cases.json").read_text()):
        result = ibjax_command("curve --lam 1 --format json", *case["arguments"])
        if result.status != 2 or case["want"] == "value":
            assert result.json[0]["relevance"] == pytest.approx(case["relevance"], abs=2e-4), case["kind"]


def test_inspect_shows_the_table_and_other_commands_say_one_line(ibjax_command):
    Path("t.csv").write_text(samples("ash,?\n").replace("oak", "Oak", 3))
    shown = ibjax_command(f"inspect t.csv {LONG} --lam 0.9")
    assert re.search(r"ash +41 +7 +12 +60\n", shown.out) and re.search(
        r"\(total\) +80 +80 +90 +250\n", shown.out
    )
    assert f"{information(TABLE):.6f} bits" in shown.out and "left out 1 row" in shown.out
    assert {"x": "ash", "y": "clay", "weight": 41} in ibjax_command(
        f"inspect t.csv {LONG} --format json"
    ).json
    (line,) = ibjax_command(f"quantize t.csv {LONG} --clusters 2").err.splitlines()
    assert all(part in line for part in ("read 250 samples", "merged 'oak' = 'Oak'", "left out 1 row"))


@pytest.mark.parametrize(
    ("cells", "former"),
    [
        ([True, False], ("true", "false")),
        (
            pd.to_datetime(["2024-01-31", "2024-02-01"]).as_unit("ms"),
            ("2024-01-31 00:00:00.000", "2024-02-01 00:00:00.000"),
        ),
        (pd.period_range("2024-01", periods=2, freq="M"), ("648", "649")),
    ],
)
def test_a_file_saved_with_arrows_own_labels_still_encodes(ibjax_command, cells, former):
    problem = ibjax.Problem.from_joint(np.eye(2)).with_labels(
        ibjax.Labels(former, ("p", "q"), x_names=("x",))
    )
    ibjax.save("s.npz", ibjax.solve(problem, 1.0))
    pd.DataFrame({"x": cells}).to_parquet("new.parquet")
    assert [row["prediction"] for row in ibjax_command("encode s.npz new.parquet --format json").json] == [
        "p",
        "q",
    ]
