"""Finding where the table starts in a grid of cells, and which of the rows below hold data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ibjax.io.labels import column_key, plural, quoted
from ibjax.io.numbers import any_number
from ibjax.io.request import Layout
from ibjax.io.rows import Note

Grid = list[list[str]]

HEAD_ROWS = 100


def filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def usual_width(head: Grid) -> int:
    """The commonest number of fields in a row; of two equally common, the larger."""
    widths = Counter(len(row) for row in head if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def named_header(head: Grid, wanted: Sequence[str]) -> int | None:
    """The row that holds all the wanted column names, unless it looks like a row of data."""
    keys = set(map(column_key, wanted))
    if not keys:
        return None
    first = next((place for place, row in enumerate(head) if any(row)), 0)
    if head and len(head[first]) == usual_width(head) and keys <= set(map(column_key, head[first])):
        return first
    found = [
        place
        for place, row in enumerate(head)
        if keys <= set(map(column_key, row)) and (place == first or not _is_data(head, place, keys))
    ]
    # A title can mention the columns too, but is seldom as wide as the table.
    width = usual_width(head)
    return min(found, key=lambda place: len(head[place]) != width, default=None)


def _is_data(head: Grid, place: int, keys: set[str]) -> bool:
    row = head[place]
    if all(key.isdigit() for key in keys) and filled(head[place - 1]) >= filled(row):
        return True
    others = [other for other in head if other != row and len(other) == len(row)]
    return all(
        any(other[at] == cell for other in others) for at, cell in enumerate(row) if column_key(cell) in keys
    )


def first_table_row(head: Grid, layout: Layout) -> int:
    """The first row below any title, judged by the shape of the rows alone."""
    used = [place for place, row in enumerate(head) if any(row)]
    fullest = max(filled(row) for row in head)
    usual = int(np.median([filled(head[place]) for place in used]))
    # A matrix's header may lack its corner cell.
    corner = int(layout.matrix and layout.header)
    for place in used:
        row = head[place]
        above_a_gap = any(not any(later) for later in head[place : used[-1]][:10])
        is_title = (
            filled(row) == 1 < usual
            or len(row) < usual_width(head) - corner
            or (above_a_gap and filled(row) < min(usual, fullest - corner))
            or (corner and place < used[-1] and _names_the_columns(row, head[place + 1], fullest))
        )
        if not is_title:
            return place
    return used[0]


def _names_the_columns(row: list[str], below: list[str], fullest: int) -> bool:
    """Whether this is a pivot table's top row, which names the variable whose labels stand below it."""
    is_short = filled(row[1:]) == 1 < fullest - 1 <= filled(below[1:])
    are_labels = any(np.isnan(any_number(cell)) for cell in below[1:] if cell)
    return is_short and (are_labels or "Column Labels" in row or "Row Labels" in below)


def table_start(head: Grid, wanted: Sequence[str], layout: Layout, note: Note) -> int:
    """The place in `head` of the header, or of the first data row if there is no header."""
    used = [place for place, row in enumerate(head) if any(row)]
    if not used:
        raise ValueError("the file is empty" + (" below the rows skipped" if layout.skip_rows else ""))
    if layout.skip_rows is not None:
        return used[0]
    # With one name misspelt, the others still show the header, and so the nearest name can be offered.
    searches = [wanted, *([name] for name in wanted)] if layout.header else []
    found = (named_header(head, names) for names in searches)
    start = next((place for place in found if place is not None), first_table_row(head, layout))
    if above := used.index(start):
        title = " ".join(filter(None, head[used[0]]))
        note(f"skipped {plural(above, 'row')} above the table, from {quoted(title)} (see --skip-rows)")
    return start
