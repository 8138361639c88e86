"""What every row-wise format becomes: named columns of text or numbers, read in chunks below any title."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ibjax.io import limits
from ibjax.io.request import Request
from ibjax.labelled.text import (
    any_number,
    clean,
    column_key,
    fold,
    listing,
    plural,
    quoted,
    to_number,
    to_numbers,
)

Grid = list[list[str]]

CHUNK_CELLS = 500_000
"""As strings they take some tens of megabytes."""
HEAD_ROWS, FIRST_ROWS = 100, 5000
"""The rows searched for the header, and those that show what a column holds."""
_NO_NUMBER = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", ".")
"""In a column of numbers these can only be missing values."""
_BESIDE_SHARE = re.compile(r"^(?:[\d.,]+ ?% ?\((?:n ?= ?)?([\d.,]+)\)|([\d.,]+) ?\([\d.,]+ ?%\))$")
"""A count with its percentage, either way round."""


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


class NumberReader:
    """Reads one column, or several that share a decimal point or comma, chunk by chunk."""

    def __init__(self, rows: Records, *, weights: bool = False) -> None:
        self._rows, self._weights, self._mark = rows, weights, rows.request.decimal

    def read(self, cells: pd.DataFrame) -> np.ndarray:
        """The numbers [rows, columns] in `cells`, NaN where a cell is empty. Anything else is an error."""
        codes, distinct = pd.factorize(cells.to_numpy(object).ravel())
        texts, empty = np.array([*map(clean, distinct)], object), {*self._rows.request.missing, *_NO_NUMBER}
        present = np.flatnonzero([text not in empty for text in texts])
        filled = [_BESIDE_SHARE.sub(r"\1\2", t) if self._weights and "%" in t else t for t in texts[present]]

        def where(number: int) -> str:
            return self._rows.place(cells, codes == present[number])

        self._mark, values = self._mark or self._mark_in(filled, where), np.full(len(texts), np.nan)
        values[present] = numbers = to_numbers(filled, self._mark or ".")
        if (bad := ~np.isfinite(numbers) | ((numbers < 0) & self._weights)).any():
            text, first = filled[bad.argmax()], int(bad.argmax())
            cause = "is negative" if numbers[first] < 0 else self._complaint(text)
            raise ValueError(f"{where(first)}: {'the weight ' * self._weights}{quoted(text)} {cause}")
        return values[codes].reshape(cells.shape)

    def _mark_in(self, texts: Sequence[str], where: Callable[[int], str]) -> str | None:
        """The decimal mark, if these texts show it. `where(i)` says where `texts[i]` stands."""
        ambiguous = {}
        for place, text in ((place, text) for place, text in enumerate(texts) if not text.isdigit()):
            with_point, with_comma = to_number(text, "."), to_number(text, ",")
            if math.isnan(with_point) != math.isnan(with_comma):
                return "," if math.isnan(with_point) else "."
            if abs(with_point - with_comma) > 0:
                ambiguous[place] = text
        # Only forms like 1,234 and 1.234 are left. Semicolons go with decimal commas, all else with points.
        usual, name = (",", "comma") if self._rows.request.separator == ";" else (".", "point")
        for place, text in ambiguous.items():
            if usual not in text:
                raise ValueError(
                    f"{where(place)}: {quoted(text)} is {to_number(text, '.'):g} with a decimal point and "
                    f"{to_number(text, ','):g} with a decimal comma; say which: --decimal . or --decimal ,"
                )
        if ambiguous and (usual == "," or len(ambiguous) < len(texts)):
            example = quoted(texts[min(ambiguous)])
            self._rows.note(f"took the {name} in {example} as a decimal {name} (see --decimal)")
        return usual if ambiguous else None

    def _complaint(self, text: str) -> str:
        if math.isfinite(any_number(text)):
            return f"is not a number with the decimal mark {self._mark!r} (see --decimal)"
        if re.search(r"\d", text) and not text.startswith("#"):
            return "is not one finite number; write only the number in each such cell"
        return "is not a finite number; if it marks a missing value, give it to --missing"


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
        for frame in filter(len, rows.chunks(positions)):
            frame = frame.copy()
            for at, label in above.items():
                frame[at] = frame[at].where(mapped(frame[at], bool, bool)).ffill().fillna(label)
                above[at] = frame[at].iloc[-1]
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
