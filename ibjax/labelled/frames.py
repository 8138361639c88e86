"""A table that is passed in Python, as checked counts and their labels."""

from typing import Any

from ibjax.labelled.bins import refuse_measurements
from ibjax.labelled.crosstab import AmbiguousLabels, LabelsAsCounts, rounding_step, without_margins
from ibjax.numerics.checks import as_masses
from ibjax.numerics.frames import as_pandas, is_pandas


def labelled_rows(name: str, table: Any) -> Any:
    """A frame as a pandas one. With no index of its own, its leading columns of text label the rows."""
    frame = as_pandas(table)
    if not is_pandas(frame) or frame.ndim != 2:
        return frame
    import pandas as pd

    typed = frame.infer_objects().dtypes
    texts = [at for at, dtype in enumerate(typed) if not pd.api.types.is_numeric_dtype(dtype)]
    if texts != list(range(len(texts))) or len(texts) == len(typed):
        numbers = (pd.to_numeric(frame.iloc[:, at].dropna(), errors="coerce") for at in texts)
        texts = [at for at, column in zip(texts, numbers, strict=True) if column.isna().any()]
    if not texts:
        return frame
    keys = list(frame.columns[texts])
    if texts != list(range(len(texts))) or not frame.index.equals(pd.RangeIndex(len(frame))):
        raise ValueError(f"the column {keys[0]!r} of {name} holds labels; use .set_index({keys!r})")
    if len(texts) > 1 and len(texts) >= len(typed) - 1:
        raise ValueError(f"{name} has a row for each sample or cell, not each x; use Problem.from_samples")
    return frame.set_index(keys)


def count_table(name: str, table: Any, *ranks: int) -> tuple[Any, Any, Any]:
    """Checked counts from a user's dense table, and the pandas index of its rows and of its columns, or None.

    A plain array has no labels to show what is a margin, and is taken as it is.
    """
    frame = labelled_rows(name, table)
    values = as_masses(name, frame, *ranks)
    if not is_pandas(frame) or frame.ndim != 2:
        return values, None, None
    try:
        frame = without_margins(type(frame)(values, *frame.axes))
    except AmbiguousLabels as error:
        advice = f"Leave it out with .drop({('index', 'columns')[error.axis]}={error.labels!r})"
        if isinstance(error, LabelsAsCounts):
            advice = f"Make it the index with .set_index({error.labels[0]!r})"
        raise ValueError(f"{name}: {error}. {advice}, or pass .to_numpy() to count it") from None
    counts = frame.to_numpy(values.dtype if values.dtype.kind == "f" else None)
    if rounding_step(counts) == 1 and min(counts.shape) > 1:
        refuse_measurements(f"the index of {name}", frame.index, counts.sum())
        refuse_measurements(f"the header of {name}", frame.columns, counts.sum())
    return counts, frame.index, frame.columns
