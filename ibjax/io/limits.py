"""The largest tables and saved solutions that are read."""

MAX_LABELS = 10_000_000
MAX_CELLS = 250_000_000
MAX_COLUMNS = 250_000
MAX_LINE = 2**23
MAX_WORKBOOK_BYTES = 10**9
MAX_SAVED_NUMBERS = 4_000_000_000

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


def check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"a row has too many columns; the limit is {MAX_COLUMNS:,}")


def check_workbook(unpacked: int) -> None:
    if unpacked > MAX_WORKBOOK_BYTES:
        raise ValueError(
            f"the workbook unpacks to {memory(unpacked)}; the limit is {memory(MAX_WORKBOOK_BYTES)}. "
            "Save it as .csv"
        )


def check_labels(labels: int, what: str) -> None:
    """Refuse a variable with more than MAX_LABELS values."""
    if labels > MAX_LABELS:
        raise ValueError(
            f"{what} has at least {labels:,} different values, whose labels alone would need "
            f"{memory(labels * _LABEL_BYTES)} of memory; the limit is {MAX_LABELS:,} values"
        )


def check_saved(numbers: int) -> None:
    """Refuse to write or read a solution of more than MAX_SAVED_NUMBERS numbers."""
    if numbers > MAX_SAVED_NUMBERS:
        raise ValueError(
            f"the solution holds {numbers:,} numbers and would need {memory(8 * numbers)} of memory to load; "
            f"the limit is {MAX_SAVED_NUMBERS:,} numbers. Save fewer points or fewer clusters"
        )
