"""The largest tables that are read, and the largest work that the command line starts."""

MAX_LABELS = 10_000_000
MAX_CELLS = 250_000_000
MAX_CLUSTERS = 10_000
MAX_POINTS = 100_000
MAX_RESULT_BYTES = 16e9

_LABEL_BYTES = 150


def memory(size: float) -> str:
    """A number of bytes in words.

    >>> memory(8e10), memory(1.5e6)
    ('80 GB', '1.5 MB')
    """
    power = min(max((len(str(int(size))) - 1) // 3, 2), 5)
    return f"{size / 1000**power:,.1f}".removesuffix(".0") + " " + "kMGTP"[power - 1] + "B"


def check_cells(cells: int, what: str, bytes_each: int = 8) -> None:
    """Refuse to hold more than MAX_CELLS cells."""
    if cells > MAX_CELLS:
        raise ValueError(
            f"{what} has {cells:,} cells and would need {memory(cells * bytes_each)} of memory; "
            f"the limit is {MAX_CELLS:,} cells"
        )


def check_labels(labels: int, what: str) -> None:
    """Refuse a variable with more than MAX_LABELS values."""
    if labels > MAX_LABELS:
        raise ValueError(
            f"{what} has at least {labels:,} different values, whose labels alone would need "
            f"{memory(labels * _LABEL_BYTES)} of memory; the limit is {MAX_LABELS:,} values"
        )


def check_work(shape: tuple[int, ...], clusters: int, points: int) -> None:
    """Refuse a curve whose decoders, with one encoder, would pass MAX_RESULT_BYTES."""
    outcomes = shape[1] * (shape[2] if len(shape) == 3 else 1)
    needed = 8 * clusters * (shape[0] + 2 * points * outcomes)
    for amount, limit, what in ((clusters, MAX_CLUSTERS, "clusters"), (points, MAX_POINTS, "points")):
        if amount > limit:
            raise ValueError(
                f"{amount:,} {what} would need {memory(needed)} of memory; the limit is {limit:,} {what}"
            )
    if needed > MAX_RESULT_BYTES:
        table = " x ".join(f"{length:,}" for length in shape)
        raise ValueError(
            f"a {table} table with {clusters:,} clusters at {points:,} points would need {memory(needed)} of "
            f"memory; the limit is {memory(MAX_RESULT_BYTES)}. Lower --clusters, ask for fewer points, or "
            "check that no column is an identifier"
        )
