"""Print a table as it was read, with its labels, its totals and what was left out. It solves nothing.

It takes the options of `curve`. CSV and JSON list every cell that is not zero.
"""

from argparse import Namespace

import numpy as np

from ibjax.cli import curve, source
from ibjax.cli.output import write_rows
from ibjax.io.labels import plural, printable

SHOWN = 40, 12, 8
"""The most values of x, y and z in a printed table, which should fit a screen."""

OPTIONS = curve.OPTIONS


def run(arguments: Namespace) -> None:
    is_table = arguments.format == "table"
    counts = source.read(arguments, prints=is_table)
    row, _, places = counts.entries()
    weights = counts.weights[row].astype(float)
    labels = [source.label_texts(counts, name) for name in "xyz"[: len(counts.shape)]]
    if not is_table:
        cells, cell_of = np.unique(np.column_stack(places[: len(labels)]), axis=0, return_inverse=True)
        sums = zip(cells.tolist(), np.bincount(cell_of.ravel(), weights).tolist(), strict=True)
        rows = ([*map(list.__getitem__, labels, cell), total] for cell, total in sums if total)
        write_rows([*"xyz"[: len(labels)], "weight"], rows, arguments.format)
        return
    x, y = (
        texts if len(texts) <= most else [*texts[: most - 1], f"({len(texts) - most + 1:,} more)"]
        for texts, most in zip(labels[:2], SHOWN, strict=False)
    )
    cells = np.minimum(places[:2], [[len(x) - 1], [len(y) - 1]])
    for side, name in enumerate(labels[2][: SHOWN[2]] if len(labels) > 2 else [None]):
        table = np.zeros((len(x) + 1, len(y) + 1))
        np.add.at(table, tuple(cells), weights * (places[2] == side))
        table[-1] = table.sum(0)
        table[:, -1] = table.sum(1)
        print("" if name is None else f"\nz = {printable(name)}")
        lines = ([label, *row] for label, row in zip([*x, "(total)"], table.tolist(), strict=True))
        write_rows(["", *y, "(total)"], lines, "table", dict.fromkeys([*y, "(total)"], ".10g"))
    if len(labels) > 2 and len(labels[2]) > SHOWN[2]:
        print(f"\nand {plural(len(labels[2]) - SHOWN[2], 'more value')} of z")
    print(f"\nI(X;Y{'|Z' * (len(labels) > 2)}) = {max(counts.information_and_bias()[0], 0):.6f} bits")
