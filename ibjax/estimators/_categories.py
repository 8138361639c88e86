"""Categorical columns, alone or in groups, as integer codes."""

from collections.abc import Hashable, Sequence
from numbers import Integral, Number
from typing import Any

import numpy as np

from ibjax.labelled.coding import factor


def column_groups(groups: Any, names: Sequence[str], n_columns: int) -> list[tuple[int, ...]]:
    """The named groups as positions, then every other column alone."""
    position: dict[Any, int] = {name: index for index, name in enumerate(names)}
    found = []
    for group in () if groups is None else groups if np.iterable(groups) else [groups]:
        if np.ndim(group) != 1 or not len(group):
            raise ValueError(f"groups must be a list of lists of columns, but it holds {group!r}")
        for column in group:
            if column not in position and not (isinstance(column, Integral) and 0 <= int(column) < n_columns):
                raise ValueError(f"groups names the column {column!r}, which X does not have")
        found.append(tuple(int(position.get(column, column)) for column in group))
    grouped = [column for group in found for column in group]
    if len(set(grouped)) < len(grouped):
        raise ValueError("groups names a column twice, so its evidence would count twice")
    return found + [(column,) for column in range(n_columns) if column not in grouped]


def code_group(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, list[Hashable]]:
    """Each row's code, and the values they stand for: tuples for several columns, None for a missing one."""
    joined, values = np.zeros(len(columns[0]), int), [()]
    for column in columns:
        try:
            codes, labels = factor(column)
        except TypeError as error:
            raise TypeError(f"each value of the X argument must be a string or a number: {error}") from None
        labels = (*labels, None)
        seen, joined = np.unique(joined * len(labels) + codes % len(labels), return_inverse=True)
        values = [(*values[key // len(labels)], labels[key % len(labels)]) for key in seen.tolist()]  # type: ignore[misc]
    return joined, [value if len(columns) > 1 else value[0] for value in values]  # type: ignore[misc]


def look_up(columns: Sequence[np.ndarray], categories: Sequence[Hashable], name: str) -> np.ndarray:
    """Each row's index in `categories`, or −1."""
    codes, values = code_group(columns)
    index = {category: position for position, category in enumerate(categories)}
    for fitted, given in zip(_kinds(categories), _kinds(values), strict=True):
        if len(fitted) == 1 and (other := given - fitted):
            raise ValueError(
                f"{name} was fitted as {fitted.pop()} but now holds {other.pop()}, so no such value would be "
                "recognised; convert it to the type that it had"
            )
    return np.array([index.get(value, -1) for value in values])[codes]


def _kinds(values: Sequence[Any]) -> list[set[str]]:
    """For each column of a group: whether it has text, numbers or both."""
    rows = (value if isinstance(value, tuple) else (value,) for value in values)
    columns = ({type(part) for part in column} for column in zip(*rows, strict=False))
    return [
        {"text" if issubclass(kind, str) else "numbers" for kind in kinds if issubclass(kind, str | Number)}
        for kinds in columns
    ]
