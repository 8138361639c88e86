"""What every row-wise format is turned into: named columns of text, read in chunks."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ibjax.io.labels import clean, column_key, fold, listing, quoted
from ibjax.io.request import Layout

Note = Callable[[str], None]

CHUNK_CELLS = 500_000


@dataclass(frozen=True)
class Records:
    """The data rows of a file.

    `chunks(positions)` yields frames of strings that hold at least those columns, under their positions.
    `place` turns a value of a frame's index into words, such as "line 7".
    """

    names: list[str]
    chunks: Callable[[Sequence[int]], Iterator[pd.DataFrame]]
    place: Callable[[int], str]
    layout: Layout
    former_texts: dict[str, str] = field(default_factory=dict)
    """For cells of the latest chunk: the labels that they have in files saved by earlier releases."""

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
        if not self.layout.header:
            return f"With --no-header the columns are numbered from 1 to {len(self.names)}." + separator
        columns = f"The columns are {listing(self.names)}."
        if name.isdigit():
            return f"{columns} If the file has no header, add --no-header to number them from 1."
        folded = {fold(known): known for known in self.names}
        if "," in name and all(fold(part) in folded for part in name.split(",")):
            return "Put spaces between column names, not commas."
        if nearest := difflib.get_close_matches(fold(name), folded, n=1):
            return f"Did you mean {quoted(folded[nearest[0]])}? {columns}"
        return columns + (separator if len(self.names) == 1 and self.layout.separator else "")


def numbered(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def distinct(cells: pd.Series) -> tuple:
    """Split a column into codes [rows] and the cleaned texts that they point to."""
    codes, texts = pd.factorize(cells.to_numpy(dtype=object))
    return codes, [clean(text) for text in texts]
