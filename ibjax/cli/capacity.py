"""Find the capacity, in bits, of the channel from --x to --y, or from a matrix's rows to its columns."""

from argparse import Namespace

import numpy as np

import ibjax
from ibjax.bottleneck.model.counts import Counts
from ibjax.cli import options, output, source
from ibjax.cli.options import Option, number
from ibjax.io.labels import plural, quoted
from ibjax.shannon.capacity import check_size

_ROW_SLACK = 1e-5
"""Narrow enough to catch probabilities that were typed with three digits."""

OPTIONS = options.TABLE | {
    "solving": [
        Option("--normalise/--normalize", "scale each input's weights to sum to one"),
        Option("--cost FILE", "two columns: each input, and its cost"),
        Option("--budget B...", "the most expected cost", number(-np.inf)),
        *options.limits("the gap to reach (default: 1e-8)"),
    ],
    "output": [Option("--input", "list the best law of the input instead"), options.FORMAT],
}


def run(arguments: Namespace) -> None:
    if arguments.z or (len(arguments.y or ()) > 1 and not arguments.joint_y):
        raise ValueError("a channel has one output, so give one --y column and no --z")
    if (arguments.cost is None) == bool(arguments.budget):
        raise ValueError("give --cost and --budget together")
    counts = source.read(arguments)
    inputs = source.label_texts(counts, "x")
    channel, cost = _channel(counts, inputs, arguments), np.zeros((len(inputs), 1))
    if arguments.cost is not None:
        cost, _ = source.costs_for(arguments.cost, inputs, arguments)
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
    output.write_rows(*output.points(columns), arguments.format)


def _channel(counts: Counts, inputs: list[str], arguments: Namespace) -> np.ndarray:
    if len(counts.shape) == 3:
        raise ValueError(f"a channel is a matrix [X, Y], but this table has shape {counts.shape}")
    check_size(counts.shape)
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
