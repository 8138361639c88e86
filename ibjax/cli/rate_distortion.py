"""Find the least rate I(X;U|Z), in bits, for each expected loss. Without --y, X itself is reproduced."""

import argparse
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ibjax
from ibjax.cli import family, values
from ibjax.cli.output import add_format_option, write_rows
from ibjax.cli.picture import add_plot_option, draw
from ibjax.cli.source import add_source_options, read_source
from ibjax.io.labels import quoted
from ibjax.io.numbers import any_number
from ibjax.shannon.rate_distortion import check_size

_POWERS = {"hamming": 0, "absolute": 1, "squared": 2}
_FIELDS = ("slope", "rate", "distortion", "gap", "converged")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    group = parser.add_argument_group("solving (by default at points that draw the whole curve)")
    group.add_argument(
        "--loss",
        default="hamming",
        metavar="NAME|FILE",
        help="hamming (the default), absolute, squared, or a matrix with Y down and reproductions across",
    )
    where = functools.partial(group.add_mutually_exclusive_group().add_argument, nargs="+", action="extend")
    where("--slope", type=values.number(0), metavar="S", help="minimise rate + S * distortion")
    where("--distortion", type=values.number(-math.inf), metavar="D", help="the least rate for a loss of D")
    where("--rate", type=values.number(0), metavar="R", help="the least loss for R bits")
    family.add_limit_options(group, "the gap to reach (default: 1e-8)")
    output = parser.add_argument_group("output")
    output.add_argument("--encoder", action="store_true", help="list the encoders in place of the curve")
    add_format_option(output)
    add_plot_option(output, "the curve")


def run(arguments: argparse.Namespace) -> None:
    loss_file = None if arguments.loss in _POWERS else arguments.loss
    if loss_file is not None and not Path(loss_file).exists():
        raise ValueError(
            f"--loss must be {', '.join(_POWERS)} or a file, but there is no {quoted(loss_file)}"
        )
    if len(arguments.x) == 1 and not arguments.y:
        arguments.y = arguments.x
    counts = read_source(arguments)
    # A matrix of one column is the law of X alone.
    is_law = counts.shape[1:] == (1,) and not arguments.x
    targets = family.label_texts(counts, "x" if is_law else "y")
    if loss_file is None:
        check_size((counts.shape[0], len(targets), *counts.shape[2:], 1)[:3], len(targets))
        loss, outputs = _named_loss(arguments.loss, targets), targets
    else:
        loss, outputs = family.costs_for(loss_file, targets, arguments)
    source = np.bincount(counts.x, counts.weights, len(targets)) if is_law else counts.table()
    where = {"slope": arguments.slope, "distortion": arguments.distortion, "rate": arguments.rate}
    curve = family.solved(ibjax.rate_distortion, arguments, source, loss, **where)
    try:
        if arguments.plot:
            draw(arguments.plot, functools.partial(_draw_curve, curve))
    finally:
        if arguments.encoder:
            sides = family.label_texts(counts, "z") if len(counts.shape) == 3 else []
            names = [f"reproduction at {side}" for side in sides] or ["reproduction"]
            rows = _encoder_rows(curve, family.label_texts(counts, "x"), outputs)
            write_rows(["point", "x", *names, "probability"], rows, arguments.format)
        else:
            family.write_points({name: getattr(curve, name) for name in _FIELDS}, arguments.format)


def _named_loss(name: str, labels: list[str]) -> np.ndarray:
    if name == "hamming":
        return 1 - np.eye(len(labels))
    numbers = np.array([any_number(label) for label in labels])
    if not np.isfinite(numbers).all():
        text = quoted(labels[int(np.argmin(np.isfinite(numbers)))])
        raise ValueError(f"--loss {name} needs values that are numbers, not {text}; give a file of losses")
    return np.abs(numbers[:, None] - numbers) ** _POWERS[name]


def _encoder_rows(curve: ibjax.RateDistortion, inputs: list[str], outputs: list[str]) -> Iterator[tuple]:
    decoder = curve.decoder
    for point, x, u in np.argwhere(curve.encoder > family.LEAST_SHOWN).tolist():
        yield point, inputs[x], *(outputs[output] for output in decoder[u]), float(curve.encoder[point, x, u])


def _draw_curve(curve: ibjax.RateDistortion, ax: Any) -> None:
    order = np.argsort(curve.distortion)
    ax.plot(curve.distortion[order], curve.rate[order], marker="o", markersize=3)
    ax.set(xlabel="distortion", ylabel="rate (bits)")
    ax.grid(alpha=0.3)
