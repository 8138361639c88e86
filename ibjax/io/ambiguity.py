"""Where a file may not mean what it literally says: the right labels, or a refusal that says what to do.

A column of labels is a series of strings under the column's name, in which "" is a missing value.
"""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts
from ibjax.io.request import Request
from ibjax.io.rows import Records
from ibjax.labelled.bins import FEW_VALUES, seldom_repeat
from ibjax.labelled.coding import combinations
from ibjax.labelled.crosstab import runs_like_labels
from ibjax.labelled.text import any_number, column_key, fold, listing, plural, quoted, to_number

_ALWAYS_MISSING = re.compile(r"(?i)n/a|n\.a\.|<na>|\\n|#(n/a|nv|div/0!|value!|ref!|name\?|num!|null!|error)")
_MISSING_WORDS = ("NA", "nan", "NaN", "NaT", "null", "NULL")
_MISSING_MARKS, _AMBIGUOUS_MARKS = ("?", "."), ("*", "-", "--", "–", "—", "..", "...")
_ALPHABET, _VOCABULARY = 15, 500
"""So many single characters are those of a text, and so many words may well include "null"."""
_NOTABLE_BITS, _SPELLING_LEVEL, _MARKER_LEVEL = 0.001, 0.005, 1e-4
"""Less does not show in a result. Gaps often depend a little on other columns, so marks need more proof."""
_SHORT_ANSWERS = ({"m", "f"}, {"m", "w"}, {"y", "n"}, {"t", "f"})
_SHORT_WORDS = ("no", "ok", "ja", "si", "up", "on")
_COUNT = re.compile(r"n|(.*[ _.])?(freq|frequency|counts?|prob|probability)|(count|number) of .*|n[_.]?obs")
_FEW_COLUMNS = 20
"""A table of counts is narrow, so in a wider one only their name can show them."""


def advice(labels: Sequence[str], *names: str) -> str:
    """How to leave these labels of the named columns out, and how to keep them."""
    leave = f"--missing {shlex.join(labels)}"
    # argparse would take a value such as "--" for an option.
    if any(label.startswith("-") for label in labels):
        leave = " ".join(f"--missing={shlex.quote(label)}" for label in labels)
    return f"To leave that out, add {leave}; to count it, add --as-labels {shlex.join(names)}"


def measurement_kind(labels: Sequence[str]) -> str | None:
    """ "decimal" or "whole" if these distinct labels are many and nearly all numbers; otherwise None."""
    sample = [label for label in labels[:: max(len(labels) // 1000, 1)] if label]
    numbers = [value for value in map(any_number, sample) if math.isfinite(value)]
    if len(labels) <= FEW_VALUES or len(numbers) < 0.9 * len(sample):
        return None
    with_comma = (to_number(label, ",") for label in sample if "," in label)
    return "decimal" if any(value % 1 > 0 for value in (*numbers, *with_comma)) else "whole"


def check_measurements(column: pd.Series, weights: np.ndarray, request: Request) -> None:
    """Refuse a column of decimals that seldom repeat. Whole numbers only get a note."""
    labels, name, samples = column.unique(), column.name, weights.sum()
    if seldom_repeat(len(labels), samples) and not np.any(weights % 1) and (kind := measurement_kind(labels)):
        grouping = "before counting" if request.matrix else f"with --bins {shlex.quote(name + '=8')}"
        message = (
            f"column {quoted(name)} looks like measurements: it has {len(labels):,} different numbers in "
            f"{plural(int(samples), 'sample')}. Group them {grouping}, or keep each as a label "
            f"with --as-labels {shlex.quote(name)}"
        )
        if kind == "decimal":
            raise ValueError(message)
        request.note(message)


def tidied(column: pd.Series, rows: np.ndarray, cells: Callable[[], Counts], request: Request) -> pd.Series:
    """Without markers of missing values, and with one spelling of each label, unless that loses information.

    In `cells()`, x is a place in `column`, y is what the column should tell of, and z is what is given.
    """

    def tells(labels: pd.Series, given: pd.Series, level: float) -> bool:
        """Whether `labels` tell more of y than `given` and chance do: a G-test, at this `level`."""
        from scipy.special import chdtrc

        counts = cells()
        x, z = (pd.factorize(own)[0][counts.x] for own in (labels, given))
        bits, bias = replace(counts, x=x, z=combinations([counts.z, z])[0]).information_and_bias()
        # In sparse cells G runs up to 2·ln 2 times above its χ² law, so it is taken in bits.
        freedom, statistic = 2 * math.log(2) * counts.n_samples * float(bias), counts.n_samples * bits
        return bits > _NOTABLE_BITS and (counts.weight_kind == "law" or chdtrc(freedom, statistic) < level)

    return _merged_spellings(_without_markers(column, tells, request), rows, tells, request)


def _without_markers(column: pd.Series, tells: Callable, request: Request) -> pd.Series:
    """With the empty label for each that marks a missing value, unless the others are of its kind."""
    labels, name = column.unique().tolist(), column.name
    marks = [label for label in labels if label in _MISSING_MARKS + _AMBIGUOUS_MARKS]
    words = [label for label in labels if label in _MISSING_WORDS]
    sure = [label for label in labels if _ALWAYS_MISSING.fullmatch(label)]
    others = {*labels} - {"", *marks, *words, *sure} if marks or words else set()
    capitals = [label for label in others if re.fullmatch("[A-Z][A-Z0-9]{0,4}", label)]
    are_codes = 2 * len(capitals) > len(others) and any(
        len(label) == 2 and label.isalpha() and label not in ("NO", "OK", "DK") for label in capitals
    )
    is_vocabulary = sum(label.islower() for label in others) >= _VOCABULARY
    sure += [word for word in words if not (are_codes if word == "NA" else is_vocabulary and word.islower())]
    if not _are_characters(labels) and all(re.search(r"\w", label) for label in others):
        sure += marks
    unsure = [mark for mark in sure if mark in _AMBIGUOUS_MARKS]
    # Among words these may be tokens, which tell something of the other columns as gaps seldom do.
    if tokens := [label for label in sure if label in ("?", ".", "null")]:
        are_words = 2 * sum(bool(re.search(r"[^\W\d]{2}", label)) for label in others) > len(others)
        if are_words and tells(column.isin(tokens), column == "", _MARKER_LEVEL):
            unsure += tokens
    if unsure:
        raise ValueError(
            f"{listing(unsure)} in {quoted(name)} may mark a missing value. {advice(unsure, name)}"
        )
    if sure:
        request.note(f"took {listing(sure)} in {quoted(name)} as missing")
    return column.mask(column.isin(sure), "")


def _merged_spellings(column: pd.Series, rows: np.ndarray, tells: Callable, request: Request) -> pd.Series:
    """Join labels such as "Male" and "male" under the spelling that has the most `rows`."""
    (codes, labels), name = pd.factorize(column.to_numpy(object)), column.name
    spellings = defaultdict(list)
    for label in labels[np.argsort(-np.bincount(codes, rows), kind="stable")]:
        spellings[fold(label)].append(label)
    groups = [group for group in spellings.values() if len(group) > 1]
    verdicts = [request.merge_similar or are_one(group, labels) for group in groups]
    renamed = {} if False in verdicts else {label: group[0] for group in groups for label in group}
    words = [group for group in groups if math.isnan(any_number(group[0]))]
    # "Bill" may be another word than "bill". If nearly every label varies so, that is the sources' style.
    is_style = len(groups) > 1 and rows @ column.isin(renamed) > 0.9 * (rows @ (column != ""))
    is_checked = words and renamed and not (request.merge_similar or is_style)
    unsure = [group for group, verdict in zip(groups, verdicts, strict=True) if renamed and verdict is None]
    if unsure or (is_checked and tells(column, column.map(renamed).fillna(column), _SPELLING_LEVEL)):
        raise ValueError(
            f"{listing((unsure or words)[0])} in {quoted(name)} differ only in case, punctuation or "
            "letter forms, which may matter. To join such labels, add --merge-similar; to keep them apart, "
            f"add --as-labels {shlex.quote(name)}"
        )
    if renamed:
        shown = ", ".join(" = ".join(map(quoted, group[:4])) for group in groups[:3])
        more = f" and {len(groups) - 3:,} more" if len(groups) > 3 else ""
        request.note(f"merged {shown}{more} in {quoted(name)}")
    if spellings.keys() <= {"true", "false", ""}:
        renamed = {label: fold(label).title() for label in labels}
    return column.map(renamed).fillna(column) if renamed else column


def are_one(spellings: Sequence[str], labels: Collection[str]) -> bool | None:
    """Whether labels that fold alike are one label. None if that cannot be told.

    >>> [are_one(group, group) for group in (["Yes", "yes"], ["AA", "Aa"], ["Co", "CO"])]
    [True, False, None]
    """
    if _are_characters(labels):
        return False
    letters = {re.sub(r"[\W\d_]", "", spelling) for spelling in spellings}
    if len(letters) == 1:
        return True
    word = min(letters).casefold()
    if re.fullmatch(r"((.)\2)+", word):
        return False
    singles = {label.casefold() for label in labels if len(label) == 1}
    is_answer = len(labels) < _ALPHABET and any(singles <= answers for answers in _SHORT_ANSWERS)
    is_word = len(word) > 2 or word in _SHORT_WORDS or (is_answer and len(word) == len(spellings[0]) == 1)
    parts = (part for spelling in spellings for part in re.findall(r"[^\W\d_]+", spelling))
    return True if is_word and all(part.isupper() or part[1:] == part[1:].lower() for part in parts) else None


def _are_characters(labels: Collection[str]) -> bool:
    return len(labels) >= _ALPHABET and all(len(label) <= 1 for label in labels)


def refuse_labels_written_once(rows: Records, frame: pd.DataFrame, positions: Sequence[int]) -> None:
    """A pivot table leaves a label out below its first row. That must not pass for a missing value."""
    blanks = (frame == "").sum()
    for position in positions if len(frame) > 3 and "" not in rows.request.missing else ():
        cells = frame[position].to_numpy(object)
        repeats = (cells[1:] == cells[:-1]) & (cells[1:] != "")
        is_outer = blanks[position] >= max(2, len(cells) / 5, blanks.min() + 1)
        if is_outer and cells[0] and not repeats.any() and len(set(cells)) > 2:
            raise ValueError(
                f"column {quoted(rows.names[position])} is often empty, as where a label is written only in "
                "its first row. To repeat each label below, add --fill-down; to leave those rows out, add "
                "--missing ''"
            )


def refuse_unused_counts(rows: Records, used: Sequence[int]) -> None:
    """A column of counts is known by its name, or by rows that name each cell of a grid once."""
    unused = [position for position in range(len(rows.names)) if position not in used]
    named = [position for position in unused if _COUNT.fullmatch(column_key(rows.names[position]))]
    unused = unused if len(unused) <= _FEW_COLUMNS else named[:_FEW_COLUMNS]
    frame = rows.first_rows([*used, *unused]) if unused else pd.DataFrame()
    numeric = [position for position in unused if len(frame) and _may_be_counts(frame[position])]
    found = [position for position in named if position in numeric]
    if numeric and not found and len(frame) > 3:
        for keys in (frame.drop(columns=numeric), frame.drop(columns=numeric[-1:])):
            keys = keys.loc[:, keys.nunique() < len(keys)]
            is_grid = len(frame) >= 0.7 * math.prod(keys.nunique().tolist())
            if is_grid and set(used) <= set(keys) and not keys.duplicated().any():
                found = numeric[-1:]
    if found:
        name = rows.names[found[0]]
        raise ValueError(
            f"column {quoted(name)} looks like counts. To weigh each row by it, add --weight "
            f"{shlex.quote(name)}; to count each row as one sample, add --unweighted"
        )


def _may_be_counts(cells: pd.Series) -> bool:
    numbers = np.array([any_number(text) for text in cells.head(200) if text])
    is_numbering = len(numbers) > 2 and runs_like_labels(numbers) and np.all(np.diff(numbers) == 1)
    return len(numbers) > 0 and (numbers >= 0).mean() > 0.8 and not (is_numbering and numbers[0] <= 1)
