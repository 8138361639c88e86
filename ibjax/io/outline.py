"""What only the order of a file's rows shows: repeated headers, labels written once, a table of counts."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ibjax.io.labels import any_number, column_key, listing, plural, quoted
from ibjax.io.rows import Records, mapped
from ibjax.labelled.crosstab import runs_like_labels

_COUNT = re.compile(r"n|(.*[ _.])?(freq|frequency|counts?|prob|probability)|(count|number) of .*|n[_.]?obs")
_FEW_COLUMNS = 20
"""A table of counts is narrow, so in a wider one only their name can show them."""


def _is_name(name: str, text: str) -> bool:
    return text.strip('"# ').casefold() == name.strip("# ").casefold()


def without_repeated_headers(rows: Records) -> Records:
    """Files that were joined end to end repeat their header."""

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        copies, others = 0, 0
        for frame in rows.chunks(positions):
            found = frame
            for position in positions:
                if len(found):
                    found = found[mapped(found[position], partial(_is_name, rows.names[position]), bool)]
            copies, others = copies + len(found), others + len(frame) - len(found)
            yield frame.drop(found.index) if len(found) else frame
        if copies > 2 and 3 * copies > others:
            raise ValueError(
                f"the column names {listing([rows.names[at] for at in positions])} are also the values of "
                f"{plural(copies, 'row')}; if the file has no header, add --no-header"
            )
        if copies:
            rows.note(f"left out {plural(copies, 'repeated header')}")

    return replace(rows, chunks=chunks) if rows.layout.header else rows


def filled_down(rows: Records, labelled: Sequence[int]) -> Records:
    """With each empty cell of these columns taking the label above it."""

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        above = dict.fromkeys(set(labelled) & set(positions), "")
        for frame in rows.chunks(positions):
            frame = frame.copy()
            for position in above:
                cells = np.append(above[position], frame[position].to_numpy(object)).astype(object)
                is_filled = np.append(True, mapped(frame[position], bool, bool))
                cells = cells[np.maximum.accumulate(np.arange(len(cells)) * is_filled)]
                frame[position], above[position] = pd.Series(cells[1:], frame.index, object), cells[-1]
            yield frame

    return replace(rows, chunks=chunks)


def refuse_labels_written_once(rows: Records, frame: pd.DataFrame, positions: Sequence[int]) -> None:
    """A pivot table leaves a label out below its first row. That must not pass for a missing value."""
    blanks = (frame == "").sum()
    for position in positions if len(frame) > 3 and "" not in rows.layout.missing else ():
        cells = frame[position].to_numpy(object)
        repeats = (cells[1:] == cells[:-1]) & (cells[1:] != "")
        is_outer = blanks[position] >= max(2, len(cells) / 5, blanks.min() + 1)
        if is_outer and cells[0] and not repeats.any():
            raise ValueError(
                f"column {quoted(rows.names[position])} is often empty, as where a label is written only in "
                "its first row. To repeat each label below, add --fill-down; to leave those rows out, add "
                "--missing ''"
            )


def refuse_unused_counts(rows: Records, used: Sequence[int]) -> None:
    """A column of counts is known by its name, or by rows that name each cell of a grid once."""
    unused = [position for position in range(len(rows.names)) if position not in used]
    named = [position for position in unused if _COUNT.fullmatch(column_key(rows.names[position]))]
    unused = unused if len(unused) <= _FEW_COLUMNS else named[:_FEW_COLUMNS]
    frame = rows.first_rows([*used, *unused]) if unused else pd.DataFrame()
    numeric = [position for position in unused if len(frame) and _may_be_counts(frame[position])]
    found = [position for position in named if position in numeric]
    if numeric and not found and len(frame) > 3:
        for keys in (frame.drop(columns=numeric), frame.drop(columns=numeric[-1:])):
            keys = keys.loc[:, keys.nunique() < len(keys)]
            is_grid = len(frame) >= 0.7 * math.prod(keys.nunique().tolist())
            if is_grid and set(used) <= set(keys) and not keys.duplicated().any():
                found = numeric[-1:]
    if found:
        name = rows.names[found[0]]
        raise ValueError(
            f"column {quoted(name)} looks like counts. To weigh each row by it, add --weight "
            f"{shlex.quote(name)}; to count each row as one sample, add --unweighted"
        )


def _may_be_counts(cells: pd.Series) -> bool:
    numbers = np.array([any_number(text) for text in cells.head(200) if text])
    is_numbering = len(numbers) > 2 and runs_like_labels(numbers) and np.all(np.diff(numbers) == 1)
    return len(numbers) > 0 and (numbers >= 0).mean() > 0.8 and not (is_numbering and numbers[0] <= 1)
