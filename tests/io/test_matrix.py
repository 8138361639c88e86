import numpy as np
import pandas as pd
import pytest

TABLE = [[1, 2, 7], [30, 0, 5]]
FORMS = {
    "named corner": "hair,z,a,m\nred,1,2,7\nfair,30,0,5\n",
    "empty corner": ",z,a,m\nred,1,2,7\nfair,30,0,5\n",
    "no corner": "     z a m\nred  1 2 7\nfair 30 0 5\n",
    "no corner, commas": "z,a,m\nred,1,2,7\nfair,30,0,5\n\n",
    "title": "Hair by eye;;;\n;;;\n;z;a;m\nred;1,0;2;7\nfair;30;0;5\n",
    "blank row": ",z,a,m\n\nred,1,2,7\nfair,30,0,5\n",
    "empty for zero": "hair,z,a,m\nred,1,2,7\nfair,30,,5\nSource: a survey\n",
    "trailing separators": "hair,z,a,m\nred,1,2,7,\nfair,30,0,5,\n",
    "totals": "hair,z,a,m,Total\nred,1,2,7,10\nfair,30,0,5,35\nTotal,31,2,12,45\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_keeps_its_order_and_labels(read, form):
    counts = read(FORMS[form], matrix=True)
    np.testing.assert_array_equal(counts.table(), TABLE)
    assert (counts.labels["x"], counts.labels["y"]) == (("red", "fair"), ("z", "a", "m"))


@pytest.mark.parametrize("text", ["1 2 7\n30 0 5\n", "red,1,2,7\nfair,30,0,5\n"])
def test_a_matrix_without_a_header(read, text):
    np.testing.assert_array_equal(read(text, matrix=True, header=False).table(), TABLE)


def test_rows_and_columns_with_no_label_stay_apart(read, notes):
    counts = read("hair,z,,\n,1,2,7\n,30,0,5\n", matrix=True, skip_rows=0)
    np.testing.assert_array_equal(counts.table(), TABLE)
    assert counts.labels["x"] == ("1", "2")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_crosstab_with_margins_as_pandas_writes_it(read, tmp_path, suffix):
    frame = pd.DataFrame([[1, 2, 3], [3, 5, 8], [4, 7, 11]], ["a", "b", "All"], ["p", "q", "All"])
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path := tmp_path / f"t.{suffix}")
    np.testing.assert_array_equal(read(path, matrix=True).table(), [[1, 2], [3, 5]])


@pytest.mark.parametrize(
    ("text", "table"),
    [(",p,q\na,1,2\nb,3,4\nYhteensä,4,6\n", [[1, 2], [3, 4]]), (",p,q\na,1,2\na,3,4\n", [[4, 6]])],
)
def test_totals_and_repeats_are_told(read, notes, text, table):
    np.testing.assert_array_equal(read(text, matrix=True).table(), table)
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n", "--no-header"),
        (",p,q\na,1,2\nb,3,-4\n", "line 3, column 'q': the weight '-4' is negative"),
        ("x,y,w\na,p,1\n", "use --x and --y without --matrix"),
        (",p,q\n", "no numbers"),
        ("p,q,hair\n1,2,red\n7,3,fair\n", "'hair' holds text"),
    ],
)
def test_a_bad_matrix_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, matrix=True)
