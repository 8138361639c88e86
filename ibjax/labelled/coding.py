"""Labels of any kind as integer codes. pandas is imported only when there are labels to code."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ibjax.numerics.checks import is_traced
from ibjax.numerics.frames import as_pandas, is_pandas

KINDS: dict[str, Any] = {"text": str, "numbers": Real | np.bool_, "times": datetime}
"""Types whose values can be equal. Any other type is a kind of its own."""


class Factor(NamedTuple):
    """A categorical variable: sample i has the label `labels[codes[i]]`, and −1 marks a missing one."""

    codes: np.ndarray
    labels: tuple

    def take(self, rows: np.ndarray) -> "Factor":
        return Factor(self.codes[rows], self.labels)

    def codes_in(self, labels: Sequence[Hashable]) -> np.ndarray:
        """Each sample's place among other labels, such as those seen in training; −1 where it has none."""
        place = {label: code for code, label in enumerate(labels)}
        return np.array([*(place.get(label, -1) for label in self.labels), -1])[self.codes]


def factor(values: Any, key: Callable | None = None, *, keep_missing: bool = False) -> Factor:
    """Number the labels of a column [n] in the order of `key`, or as they come if they cannot be sorted.

    With `keep_missing`, a missing value is the last label, None.

    >>> factor(np.array(["b", None, "a"]))
    Factor(codes=array([ 1, -1,  0]), labels=('a', 'b'))
    """
    import pandas as pd

    codes, uniques = pd.factorize(values)
    labels = pd.Index(uniques, tupleize_cols=False).tolist()
    with suppress(TypeError):
        ordered = sorted(labels, key=key)
        codes, labels = Factor(codes, labels).codes_in(ordered), ordered
    if keep_missing and (codes < 0).any():
        return Factor(codes % (len(labels) + 1), (*labels, None))
    return Factor(codes, tuple(labels))


def check_kinds(name: str, fitted: Iterable[Any], given: Iterable[Any]) -> None:
    """Refuse new labels of a kind that none of the fitted ones has, such as numbers that come as text."""

    def kind(value: Any) -> str:
        word = next((word for word, types in KINDS.items() if isinstance(value, types)), type(value).__name__)
        return word + " in a zone" * bool(getattr(value, "tzinfo", None))

    old, new = ({kind(value) for value in values if value is not None} for values in (fitted, given))
    if old and new - old:
        raise ValueError(
            f"{name} was fitted as {' and '.join(sorted(old))} but now holds {min(new - old)}, so no such "
            "value would be recognised; convert it to the type that it had"
        )


def joined(factors: Sequence[Factor]) -> Factor:
    """Several columns with no missing code as one variable, whose labels are the tuples that occur."""
    if len(factors) == 1:
        return factors[0]
    codes, examples = combinations([own.codes for own in factors])
    parts = ([own.labels[code] for code in own.codes[examples].tolist()] for own in factors)
    return Factor(codes, tuple(zip(*parts, strict=True)))


def combinations(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Number the combinations of codes in sorted order. Returns each row's number, and a row for each."""
    numbers = np.zeros(len(columns[0]), dtype=np.int64)
    for codes in columns:
        keys = numbers * (int(codes.max()) + 1) + codes
        _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return numbers, examples


def as_frame(name: str, value: Any) -> Any:
    """A user's labels, [n] or [n, columns], as a pandas frame. A masked entry becomes None."""
    import pandas as pd

    if is_traced(value := as_pandas(value)):
        raise ValueError(f"{name} holds labels, which cannot be traced; build the problem outside jit")
    if is_pandas(value) or isinstance(value, pd.api.extensions.ExtensionArray):
        frame = pd.DataFrame(value)
    else:
        # As objects, the labels 1 and "1" of one list stay apart.
        array = np.asarray(value, dtype=None if hasattr(value, "dtype") else object)
        if np.ma.is_masked(value):
            array = np.where(value.mask, None, array.astype(object))  # type: ignore[call-overload]
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must have rank 1 or 2 (dimensions), but its shape is {array.shape}")
        frame = pd.DataFrame(array, dtype=array.dtype if array.dtype == object else None)
    if frame.size == 0:
        raise ValueError(f"{name} is empty")
    return frame
