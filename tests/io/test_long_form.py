from collections import Counter

import numpy as np
import pytest

import ibjax
from ibjax.bottleneck.analysis.estimate import hold_out
from ibjax.bottleneck.model.problem import problem_of
from ibjax.io import limits
from ibjax.tables.sparse import SparseTable
from tests.io.conftest import table_of


def as_csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


@pytest.mark.parametrize("seed", range(3))
def test_counts_match_a_plain_counter_in_any_row_order(read, small_chunks, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(0, [12, 2, 3, 4, 2], (900, 5)).astype(str).tolist()
    counts = read(as_csv("a,b,s,t,z", rows), "a b", "s t", "z")
    expected = Counter(((a, b), y, (task, z)) for a, b, s, t, z in rows for task, y in (("s", s), ("t", t)))
    table, labels = counts.table(), counts.labels
    found = {
        tuple(labels[v][i] for v, i in zip("xyz", cell, strict=True)): table[tuple(cell)]
        for cell in np.argwhere(table)
    }
    assert found == expected
    assert (labels["x_names"], labels["y_names"], labels["z_names"]) == (
        ("a", "b"),
        ("s", "t"),
        ("z",),
    )
    assert [int(a) for a, _ in labels["x"]] == sorted(int(a) for a, _ in labels["x"])
    shuffled = read(as_csv("a,b,s,t,z", rows[::-1]), "a b", "s t", "z")
    np.testing.assert_array_equal(*(table_of(hold_out(one.counts, 0.3, 0)[1]) for one in (shuffled, counts)))


def test_a_label_of_zero_weight_keeps_its_place(read):
    np.testing.assert_array_equal(
        read("x,y,w\na,p,0\nb,q,2\n", "x", "y", weight="w").table(), [[0, 0], [0, 2]]
    )


def test_empty_cells_are_counted_out(read, notes):
    counts = read(
        "x,y,w,other\na,p,1,\nonly,,1,\nb,q,2,\n?,p,1,\nb,q, ,\n", "x", "y", weight="w", missing=("?",)
    )
    np.testing.assert_array_equal(counts.table(), [[1, 0], [0, 2]])
    assert notes == [
        "left out 1 row with no weight (line 6)",
        "left out 2 rows with an empty cell in 'x', 'y' (first on line 3)",
    ]


@pytest.mark.parametrize("other", ["male", "MALE", "Male.", "Ｍａｌｅ"])
def test_similar_labels_are_merged_unless_taken_as_they_are(read, notes, other):
    text = f"x,y\n{other},p\nMale,q\nMale,p\nFemale,p\n"
    assert read(text, "x", "y", as_labels=("x",)).shape == (3, 2)
    merged = read(text, "x", "y")
    assert repr(other) in notes[0]
    assert merged.labels["x"] == ("Female", "Male")
    np.testing.assert_array_equal(merged.table(), [[1, 0], [2, 1]])


def test_margins_are_left_out_only_if_they_add_up(read, notes):
    rows = "x,y,w\na,p,1\na,q,2\na,Sum,3\nb,p,3\nb,q,4\nb,Sum,7\nSum,p,4\nSum,q,6\nSum,Sum,10\n"
    np.testing.assert_array_equal(read(rows, "x", "y", weight="w").table(), [[1, 2], [3, 4]])
    assert len(notes) == 2 and all("total of the rest" in note for note in notes)
    assert read(rows, "x", "y", weight="w", as_labels=("x", "y")).shape == (3, 3)
    assert read("x,y,w\nPartial,p,1\nTotal,q,5\n", "x", "y", weight="w").shape == (2, 2)


@pytest.mark.parametrize(
    ("top", "x", "y", "header", "message"),
    [
        ("x,y\n(cm),(kind)\n", "x", "y", True, "line 2 looks like a header or units"),
        ("x,y\n", "1", "2", False, "line 1 looks like a header"),
        ("", "1", "2", True, "add --no-header"),
        ('x,y\n"5 ft,p\nb,q\n"c,p\n', "x", "y", True, "stray quote"),
    ],
)
def test_an_ambiguous_first_row_is_refused(read, top, x, y, header, message):
    with pytest.raises(ValueError, match=message):
        read(top + "1,2\n2,1\n" * 6, x, y, header=header)


@pytest.mark.parametrize(
    ("labels", "missing"),
    [
        ("yes no NA ? #N/A . n/a None", "NA ? #N/A . n/a"),
        ("M F NA", "NA"),
        ("YES NO NA", "NA"),
        ("1 2 3 NA nan", "NA nan"),
        ("ZA KE NA ?", "?"),
        ("a b c d e f g h i j k l m n A B . ? -", ""),
        ("the cat ! . ?", ""),
        ("AA Aa aa", ""),
        ("+ -", ""),
    ],
)
def test_a_marker_is_missing_unless_the_other_labels_are_of_its_kind(read, labels, missing):
    counts = read(as_csv("x,y", ((label, y) for label in labels.split() for y in "pq")), "x", "y")
    assert set(counts.labels["x"]) == set(labels.split()) - set(missing.split())


def test_a_row_with_one_empty_target_counts_in_the_other_task_as_in_python(read):
    rows = [("a", "p", "r"), ("a", "", "s"), ("b", "q", "s"), ("b", "q", ""), ("b", "p", "r"), ("a", "", "r")]
    counts = read(as_csv("x,s,t", rows), "x", "s t").counts
    expected = ibjax.Problem.from_samples(
        [row[0] for row in rows], [[y or None for y in row[1:]] for row in rows]
    )
    np.testing.assert_allclose(problem_of(counts).joint, expected.joint)


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y" "w"\n"1" "a b" "p" 25\n"2" "c" "q" 75\n',
        "x\ty\tw\nr1\ta b\tp\t1\nr2\tc\tq\t3\n",
        "x;y;w\na b;p;12,5 %\nc;q;37,5%\n",
    ],
)
def test_row_names_from_r_and_percentages(read, text):
    counts = read(text, "x", "y", weight="w")
    assert counts.labels["x"] == ("a b", "c")
    np.testing.assert_allclose(counts.table() / counts.table().sum(), [[0.25, 0], [0, 0.75]])


HEIGHTS = as_csv("height,y", ((f"{150 + n / 8}", n % 3) for n in range(400)))


@pytest.mark.parametrize("text", [HEIGHTS, HEIGHTS.replace(",", ";").replace(".", ",")])
def test_measurements_need_bins_or_leave(read, small_chunks, text):
    with pytest.raises(ValueError, match=r"'height' looks like measurements.*--bins height=8"):
        read(text, "height", "y")
    assert read(text, "height", "y", as_labels=("height",)).shape == (400, 3)
    for bins in ((None, 4),), (("HEIGHT", 4),):
        counts = read(text, "height", "y", bins=bins)
        assert counts.labels["x"] == ("[-inf, 162.5)", "[162.5, 175.0)", "[175.0, 187.5)", "[187.5, inf)")
        np.testing.assert_array_equal(counts.table().sum(axis=1), [100] * 4)


def test_bins_follow_the_weights_and_survive_ties(read):
    text = as_csv("x,y,w", [(0, "a", 90), *((n, "b", 1) for n in range(1, 11))])
    np.testing.assert_array_equal(
        read(text, "x", "y", weight="w", bins=(("x", 3),)).table(), [[90, 0], [0, 5], [0, 5]]
    )


@pytest.mark.parametrize("last", ["6,,4", "6,Total,4"])
def test_a_row_of_totals_does_not_move_the_bins(read, last):
    text = as_csv("x,y,w", [(n, "ab"[n // 2], 1) for n in range(4)]) + last
    np.testing.assert_array_equal(read(text, "x", "y", weight="w", bins=(("x", 2),)).table(), 2 * np.eye(2))


def test_curly_and_straight_punctuation_are_similar(read):
    assert read("x,y\nO'Hare 1-2,p\nO’Hare 1–2,q\n", "x", "y", merge_similar=True).shape == (1, 2)


def test_whole_numbers_that_seldom_repeat_only_warn(read, notes):
    assert read(as_csv("id,y", ((n, n % 2) for n in range(50))), "id", "y").shape == (50, 2)
    assert "--bins" in notes[0]


def test_a_large_empty_table_stays_sparse(read):
    problem = problem_of(read(as_csv("x,y", ((f"a{n}", f"b{n}") for n in range(3000))), "x", "y").counts)
    assert isinstance(problem.table, SparseTable) and problem.shape == (3000, 3000)
    np.testing.assert_allclose(problem.joint.diagonal(), 1 / 3000)


@pytest.mark.parametrize("limit", ["MAX_LABELS", "MAX_CELLS"])
def test_a_limit_stops_the_reading_before_the_file_ends(read, small_chunks, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(ValueError, match="of memory; the limit is 100"):
        read(as_csv("x,y", ((f"a{n}", "b") for n in range(1000))) + "never,read,at,all\n", "x", "y")


def test_the_bias_is_what_chance_gives(read):
    random = np.random.default_rng(0)
    counts = read(as_csv("x,y,z", random.integers(0, [15, 8, 3], (6000, 3))), "x", "y", "z")
    information, bias = counts.counts.information_and_bias()
    assert bias == pytest.approx(3 * 14 * 7 / (2 * 6000 * np.log(2)))
    assert information == pytest.approx(bias, rel=0.25)  # three standard deviations of chi-squared


def test_a_split_loses_no_sample(read):
    counts = read("x,y,w\na,p,4000\nb,q,6000\n", "x", "y", weight="w")
    rest, aside = hold_out(counts.counts, 0.25, 0)
    np.testing.assert_array_equal(table_of(rest) + table_of(aside), counts.table())
    assert aside.weights.sum() == pytest.approx(2500, abs=150)
    with pytest.raises(ValueError, match="fractions"):
        hold_out(read("x,y,w\na,p,0.5\n", "x", "y", weight="w").counts, 0.25, 0)


@pytest.mark.parametrize(
    ("name", "x", "y", "z", "options", "shape", "total"),
    [
        ("Titanic.csv", "Class Age", "Survived", "Sex", {"weight": "Freq"}, (8, 2, 2), 2201),
        ("HairEyeColor.csv", "Hair", "Eye", "Sex", {"weight": "Freq"}, (4, 4, 2), 592),
        ("agaricus-lepiota.data", "6", "1", "23", {"header": False}, (9, 2, 7), 8124),
        ("nursery.data", "1 2", "9", "8", {"header": False}, (15, 5, 3), 12960),
        ("flare.data2", "class", "C M X", "", {}, (6, 8, 3), 3 * 1066),
    ],
)
def test_public_tables_read_as_they_are(read, notes, data_folder, name, x, y, z, options, shape, total):
    table = read(data_folder / "tables" / name, x, y, z, **options).table()
    assert (table.shape, table.sum(), notes) == (shape, total, [])
