"""Files of losses or of costs: a matrix with a row for each label, whose entries may be negative."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ibjax.io import limits
from ibjax.io.arrays import mapped_array
from ibjax.io.errors import naming
from ibjax.io.labels import any_number, clean, listing, plural, quoted
from ibjax.io.numbers import NumberReader
from ibjax.io.reading import open_rows
from ibjax.io.request import Layout, Note
from ibjax.io.rows import numbered

_FORBIDDEN = {"inf", "+inf", "infinity", "+infinity", "∞"}


def read_costs(file: str, labels: Sequence[str], layout: Layout, note: Note) -> tuple[np.ndarray, list[str]]:
    """The file's rows in the order of `labels`, and the names of its columns. "inf" forbids.

    The file has a header and a first column of labels, or else it holds numbers only.
    """
    with naming(file):
        is_array = Path(file).suffix.lower() == ".npy"
        costs, own_labels, names = _read_array(file) if is_array else _read_rows(file, layout, note)
        if own_labels is None:
            if len(costs) != len(labels):
                raise ValueError(
                    f"it has {plural(len(costs), 'row')}, but needs one for each of {listing(labels)}"
                )
            note(f"{file} has no labels, so its rows are taken in the order {listing(labels)}")
            return costs, names
        places = {label: place for place, label in enumerate(own_labels)}
        if repeated := [label for place, label in enumerate(own_labels) if places[label] != place]:
            raise ValueError(f"more than one row is labelled {quoted(repeated[0])}")
        if missing := [label for label in labels if label not in places]:
            raise ValueError(
                f"it has no row for {listing(missing)}; below its header it has {listing(own_labels)}"
            )
        return costs[[places[label] for label in labels]], names


def _read_array(file: str) -> tuple[np.ndarray, None, list[str]]:
    array = mapped_array(file)
    limits.check_cells(array.size, "the array")
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "biuf":
        raise ValueError(f"it must hold numbers on one or two axes, not {array.dtype} of shape {array.shape}")
    costs = np.array(array, float).reshape(len(array), -1)
    return costs, None, [str(column) for column in range(costs.shape[1])]


def _is_number(text: str) -> bool:
    return text.casefold() in _FORBIDDEN or math.isfinite(any_number(text))


def _read_rows(file: str, layout: Layout, note: Note) -> tuple[np.ndarray, list[str] | None, list[str]]:
    with open_rows(file, (), replace(layout, matrix=True), note) as rows:
        if layout.header and all(map(_is_number, filter(None, rows.names))) and rows.names[0]:
            return _read_rows(file, replace(layout, header=False), note)
        frames = []
        for frame in rows.chunks(range(len(rows.names))):
            frames.append(frame.iloc[:, : len(rows.names)].map(clean))
            limits.check_cells(sum(part.size for part in frames), "the part of the matrix read so far")
        if not sum(map(len, frames)):
            raise ValueError("it has no numbers below its header")
        cells = pd.concat(frames)
        # A single column under a title has no labels, and a trailing separator makes no column.
        cells = cells.loc[:, (cells != "").any()]
        labelled = layout.header and cells.shape[1] > 1
        body = cells.iloc[:, int(labelled) :]
        forbidden = body.map(lambda text: text.casefold() in _FORBIDDEN)
        costs = NumberReader(rows).read(body.mask(forbidden, "0"))
        if len(empty := np.argwhere(np.isnan(costs))):
            place, name = body.index[empty[0, 0]], rows.names[body.columns[empty[0, 1]]]
            raise ValueError(
                f"{rows.unit} {place}, column {quoted(name)} is empty; write a number, or inf to forbid"
            )
    names = [rows.names[column] for column in body.columns] if layout.header else numbered(body.shape[1])
    return np.where(forbidden, np.inf, costs), list(cells.iloc[:, 0]) if labelled else None, names
