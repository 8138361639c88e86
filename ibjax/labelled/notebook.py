"""Results as short tables in a notebook."""

import html
from typing import Any

from ibjax.labelled.text import printable

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 25, 14, 120
"""A default sweep shows whole; a larger table shows its ends."""
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
"""Without these classes a notebook would typeset a label such as "$5 to $10"."""


def html_tables(caption: str, *frames: Any) -> str:
    """What a result's `_repr_html_` returns. Every label is escaped, so that it stays text."""
    tables = (
        frame.map(_cell)
        .rename(index=printable, columns=printable)
        .to_html(max_rows=MOST_ROWS, max_cols=MOST_COLUMNS, border=0)
        for frame in frames
    )
    return f'<div class="{_NO_MATHEMATICS}"><p>{html.escape(printable(caption))}</p>{"".join(tables)}</div>'


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z.4g}"
    text = ", ".join(map(printable, value)) if isinstance(value, list) else printable(value)
    return text if len(text) <= MOST_CHARACTERS else text[: MOST_CHARACTERS - 1] + "…"
