"""What a label means beside the others of its column: a missing value, or another spelling of one of them."""

import re
from collections.abc import Collection, Sequence

NO_NUMBER = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", "."})
"""In a column of numbers these can only be missing values."""
_ALWAYS_MISSING = re.compile(
    r"n/a|n\.a\.|<na>|\\n|#(n/a|nv|div/0!|value!|ref!|name\?|num!|null!|error)", re.I
)
_MISSING_WORDS = ("nan", "NaN", "NaT", "null", "NULL")
_DOUBTFUL_MARKS = ("*", "-", "--", "–", "—", "..", "...")
_ALPHABET, _VOCABULARY = 15, 500
_SHORT_ANSWERS = ({"m", "f"}, {"m", "w"}, {"y", "n"}, {"t", "f"})
_SHORT_WORDS = ("no", "ok", "ja", "si", "up", "on")


def _are_characters(labels: Collection[str]) -> bool:
    return len(labels) >= _ALPHABET and all(len(label) <= 1 for label in labels)


def markers(labels: Collection[str]) -> tuple[list[str], list[str]]:
    """The labels that mean a missing value, and those that may.

    >>> markers(["yes", "no", "NA", "?"]), markers(["ZA", "NA", "KE", "*"])
    ((['NA', '?'], []), ([], ['*']))
    """
    marks = [label for label in labels if label in ("?", ".", *_DOUBTFUL_MARKS)]
    words = [label for label in labels if label in _MISSING_WORDS or label == "NA"]
    sure = [label for label in labels if _ALWAYS_MISSING.fullmatch(label)]
    others = {*labels} - {"", *marks, *words, *sure} if marks or words else set()
    is_text = _are_characters(labels) or any(not re.search(r"\w", label) for label in others)
    capitals = [label for label in others if re.fullmatch("[A-Z][A-Z0-9]{0,4}", label)]
    are_codes = 2 * len(capitals) > len(others) and any(
        len(label) == 2 and label.isalpha() and label not in ("NO", "OK", "DK") for label in capitals
    )
    is_vocabulary = sum(label.islower() for label in others) >= _VOCABULARY
    sure += [word for word in words if not (are_codes if word == "NA" else is_vocabulary and word.islower())]
    marks = [] if is_text else marks
    return sure + [mark for mark in marks if mark in "?."], [mark for mark in marks if mark not in "?."]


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
    is_answer = len(labels) < _ALPHABET and any(
        {label.casefold() for label in labels if len(label) == 1} <= answers for answers in _SHORT_ANSWERS
    )
    is_word = (
        len(word) > 2 or word in _SHORT_WORDS or (len(word) == 1 and is_answer and len(spellings[0]) == 1)
    )
    parts = (part for spelling in spellings for part in re.findall(r"[^\W\d_]+", spelling))
    return True if is_word and all(part.isupper() or part[1:] == part[1:].lower() for part in parts) else None
