import gzip
import io
import re

import numpy as np
import pytest

from ibjax.io.reading import read_counts
from ibjax.io.request import Request
from tests.io.conftest import table_of

CLEAN = "Size,Bought,Weight\nsmall,no,1.5\nsmall,yes,1200\nvery big,no,3\nvery big,yes,0.25\n"
TABLE = [[1.5, 1200], [3, 0.25]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": "  " + CLEAN.replace("very big", '"very big"').replace(",", "  \t ").replace("\n", " \n "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
    "padded": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN).replace(",", ", "),
    "capitals": CLEAN.replace("Size,Bought,Weight", "SIZE,bought,WEIGHT"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",,\n").replace("Weight,,", "Weight"),
    "a label in two spellings of padding": CLEAN.replace("small,yes", "small\0\0,yes"),
}
TITLES = [
    "Sales\n",
    "Sales,,\n,,\n",
    "Size Bought Weight\n\n",
    "Size, Bought, Weight, and more\n",
    "Exported,2024-01-02\nBy,the shop\n",
    "Input,Output,Output\n",
    '"Two\nlines"\n',
    "sep=,\n",
]


@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_give_the_clean_table_in_silence(read, notes, form):
    counts = read(SAME[form], "Size", "Bought", weight="Weight")
    np.testing.assert_array_equal(counts.table(), TABLE)
    assert (counts.labels["x"], counts.labels["y"]) == (("small", "very big"), ("no", "yes"))
    assert notes == []


@pytest.mark.parametrize("title", TITLES)
def test_a_title_is_skipped_and_said_to_be(read, notes, title):
    np.testing.assert_array_equal(read(title + CLEAN, "Size", "Bought", weight="Weight").table(), TABLE)
    assert len(notes) == 1 and "above the table" in notes[0]


@pytest.mark.parametrize("title", ["", "Sales\n", "Sales,,\n", "Exported,today,\n,,\n", "Exported,today\n"])
def test_columns_are_numbered_without_a_header(read, title):
    counts = read(title + CLEAN.partition("\n")[2], "1", "2", weight="3", header=False)
    np.testing.assert_array_equal(counts.table(), TABLE)


def test_skip_rows_and_separator_overrule_what_is_found(read, notes):
    counts = read("a;b,c\nx;1,p\nx;2,q\n", "1", "2", header=False, separator=",", skip_rows=1)
    assert counts.labels["x"] == ("x;1", "x;2") and notes == []


def test_labels_stay_as_written(read):
    labels = ["NA", "None", "007", "7", "nan", "null", "1e3", "TRUE", "?", "a,b", "c\nd", "#1", 'say "hi"']
    text = "x,y\n" + "".join('"' + label.replace('"', '""') + '",1\n' for label in labels)
    assert sorted(read(text, "x", "y", as_labels=("x",)).labels["x"]) == sorted(labels)


def test_an_accent_is_one_label_however_it_is_stored(read):
    assert read("x,y\ncaf\xe9,1\ncafe\u0301,2\n", "x", "y").labels["x"] == ("café",)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_the_option(read, encoding):
    content = CLEAN.replace("small", "petité" if encoding != "utf-16-le" else "petit").encode(encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read(content, "Size", "Bought")
    np.testing.assert_array_equal(
        read(content, "Size", "Bought", weight="Weight", encoding=encoding).table(), TABLE
    )


def test_standard_input_and_compressed_files(read, monkeypatch, notes):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode())))
    counts = read_counts("-", Request(("Size",), ("Bought",), weight="Weight"))
    np.testing.assert_array_equal(table_of(counts), TABLE)
    packed = gzip.compress(CLEAN.encode())
    np.testing.assert_array_equal(
        read(packed, "Size", "Bought", weight="Weight", name="t.csv.gz").table(), TABLE
    )
    with pytest.raises(ValueError, match="damaged"):
        read(packed[:-12], "Size", "Bought", name="t.csv.gz")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("x,y\n", "no data rows"),
        ("x,y\n,a\nb,\n", "every row has an empty cell in 'x', 'y'"),
        ("x,y\na,b\n\nc,d,e\n", "line 4 has more than the table's 2 fields"),
        ("x,y\n1,a,b\n2,c,d\n", "line 2 has more .* row names"),
        ('title\nx,y\na,b\n"c,d\ne,f\n', "line 4 opens a quote"),
        ("x y z\na b c\nd e\nf g h\n", "line 3 has fewer than 3 fields"),
        ("x,y,x\na,b,c\n", "columns 1 and 3 are each named 'x'"),
    ],
)
def test_a_broken_file_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, "x", "y")


@pytest.mark.parametrize("row", [199, 200, 201, 400])
@pytest.mark.parametrize("extra", [",c", ",c,d,e"])
def test_a_long_row_is_found_anywhere_in_a_chunk(read, small_chunks, row, extra):
    with pytest.raises(ValueError, match=f"line {row + 2} has more"):
        read("x,y\n" + "a,b\n" * row + f"a,b{extra}\n" + "a,b\n" * 5, "x", "y")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("Sise", "Did you mean 'Size'"),
        ("Size,Weight", "spaces between column names"),
        ("1", "--no-header"),
        ("small", "no column 'small'. The columns are 'Size', 'Bought', 'Weight'"),
    ],
)
def test_an_unknown_column_gets_advice(read, x, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, x, "Bought")


def test_a_row_of_data_is_never_taken_for_the_header(read):
    with pytest.raises(ValueError, match="no column 'small'"):
        read(CLEAN, "small", "no")
    with pytest.raises(ValueError, match="--no-header"):
        read("3,4\n1,2\n5,6\n", "1", "2")


def test_an_exact_name_wins_over_another_case(read):
    assert read("x,X,y\na,b,c\n", "X", "y").labels["x"] == ("b",)
