"""The one check of a labelled count table, for data frames and for files: what in it is not a count."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ibjax.labelled.text import listing

LINES = ("row", "column")

_SIZE = re.compile(r"(.*[ (_])?(n|count|base|size|cases|freq|frequency|p\(.\)|prior)([ )_].*)?")
_SHARE = re.compile(r"(.*[^\d ] ?)?%.*|(.*[ (_])?(percent|percentage|pct)([ )_].*)?")
KEY = re.compile(r"(?i)(.*[ _])?(id|index|year|age|grade|level|code|dose|rank)|unnamed: \d+|level_\d")
"""The name of a column whose numbers label the rows."""
_TOTAL = re.compile(
    r"(.* )?(sub-?)?totals?( ?\(.*\))?:?|totals? .*|sum|σ|summe|(ins)?gesamt(ergebnis)?|totale|totaal|totalt"
    r"|suma|somme|yhteensä|razem|celkem|toplam|összesen|итого|всего|[合总總][计計]|합계"
)
# These are ordinary answers too.
_MAYBE_TOTAL = re.compile(r"all( .*)?|overall|everyone|combined|margin(s|al)?|ensemble|alle|tous|todos")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?")

SURE, POSSIBLE = 2e-4, 0.05
"""An unnamed row that chance would match this seldom is a total, and up to the second it is ambiguous."""
_SEARCHED_ROWS = 5000
"""Subtotals are for people to read, so a longer table has none."""


class AmbiguousLabels(ValueError):
    """The rows (`axis` 0) or columns (1) with these `labels` may hold something other than counts."""

    def __init__(self, cause: str, labels: Sequence[str], axis: int = 0) -> None:
        super().__init__(cause)
        self.labels, self.axis = list(labels), axis


class LabelsAsCounts(AmbiguousLabels):
    """The first column of numbers may label the rows."""


def without_margins(frame: Any, axes: Sequence[int] = (0, 1), note: Callable = lambda _: None) -> Any:
    """Leave out a frame's margins along `axes`, and turn shares back into counts. Raises `AmbiguousLabels`.

    >>> import pandas as pd
    >>> frame = pd.DataFrame([[1, 2, 3], [5, 4, 9], [6, 6, 12]], ["a", "b", "All"], ["p", "q", "All"])
    >>> without_margins(frame).to_numpy().tolist()
    [[1, 2], [5, 4]]
    """
    labels, step = [[*map(label_text, axis)] for axis in frame.axes], rounding_step(frame.to_numpy())

    def lines(axis: int) -> np.ndarray:
        return frame.to_numpy().T if axis else frame.to_numpy()

    def leave_out(axis: int, places: list[int], reason: str = "it holds totals") -> None:
        nonlocal frame
        if places:
            note(f"left out the {LINES[axis]} {listing([labels[axis][at] for at in places], 5)}: {reason}")
            kept = np.delete(np.arange(frame.shape[axis]), places)
            frame, labels[axis] = frame.take(kept, axis), [labels[axis][at] for at in kept]

    if 1 in axes:
        _refuse_label_column(lines(0), *labels)
    try:
        for axis in axes:
            if found := _sizes_beside_shares(lines(axis), labels[axis], step):
                sizes = lines(axis)[found[0]].astype(float)
                leave_out(axis, found, f"each {LINES[1 - axis]}'s shares were scaled to its size")
                frame = frame * np.expand_dims(sizes / lines(axis).sum(0), axis)
                step = step * sizes.max() if step < 1 else 0.0
                axis = 1 - axis
                named = [name if may_say_total(name) else "0" for name in labels[axis]]
                leave_out(axis, total_rows(sizes[:, None], named, rounding_step(sizes)))
                break
        if len(axes) == 2 and _has_both_margins(lines(0), labels[0][-1], labels[1][-1], step):
            for axis in axes:
                leave_out(axis, [frame.shape[axis] - 1])
        for axis in axes[::-1]:
            _refuse_mixed_shares(labels[axis])
        # A row of overall shares is no total, and is found first once a column of 100% is gone.
        for axis in sorted(axes, key=lambda axis: not _is_flat(lines(axis)[-1])):
            _refuse_overall_shares(lines(axis), labels[axis], step, axis)
            leave_out(axis, total_rows(lines(axis), labels[axis], step))
    except AmbiguousLabels as error:
        raise AmbiguousLabels(f"among the {LINES[axis]}s, {error}", error.labels, axis) from None
    return frame


def _is_flat(line: np.ndarray) -> bool:
    return bool(np.allclose(line, line[0], rtol=0.02))


def _are_shares(terms: np.ndarray, step: float) -> bool:
    """Whether every column adds up to 1, or every column to 100."""
    sums = terms.sum(0, dtype=float)
    return min(terms.shape) > 1 and any(
        _within_rounding(whole, terms, step).all() and np.allclose(sums, whole, rtol=0.1)
        for whole in ((1, 100) if step < 1 else (100,))
    )


def _sizes_beside_shares(values: np.ndarray, labels: list[str], step: float) -> list[int]:
    """The row that gives the size of each column of shares, and then any rows of 100%."""
    for row in (len(values) - 1, 0) if len(values) > 2 else ():
        label, sizes = labels[row], values[row]
        ends = {0, 1, len(values) - 2, len(values) - 1} - {row}
        wholes = sorted(at for at in ends if may_say_total(labels[at]) and _is_flat(values[at]))
        shares = np.delete(values, [row, *wholes], 0)
        is_sum, others = np.allclose(sizes, shares.sum(0), rtol=0.02), np.delete(values, wholes, 0)
        if is_sum or _are_shares(others, step) or not _are_shares(shares, min(rounding_step(shares), 1)):
            continue
        if may_say_total(label) or _SIZE.fullmatch(label.casefold()):
            return [row, *wholes]
        if not is_number(label) and rounding_step(sizes) == 1 > rounding_step(shares) and sizes.min() > 1:
            raise AmbiguousLabels(
                f"all but {label!r} are shares of a whole. If it holds their sizes, name it 'N'", [label]
            )
    return []


def _has_both_margins(values: np.ndarray, last_row: str, last_column: str, step: float) -> bool:
    """Whether the last row and column share a name, whatever it is, and each adds up the others."""
    return (
        min(values.shape) > 2
        and (last_row == last_column or not last_row or not last_column)
        and not is_number(last_row or last_column)
        and all(
            _within_rounding(table[-1], table[:-1], step).all()
            and abs(table[-1] - table[:-1].sum(0, dtype=float)).sum() <= 0.1 * table[-1].sum(dtype=float)
            for table in (values, values.T)
        )
    )


def _refuse_mixed_shares(labels: list[str]) -> None:
    shares = [label for label in labels if _SHARE.fullmatch(label.casefold())]
    if shares and len(shares) < sum(not may_say_total(label) for label in labels) and len(labels) <= 100:
        raise AmbiguousLabels(f"{shares[0]!r} is named as a percentage, and stands beside counts", shares)


def _refuse_overall_shares(values: np.ndarray, labels: list[str], step: float, axis: int) -> None:
    for row in (len(values) - 1, 0) if len(values) > 2 else ():
        if may_say_total(labels[row]) and _are_shares(values.T, step):
            others, slack = np.delete(values, row, 0), step + 1e-6
            if np.all((values[row] >= others.min(0) - slack) & (values[row] <= others.max(0) + slack)):
                raise AmbiguousLabels(
                    f"each holds shares of its own whole and {labels[row]!r} their average, so the sizes of "
                    f"the {LINES[axis]}s are lost. Give the counts; without it, they all weigh the same",
                    [labels[row]],
                )


def runs_like_labels(numbers: np.ndarray) -> bool:
    """Whether numbers go up or down in even steps, as codes, grades and years do and counts seldom do."""
    steps = np.diff(np.asarray(numbers, float))
    if not len(steps) or not (np.all(steps > 0) or np.all(steps < 0)):
        return False
    are_years = np.all((numbers >= 1800) & (numbers <= 2100) & (numbers % 1 == 0))
    even = np.isclose(steps, np.median(steps)).mean()
    return bool(are_years or np.all(abs(steps) == 1) or (len(steps) > 1 and even > 0.7))


def _refuse_label_column(values: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> None:
    """A grade or a year beside the counts, where the rows' own labels are row numbers or repeat."""
    body = [not says_total(row) and row != "All" for row in rows]
    name, first, rows = columns[0], values[body, 0], [*compress(rows, body)]
    others = [column for column in columns[1:] if not may_say_total(column)]
    if len(others) < 2 or len(first) < 2 or is_number(name):
        return
    are_numbered = any(rows == list(map(str, range(start, start + len(rows)))) for start in (0, 1))
    repeat = len(set(rows)) < len(rows)
    levels = first[np.sort(np.unique(first, return_index=True)[1])]
    stands_apart = all(map(is_number, others)) and (repeat or np.all(np.diff(first.astype(float)) > 0))
    is_run = (
        runs_like_labels(levels)
        and not runs_like_labels(values[body, 1])
        and rounding_step(first) == 1
        and (len(first) >= 2 * len(levels) if repeat else len(first) == len(levels))
    )
    if (
        (KEY.fullmatch(name) and not all(map(KEY.fullmatch, others)) and len(columns) <= 100)
        or ((are_numbered or repeat) and (stands_apart or (is_run and len(first) > 2)))
        or (is_run and len(first) > 4 and np.all(np.diff(levels) == 1))
    ):
        raise LabelsAsCounts(f"the column {name!r} looks like labels of the rows, not counts", [name], 1)


def says_total(label: str) -> bool:
    return bool(_TOTAL.fullmatch(label.casefold()))


def may_say_total(label: str) -> bool:
    return says_total(label) or bool(_MAYBE_TOTAL.fullmatch(label.casefold()))


def is_number(label: str) -> bool:
    return bool(_NUMBER.fullmatch(label))


def rounding_step(values: np.ndarray) -> float:
    """The last decimal place that the values use; 0 if they do not look rounded.

    >>> rounding_step(np.array([3.0, 40.0])), rounding_step(np.array([0.25, 0.1]))
    (1.0, 0.01)
    """
    some = values[values > 0][:10_000].astype(float)
    for places in range(7):
        scaled = some * 10**places
        if np.allclose(scaled, scaled.round(), rtol=2e-7, atol=0):
            return 10.0**-places
    return 0.0


def _within_rounding(total: np.ndarray | float, terms: np.ndarray, step: float) -> np.ndarray:
    """For each column of `terms`, whether it adds up to `total` as nearly as rounding to `step` allows."""
    rest = terms.sum(0, dtype=float)
    return abs(total - rest) <= step * (len(terms) + 1) / 2 + 1e-6 * rest


def _coincidence(total: np.ndarray, terms: np.ndarray, step: float) -> float:
    """About the chance that a row of counts lies as near to the sum of `terms` as `total` does."""
    rest = terms.sum(0, dtype=float)
    if not _within_rounding(total, terms, step).all():
        return 1.0
    grain = 1e-6 * rest.max()
    if step:
        in_steps = np.rint(np.minimum(np.vstack([terms, total]) / step, 2**62)).astype(int)
        grain = step * np.gcd.reduce(in_steps, None)
    # A copy of one cell, or a sum that repeats, is what a symmetric channel has.
    sums = np.unique(rest[np.count_nonzero(terms, axis=0) > 1])
    chance = np.minimum((2 * abs(total - rest).max() + grain) / (sums + grain), 1).prod()
    return float(chance if len(sums) > 1 else max(chance, POSSIBLE))


def _is_total(label: str, total: np.ndarray, terms: np.ndarray, step: float) -> bool:
    """Whether a row is the total of the rows `terms`, cell by cell. Raises where it could be either."""
    rest, is_sure_name = terms.sum(0, dtype=float), says_total(label)
    if len(terms) < 2 - is_sure_name or not total.any():
        return False
    error, chance = abs(total - rest), _coincidence(total, terms, step)
    is_exact = error <= 1e-6 * rest
    if not may_say_total(label):
        if SURE <= chance < POSSIBLE and (is_exact.all() or step < 1):
            raise AmbiguousLabels(f"{label!r} is the sum of the others, but is not named as a total", [label])
        return chance < SURE
    fits = _within_rounding(total, terms, step) | (error <= 0.005 * rest)
    # Whole numbers are seldom rounded, so beside an ordinary answer a near miss must be beyond chance.
    is_close = chance < POSSIBLE if step == 1 and not is_sure_name else error.sum() <= 0.25 * rest.sum()
    if is_exact.all() or (fits.all() and is_close):
        return True
    filled = (total > 0) | (rest > 0)
    if (
        (is_sure_name and len(terms) > 1 and np.all(total >= terms.max(0)))
        or np.all((total >= 0.9 * rest) & (total <= 1.25 * rest))
        or is_exact[filled].sum() > max(filled.sum() / 2, 1)
    ):
        raise AmbiguousLabels(
            f"{label!r} is named as a total, but is not quite the sum of the others", [label]
        )
    return False


def _subtotals(values: np.ndarray, labels: Sequence[str], step: float) -> list[int]:
    """The rows that add up a run of rows just below them, or just above, if that is beyond chance."""
    if not 4 < len(values) <= _SEARCHED_ROWS:
        return []
    for order in (np.arange(len(values)), np.arange(len(values))[::-1]):
        sizes = values.sum(1, dtype=float)[order]
        ends = np.cumsum(sizes)
        lasts = np.searchsorted(ends, ends + sizes * (1 - 1e-9)).clip(max=len(ends) - 1)
        found, evidence = [], 0.0
        for at in np.flatnonzero((sizes > 0) & np.isclose(ends[lasts] - ends, sizes, rtol=1e-9, atol=0)):
            row, run = order[at], values[order[at + 1 : lasts[at] + 1]]
            if len(run) < len(values) - 1 and np.allclose(values[row], run.sum(0), rtol=1e-9, atol=0):
                found.append(int(row))
                chance = 1e-2 if says_total(labels[row]) else _coincidence(values[row], run, step) * len(ends)
                evidence += math.log(min(max(chance, 1e-300), 1))
        if len(found) > 1 and evidence < math.log(SURE):
            return sorted(found)
    return []


def total_rows(values: np.ndarray, labels: Sequence[str], step: float) -> list[int]:
    """The rows that hold totals or subtotals. A total under another name is the first row or the last."""
    found = _subtotals(values, labels, step)
    if unnamed := [labels[row] for row in found if not may_say_total(labels[row])]:
        raise AmbiguousLabels(f"{listing(unnamed, 5)} each add up those beside them, like subtotals", unnamed)
    named = [row for row, label in enumerate(labels) if may_say_total(label)]
    ends = [row for row in (len(labels) - 1, 0) if not is_number(labels[row])]
    sizes = values.sum(1, dtype=float)
    # A total is among the heaviest rows, and may stand twice, as "Total" and "N".
    for row in sorted({*named, *ends} - {*found}, key=lambda row: (-sizes[row], -row))[:4]:
        twins = [other for other in (*named, *ends) if np.array_equal(values[other], values[row])]
        left_out = {*found, row, *(twins if len(values) - len({*found, *twins}) > 1 else ())}
        if _is_total(labels[row], values[row], np.delete(values, list(left_out), 0), step):
            found.append(row)
    return sorted(found)


def label_text(label: Hashable) -> str:
    """pandas names a margin of several levels ("All", "")."""
    return " ".join(filter(None, map(label_text, label))) if isinstance(label, tuple) else str(label).strip()
