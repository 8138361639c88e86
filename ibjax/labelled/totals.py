"""Telling totals from counts, in the rows of a labelled table. Transpose it to ask about columns."""

import math
import re
from collections.abc import Sequence

import numpy as np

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


def first_few(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels[:5])) + ", ..." * (len(labels) > 5)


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


def within_rounding(total: np.ndarray | float, terms: np.ndarray, step: float) -> np.ndarray:
    """For each column of `terms`, whether it adds up to `total` as nearly as rounding to `step` allows."""
    rest = terms.sum(0, dtype=float)
    return abs(total - rest) <= step * (len(terms) + 1) / 2 + 1e-6 * rest


def coincidence(total: np.ndarray, terms: np.ndarray, step: float) -> float:
    """About the chance that a row of counts lies as near to the sum of `terms` as `total` does."""
    rest = terms.sum(0, dtype=float)
    if not within_rounding(total, terms, step).all():
        return 1.0
    grain = 1e-6 * rest.max()
    if step:
        in_steps = np.rint(np.minimum(np.vstack([terms, total]) / step, 2**62)).astype(int)
        grain = step * np.gcd.reduce(in_steps, None)
    # A copy of one cell, or a sum that repeats, is what a symmetric channel has.
    sums = np.unique(rest[np.count_nonzero(terms, axis=0) > 1])
    chance = np.minimum((2 * abs(total - rest).max() + grain) / (sums + grain), 1).prod()
    return float(chance if len(sums) > 1 else max(chance, POSSIBLE))


def is_total(label: str, total: np.ndarray, terms: np.ndarray, step: float) -> bool:
    """Whether a row is the total of the rows `terms`, cell by cell. Raises where it could be either."""
    rest, is_sure_name = terms.sum(0, dtype=float), says_total(label)
    if len(terms) < 2 - is_sure_name or not total.any():
        return False
    error, chance = abs(total - rest), coincidence(total, terms, step)
    is_exact = error <= 1e-6 * rest
    if not may_say_total(label):
        if SURE <= chance < POSSIBLE and (is_exact.all() or step < 1):
            raise AmbiguousLabels(f"{label!r} is the sum of the others, but is not named as a total", [label])
        return chance < SURE
    fits = within_rounding(total, terms, step) | (error <= 0.005 * rest)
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


def subtotals(values: np.ndarray, labels: Sequence[str], step: float) -> list[int]:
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
                chance = 1e-2 if says_total(labels[row]) else coincidence(values[row], run, step) * len(ends)
                evidence += math.log(min(max(chance, 1e-300), 1))
        if len(found) > 1 and evidence < math.log(SURE):
            return sorted(found)
    return []


def total_rows(values: np.ndarray, labels: Sequence[str], step: float) -> list[int]:
    """The rows that hold totals or subtotals. A total under another name is the first row or the last."""
    found = subtotals(values, labels, step)
    if unnamed := [labels[row] for row in found if not may_say_total(labels[row])]:
        raise AmbiguousLabels(f"{first_few(unnamed)} each add up those beside them, as subtotals do", unnamed)
    named = [row for row, label in enumerate(labels) if may_say_total(label)]
    ends = [row for row in (len(labels) - 1, 0) if not is_number(labels[row])]
    sizes = values.sum(1, dtype=float)
    # A total is among the heaviest rows, and may stand twice, as "Total" and "N".
    for row in sorted({*named, *ends} - {*found}, key=lambda row: (-sizes[row], -row))[:4]:
        twins = [other for other in (*named, *ends) if np.array_equal(values[other], values[row])]
        left_out = {*found, row, *(twins if len(values) - len({*found, *twins}) > 1 else ())}
        if is_total(labels[row], values[row], np.delete(values, list(left_out), 0), step):
            found.append(row)
    return sorted(found)
