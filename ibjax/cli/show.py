"""List the members and the predictions of each cluster of a saved encoder, by name."""

from argparse import Namespace
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from ibjax import plot
from ibjax.bottleneck.analysis.held_out import best_point
from ibjax.bottleneck.model.solution import Solution
from ibjax.cli import options, output
from ibjax.cli.options import COUNT, INDEX, Option, number
from ibjax.cli.output import note
from ibjax.io.labels import as_text, plural, printable
from ibjax.io.saved import read_saved

_LEAST_SHOWN = 0.005
"""A smaller chance would be printed as 0%."""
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
OPTIONS = POINT | {"output": [Option("--top N", _TOP, COUNT), options.FORMAT, options.plot("the encoder")]}


class SavedPoint(NamedTuple):
    """One solution in NumPy arrays, with a label for every index. `decoder` is [U, Z, Y]."""

    solution: Solution
    decoder: np.ndarray
    row_mass: np.ndarray | None
    x: tuple[Hashable, ...]
    y: tuple[Hashable, ...]
    tasks: tuple[Hashable, ...]
    """The names of several tasks, or () for one. Z is task by side, with the task varying slowest."""
    sides: tuple[Hashable, ...]
    """The labels of the side information, or () for none."""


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


def load_point(arguments: Namespace) -> SavedPoint:
    saved = read_saved(arguments.saved)
    sweep = saved.solution if saved.solution.lam.ndim else saved.solution[None]
    if sweep.lam.ndim > 1 or not len(sweep):
        raise ValueError(f"{arguments.saved} holds solutions of shape {sweep.lam.shape}, not one sweep")
    index = _choose(sweep, saved.held_out_risk, arguments)
    solution, labels = sweep[index], sweep.labels
    if not np.isfinite(solution.encoder).all():
        raise ValueError(f"point {index} has no encoder, since its solve failed")
    note(
        f"using point {index} of {len(sweep)}: lam {solution.lam:.6g}, rate {solution.rate:.4f} bits, "
        f"relevance {solution.relevance:.4f} bits, {plural(int(solution.n_active), 'cluster')}"
        + ("" if solution.converged else "; it did not converge")
    )
    decoder = np.asarray(solution.decoder)
    has_side, decoder = decoder.ndim == 3, decoder.reshape(len(decoder), -1, decoder.shape[-1])
    sides = labels.z or tuple(range(decoder.shape[1]) if has_side else ())
    tasks = labels.y_names if len(labels.y_names) > 1 and len(sides) % len(labels.y_names) == 0 else ()
    if tasks:
        first = sides[: len(sides) // len(tasks)]
        sides = tuple(pair[1] for pair in first if isinstance(pair, tuple))
    x, y = labels.x or range(len(solution.encoder)), labels.y or range(decoder.shape[-1])
    return SavedPoint(solution, decoder, saved.row_mass, tuple(x), tuple(y), tasks, sides)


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
