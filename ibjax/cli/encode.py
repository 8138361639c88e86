"""Apply a saved encoder to the rows of a file, and print each with its likeliest cluster and prediction."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from ibjax.cli.output import add_format_option, note, write_rows
from ibjax.cli.point import SavedPoint, add_point_options, as_text, load_point
from ibjax.cli.source import add_columns_option, add_layout_options, layout_of
from ibjax.io.formats import open_rows
from ibjax.io.labels import plural
from ibjax.io.lookup import UNSEEN, Lookup
from ibjax.io.reading import naming
from ibjax.io.rows import Records


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_point_options(parser)
    parser.add_argument("file", metavar="FILE", help="text, .xlsx or .parquet; - for standard input")
    columns = parser.add_argument_group("the rows")
    add_columns_option(columns, "--x", "the input columns (default: those that were saved)")
    add_columns_option(columns, "--z", "the side information, which only predictions need")
    columns.add_argument("--merge-similar", action="store_true", help="match labels that differ only in case")
    add_layout_options(parser)
    output = parser.add_argument_group("output")
    output.add_argument("--soft", action="store_true", help="also print the probability of every cluster")
    add_format_option(output, default="csv")


def run(arguments: argparse.Namespace) -> None:
    point = load_point(arguments)
    x_names = arguments.x or point.solution.labels.x_names
    if not x_names:
        raise ValueError("the saved file has no column names; name the input columns with --x")
    with naming(arguments.file), open_rows(arguments.file, x_names, layout_of(arguments), note) as rows:

        def lookup(labels: Sequence, names: Sequence[str]) -> Lookup:
            return Lookup(
                labels, rows, [rows.position(name) for name in names], arguments.merge_similar, note
            )

        try:
            inputs = lookup(point.x, x_names)
        except ValueError as error:
            raise ValueError(f"{error} (--x names the input columns)") from error
        if point.row_mass is not None:
            # A label with no samples has a row in the encoder, but nothing was learnt of it.
            inputs.forget(set(np.flatnonzero(point.row_mass == 0).tolist()))
        z_names = _side_columns(point, rows, arguments.z)
        sides = lookup(point.sides, z_names) if z_names else None
        predicts = sides is not None or not point.sides
        live = np.flatnonzero(np.asarray(point.solution.cluster_mass) > 0)
        added = ["cluster", "cluster_probability"]
        for task in [f"_{as_text(task)}" for task in point.tasks] or [""] if predicts else []:
            added += [f"prediction{task}", f"prediction{task}_probability"]
        added += [f"cluster_{cluster}" for cluster in live] if arguments.soft else []
        encoded = _encoded(point, rows, inputs, sides, live, predicts, arguments.soft)
        # Taking a row first lets a fault early in the file stop the run before anything is printed.
        first = next(encoded, None)
        write_rows(
            _unique([*rows.names, *added]), chain([] if first is None else [first], encoded), arguments.format
        )
    if inputs.unseen:
        note(
            f"{plural(inputs.unseen, 'row')} had an empty or unseen input, such as {inputs.first_unseen}, "
            "and got the clusters' overall shares"
            + ("" if arguments.merge_similar else " (see --merge-similar)")
        )
    if sides is not None and sides.unseen:
        note(
            f"{plural(sides.unseen, 'row')} had empty or unseen side information, such as "
            f"{sides.first_unseen}, and got no prediction"
        )


def _side_columns(point: SavedPoint, rows: Records, asked: list[str]) -> Sequence[str]:
    if asked and not point.sides:
        raise ValueError("--z does not apply, since the encoder was found with no side information")
    if asked or not point.sides:
        return asked
    names = point.solution.labels.z_names
    if names and all(name.casefold() in map(str.casefold, rows.names) for name in names):
        return names
    note(f"no predictions are made without the side information {' '.join(names)}; name its columns with --z")
    return ()


def _encoded(
    point: SavedPoint,
    rows: Records,
    inputs: Lookup,
    sides: Lookup | None,
    live: np.ndarray,
    predicts: bool,
    soft: bool,
) -> Iterator[tuple]:
    # The last row, which UNSEEN indexes, is the prior: nothing is known of such an input.
    encoder = np.vstack([point.solution.encoder, point.solution.cluster_mass])[:, live]
    decoder = point.decoder[live].reshape(len(live), len(point.tasks) or 1, -1, len(point.y))
    for frame in rows.chunks(range(len(rows.names))):
        x = inputs.indices(frame)
        z = np.zeros_like(x) if sides is None else sides.indices(frame)
        pairs, pair_of = np.unique(np.column_stack([x, z]), axis=0, return_inverse=True)
        results = []
        for row, side in pairs.tolist():
            chances = encoder[row]
            result: list = [int(live[chances.argmax()]), float(chances.max())]
            for mixture in np.tensordot(chances, decoder[:, :, side], 1) if predicts else ():
                best = mixture.argmax()
                result += [None, None] if side == UNSEEN else [as_text(point.y[best]), float(mixture[best])]
            results.append(result + chances.tolist() if soft else result)
        cells = frame[list(range(len(rows.names)))].to_numpy().tolist()
        yield from (
            (*given, *results[pair]) for given, pair in zip(cells, pair_of.ravel().tolist(), strict=True)
        )


def _unique(names: list[str]) -> list[str]:
    """Lengthen a repeated name, so that no column of the input is lost."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
