"""List the members and the predictions of each cluster of a saved encoder, by name."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import groupby, product

import numpy as np

from ibjax import plot
from ibjax.cli import options, output
from ibjax.cli.options import COUNT, Option
from ibjax.cli.point import POINT, SavedPoint, load_point
from ibjax.io.labels import as_text, printable

_LEAST_SHOWN = 0.005
"""A smaller chance would be printed as 0%."""
_TOP = "the most members and predictions to list (default: 12 in a table, all in CSV and JSON)"

OPTIONS = POINT | {"output": [Option("--top N", _TOP, COUNT), options.FORMAT, options.plot("the encoder")]}


def run(arguments: Namespace) -> None:
    point = load_point(arguments)
    output.write_files(arguments, [partial(plot.encoder, point.solution)])
    clusters = _clusters(point, None if arguments.format == "table" else arguments.top)
    if arguments.format == "table":
        for cluster in clusters:
            _print_cluster(point, arguments.top or 12, *cluster)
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


def _clusters(point: SavedPoint, top: int | None) -> Iterator[tuple]:
    """A row is a member of its likeliest cluster, and of any other that it has a fair chance to be in."""
    encoder, masses = np.asarray(point.solution.encoder), np.asarray(point.solution.cluster_mass)
    row_mass = np.ones(len(encoder)) if point.row_mass is None else point.row_mass
    no_label: list = [None]
    likeliest = encoder.argmax(axis=1)
    for cluster in np.flatnonzero(masses > 0).tolist():
        chances = encoder[:, cluster]
        rows = np.flatnonzero(((chances >= _LEAST_SHOWN) | (likeliest == cluster)) & (row_mass > 0))
        # First those that are surest to be here; among equals, the commonest.
        rows = rows[np.lexsort((-row_mass[rows], -chances[rows].round(2)))][:top]
        members = [{"label": as_text(point.x[row]), "probability": float(chances[row])} for row in rows]
        contexts = product(*([*map(as_text, labels)] or no_label for labels in (point.tasks, point.sides)))
        predictions = [
            {"task": task, "side": side, "label": as_text(point.y[y]), "probability": float(decoder[y])}
            for (task, side), decoder in zip(contexts, point.decoder[cluster], strict=True)
            for y in np.argsort(-decoder, kind="stable")[:top]
            if decoder[y] > 0
        ]
        yield cluster, float(masses[cluster]), members, predictions


def _print_cluster(
    point: SavedPoint, top: int, cluster: int, mass: float, members: list, predictions: list
) -> None:
    labels = point.solution.labels
    print(f"cluster {cluster}: {mass:.1%} of the data")
    print(f"  {printable(labels.x_names) or 'members'}: {_listed(members, top)}")
    for (task, side), (*entries,) in groupby(predictions, lambda entry: (entry["task"], entry["side"])):
        target = printable(labels.y_names if task is None else task) or "y"
        given = "" if side is None else f" where {printable(labels.z_names) or 'z'} is {printable(side)}"
        likely = [entry for entry in entries if entry["probability"] >= _LEAST_SHOWN] or entries
        print(f"  predicts {target}{given}: {_listed(likely, top)}")
    print()


def _listed(entries: list[dict], top: int) -> str:
    shown = ", ".join(f"{printable(entry['label'])} ({entry['probability']:.0%})" for entry in entries[:top])
    return shown + f", and {len(entries) - top:,} more" * (len(entries) > top)
