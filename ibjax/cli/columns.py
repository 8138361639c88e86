"""The command `columns`: which columns of a file matter, for how many bits."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import ibjax
from ibjax import plot
from ibjax.bottleneck.model.counts import Counts
from ibjax.cli import options, output, source
from ibjax.cli.options import INDEX, Option, number
from ibjax.cli.output import note, note_points, tell
from ibjax.io import ambiguity, limits
from ibjax.io.long_form import count_long_form
from ibjax.io.reading import open_rows
from ibjax.io.rows import NumberReader, Records
from ibjax.labelled.crosstab import may_say_total
from ibjax.labelled.text import BLANK, as_text, plural
from ibjax.runtime.progress import progress_bar

_SHOWN_LEVELS = 8
"""The most levels of a cluster in a printed table."""
_UNUSED = ("FILE", "--example", "--x", "--matrix")

COLUMNS = {
    "the table": [
        Option("FILE", "as for curve, with a row for each sample or cell"),
        Option("--x COL...", "the columns to choose from (default: all the others)"),
        *(own for own in options.TABLE["the table"] if own.usage.split()[0] not in _UNUSED),
    ],
    **options.LAYOUT,
    "solving (by default along a path, which is cross-validated)": [
        [Option("--lam L...", "weights of relevance, from 0 to 1", number(0, 1)), options.BETA],
        options.CLUSTERS._replace(help="the most clusters of each column"),
        Option("--groups COL", "rows with the same value stay in one fold"),
        Option("--seed N", "for the folds", INDEX),
    ],
    "output": [options.FORMAT, options.plot("each column's rate against the total")],
}


def run_columns(arguments: Namespace) -> None:
    """Find which columns tell of the target, for how many bits, and which of their levels can be joined."""
    request = source.request(arguments, note)
    with limits.naming(arguments.file), progress_bar("reading"), open_rows(arguments.file, request) as rows:
        samples = _samples(rows, arguments.groups)
    tell(f"read {plural(samples['x'].shape[1], 'column')} to choose from")
    settings = {"lam": arguments.lam, "beta": arguments.beta, "n_clusters": arguments.clusters}
    path = ibjax.distributed_bottleneck(**samples, **settings, key=arguments.seed)
    is_validated = path.held_out_relevance is not None
    point, frame = path.best if is_validated else path[path.beta.argmax()], path.to_frame()
    frame = frame.assign(best=path.beta == point.beta) if is_validated else frame
    try:
        output.write_files(arguments, partial(plot.allocation, path))
    finally:
        if arguments.format == "table":
            _print_tables(path, point, frame)
        else:
            output.write_points(dict(frame.items()), arguments.format)
    note_points("{} did not converge", path.status == ibjax.Status.MAX_STEPS)
    if not is_validated:
        note("relevance is that of the fitted rows; with no --lam or --beta, it is cross-validated")


def _print_tables(path: Any, point: Any, frame: Any) -> None:
    """The path, and then the columns of one point in the order in which they enter."""
    entry, clusters = np.where(path.rates > 0, path.beta[:, None], np.inf).min(0), point.clusters()
    figures = frame.drop(columns=["lam", "objective", "converged"]).filter(regex=r"^\w+$")
    output.write_points(dict(figures.assign(columns=(path.rates > 0).sum(1)).items()), "table")
    held_out = "" if point.held_out_relevance is None else f", {point.held_out_relevance:.4f} held out"
    used = f"{len(clusters)} of {plural(len(path.columns), 'column')}"
    print(f"\nAt beta = {point.beta:.4g}, {used} keep {point.relevance:.4f} bits of relevance{held_out}.")

    def shown(levels: list) -> str:
        texts = ["(missing)" if level is None else as_text(level) for level in levels[:_SHOWN_LEVELS]]
        return ", ".join(texts) + f" and {len(levels) - len(texts)} more" * (len(levels) > len(texts))

    order = [at for at in np.lexsort((-point.rates, entry)) if path.columns[at] in clusters]
    rows = [
        (name := path.columns[at], point.rates[at], " | ".join(map(shown, clusters[name]))) for at in order
    ]
    if rows:
        output.write_rows(["column", "bits", "joined levels"], rows, "table", {"bits": ".3f"})


def _samples(rows: Records, groups: str | None) -> dict[str, Any]:
    """The arguments of `distributed_bottleneck`. The file is counted as for `curve`, and x taken apart."""
    request = rows.request
    if not request.y:
        raise ValueError("choose the target with --y")
    kept_apart = [] if groups is None else [rows.names[rows.position(groups)]]
    taken = [*map(rows.position, (*replace(request, x=()).columns, *kept_apart))]
    chosen = [*map(rows.position, request.x)] or [
        at for at, own in enumerate(rows.names) if own and at not in taken
    ]
    if not chosen or set(chosen) & set(taken):
        raise ValueError("--x needs at least one column, and none that another option names")
    if request.weight is None and not request.unweighted:
        ambiguity.refuse_unused_counts(rows, taken)
    head, names = rows.first_rows(chosen), [rows.names[at] for at in chosen]
    if request.weight is not None and not request.fill_down:
        ambiguity.refuse_labels_written_once(rows, head, chosen)
    # Read as written, a column keeps its empty cells and its measurements. One with totals needs the checks.
    checked = {rows.position(name) for name, _ in request.bins if name}
    checked |= {at for at in chosen if request.weight and any(map(may_say_total, head[at].unique()))}
    as_written = (*request.as_labels, *kept_apart, *(rows.names[at] for at in chosen if at not in checked))
    counts = count_long_form(
        replace(rows, request=replace(request, x=(*names, *kept_apart), as_labels=as_written))
    )
    labels: Any = counts.labels
    x = (
        pd.DataFrame(list(labels.x), columns=[*names, *kept_apart], dtype=object)
        .iloc[counts.x]
        .reset_index(drop=True)
    )
    for at in set(chosen) - checked - {*map(rows.position, request.as_labels)}:
        x[rows.names[at]] = _parsed(x[rows.names[at]], at, counts, rows)
    y = np.fromiter([*labels.y, None], object)[counts.y]
    sides = {"z": counts.z if request.z else None, "groups": x.pop(kept_apart[0]) if kept_apart else None}
    kind = counts.weight_kind if counts.weight_kind in ("counts", "survey") else None
    return {"x": x, "y": y, "sample_weight": counts.weights, "weight_kind": kind, **sides}


def _parsed(texts: Any, position: int, counts: Counts, rows: Records) -> Any:
    """A column's numbers if it holds measurements; or else its labels, each in one spelling."""
    texts = texts.replace(BLANK, "")
    if ambiguity.measurement_kind(texts.unique()):
        return NumberReader(rows).read(texts.to_frame(position))[:, 0]
    cells = partial(replace, counts, x=np.arange(len(texts)))
    texts = ambiguity.tidied(texts, counts.weights, cells, rows.request)
    return texts.mask(texts == "")
