"""The options that say where a command's table comes from, and reading it."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ibjax import examples
from ibjax.bottleneck.model.problem import Labels, Problem
from ibjax.cli import values
from ibjax.cli.output import note, tell
from ibjax.io.counts import Counts
from ibjax.io.labels import plural
from ibjax.io.request import Layout, Variables
from ibjax.runtime.progress import progress_bar


def add_columns_option(parser: argparse._ActionsContainer, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar="COL", help=help)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    """Add FILE, --example, and all that `read_source` needs."""
    table = parser.add_argument_group("the table")
    add = table.add_argument
    add(
        "file",
        nargs="?",
        metavar="FILE",
        help="text, Excel, Parquet, NumPy, MATLAB, Stata or ARFF; - for standard input",
    )
    add("--example", choices=examples.SOURCES, help="a source generated in code, in place of FILE")
    add_columns_option(table, "--x", "the input; several columns form one variable")
    add_columns_option(table, "--y", "the target; several columns are tasks")
    add("--joint-y", action="store_true", help="several --y columns form one variable")
    add_columns_option(table, "--z", "side information, which only the decoder sees")
    add("--weight", metavar="COL", help="counts or probabilities (default: each row is one sample)")
    add("--matrix", action="store_true", help="FILE is a contingency table, with X down and Y across")
    add(
        "--bins",
        nargs="+",
        action="extend",
        default=[],
        type=values.bin_count,
        metavar="[COL=]N",
        help="cut COL, or every column of measurements, into N bins of equal weight",
    )
    add_columns_option(table, "--as-labels", "take these columns' values as they are, without doubts")
    add("--merge-similar", action="store_true", help="merge all labels that differ only in case")
    add("--fill-down", action="store_true", help="an empty cell takes the label above it")
    add("--unweighted", action="store_true", help="each row is one sample, though a column looks like counts")
    add_layout_options(parser)


def add_layout_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the file's layout").add_argument
    add("--no-header", action="store_true", help="the file has no header; number its columns from 1")
    add("--separator", type=values.separator, metavar="CHAR", help="one character, tab or space")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", type=values.encoding, default=Layout.encoding, metavar="NAME", help="(default: UTF-8)")
    add("--skip-rows", type=values.whole_number(0), metavar="N", help="the table starts after N lines")
    add("--sheet", "--array", metavar="NAME", help="the sheet of a workbook, or the array of an .npz file")
    add("--missing", nargs="+", action="extend", default=[], metavar="TEXT", help="read these as empty cells")


def layout_of(arguments: argparse.Namespace) -> Layout:
    return Layout(
        header=not arguments.no_header,
        matrix=getattr(arguments, "matrix", False),
        separator=arguments.separator,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        skip_rows=arguments.skip_rows,
        sheet=arguments.sheet,
        missing=tuple(arguments.missing),
    )


def read_source(arguments: argparse.Namespace, show: Callable[[list[str]], None] | None = None) -> Counts:
    """The counts of FILE or of the example. `show` is told what was read, merged and left out."""
    variables = Variables(
        x=tuple(arguments.x),
        y=tuple(arguments.y),
        z=tuple(arguments.z),
        weight=arguments.weight,
        bins=tuple(arguments.bins),
        as_labels=tuple(arguments.as_labels),
        merge_similar=arguments.merge_similar,
        fill_down=arguments.fill_down,
        unweighted=arguments.unweighted,
        joint_y=arguments.joint_y,
    )
    if arguments.example:
        if arguments.file is not None or variables != Variables():
            raise ValueError("--example is a whole table, so it takes no FILE and no columns")
        table, labels = examples.SOURCES[arguments.example]()
        return Counts.from_cells(table.shape, np.nonzero(table), table[table > 0], labels)
    if arguments.file is None:
        swallowed = [name for name in variables.columns if Path(name).is_file()]
        raise ValueError(
            f"put the file {swallowed[0]!r} before the options"
            if swallowed
            else f"give a FILE, or --example with one of: {', '.join(examples.SOURCES)}"
        )
    from ibjax.io.reading import read_counts  # It loads pandas.

    notes: list[str] = []
    try:
        with progress_bar("reading"):
            counts = read_counts(arguments.file, variables, layout_of(arguments), notes.append)
    except ValueError:
        if notes:
            note("; ".join(notes))
        raise
    (show or (lambda parts: tell("; ".join(parts))))([_summary(counts), *dict.fromkeys(notes)])
    return counts


def _summary(counts: Counts) -> str:
    def described(variable: str, size: int) -> str:
        names = ", ".join(counts.labels.get(f"{variable}_names", ()))
        return f"{size:,} of {variable}" + f" ({names})" * bool(names)

    total = counts.weights.sum()
    amount = plural(int(total), "sample") if counts.are_samples else f"a weight of {total:.6g}"
    return f"read {amount}: {', '.join(map(described, 'xyz', counts.shape))}"


def to_problem(counts: Counts) -> Problem:
    return Problem.from_joint(counts.table()).with_labels(Labels(**counts.labels))
