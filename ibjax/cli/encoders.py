"""The commands that use one point of a saved file: `show` and `encode`."""

from argparse import Namespace
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain, count, groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from ibjax import Labels, Solution, plot
from ibjax.bottleneck.analysis.held_out import best_point
from ibjax.bottleneck.model.clusters import LEAST_SHOWN, NamedClusters
from ibjax.cli import options, output, source
from ibjax.cli.options import COUNT, INDEX, Option, number
from ibjax.cli.output import note
from ibjax.io.ambiguity import are_one
from ibjax.io.limits import naming
from ibjax.io.reading import open_rows
from ibjax.io.request import Request
from ibjax.io.rows import NumberReader, Records, mapped
from ibjax.io.saved import read_saved
from ibjax.io.typed import cell_text
from ibjax.labelled.bins import binned
from ibjax.labelled.text import BIN, BLANK, as_text, clean, fold, plural, printable, quoted, to_number

_TOP = "the most members and predictions to list (default: 12 in a table, all in CSV and JSON)"

POINT = {
    "which point (by default the best held out, or else the most relevant)": [
        Option("SAVED", "a file from `ibjax curve --save` or `ibjax.save`"),
        [
            Option("--point N", "its number in the table of `ibjax curve`", INDEX),
            Option("--lam L", "the point nearest to this lam", number(0, 1)),
            Option("--beta B", "the point nearest to this beta", number(0)),
            Option("--rate R", "the most relevant point of at most R bits", number(0)),
            Option("--clusters N", "the most relevant of at most N clusters", COUNT),
        ],
    ]
}
SHOW = POINT | {"output": [Option("--top N", _TOP, COUNT), options.FORMAT, options.plot("the encoder")]}
UNSEEN = -1
ENCODE = {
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


def run_show(arguments: Namespace) -> None:
    """List the members and the predictions of each cluster of a saved encoder, by name."""
    point = NamedClusters.of(solution := _load_point(arguments))
    output.write_files(arguments, partial(plot.encoder, solution))
    clusters = _clusters(point, None if arguments.format == "table" else arguments.top)
    if arguments.format == "table":
        _print_clusters(clusters, point.labels, arguments.top or 12)
    elif arguments.format == "json":
        output.write_rows(("cluster", "mass", "members", "predictions"), clusters, "json")
    else:
        names = ("cluster", "mass", "kind", "task", "side", "label", "probability")
        rows = (
            (cluster, mass, kind, *map(entry.get, names[3:]))
            for cluster, mass, members, predictions in clusters
            for kind, entries in (("member", members), ("prediction", predictions))
            for entry in entries
        )
        output.write_rows(names, rows, "csv")


def _load_point(arguments: Namespace) -> Solution:
    saved = read_saved(arguments.saved)
    sweep = saved.solution if saved.solution.lam.ndim else saved.solution[None]
    if sweep.lam.ndim > 1 or not len(sweep):
        raise ValueError(f"{arguments.saved} holds solutions of shape {sweep.lam.shape}, not one sweep")
    index = _choose(sweep, saved.held_out_risk, arguments)
    solution = sweep[index]
    note(
        f"using point {index} of {len(sweep)}: lam {solution.lam:.6g}, rate {solution.rate:.4f} bits, "
        f"relevance {solution.relevance:.4f} bits, {plural(int(solution.n_active), 'cluster')}"
        + ("" if solution.converged else "; it did not converge")
    )
    return solution


def _choose(sweep: Solution, held_out_risk: np.ndarray | None, arguments: Namespace) -> int:
    rate, relevance, point = np.asarray(sweep.rate), np.asarray(sweep.relevance), arguments.point
    if point is not None:
        if point >= len(sweep):
            raise ValueError(f"there is no point {point}; the file has points 0 to {len(sweep) - 1}")
        return point
    if arguments.lam is not None or arguments.beta is not None:
        wanted = arguments.lam if arguments.beta is None else 1 - 1 / (1 + arguments.beta)
        return int(np.argmin(np.nan_to_num(np.abs(sweep.lam - wanted), nan=np.inf)))
    for option, amounts in {"rate": rate, "clusters": np.asarray(sweep.n_active)}.items():
        if (most := getattr(arguments, option)) is not None:
            # A rate copied from the printed table is rounded to six decimals.
            if not (allowed := amounts <= most + 1e-6).any():
                raise ValueError(f"no point is within --{option} {most:g}; the least is {amounts.min():g}")
            return best_point(np.where(allowed, -relevance, np.inf), rate)
    if len(sweep) > 1:
        kind = "most relevant point" if held_out_risk is None else "point of least held-out risk"
        note(f"taking the {kind}; --point, --lam, --rate or --clusters chooses another")
    return best_point(-relevance if held_out_risk is None else held_out_risk, rate)


def _clusters(point: NamedClusters, top: int | None) -> Iterator[tuple]:
    for cluster in point.live:
        members = [
            {"label": as_text(point.x[row]), "probability": float(point.encoder[row, cluster])}
            for row in np.concatenate(point.members(cluster))[:top]
        ]
        predictions = [
            {"task": task, "side": side, "label": as_text(point.y[y]), "probability": float(decoder[y])}
            for (task, side), decoder in zip(point.contexts(), point.decoder[cluster], strict=True)
            for y in np.argsort(-decoder, kind="stable")[:top]
            if decoder[y] > 0
        ]
        yield cluster, float(point.mass[cluster]), members, predictions


def _print_clusters(clusters: Iterator[tuple], labels: Labels, top: int) -> None:
    def listed(entries: list[dict]) -> str:
        shown = ", ".join(f"{printable(own['label'])} ({own['probability']:.0%})" for own in entries[:top])
        return shown + f", and {len(entries) - top:,} more" * (len(entries) > top)

    for cluster, mass, members, predictions in clusters:
        print(f"cluster {cluster}: {mass:.1%} of the data")
        print(f"  {printable(labels.x_names) or 'members'}: {listed(members)}")
        for (task, side), (*entries,) in groupby(predictions, itemgetter("task", "side")):
            target = printable(labels.y_names if task is None else task) or "y"
            given = "" if side is None else f" where {printable(labels.z_names) or 'z'} is {printable(side)}"
            likely = [entry for entry in entries if entry["probability"] >= LEAST_SHOWN] or entries
            print(f"  predicts {target}{given}: {listed(likely)}")
        print()


def run_encode(arguments: Namespace) -> None:
    """Apply a saved encoder to a file, and print each row with its likeliest cluster and prediction."""
    point, request = NamedClusters.of(_load_point(arguments)), source.request(arguments, note)
    x_names = arguments.x or point.labels.x_names
    if not x_names:
        raise ValueError("the saved file has no column names; name the input columns with --x")
    with naming(arguments.file), open_rows(arguments.file, replace(request, x=tuple(x_names), z=())) as rows:
        try:
            inputs = Lookup(point.x, rows, x_names, point.row_mass)
        except ValueError as error:
            raise ValueError(f"{error} (--x names the input columns)") from error
        z_names = _side_columns(point, rows, arguments.z)
        sides = Lookup(point.sides, rows, z_names) if z_names else None
        encoded = _encoded(point, rows, inputs, sides, arguments.soft)
        # Taking a row first lets a fault early in the file stop the run before anything is printed.
        added, *first = islice(encoded, 2)
        names: dict[str, None] = {}
        for name in (*rows.names, *added):
            # A repeated name is lengthened, so that no column of the input is lost.
            names[next(name + "_" * more for more in count() if name + "_" * more not in names)] = None
        output.write_rows([*names], chain(first, encoded), arguments.format)
    overall = "the clusters' overall shares" + " (see --merge-similar)" * (not request.merge_similar)
    inputs.note_unseen("an empty or unseen input", overall)
    if sides:
        sides.note_unseen("empty or unseen side information", "no prediction")


def _side_columns(point: NamedClusters, rows: Records, asked: list[str]) -> Sequence[str]:
    if asked and not point.sides:
        raise ValueError("--z does not apply, since the encoder was found with no side information")
    if asked or not point.sides:
        return asked
    names = point.labels.z_names
    if names and all(name.casefold() in map(str.casefold, rows.names) for name in names):
        return names
    note(f"no predictions are made without the side information {' '.join(names)}; name its columns with --z")
    return ()


class Lookup:
    """Gives each row the index of its label among `labels`, or UNSEEN; and counts the unseen."""

    def __init__(self, labels: Sequence, rows: Records, names: Sequence[str], mass: Any = None) -> None:
        # A label with no `mass` has a row in the encoder, but nothing was learnt of it.
        self._index = {
            label if isinstance(label, tuple) else (label,): at if mass is None or mass[at] != 0 else UNSEEN
            for at, label in enumerate(labels)
        }
        self._positions, parts = [rows.position(name) for name in names], [*zip(*self._index, strict=True)]
        if len(names) != len(parts):
            raise ValueError(
                f"the saved labels are made of {plural(len(parts), 'column')}, but {len(names)} were named"
            )
        self._readers = [_reader(part, rows, at) for part, at in zip(parts, self._positions, strict=True)]
        self.unseen, self.first_unseen = 0, ""

    def indices(self, frame: pd.DataFrame) -> np.ndarray:
        labels = zip(*(read(frame) for read in self._readers), strict=True)
        found = np.array([self._index.get(label, UNSEEN) for label in labels], dtype=np.int64)
        missed = np.flatnonzero(found == UNSEEN)
        if len(missed) and not self.unseen:
            self.first_unseen = " / ".join(quoted(frame[at].iloc[missed[0]]) for at in self._positions)
        self.unseen += len(missed)
        return found

    def note_unseen(self, what: str, outcome: str) -> None:
        if self.unseen:
            note(f"{plural(self.unseen, 'row')} had {what}, such as {self.first_unseen}, and got {outcome}")


def _reader(known: Sequence, rows: Records, at: int) -> Callable[[pd.DataFrame], np.ndarray]:
    """Reads one column as saved labels. Those saved from Python may be numbers, dates or intervals."""
    known, request, measurements = [*dict.fromkeys(known)], rows.request, NumberReader(rows)
    exact = {clean(str(label)): label for label in known}
    exact |= {cell_text(label, Request()): label for label in known if isinstance(label, datetime)}
    folded = {fold(text): text for text in exact}
    numbers = {label: label for label in known if type(label) in (int, float)}
    intervals = [label for label in known if isinstance(label, pd.Interval)]
    bins = [found.groups() for found in map(BIN.fullmatch, exact) if found]
    edges = np.setdiff1d(np.array(bins, float), [-np.inf, np.inf])

    def match(text: str) -> Hashable:
        """The saved label, or NaN, which equals none."""
        if text in request.missing:
            return np.nan
        for written in (text or BLANK, text, rows.former_texts.get(text)):
            if written in exact:
                return exact[written]
        if numbers or intervals:
            mark = request.decimal or ("," if "," in text and request.separator == ";" else ".")
            value = to_number(text, mark)
            return numbers.get(value, next((span for span in intervals if value in span), np.nan))
        other = folded.get(fold(text), text)
        return exact.get(other, np.nan) if request.merge_similar or are_one([text, other], exact) else np.nan

    def read(frame: pd.DataFrame) -> np.ndarray:
        if len(bins) < len(exact) or mapped(frame[at], exact.__contains__, bool).any():
            return mapped(frame[at], match)
        codes, labels = binned(measurements.read(frame[[at]])[:, 0], edges)
        return mapped([*labels, ""], match)[codes]

    return read


def _encoded(
    point: NamedClusters, rows: Records, inputs: Lookup, sides: Lookup | None, soft: bool
) -> Iterator:
    """The names of the added columns, and then each row with them."""
    live, predicts = point.live, sides or not point.sides
    tasks = [f"prediction_{as_text(task)}" for task in point.tasks] or ["prediction"]
    names = [name + end for name in ["cluster", *(tasks if predicts else ())] for end in ("", "_probability")]
    yield names + [f"cluster_{cluster}" for cluster in live if soft]
    # The last row, which UNSEEN indexes, is the prior: nothing is known of such an input.
    encoder = np.vstack([point.encoder, point.mass])[:, live]
    decoder = point.decoder[live].reshape(len(live), len(point.tasks) or 1, -1, len(point.y))
    for frame in rows.chunks(range(len(rows.names))):
        x = inputs.indices(frame)
        z = np.zeros_like(x) if sides is None else sides.indices(frame)
        pairs, pair_of = np.unique(np.column_stack([x, z]), axis=0, return_inverse=True)
        results = []
        for row, side in pairs.tolist():
            chances = encoder[row]
            result: list = [live[chances.argmax()], float(chances.max())]
            for mixture in np.tensordot(chances, decoder[:, :, side], 1) if predicts else ():
                best = mixture.argmax()
                result += [None, None] if side == UNSEEN else [as_text(point.y[best]), float(mixture[best])]
            results.append(result + chances.tolist() if soft else result)
        for given, pair in zip(frame.to_numpy().tolist(), pair_of.ravel().tolist(), strict=True):
            yield *given, *results[pair]
