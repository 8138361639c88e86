"""The commands for Shannon's two problems: `rate-distortion` and `capacity`."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ibjax
from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.problem import problem_of
from ibjax.cli import options, output, source
from ibjax.cli.options import Option, number
from ibjax.io.reading import read_costs
from ibjax.io.request import Request
from ibjax.labelled.text import any_number, plural, quoted
from ibjax.shannon.capacity import check_size as check_channel
from ibjax.shannon.rate_distortion import check_size

_POWERS = {"hamming": 0, "absolute": 1, "squared": 2}
_FIELDS = ("slope", "rate", "distortion", "gap", "converged")
_LOSS = "hamming (the default), absolute, squared, or a matrix with Y down and reproductions across"

RATE_DISTORTION = options.TABLE | {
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
_ROW_SLACK = 1e-5
"""Narrow enough to catch probabilities that were typed with three digits."""

CAPACITY = options.TABLE | {
    "solving": [
        Option("--normalise/--normalize", "scale each input's weights to sum to one"),
        Option("--cost FILE", "two columns: each input, and its cost"),
        Option("--budget B...", "the most expected cost", number(-np.inf)),
        *options.limits("the gap to reach (default: 1e-8)"),
    ],
    "output": [Option("--input", "list the best law of the input instead"), options.FORMAT],
}


def run_rate_distortion(arguments: Namespace) -> None:
    """Find the least rate I(X;U|Z), in bits, for each expected loss. Without --y, X itself is reproduced."""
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
        loss, outputs = _costs(loss, targets, arguments)
    where = {"slope": arguments.slope, "distortion": arguments.distortion, "rate": arguments.rate}
    table = counts.row_mass() if is_law else problem_of(counts)
    curve = source.solved(ibjax.rate_distortion, arguments, table, loss, **where)
    try:
        output.write_files(arguments, partial(_draw_curve, curve))
    finally:
        if arguments.encoder:
            _write_encoders(curve, counts, outputs, arguments.format)
        else:
            output.write_points({name: getattr(curve, name) for name in _FIELDS}, arguments.format)


def _named_loss(name: str, labels: list[str]) -> np.ndarray:
    if name == "hamming":
        return 1 - np.eye(len(labels))
    numbers = np.array([any_number(label) for label in labels])
    if not np.isfinite(numbers).all():
        text = quoted(labels[int(np.argmin(np.isfinite(numbers)))])
        raise ValueError(f"--loss {name} needs values that are numbers, not {text}; give a file of losses")
    return np.abs(numbers[:, None] - numbers) ** _POWERS[name]


def _write_encoders(curve: Any, counts: Counts, outputs: list[str], form: str) -> None:
    sides = [f"reproduction at {side}" for side in source.label_texts(counts, "z")] or ["reproduction"]
    inputs, decoder = source.label_texts(counts, "x"), np.array(outputs, object)[curve.decoder]
    used = np.argwhere(curve.encoder > output.LEAST_LISTED).tolist()
    rows = ((point, inputs[x], *decoder[u], float(curve.encoder[point, x, u])) for point, x, u in used)
    output.write_rows(["point", "x", *sides, "probability"], rows, form)


def _draw_curve(curve: ibjax.RateDistortion, ax: Any) -> None:
    order = np.argsort(curve.distortion)
    ax.plot(curve.distortion[order], curve.rate[order], marker="o", markersize=3)
    ax.set(xlabel="distortion", ylabel="rate (bits)")
    ax.grid(alpha=0.3)


def _costs(file: str, labels: list[str], arguments: Namespace) -> tuple[np.ndarray, list[str]]:
    request = Request(decimal=arguments.decimal, encoding=arguments.encoding, note=output.note)
    return read_costs(file, labels, request)


def run_capacity(arguments: Namespace) -> None:
    """Find the capacity, in bits, of the channel from --x to --y, or from a matrix's rows to its columns."""
    if arguments.z or (len(arguments.y or ()) > 1 and not arguments.joint_y):
        raise ValueError("a channel has one output, so give one --y column and no --z")
    if (arguments.cost is None) == bool(arguments.budget):
        raise ValueError("give --cost and --budget together")
    counts = source.read(arguments)
    inputs = source.label_texts(counts, "x")
    channel, cost = _channel(counts, inputs, arguments), np.zeros((len(inputs), 1))
    if arguments.cost is not None:
        cost, _ = _costs(arguments.cost, inputs, arguments)
        if cost.shape[1] != 1:
            raise ValueError(f"{arguments.cost} has {plural(cost.shape[1], 'column')} of costs; it needs one")
    budget = np.array(arguments.budget or [np.inf])
    found = source.solved(ibjax.capacity, arguments, channel, cost[:, 0], budget)
    if arguments.input:
        used = np.argwhere(found.input > output.LEAST_LISTED).tolist()
        rows = ((point, inputs[x], float(found.input[point, x])) for point, x in used)
        output.write_rows(["point", "x", "probability"], rows, arguments.format)
        return
    costs = {"budget": budget, "cost": found.cost, "slope": found.slope} if arguments.cost else {}
    columns = {"capacity": found.capacity, **costs, "gap": found.gap, "converged": found.converged}
    output.write_points(columns, arguments.format)


def _channel(counts: Counts, inputs: list[str], arguments: Namespace) -> np.ndarray:
    if len(counts.shape) == 3:
        raise ValueError(f"a channel is a matrix [X, Y], but this table has shape {counts.shape}")
    check_channel(counts.shape)
    table = np.zeros(counts.shape)
    np.add.at(table, (counts.x, counts.y[:, 0]), counts.weights)
    sums = table.sum(1)
    if not sums.all():
        raise ValueError(f"the row of input {quoted(inputs[sums.argmin()])} is all zero; remove it")
    is_sampled = arguments.x and arguments.weight is None
    worst = int(np.abs(sums - 1).argmax())
    if is_sampled:
        output.note(f"took the shares of the {sums.sum():,.0f} samples' outputs as the rows of the channel")
    elif abs(sums[worst] - 1) > _ROW_SLACK and not (arguments.normalise or arguments.example):
        transposed = np.allclose(table.sum(0), 1, rtol=0, atol=_ROW_SLACK)
        advice = "if they are counts or rounded, add --normalise"
        raise ValueError(
            f"a channel's rows must sum to one, but that of input {quoted(inputs[worst])} sums to "
            f"{sums[worst]:.6g}; {'its columns do, so it looks transposed' if transposed else advice}"
        )
    return table / sums[:, None]
