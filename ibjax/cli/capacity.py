"""Find the capacity, in bits, of the channel from --x to --y, or from a matrix's rows to its columns."""

import argparse
import math

import numpy as np

import ibjax
from ibjax.cli import family, values
from ibjax.cli.output import add_format_option, note, write_rows
from ibjax.cli.source import add_source_options, read_source
from ibjax.io.counts import Counts
from ibjax.io.labels import plural, quoted
from ibjax.shannon.capacity import check_size

_ROW_SLACK = 1e-5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    group = parser.add_argument_group("solving")
    add = group.add_argument
    add("--normalise", "--normalize", action="store_true", help="scale each input's weights to sum to one")
    add("--cost", metavar="FILE", help="two columns: each input, and its cost")
    add(
        "--budget",
        nargs="+",
        action="extend",
        type=values.number(-math.inf),
        metavar="B",
        help="the most expected cost",
    )
    family.add_limit_options(group, "the gap to reach (default: 1e-8)")
    output = parser.add_argument_group("output")
    output.add_argument("--input", action="store_true", help="list the best law of the input instead")
    add_format_option(output)


def run(arguments: argparse.Namespace) -> None:
    if arguments.z or (len(arguments.y) > 1 and not arguments.joint_y):
        raise ValueError("a channel has one output, so give one --y column and no --z")
    if (arguments.cost is None) != (arguments.budget is None):
        raise ValueError("give --cost and --budget together")
    counts = read_source(arguments)
    inputs = family.label_texts(counts, "x")
    channel, cost = _channel(counts, inputs, arguments), np.zeros((len(inputs), 1))
    if arguments.cost is not None:
        cost, _ = family.costs_for(arguments.cost, inputs, arguments)
        if cost.shape[1] != 1:
            raise ValueError(f"{arguments.cost} has {plural(cost.shape[1], 'column')} of costs; it needs one")
    budget = np.array(arguments.budget or [np.inf])
    found = family.solved(ibjax.capacity, arguments, channel, cost[:, 0], budget)
    if arguments.input:
        used = np.argwhere(found.input > family.LEAST_SHOWN).tolist()
        rows = ((point, inputs[x], float(found.input[point, x])) for point, x in used)
        write_rows(["point", "x", "probability"], rows, arguments.format)
        return
    costs = {"budget": budget, "cost": found.cost, "slope": found.slope} if arguments.cost else {}
    columns = {"capacity": found.capacity, **costs, "gap": found.gap, "converged": found.converged}
    family.write_points(columns, arguments.format)


def _channel(counts: Counts, inputs: list[str], arguments: argparse.Namespace) -> np.ndarray:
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
        note(f"took each input's share of the {sums.sum():,.0f} samples' outputs as its row of the channel")
    elif abs(sums[worst] - 1) > _ROW_SLACK and not (arguments.normalise or arguments.example):
        transposed = np.allclose(table.sum(0), 1, rtol=0, atol=_ROW_SLACK)
        raise ValueError(
            f"a channel's rows must sum to one, but that of input {quoted(inputs[worst])} sums to "
            f"{sums[worst]:.6g}; "
            + (
                "its columns do, so it looks transposed"
                if transposed
                else "if they are counts or rounded, add --normalise"
            )
        )
    return table / sums[:, None]
