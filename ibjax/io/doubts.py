"""Signs that a file does not mean what it literally says."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ibjax.io.bins import measurement_kind
from ibjax.io.labels import fold, listing, plural, quoted, says_total
from ibjax.io.rows import Note
from ibjax.io.tally import CellTally

_ROWS_A_LABEL = 5
_NO_VALUE = re.compile(r"\?|n/a|nan|null|#(n/a|div/0!|value!|ref!|name\?|num!|error)", re.IGNORECASE)


def measurement_doubt(tally: CellTally, column: int, weighted: bool) -> str | None:
    """Refuse a column of decimals that seldom repeat; return a warning where that is less certain."""
    labels, name, rows = tally.labels[column], tally.names[column], int(tally.rows.sum())
    if rows >= _ROWS_A_LABEL * len(labels) or not (kind := measurement_kind(labels)):
        return None
    message = (
        f"column {quoted(name)} looks like measurements: it has {len(labels):,} different numbers in "
        f"{plural(rows, 'row')}. Group them with --bins {shlex.quote(name + '=8')}, or keep each as a label "
        f"with --as-labels {shlex.quote(name)}"
    )
    if kind == "decimal" and not weighted:
        raise ValueError(message)
    return message


def strange_labels(tally: CellTally, column: int, note: Note) -> None:
    """Warn of labels that may be missing values, or several rows that a stray quote has joined."""
    labels, name = tally.labels[column], quoted(tally.names[column])
    if markers := list(filter(_NO_VALUE.fullmatch, labels)):
        note(
            f"counted {listing(markers)} in column {name} as a label; "
            f"to leave such rows out, add --missing {shlex.join(markers)}"
        )
    if broken := [label for label in labels if "\n" in label]:
        note(f"the label {quoted(broken[0])} in column {name} spans lines; look for a stray quote")


def similar_labels(tally: CellTally, column: int, merge: bool, note: Note) -> CellTally:
    """Warn of labels such as "Male" and "male", or merge them under their commonest spelling."""
    labels = tally.labels[column]
    spellings = defaultdict(list)
    for code in np.argsort(-tally.per_label(column, tally.rows), kind="stable"):
        spellings[fold(labels[code])].append(labels[code])
    groups = [group for group in spellings.values() if len(group) > 1]
    if not groups:
        return tally
    only_case = all(len({label.casefold() for label in group}) == 1 for group in groups)
    found = (
        f"labels in column {quoted(tally.names[column])} that differ only in "
        f"{'case' if only_case else 'case, spacing, typography or a final . or .0'}: "
        + "; ".join(listing(group, 4) for group in groups[:3])
        + (f"; and {len(groups) - 3:,} more" if len(groups) > 3 else "")
    )
    if not merge:
        note(f"there are {found}. They are kept apart; --merge-similar joins them")
        return tally
    note(f"merged {found}")
    return tally.relabel(column, [spellings[fold(label)][0] for label in labels])


def without_totals(tally: CellTally, column: int, weighted: bool, note: Note) -> CellTally:
    """Leave out a label such as "Total" if its weight is that of all the others; otherwise warn of it."""
    labels, name = tally.labels[column], quoted(tally.names[column])
    weights = tally.per_label(column, tally.weights)
    for code, label in enumerate(labels):
        is_named_total = says_total(label)
        # "All" is what pandas calls its margins, but is also an ordinary answer.
        if not (is_named_total or (label == "All" and len(labels) > 2)):
            continue
        if weighted and weights[code] > 0 and np.isclose(2 * weights[code], weights.sum(), rtol=1e-4, atol=0):
            note(f"left out {quoted(label)} in {name}: it is the total of the rest (--as-labels keeps it)")
            return tally.select(tally.codes[:, column] != code).relabel(column, labels)
        if is_named_total:
            note(f"{quoted(label)} in {name} is counted as a label; if it marks totals, give it to --missing")
    return tally


def odd_rows(tally: CellTally, header: bool, place: Callable[[int], str], note: Note) -> None:
    """Warn of a header that is really data, and of a first or last row that is really not."""
    if header and all(name in labels for name, labels in zip(tally.names, tally.labels, strict=True)):
        note(
            f"the column names {listing(tally.names)} are also values in their columns; "
            "if the file has no header, add --no-header, and if the header is repeated, remove the copies"
        )
        return
    rows = [tally.per_label(column, tally.rows) for column in range(len(tally.names))]
    repeating = [column for column, counts in enumerate(rows) if counts.sum() >= 3 * len(counts)]
    if len(repeating) < 2:
        return
    for cell, suspect in ((tally.first.argmin(), "a header or units"), (tally.first.argmax(), "a footer")):
        codes = tally.codes[cell]
        if all(rows[column][codes[column]] == 1 for column in repeating):
            labels = [tally.labels[column][codes[column]] for column in repeating]
            note(
                f"{place(tally.first[cell])} is counted as data, but no other row has {listing(labels)}; "
                f"if it is {suspect}, remove it"
            )
