"""Find the least rate I(X;U|Z), in bits, for each expected loss. Without --y, X itself is reproduced."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ibjax
from ibjax.bottleneck.model.problem import problem_of
from ibjax.cli import options, output, source
from ibjax.cli.options import Option, number
from ibjax.io.labels import any_number, quoted
from ibjax.shannon.rate_distortion import check_size

_POWERS = {"hamming": 0, "absolute": 1, "squared": 2}
_FIELDS = ("slope", "rate", "distortion", "gap", "converged")
_LOSS = "hamming (the default), absolute, squared, or a matrix with Y down and reproductions across"

OPTIONS = options.TABLE | {
    "solving (by default at points that draw the whole curve)": [
        Option("--loss NAME|FILE", _LOSS, default="hamming"),
        [
            Option("--slope S...", "minimise rate + S * distortion", number(0)),
            Option("--distortion D...", "the least rate for a loss of D", number(-np.inf)),
            Option("--rate R...", "the least loss for R bits", number(0)),
        ],
        *options.limits("the gap to reach (default: 1e-8)"),
    ],
    "output": [Option("--encoder", "list the encoders instead"), options.FORMAT, options.plot("the curve")],
}


def run(arguments: Namespace) -> None:
    loss = arguments.loss
    if loss not in _POWERS and not Path(loss).exists():
        raise ValueError(f"--loss must be {', '.join(_POWERS)} or a file, but there is no {quoted(loss)}")
    if len(arguments.x or ()) == 1 and not arguments.y:
        arguments.y = arguments.x
    counts = source.read(arguments)
    # A matrix of one column is the law of X alone.
    is_law = counts.shape[1:] == (1,) and not arguments.x
    targets = source.label_texts(counts, "x" if is_law else "y")
    if loss in _POWERS:
        check_size((counts.shape[0], len(targets), *counts.shape[2:], 1)[:3], len(targets))
        loss, outputs = _named_loss(loss, targets), targets
    else:
        loss, outputs = source.costs_for(loss, targets, arguments)
    where = {"slope": arguments.slope, "distortion": arguments.distortion, "rate": arguments.rate}
    table = counts.row_mass() if is_law else problem_of(counts)
    curve = source.solved(ibjax.rate_distortion, arguments, table, loss, **where)
    listed: tuple = output.points({name: getattr(curve, name) for name in _FIELDS})
    if arguments.encoder:
        sides = source.label_texts(counts, "z") if len(counts.shape) == 3 else []
        names = ["point", "x", *([f"reproduction at {side}" for side in sides] or ["reproduction"])]
        listed = [*names, "probability"], _encoder_rows(curve, source.label_texts(counts, "x"), outputs)
    try:
        output.write_files(arguments, [partial(_draw_curve, curve)])
    finally:
        output.write_rows(listed[0], listed[1], arguments.format)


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
    for point, x, u in np.argwhere(curve.encoder > output.LEAST_LISTED).tolist():
        yield point, inputs[x], *(outputs[at] for at in decoder[u]), float(curve.encoder[point, x, u])


def _draw_curve(curve: ibjax.RateDistortion, ax: Any) -> None:
    order = np.argsort(curve.distortion)
    ax.plot(curve.distortion[order], curve.rate[order], marker="o", markersize=3)
    ax.set(xlabel="distortion", ylabel="rate (bits)")
    ax.grid(alpha=0.3)
