"""The names of a problem's rows, labels and tasks, which never enter compiled code; and matching by them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ibjax.numerics.frames import is_pandas


@dataclass(frozen=True, repr=False)
class Labels:
    """One label for each index of X, Y and Z, or None; and the names of the columns they came from.

    Where several columns form one variable, each of its labels is a tuple.

    >>> import ibjax
    >>> ibjax.Problem.from_samples(["red", "blue", "red"], ["stop", "go", "stop"]).labels.x
    ('blue', 'red')
    """

    x: tuple[Hashable, ...] | None = None
    y: tuple[Hashable, ...] | None = None
    z: tuple[Hashable, ...] | None = None
    x_names: tuple[str, ...] = ()
    y_names: tuple[str, ...] = ()
    z_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # JAX hashes the static part of a pytree, so lists and arrays become tuples.
        for field in fields(self):
            values = getattr(self, field.name)
            if values is not None:
                object.__setattr__(self, field.name, tuple(values))

    def __repr__(self) -> str:
        variables = {"x": self.x, "y": self.y, "z": self.z}
        return f"Labels({', '.join(f'{len(v)} of {name}' for name, v in variables.items() if v is not None)})"


def matched(name: str, value: Any, labels: Sequence[Hashable] | None, owner: str, axis: int = 0) -> Any:
    """`value` with its rows (`axis` 0) or columns (1) in the order of `labels`, which are those of `owner`.

    Only a pandas object carries labels; any other value, and any value if `labels` is None, comes back as it
    is. So does one with pandas' default numbering, beside labels that are not integers. Labels that differ
    raise ValueError.

    >>> import pandas as pd
    >>> matched("p_x", pd.Series({"b": 9, "a": 1}), ("a", "b"), "the table").tolist()
    [1, 9]
    """
    if labels is None or not is_pandas(value):
        return value
    import pandas as pd

    def flat(index: Any) -> Any:
        if isinstance(index, pd.MultiIndex):
            return index.get_level_values(0) if index.nlevels == 1 else index.to_flat_index()
        return index if isinstance(index, pd.Index) else pd.Index(list(index), tupleize_cols=False)

    own, wanted = flat(value.axes[axis]), flat(labels)
    if own.equals(wanted):
        return value
    for one, other in ((own, wanted), (wanted, own)):
        if one.equals(pd.RangeIndex(len(one))) and one.name is None and other.inferred_type != "integer":
            return value
    if extra := own[~own.isin(wanted)][:1].tolist():
        cause = f"only {name} has {extra[0]!r}"
    elif lacking := wanted[~wanted.isin(own)][:1].tolist():
        cause = f"only {owner} has {lacking[0]!r}"
    elif own.is_unique and wanted.is_unique:
        return value.take(own.get_indexer(wanted), axis=axis)
    else:
        cause = "they repeat, in another order"
    raise ValueError(
        f"the labels of {name} and {owner} differ: {cause}. Give both the same, or pass {name}.to_numpy() to "
        "match them by position"
    )


def aligned(**values: Any) -> list[Any]:
    """The values, with the rows of every pandas object in the order of the first one's index."""
    owner = next((name for name, value in values.items() if is_pandas(value)), None)
    index = None if owner is None else values[owner].index
    return [matched(name, value, index, str(owner)) for name, value in values.items()]
