"""The text of a label: cleaning, comparing, ordering and showing it, and reading it as a number."""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PADDING = " \t\x00\u200b\ufeff"
_TYPED = str.maketrans("‘’ʼ“”„‐–—−", "'''" + '"""' + "----")
BLANK = "(blank)"
"""The label of an empty cell under --as-labels, as in a spreadsheet's pivot table."""
BIN = re.compile(r"\[{0}, {0}\)".format(r"(-?inf|-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"))
_GROUPING = {".": ", '’", ",": ". '’"}
_FORMS = {
    mark: re.compile(rf"[+-]?(?=[.,]?\d)([1-9]\d{{0,2}}([{gap}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, gap in _GROUPING.items()
}


def clean(text: str) -> str:
    """Remove the differences that nobody can see: padding, and how an accent is stored."""
    return unicodedata.normalize("NFC", text.strip().strip(_PADDING))


def fold(label: str) -> str:
    """Give the same key to labels that are probably one label typed in two ways.

    >>> fold("Male."), fold("MALE"), fold("3.0"), fold("007")
    ('male', 'male', '3', '007')
    """
    key = " ".join(unicodedata.normalize("NFKC", label).translate(_TYPED).casefold().split())
    return re.sub(r"^([+-]?\d+)[.,]0{1,2}$|(?<=\w)\.$", r"\1", key)


def column_key(name: str) -> str:
    """As `fold`, and without the comment mark that NumPy or MATLAB puts before a header."""
    return fold(name.lstrip("#% ") or name)


def natural_order(label: str) -> tuple:
    """A sort key that puts numbers and bins in order of size, also inside text.

    >>> sorted(["b10", "b9", "2", "-1.5", "10"], key=natural_order)
    ['-1.5', '2', '10', 'b9', 'b10']
    """
    if found := re.fullmatch(r"([+-]?\d+([.,]\d+)?)", label) or BIN.fullmatch(label):
        return (0, float(found[1].replace(",", ".")), label)
    parts = re.split(r"(\d+)", label.casefold())
    return (1, [float(part) if place % 2 else part for place, part in enumerate(parts)], label)


def to_number(text: str, mark: str) -> float:
    """Read a number that has this decimal mark; NaN if it is not one.

    >>> to_number("1.234,5", ","), to_number("1.234,5", "."), to_number("12,5 %", ",")
    (1234.5, nan, 0.125)
    """
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    digits = text.removesuffix("%").rstrip()
    if not _FORMS[mark].fullmatch(digits):
        return math.nan
    return float(re.sub(f"[{_GROUPING[mark]}]", "", digits).replace(mark, ".")) / (100 if "%" in text else 1)


def to_numbers(texts: Sequence[str], mark: str) -> np.ndarray:
    """`to_number` of many texts. NumPy reads plain ones far quicker."""
    if mark == ".":
        with suppress(ValueError):
            return np.array(texts, dtype=object).astype(float)
    return np.array([to_number(text, mark) for text in texts])


def any_number(text: str) -> float:
    """Read a number with either decimal mark, for judging what a column holds; NaN if it is not one."""
    value = to_number(text, ".")
    return to_number(text, ",") if math.isnan(value) else value


def as_text(label: Hashable) -> str:
    """A label in one cell of output."""
    return " / ".join(map(as_text, label)) if isinstance(label, tuple) else str(label)


def printable(label: Hashable) -> str:
    r"""A label on one line, with control characters spelled out so that no terminal obeys them.

    >>> print(printable(("1st", "a\nb")))
    1st / a\nb
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], as_text(label))


def quoted(label: Any) -> str:
    """Quote a user's label for a message, cut short if it is long."""
    label = label.item() if isinstance(label, np.generic) else label
    return repr(label[:57] + "..." if isinstance(label, str) and len(label) > 60 else label)


def listing(labels: Sequence, most: int = 30) -> str:
    """Quote the first few of many labels for a message."""
    return ", ".join(map(quoted, labels[:most])) + f" and {len(labels) - most:,} more" * (len(labels) > most)


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
