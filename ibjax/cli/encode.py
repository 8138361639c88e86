"""Apply a saved encoder to the rows of a file, and print each with its likeliest cluster and prediction."""

from argparse import Namespace
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pandas as pd

from ibjax.cli import options, source
from ibjax.cli.options import Option
from ibjax.cli.output import note, write_rows
from ibjax.cli.show import POINT, SavedPoint, load_point
from ibjax.io.ambiguity import are_one
from ibjax.io.labels import BIN, as_text, clean, fold, plural, quoted, to_number
from ibjax.io.limits import naming
from ibjax.io.numbers import NumberReader
from ibjax.io.reading import open_rows
from ibjax.io.request import Request
from ibjax.io.rows import Records, mapped
from ibjax.io.typed import cell_text
from ibjax.labelled.bins import binned

UNSEEN = -1
OPTIONS = {
    **POINT,
    "the rows": [
        Option("FILE", "text, .xlsx or .parquet; - for standard input"),
        Option("--x COL...", "the input columns (default: those that were saved)"),
        Option("--z COL...", "the side information, which only predictions need"),
        Option("--merge-similar", "match labels that differ only in case"),
    ],
    **options.LAYOUT,
    "output": [Option("--soft", "also print every cluster's chance"), options.FORMAT._replace(default="csv")],
}


def run(arguments: Namespace) -> None:
    point, request = load_point(arguments), source.request(arguments, note)
    x_names = arguments.x or point.solution.labels.x_names
    if not x_names:
        raise ValueError("the saved file has no column names; name the input columns with --x")
    with naming(arguments.file), open_rows(arguments.file, replace(request, x=tuple(x_names), z=())) as rows:
        try:
            inputs = Lookup(point.x, rows, x_names, point.row_mass)
        except ValueError as error:
            raise ValueError(f"{error} (--x names the input columns)") from error
        z_names = _side_columns(point, rows, arguments.z)
        sides = Lookup(point.sides, rows, z_names) if z_names else None
        encoded = _encoded(point, rows, inputs, sides, arguments.soft)
        # Taking a row first lets a fault early in the file stop the run before anything is printed.
        added, *first = islice(encoded, 2)
        names: dict[str, None] = {}
        for name in (*rows.names, *added):
            # A repeated name is lengthened, so that no column of the input is lost.
            names[next(name + "_" * more for more in count() if name + "_" * more not in names)] = None
        write_rows([*names], chain(first, encoded), arguments.format)
    overall = "the clusters' overall shares" + " (see --merge-similar)" * (not request.merge_similar)
    inputs.note_unseen("an empty or unseen input", overall)
    if sides:
        sides.note_unseen("empty or unseen side information", "no prediction")


def _side_columns(point: SavedPoint, rows: Records, asked: list[str]) -> Sequence[str]:
    if asked and not point.sides:
        raise ValueError("--z does not apply, since the encoder was found with no side information")
    if asked or not point.sides:
        return asked
    names = point.solution.labels.z_names
    if names and all(name.casefold() in map(str.casefold, rows.names) for name in names):
        return names
    note(f"no predictions are made without the side information {' '.join(names)}; name its columns with --z")
    return ()


class Lookup:
    """Gives each row the index of its label among `labels`, or UNSEEN; and counts the unseen."""

    def __init__(self, labels: Sequence, rows: Records, names: Sequence[str], mass: Any = None) -> None:
        # A label with no `mass` has a row in the encoder, but nothing was learnt of it.
        self._index = {
            label if isinstance(label, tuple) else (label,): at if mass is None or mass[at] else UNSEEN
            for at, label in enumerate(labels)
        }
        self._positions, parts = [rows.position(name) for name in names], [*zip(*self._index, strict=True)]
        if len(names) != len(parts):
            raise ValueError(
                f"the saved labels are made of {plural(len(parts), 'column')}, but {len(names)} were named"
            )
        self._readers = [_reader(part, rows, at) for part, at in zip(parts, self._positions, strict=True)]
        self.unseen, self.first_unseen = 0, ""

    def indices(self, frame: pd.DataFrame) -> np.ndarray:
        labels = zip(*(read(frame) for read in self._readers), strict=True)
        found = np.array([self._index.get(label, UNSEEN) for label in labels], dtype=np.int64)
        missed = np.flatnonzero(found == UNSEEN)
        if len(missed) and not self.unseen:
            self.first_unseen = " / ".join(quoted(frame[at].iloc[missed[0]]) for at in self._positions)
        self.unseen += len(missed)
        return found

    def note_unseen(self, what: str, outcome: str) -> None:
        if self.unseen:
            note(f"{plural(self.unseen, 'row')} had {what}, such as {self.first_unseen}, and got {outcome}")


def _reader(known: Sequence, rows: Records, at: int) -> Callable[[pd.DataFrame], np.ndarray]:
    """Reads one column as saved labels. Those saved from Python may be numbers, dates or intervals."""
    known, request, measurements = [*dict.fromkeys(known)], rows.request, NumberReader(rows)
    exact = {clean(str(label)): label for label in known}
    exact |= {cell_text(label, Request()): label for label in known if isinstance(label, datetime)}
    folded = {fold(text): text for text in exact}
    numbers = {label: label for label in known if type(label) in (int, float)}
    intervals = [label for label in known if isinstance(label, pd.Interval)]
    bins = [found.groups() for found in map(BIN.fullmatch, exact) if found]
    edges = np.setdiff1d(np.array(bins, float), [-np.inf, np.inf])

    def match(text: str) -> Hashable:
        """The saved label, or NaN, which equals none."""
        if text in request.missing:
            return np.nan
        for written in (text, rows.former_texts.get(text)):
            if written in exact:
                return exact[written]
        if numbers or intervals:
            mark = request.decimal or ("," if "," in text and request.separator == ";" else ".")
            value = to_number(text, mark)
            return numbers.get(value, next((span for span in intervals if value in span), np.nan))
        other = folded.get(fold(text), text)
        return exact.get(other, np.nan) if request.merge_similar or are_one([text, other], exact) else np.nan

    def read(frame: pd.DataFrame) -> np.ndarray:
        if len(bins) < len(exact) or mapped(frame[at], exact.__contains__, bool).any():
            return mapped(frame[at], match)
        codes, labels = binned(measurements.read(frame[[at]])[:, 0], edges)
        return mapped([*labels, ""], match)[codes]

    return read


def _encoded(point: SavedPoint, rows: Records, inputs: Lookup, sides: Lookup | None, soft: bool) -> Iterator:
    """The names of the added columns, and then each row with them."""
    live, predicts = np.flatnonzero(np.asarray(point.solution.cluster_mass) > 0), sides or not point.sides
    tasks = [f"prediction_{as_text(task)}" for task in point.tasks] or ["prediction"]
    names = [name + end for name in ["cluster", *(tasks if predicts else ())] for end in ("", "_probability")]
    yield names + [f"cluster_{cluster}" for cluster in live if soft]
    # The last row, which UNSEEN indexes, is the prior: nothing is known of such an input.
    encoder = np.vstack([point.solution.encoder, point.solution.cluster_mass])[:, live]
    decoder = point.decoder[live].reshape(len(live), len(point.tasks) or 1, -1, len(point.y))
    for frame in rows.chunks(range(len(rows.names))):
        x = inputs.indices(frame)
        z = np.zeros_like(x) if sides is None else sides.indices(frame)
        pairs, pair_of = np.unique(np.column_stack([x, z]), axis=0, return_inverse=True)
        results = []
        for row, side in pairs.tolist():
            chances = encoder[row]
            result: list = [int(live[chances.argmax()]), float(chances.max())]
            for mixture in np.tensordot(chances, decoder[:, :, side], 1) if predicts else ():
                best = mixture.argmax()
                result += [None, None] if side == UNSEEN else [as_text(point.y[best]), float(mixture[best])]
            results.append(result + chances.tolist() if soft else result)
        for given, pair in zip(frame.to_numpy().tolist(), pair_of.ravel().tolist(), strict=True):
            yield *given, *results[pair]
