"""Apply a saved encoder to the rows of a file, and print each with its likeliest cluster and prediction."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from ibjax.cli import options, source
from ibjax.cli.options import Option
from ibjax.cli.output import note, write_rows
from ibjax.cli.point import POINT, SavedPoint, load_point
from ibjax.io.errors import naming
from ibjax.io.labels import as_text, plural
from ibjax.io.lookup import UNSEEN, Lookup
from ibjax.io.reading import open_rows
from ibjax.io.request import Layout
from ibjax.io.rows import Records

OPTIONS = {
    **POINT,
    "the rows": [
        Option("FILE", "text, .xlsx or .parquet; - for standard input"),
        Option("--x COL...", "the input columns (default: those that were saved)"),
        Option("--z COL...", "the side information, which only predictions need"),
        Option("--merge-similar", "match labels that differ only in case"),
    ],
    **options.LAYOUT,
    "output": [Option("--soft", "also print every cluster's chance"), options.FORMAT._replace(default="csv")],
}


def run(arguments: Namespace) -> None:
    point, layout = load_point(arguments), source.request(Layout, arguments)
    x_names = arguments.x or point.solution.labels.x_names
    if not x_names:
        raise ValueError("the saved file has no column names; name the input columns with --x")
    with naming(arguments.file), open_rows(arguments.file, x_names, layout, note) as rows:
        try:
            inputs = Lookup(point.x, rows, x_names, arguments.merge_similar, point.row_mass)
        except ValueError as error:
            raise ValueError(f"{error} (--x names the input columns)") from error
        z_names = _side_columns(point, rows, arguments.z)
        sides = Lookup(point.sides, rows, z_names, arguments.merge_similar) if z_names else None
        encoded = _encoded(point, rows, inputs, sides, arguments.soft)
        # Taking a row first lets a fault early in the file stop the run before anything is printed.
        added, *first = islice(encoded, 2)
        write_rows(_unique([*rows.names, *added]), chain(first, encoded), arguments.format)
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


def _encoded(point: SavedPoint, rows: Records, inputs: Lookup, sides: Lookup | None, soft: bool) -> Iterator:
    """The names of the added columns, and then each row with them."""
    live, predicts = np.flatnonzero(np.asarray(point.solution.cluster_mass) > 0), sides or not point.sides
    tasks = [f"prediction_{as_text(task)}" for task in point.tasks] or ["prediction"]
    names = [name + end for name in ["cluster", *(tasks if predicts else ())] for end in ("", "_probability")]
    yield names + [f"cluster_{cluster}" for cluster in live if soft]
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
        for given, pair in zip(frame.to_numpy().tolist(), pair_of.ravel().tolist(), strict=True):
            yield *given, *results[pair]


def _unique(names: list[str]) -> list[str]:
    """Lengthen a repeated name, so that no column of the input is lost."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
