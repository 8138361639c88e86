"""List the members and the predictions of each cluster of a saved encoder, by name."""

import argparse
from collections.abc import Iterator
from itertools import product

import numpy as np

from ibjax import plot
from ibjax.cli import values
from ibjax.cli.output import add_format_option, write_records, write_rows
from ibjax.cli.picture import add_plot_option, draw
from ibjax.cli.point import SavedPoint, add_point_options, as_text, load_point
from ibjax.io.labels import printable

_LEAST_SHOWN = 0.005


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_point_options(parser)
    output = parser.add_argument_group("output")
    output.add_argument(
        "--top",
        type=values.whole_number(1),
        metavar="N",
        help="the most members and predictions to list (default: 12 in a table, all in CSV and JSON)",
    )
    add_format_option(output)
    add_plot_option(output, "the encoder")


def run(arguments: argparse.Namespace) -> None:
    point = load_point(arguments)
    if arguments.plot:
        draw(arguments.plot, lambda ax: plot.encoder(point.solution, ax=ax))
    if arguments.format == "table":
        for cluster in _clusters(point, None):
            _print_cluster(cluster, point, arguments.top or 12)
    elif arguments.format == "json":
        write_records(list(_clusters(point, arguments.top)), "json")
    else:
        names = ("cluster", "mass", "kind", "task", "side", "label", "probability")
        rows = (
            (cluster["cluster"], cluster["mass"], kind, *(entry.get(name) for name in names[3:]))
            for cluster in _clusters(point, arguments.top)
            for kind in ("member", "prediction")
            for entry in cluster[f"{kind}s"]
        )
        write_rows(names, rows, "csv")


def _clusters(point: SavedPoint, top: int | None) -> Iterator[dict]:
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
        yield {
            "cluster": cluster,
            "mass": float(masses[cluster]),
            "members": members,
            "predictions": predictions,
        }


def _print_cluster(cluster: dict, point: SavedPoint, top: int) -> None:
    labels = point.solution.labels
    print(f"cluster {cluster['cluster']}: {cluster['mass']:.1%} of the data")
    print(f"  {printable(labels.x_names) or 'members'}: {_listed(cluster['members'], top)}")
    by_context: dict[tuple, list[dict]] = {}
    for entry in cluster["predictions"]:
        by_context.setdefault((entry["task"], entry["side"]), []).append(entry)
    for (task, side), entries in by_context.items():
        target = printable(labels.y_names if task is None else task) or "y"
        given = "" if side is None else f" where {printable(labels.z_names) or 'z'} is {printable(side)}"
        likely = [entry for entry in entries if entry["probability"] >= _LEAST_SHOWN] or entries
        print(f"  predicts {target}{given}: {_listed(likely, top)}")
    print()


def _listed(entries: list[dict], top: int) -> str:
    rest = f", and {len(entries) - top:,} more" if len(entries) > top else ""
    return (
        ", ".join(f"{printable(entry['label'])} ({entry['probability']:.0%})" for entry in entries[:top])
        + rest
    )
