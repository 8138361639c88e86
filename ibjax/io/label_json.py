"""Labels as JSON that brings back the same values. Nothing in it can run code."""

import datetime
import importlib
import math
import sys
from collections.abc import Callable, Hashable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

_pandas = partial(importlib.import_module, "pandas")
_READERS: dict[str, Callable[[Any], Hashable]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "fraction": Fraction,
    "uuid": UUID,
    "datetime": lambda text: _pandas().NaT if text == "NaT" else datetime.datetime.fromisoformat(text),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "set": lambda parts: frozenset(map(from_json, parts)),
    "datetime64": np.datetime64,
    "timestamp": lambda text: _pandas().Timestamp(text),
    "interval": lambda parts: _pandas().Interval(*map(from_json, parts)),
    "period": lambda parts: _pandas().Period(*parts),
}


def to_json(label: Any) -> Any:
    """Text, numbers, booleans and None stand for themselves, a tuple is a list, and the rest are tagged.

    >>> to_json(("007", 7, datetime.date(2024, 2, 1)))
    ['007', 7, {'date': '2024-02-01'}]
    """
    if isinstance(label, np.datetime64):
        return {"datetime64": str(label)}
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and not math.isfinite(label):
        return {"float": str(label)}
    if label is None or isinstance(label, str | int | float):
        return label
    if isinstance(label, tuple):
        return [to_json(part) for part in label]
    if isinstance(label, frozenset):
        return {"set": [to_json(part) for part in label]}
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    if isinstance(label, datetime.timedelta):
        return {"timedelta": [label.days, label.seconds, label.microseconds]}
    if pandas := sys.modules.get("pandas"):
        if isinstance(label, pandas.Timestamp):
            return {"timestamp": label.isoformat()}
        if isinstance(label, pandas.Interval):
            return {"interval": to_json((label.left, label.right, label.closed))}
        if isinstance(label, pandas.Period):
            return {"period": [str(label), label.freqstr]}
    for kind in (Decimal, Fraction, UUID, datetime.datetime, datetime.date, datetime.time):
        if isinstance(label, kind):
            return {kind.__name__.lower(): str(label)}
    raise ValueError(
        f"the label {label!r} is a {type(label).__name__}, which cannot be saved; "
        "use text, numbers, dates or tuples of them"
    )


def from_json(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(from_json, value))
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return _READERS[tag](content)
    return value
