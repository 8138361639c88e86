"""Comments, tick boxes, formulas, hidden sheets, value labels, and words that must not be tidied."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

TABLE = [[30, 8], [12, 25]]
PAIRS = [(x, y) for x in (0, 1) for y in (0, 1) for _ in range(TABLE[x][y])]


def rows(form, x=(0, 1), y=(0, 1)):
    return "".join(form.format(x[a], y[b]) + "\n" for a, b in PAIRS)


@pytest.mark.parametrize(
    ("text", "columns", "header"),
    [
        ("% two channels, one a line\n% in out\n" + rows("{} {}"), "1 2", False),
        ("#a,b\n\n" * 60 + rows("{},{}") + "# end\n", "1 2", False),
        ("# made on Monday\n" + rows("{} {}", "ab", "pq"), "1 2", False),
        ("% x y\n% (V) (V)\n" + rows("{} {}") + "% end of run\n", "x y", True),
        ("# one, two, three, four\n" * 9 + "x;y\n" + rows("{};{}"), "x y", True),
        (rows("{},{}", ("#fff", "red")), "1 2", False),
        ("# of cars,y\n" + rows("{},{}"), ("# of cars", "y"), True),
    ],
)
def test_comment_lines_are_passed_over_and_labels_are_not(read, text, columns, header):
    x, y = columns.split() if isinstance(columns, str) else columns
    np.testing.assert_array_equal(read(text, (x,), (y,), header=header).table(), TABLE)


def test_a_matrix_below_comments(read):
    octave = "# name: n\n# rows: 2\n# columns: 2\n 30 8\n 12 25\n\n"
    np.testing.assert_array_equal(read(octave, matrix=True, header=False).table(), TABLE)
    np.testing.assert_array_equal(read("% note\n# x p q\na 30 8\nb 12 25\n", matrix=True).table(), TABLE)
    for header in (
        "#  p q\na 30 8\nb 12 25\n",
        "#,p,q\n1,30,8\n2,12,25\n",
        "# note\n# age p q\n1 30 8\n2 12 25\n",
    ):
        np.testing.assert_array_equal(read(header, matrix=True).table(), TABLE)
    with pytest.raises(ValueError, match="--no-header"):
        read(octave, matrix=True)


@pytest.mark.parametrize(
    ("x", "y", "boxes"),
    [("ab", ("", "Yes"), ("y",)), (("", "x"), "pq", ("x",)), (("", "x"), ("", "x"), ("x", "y"))],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_an_unticked_box_is_a_label_under_as_labels(read, tmp_path, suffix, x, y, boxes):
    frame = pd.DataFrame([(x[a] or None, y[b] or None) for a, b in PAIRS], columns=["x", "y"])
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path := tmp_path / f"t.{suffix}", index=False)
    with pytest.raises(ValueError, match=f"tick box.*--as-labels {boxes[0]}.*--missing ''"):
        read(path, "x", "y")
    counts = read(path, "x", "y", as_labels=boxes)
    np.testing.assert_array_equal(counts.table(), TABLE)
    assert counts.labels[boxes[0]][0] == "(blank)" and 1 in read(path, "x", "y", missing=("",)).shape


def workbook(path, *lines):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    book.save(path)
    return book


def with_values(path, cell):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(b"</f><v></v>", cell).replace(b"</f><v />", cell))


def test_a_formula_without_its_value_is_named_where_it_is_used(read, tmp_path):
    workbook(path := tmp_path / "t.xlsx", ["x", "p", "q"], ["a", 30, 8], ["b", 12, "=5*5"])
    for options in ({"matrix": True}, {"x": "x", "y": "p", "weight": "q"}):
        with pytest.raises(ValueError, match="cell C3 holds a formula"):
            read(path, **options)
    assert read(path, "x", "p", unweighted=True).shape == (2, 2)
    with_values(path, b"</f><v>0</v>")
    with pytest.raises(ValueError, match="cell C3 holds a formula"):
        read(path, matrix=True)
    workbook(path, ["x", "p", "q"], ["a", 30, 8], ["b", 12, "=5*5"])
    with_values(path, b"</f><v>25</v>")
    np.testing.assert_array_equal(read(path, matrix=True).table(), TABLE)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(read, tmp_path, state):
    book = workbook(path := tmp_path / "t.xlsx", ["x", "p", "q"], ["a", 1, 2], ["b", 7, 4])
    shown = book.create_sheet("Shown")
    for line in (["x", "p", "q"], ["a", *TABLE[0]], ["b", *TABLE[1]]):
        shown.append(line)
    book.active, book["Sheet"].sheet_state = 1, state
    book.save(path)
    np.testing.assert_array_equal(read(path, matrix=True).table(), TABLE)
    assert read(path, "x", "p", weight="q").weights.sum() == 33
    assert read(path, matrix=True, sheet="Sheet").weights.sum() == 14


def test_stata_value_labels_may_repeat_or_be_lacking(read, tmp_path):
    frame = pd.DataFrame(PAIRS, columns=["x", "y"]).assign(other=np.arange(75) % 3)
    labels = {"x": {0: "basic", 1: "plus"}, "y": {0: "no"}, "other": {0: "same", 1: "same", 2: "z"}}
    frame.to_stata(path := tmp_path / "t.dta", value_labels=labels, write_index=False)
    counts = read(path, "x", "y")
    np.testing.assert_array_equal(counts.table()[:, ::-1], TABLE)
    assert (counts.labels["x"], counts.labels["y"]) == (("basic", "plus"), ("1", "no"))
    assert read(path, "other", "y").labels["x"] == ("same", "z")


@pytest.mark.parametrize(
    ("written", "labels"),
    [(("'a, b'", r"'o\'k'"), ("a, b", "o'k")), (("café", '"größer als"'), ("café", "größer als"))],
)
def test_arff_labels_may_be_quoted_or_not_ascii(read, written, labels):
    head = f"% c\n@RELATION r\n@attribute 'the x' {{{','.join(written)}}}\n@attribute y real\n@data\n"
    counts = read(head + rows("{}, {}", written, ("0.0", 1)) + "?,1\n", ("the x",), "y", name="t.arff")
    np.testing.assert_array_equal(counts.table(), TABLE)
    assert (counts.labels["x"], counts.labels["y"]) == (labels, ("0", "1"))
    with pytest.raises(ValueError, match="every value in every row"):
        read(head + "{0 café, 1 2}\n", ("the x",), "y", name="t.arff")


@pytest.mark.parametrize(("name", "by"), [("t.parquet", ["y"]), ("folder", ["x", "y"]), ("parts", None)])
def test_a_parquet_folder(read, tmp_path, name, by):
    frame = pd.DataFrame(PAIRS, columns=["x", "y"]).assign(other="a")
    if by:
        frame.to_parquet(tmp_path / name, partition_cols=by)
    else:
        (tmp_path / name).mkdir()
        for start in (0, 40, 80):
            frame[start : start + 40].to_parquet(tmp_path / name / f"part-{start}.parquet")
    (tmp_path / name / "_SUCCESS").touch()
    np.testing.assert_array_equal(read(tmp_path / name, "x", "y").table(), TABLE)


@pytest.mark.parametrize("write", ["to_parquet", "to_stata"])
def test_a_whole_double_has_the_label_that_csv_gives(read, tmp_path, write):
    frame = pd.DataFrame({"x": [3.0, 12345678901.0, 2e16], "y": list("pqp")})
    getattr(frame, write)(path := tmp_path / ("t.dta" if "stata" in write else "t.parquet"))
    assert read(path, "x", "y").labels["x"] == ("3", "12345678901", "20000000000000000")


WORDS = {("the", "article"): 30, ("runs", "verb"): 20, ("dog", "noun"): 20}


@pytest.mark.parametrize(
    ("more", "message", "merged"),
    [
        ({("bill", "noun"): 8, ("Bill", "name"): 6}, "--merge-similar.*--as-labels", {"merge_similar": True}),
        ({("May", "name"): 9, ("may", "verb"): 9}, "--merge-similar.*--as-labels", {"merge_similar": True}),
        ({(".", "stop"): 9}, r"--missing \..*--as-labels", {"missing": (".",)}),
        ({("?", "."): 9}, r"--missing '\?'.*--as-labels", {"missing": ("?", ".")}),
    ],
)
@pytest.mark.parametrize("matrix", [False, True])
def test_tidying_that_changes_the_information_is_refused(read, more, message, merged, matrix):
    table = pd.Series(WORDS | more).rename_axis(["x", "y"]).rename("n")
    text, options = table.to_csv(), {"x": "x", "y": "y", "weight": "n"}
    if matrix:
        text, options = table.unstack(fill_value=0).to_csv(), {"matrix": True}
    with pytest.raises(ValueError, match=message):
        read(text, **options)
    assert read(text, **options, as_labels=("x", "y", "column")[: 2 + matrix]).shape[0] == len(table)
    assert read(text, **options, **merged).shape[0] == len(table) - 1


def test_a_case_that_each_source_gives_to_every_label_is_merged(read):
    text = "x,y\n" + "".join(f"{x},{('left', 'stayed', 'Left', 'Stayed')[2 * x + y]}\n" for x, y in PAIRS)
    np.testing.assert_array_equal(read(text, "x", "y").table(), TABLE)


def test_tidying_that_chance_explains_is_done(read):
    random = np.random.default_rng(0)
    for _ in range(30):
        n = random.integers(20, 2000)
        x, site = random.integers([6, 2], size=(n, 2)).T
        words = np.where(random.random(n) < 0.1, "?", np.array(["ash", "elm", "fir", "oak", "yew", "box"])[x])
        words = np.where(site, np.char.upper(words), words)
        frame = pd.DataFrame({"x": words, "y": (x + site + random.integers(3, size=n)) % 5, "z": site})
        assert read(frame.to_csv(index=False), "x", "y", "z").shape[0] <= 6
