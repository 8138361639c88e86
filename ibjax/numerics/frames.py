"""Data frames of any library, as pandas objects. Nothing is imported for a value that is no frame."""

import sys
from typing import Any


def is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def as_pandas(value: Any) -> Any:
    """A frame or a column of Polars, Arrow or the like as a pandas one; any other value as it is."""
    if hasattr(value, "to_pylist") and not hasattr(value, "__arrow_c_stream__"):
        value = sys.modules["pyarrow"].chunked_array([value])
    marks = ("__arrow_c_stream__", "collect_schema", "columns")
    if is_pandas(value) or not any(hasattr(type(value), mark) for mark in marks):
        return value
    import narwhals as nw
    import pandas as pd

    def column(series: Any) -> Any:
        # NumPy would turn integers with a null among them into floats.
        is_plain = series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count())
        values = series.to_numpy() if is_plain else pd.array(series.to_list(), dtype=object)
        return pd.Series(values, dtype=values.dtype, name=series.name or None)

    found = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(found, nw.Series):
        return column(found)
    if found is value and hasattr(value, "__arrow_c_stream__") and not isinstance(value, nw.DataFrame):
        found = nw.from_arrow(value, backend="pyarrow")
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.DataFrame):
        return pd.DataFrame({name: column(found[name]) for name in found.columns})
    return value
