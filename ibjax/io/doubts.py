"""Where a file's labels do not mean what they literally say: the right table, or a refusal."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ibjax.io.bins import measurement_kind
from ibjax.io.labels import fold, listing, plural, quoted
from ibjax.io.rows import Note
from ibjax.io.spelling import are_one, markers
from ibjax.io.tally import CellTally
from ibjax.labelled.bins import seldom_repeat
from ibjax.labelled.coding import combinations
from ibjax.labelled.totals import DoubtfulLabels, is_number, may_say_total, rounding_step, total_rows

_COMPARED_CELLS = 2**22


def remedies(labels: Sequence[str], *names: str) -> str:
    """How to leave these labels of the named columns out, and how to keep them."""
    # argparse would take a value such as "--" for an option.
    options = (f"--missing={shlex.quote(label)}" for label in labels)
    leave = (
        " ".join(options)
        if any(label.startswith("-") for label in labels)
        else f"--missing {shlex.join(labels)}"
    )
    return f"To leave that out, add {leave}; to count it, add --as-labels {shlex.join(names)}"


def measurement_doubt(tally: CellTally, column: int, can_bin: bool = True) -> str | None:
    """Refuse a column of decimals that seldom repeat; return a warning for whole numbers."""
    labels, name, samples = tally.labels[column], tally.names[column], tally.weights.sum()
    if not seldom_repeat(len(labels), samples) or np.any(tally.weights % 1):
        return None
    if not (kind := measurement_kind(labels)):
        return None
    grouping = f"with --bins {shlex.quote(name + '=8')}" if can_bin else "before counting"
    message = (
        f"column {quoted(name)} looks like measurements: it has {len(labels):,} different numbers in "
        f"{plural(int(samples), 'sample')}. Group them {grouping}, or keep each as a label "
        f"with --as-labels {shlex.quote(name)}"
    )
    if kind == "decimal":
        raise ValueError(message)
    return message


def without_markers(tally: CellTally, column: int, note: Note) -> CellTally:
    """With the empty label in the place of each that marks a missing value."""
    labels, name = tally.labels[column], tally.names[column]
    sure, doubtful = markers(labels)
    if doubtful:
        raise ValueError(
            f"{listing(doubtful)} in {quoted(name)} may mark a missing value. {remedies(doubtful, name)}"
        )
    if not sure:
        return tally
    note(f"took {listing(sure)} in {quoted(name)} as missing")
    return tally.relabel(column, ["" if label in sure else label for label in labels])


def refuse_joined_rows(tally: CellTally, column: int, separator: str | None) -> None:
    name = tally.names[column]
    for label in tally.labels[column] if separator not in (None, " ") else ():
        if "\n" in label and str(separator) in label.partition("\n")[0]:
            raise ValueError(
                f"the label {quoted(label)} in {quoted(name)} spans lines. Remove the stray quote that joins "
                f"them, or add --as-labels {shlex.quote(name)} if it is one label"
            )


def merged_spellings(tally: CellTally, column: int, always: bool, note: Note) -> CellTally:
    """Join labels such as "Male" and "male" under their commonest spelling."""
    labels, name = tally.labels[column], tally.names[column]
    spellings = defaultdict(list)
    for code in np.argsort(-tally.per_label(column, tally.rows), kind="stable"):
        spellings[fold(labels[code])].append(labels[code])
    groups = [group for group in spellings.values() if len(group) > 1]
    verdicts = [always or are_one(group, labels) for group in groups]
    if None in verdicts and False not in verdicts:
        raise ValueError(
            f"{listing(groups[verdicts.index(None)])} in {quoted(name)} differ only in case. To join such "
            f"labels, add --merge-similar; to keep them apart, add --as-labels {shlex.quote(name)}"
        )
    renamed = {}
    if groups and all(verdicts):
        renamed = {label: group[0] for group in groups for label in group}
        shown = ", ".join(" = ".join(map(quoted, group[:4])) for group in groups[:3])
        more = f" and {len(groups) - 3:,} more" if len(groups) > 3 else ""
        note(f"merged {shown}{more} in {quoted(name)}")
    if spellings.keys() <= {"true", "false", ""}:
        renamed = {label: fold(label).title() for label in labels}
    return tally.relabel(column, [renamed.get(label, label) for label in labels]) if renamed else tally


def without_totals(tally: CellTally, column: int, note: Note) -> CellTally:
    """Leave out the labels whose weights are the totals of the others', cell by cell."""
    name, labels, codes = tally.names[column], tally.labels[column], tally.codes[:, column]
    others = np.delete(tally.codes, column, 1).T
    if not len(others):
        return tally
    cells = combinations(list(others))[0]
    # Totals stay totals when columns are added together.
    width = min(cells.max() + 1, max(_COMPARED_CELLS // len(labels), 2))
    table = np.bincount(codes * width + cells % width, tally.weights, len(labels) * width).reshape(-1, width)
    sizes, step = table.sum(1), rounding_step(tally.weights)
    is_lone = tally.per_label(column, tally.rows) == 1
    # A grand total with no other margins has one row, or shares no cell with the rest.
    found = [
        code
        for code, label in enumerate(labels)
        if may_say_total(label)
        and len(labels) > 2
        and (is_lone[code] or not np.isin(cells[codes == code], cells[codes != code]).any())
        and np.isclose(2 * sizes[code], sizes.sum(), rtol=0.01 if step < 1 else 1e-6, atol=0)
    ]
    try:
        found = found or total_rows(table, labels, step)
    except DoubtfulLabels as doubt:
        raise ValueError(f"in {quoted(name)}, {doubt}. {remedies(doubt.labels, name)}") from None
    if found:
        note(
            f"left out {listing([labels[code] for code in found])} in {quoted(name)} as the total of the rest"
        )
    return tally.select(~np.isin(codes, found))


def refuse_odd_rows(tally: CellTally, columns: Sequence[int], place: Callable[[int], str]) -> None:
    """Refuse a first or last row that is unlike all the others, as a header, units or a footer is."""
    rows = {column: tally.per_label(column, tally.rows) for column in columns}
    repeating = [column for column, counts in rows.items() if counts.sum() >= 2 * len(counts)]
    lone = {column: int((rows[column] == 1).sum()) for column in repeating}
    is_rare = (
        max(lone.values(), default=0) <= 3 or np.prod([n / tally.rows.sum() for n in lone.values()]) < 1e-4
    )
    for cell, suspect in ((tally.first.argmin(), "a header or units"), (tally.first.argmax(), "a footer")):
        own = {
            column: label
            for column in columns
            if rows[column][code := tally.codes[cell, column]] == 1 and (label := tally.labels[column][code])
        }
        odd = [column for column in own if _is_of_another_kind(own[column], tally.labels[column])]
        if len(repeating) > 1 and is_rare and set(repeating) <= own.keys() and tally.rows.sum() >= 8:
            odd = repeating
        if odd:
            raise ValueError(
                f"{place(tally.first[cell])} looks like {suspect}: no other row has "
                f"{listing([own[column] for column in odd])}. "
                + remedies([own[odd[0]]], *(tally.names[column] for column in odd))
            )


def _is_of_another_kind(label: str, labels: Sequence[str]) -> bool:
    """Whether it alone is in brackets, or is a word among numbers."""

    def is_bracketed(text: str) -> bool:
        return bool(re.fullmatch(r"\(.*\)|\[.*\]", text))

    others = [other for other in labels[:1000] if other not in (label, "")]
    if is_bracketed(label):
        return len(others) > 1 and not any(other[0] in "([" for other in others)
    return len(others) > 1 and not re.search(r"\d", label) and all(map(is_number, others))
