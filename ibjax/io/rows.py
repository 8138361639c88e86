"""What every row-wise format is turned into: named columns of text, read in chunks, below any title."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ibjax.io import limits
from ibjax.io.labels import any_number, clean, column_key, fold, listing, plural, quoted
from ibjax.io.request import Request

Grid = list[list[str]]

CHUNK_CELLS = 500_000
"""As strings they take some tens of megabytes."""
HEAD_ROWS, FIRST_ROWS = 100, 5000
"""The rows searched for the header, and those that show what a column holds."""


@dataclass(frozen=True)
class Records:
    """The data rows of a file.

    `chunks(positions)` yields frames of strings that hold at least those columns, under their positions.
    Their index numbers the file's lines or rows, whichever `unit` says, from 1.
    """

    names: list[str]
    chunks: Callable[[Sequence[int]], Iterator[pd.DataFrame]]
    request: Request
    unit: str = "row"
    former_texts: dict[str, str] = field(default_factory=dict)
    """For cells of the latest chunk: the labels that they have in files saved by earlier releases."""

    def note(self, message: str) -> None:
        self.request.note(message)

    def first_rows(self, positions: Sequence[int]) -> pd.DataFrame:
        frame = next(self.chunks(positions), pd.DataFrame(columns=list(positions)))
        return frame[list(positions)].head(FIRST_ROWS).map(str.strip)

    def matrix_chunks(self) -> Iterator[pd.DataFrame]:
        """All the columns, for a caller that keeps every cell."""
        n_cells = 0
        for frame in self.chunks(range(len(self.names))):
            limits.check_cells(n_cells := n_cells + frame.size, "the part of the matrix read so far")
            yield frame

    def place(self, cells: pd.DataFrame, flags: np.ndarray) -> str:
        """Where the first of the flagged cells stands, in words."""
        row, column = divmod(int(flags.argmax()), cells.shape[1])
        return f"{self.unit} {cells.index[row]}, column {quoted(self.names[cells.columns[column]])}"

    def position(self, name: str) -> int:
        """Find a column by its name, in any case unless two columns differ only in case."""
        for key in (clean, fold, column_key):
            found = [place for place, known in enumerate(self.names) if key(known) == key(name)]
            if len(found) == 1:
                return found[0]
            if found:
                numbers = " and ".join(str(place + 1) for place in found)
                raise ValueError(f"columns {numbers} are each named {quoted(name)}; rename all but one")
        raise ValueError(f"there is no column {quoted(name)}. {self._advice(name)}")

    def _advice(self, name: str) -> str:
        separator = " If the fields were split wrongly, give --separator."
        if not self.request.header:
            return f"With --no-header the columns are numbered from 1 to {len(self.names)}." + separator
        columns = f"The columns are {listing(self.names)}."
        if name.isdigit():
            return f"{columns} If the file has no header, add --no-header to number them from 1."
        folded = {fold(known): known for known in self.names}
        if "," in name and all(fold(part) in folded for part in name.split(",")):
            return "Put spaces between column names, not commas."
        if nearest := difflib.get_close_matches(fold(name), folded, n=1):
            return f"Did you mean {quoted(folded[nearest[0]])}? {columns}"
        return columns + (separator if len(self.names) == 1 and self.request.separator else "")


def numbered(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def mapped(cells: Any, function: Callable[[str], Any], dtype: type = object) -> np.ndarray:
    """`function` of each cell's cleaned text, called once for each distinct one."""
    codes, texts = pd.factorize(np.asarray(cells, object))
    return np.fromiter((function(clean(text)) for text in texts), dtype, len(texts))[codes]


def without_repeated_headers(rows: Records) -> Records:
    """Files that were joined end to end repeat their header."""

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        copies, others = 0, 0
        for frame in rows.chunks(positions):
            found = frame
            for position in positions:
                if len(found):
                    texts = mapped(found[position], lambda text: text.strip('"# ').casefold())
                    found = found[texts == rows.names[position].strip("# ").casefold()]
            copies, others = copies + len(found), others + len(frame) - len(found)
            yield frame.drop(found.index) if len(found) else frame
        if copies > 2 and 3 * copies > others:
            raise ValueError(
                f"the column names {listing([rows.names[at] for at in positions])} are also the values of "
                f"{plural(copies, 'row')}; if the file has no header, add --no-header"
            )
        if copies:
            rows.note(f"left out {plural(copies, 'repeated header')}")

    return replace(rows, chunks=chunks) if rows.request.header else rows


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


def usual_width(head: Grid) -> int:
    """The commonest number of fields in a row; of two equally common, the larger."""
    widths = Counter(len(row) for row in head if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def table_start(head: Grid, request: Request) -> int:
    """The place in `head` of the header, or of the first data row if there is no header."""
    used = [place for place, row in enumerate(head) if any(row)]
    if not used:
        raise ValueError("the file is empty" + (" below the rows skipped" if request.skip_rows else ""))
    if request.skip_rows is not None:
        return used[0]
    # With one name misspelt, the others still show the header, and so the nearest name can be offered.
    searches = [request.columns, *([name] for name in request.columns)] if request.header else []
    found = (named_header(head, names) for names in searches)
    start = next((place for place in found if place is not None), _below_title(head, used, request))
    if above := used.index(start):
        title = " ".join(filter(None, head[used[0]]))
        request.note(
            f"skipped {plural(above, 'row')} above the table, from {quoted(title)} (see --skip-rows)"
        )
    return start


def named_header(head: Grid, wanted: Sequence[str]) -> int | None:
    """The row that holds all the wanted column names, unless it looks like a row of data."""
    keys, width = set(map(column_key, wanted)), usual_width(head)
    first = next((place for place, row in enumerate(head) if any(row)), 0)
    # A title can mention the columns too, but is seldom as wide as the table.
    for place in sorted(range(len(head) if keys else 0), key=lambda place: len(head[place]) != width):
        if keys <= set(map(column_key, head[place])) and (place == first or not _is_data(head, place, keys)):
            return place
    return None


def _is_data(head: Grid, place: int, keys: set[str]) -> bool:
    row = head[place]
    if all(key.isdigit() for key in keys) and _filled(head[place - 1]) >= _filled(row):
        return True
    others = [other for other in head if other != row and len(other) == len(row)]
    named = [at for at, cell in enumerate(row) if column_key(cell) in keys]
    return all(any(other[at] == row[at] for other in others) for at in named)


def _below_title(head: Grid, used: list[int], request: Request) -> int:
    """The first row below any title, judged by the shape of the rows alone."""
    fullest, usual = max(map(_filled, head)), int(np.median([_filled(head[place]) for place in used]))
    # A matrix's header may lack its corner cell.
    corner = int(request.matrix and request.header)
    for place in used:
        row = head[place]
        above_a_gap = any(not any(later) for later in head[place : used[-1]][:10])
        is_title = (
            _filled(row) == 1 < usual
            or len(row) < usual_width(head) - corner
            or (above_a_gap and _filled(row) < min(usual, fullest - corner))
            or (corner and place < used[-1] and _names_the_columns(row, head[place + 1], fullest))
        )
        if not is_title:
            return place
    return used[0]


def _names_the_columns(row: list[str], below: list[str], fullest: int) -> bool:
    """Whether this is a pivot table's top row, which names the variable whose labels stand below it."""
    is_short = _filled(row[1:]) == 1 < fullest - 1 <= _filled(below[1:])
    are_labels = any(np.isnan(any_number(cell)) for cell in below[1:] if cell)
    return is_short and (are_labels or "Column Labels" in row or "Row Labels" in below)


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))
