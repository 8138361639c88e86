"""Print a table as it was read, with its labels, its totals and what was left out. It solves nothing.

It takes the options of `curve`. CSV and JSON list every cell that is not zero.
"""

import argparse

import numpy as np

from ibjax.cli import curve
from ibjax.cli.family import label_texts
from ibjax.cli.output import write_rows
from ibjax.cli.source import read_source
from ibjax.io.labels import plural, printable

SHOWN = 40, 12, 8
"""The most values of x, y and z in a printed table."""

add_arguments = curve.add_arguments


def run(arguments: argparse.Namespace) -> None:
    is_table = arguments.format == "table"
    counts = read_source(
        arguments, (lambda parts: print(*map(printable, parts), sep="\n")) if is_table else None
    )
    weights, places = counts.cells(weighs_tasks=False)
    labels = [label_texts(counts, name) for name in "xyz"[: len(counts.shape)]]
    if not is_table:
        cells, cell_of = np.unique(np.column_stack(places[: len(labels)]), axis=0, return_inverse=True)
        sums = zip(cells.tolist(), np.bincount(cell_of.ravel(), weights).tolist(), strict=True)
        rows = (
            [*(labels[at][index] for at, index in enumerate(cell)), total] for cell, total in sums if total
        )
        write_rows([*"xyz"[: len(labels)], "weight"], rows, arguments.format)
        return
    x, y = (_cut(texts, most) for texts, most in zip(labels[:2], SHOWN, strict=False))
    for side, name in enumerate(labels[2][: SHOWN[2]] if len(labels) > 2 else [None]):
        table, here = np.zeros((len(x) + 1, len(y) + 1)), places[2] == side
        np.add.at(
            table, (places[0][here].clip(max=len(x) - 1), places[1][here].clip(max=len(y) - 1)), weights[here]
        )
        table[-1] = table.sum(0)
        table[:, -1] = table.sum(1)
        print("" if name is None else f"\nz = {printable(name)}")
        lines = ([label, *row] for label, row in zip([*x, "(total)"], table.tolist(), strict=True))
        write_rows(["", *y, "(total)"], lines, "table", dict.fromkeys([*y, "(total)"], ".10g"))
    if len(labels) > 2 and len(labels[2]) > SHOWN[2]:
        print(f"\nand {plural(len(labels[2]) - SHOWN[2], 'more value')} of z")
    print(f"\nI(X;Y{'|Z' * (len(labels) > 2)}) = {max(counts.information_and_bias()[0], 0):.6f} bits")


def _cut(texts: list[str], most: int) -> list[str]:
    return texts if len(texts) <= most else [*texts[: most - 1], f"({len(texts) - most + 1:,} more)"]
