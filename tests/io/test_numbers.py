import numpy as np
import pytest


def weights(separator, *texts):
    return "".join(
        separator.join(row) + "\n"
        for row in [("x", "y", "w"), *((str(n), "a", f'"{t}"') for n, t in enumerate(texts))]
    )


@pytest.mark.parametrize(
    ("separator", "texts", "values"),
    [
        (",", ["1.234", "5"], [1.234, 5]),
        (",", ["1,234", "1,234,567"], [1234, 1234567]),
        (",", ["1e3", "+2", ".5", "3.", "１２"], [1000, 2, 0.5, 3, 12]),
        (";", ["1,234", "5"], [1.234, 5]),
        (";", ["1.234", "0.125"], [1.234, 0.125]),
        (";", ["1.234", "2,5", "1,5E+02"], [1234, 2.5, 150]),
        ("\t", ["1'234.5", "1 000"], [1234.5, 1000]),
    ],
)
def test_a_column_settles_its_decimal_mark(read, separator, texts, values):
    np.testing.assert_array_equal(
        read(weights(separator, *texts), "x", "y", weight="w").table()[:, 0], values
    )


@pytest.mark.parametrize(("separator", "text", "as_thousands"), [(",", "1,234", "."), (";", "1.234", ",")])
def test_an_ambiguous_number_needs_the_option(read, separator, text, as_thousands):
    content = weights(separator, "5", text)
    with pytest.raises(ValueError, match=r"line 3, column 'w'.*--decimal"):
        read(content, "x", "y", weight="w")
    assert read(content, "x", "y", weight="w", decimal=as_thousands).weights.sum() == 1239


@pytest.mark.parametrize("text", ["inf", "-3", "#DIV/0!", "about 3", "1,2,3", "1e999", "2,5"])
def test_a_bad_weight_gives_its_line(read, small_chunks, text):
    content = 'Title\n\nx,y,w\n"two\nlines",a,0.5\n\n' + "b,a,1\n" * 300 + f'c,a,"{text}"\n'
    with pytest.raises(ValueError, match="line 307, column 'w': the weight") as raised:
        read(content, "x", "y", weight="w")
    assert text in str(raised.value)


@pytest.mark.parametrize(
    ("texts", "message"), [(["0", "0"], "zero"), (["1e308", "1e308"], "scale them down")]
)
def test_weights_must_have_a_usable_sum(read, texts, message):
    with pytest.raises(ValueError, match=message):
        read(weights(",", *texts), "x", "y", weight="w")


def test_points_that_could_set_thousands_apart_are_noted(read, notes):
    read(weights("\t", "1.234", "0.125"), "x", "y", weight="w")
    assert notes == []
    read(weights("\t", "1.234", "670"), "x", "y", weight="w")
    assert "--decimal" in notes[0]
