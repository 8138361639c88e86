"""What the commands `rate-distortion`, `capacity` and `quantize` share."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ibjax.cli import values
from ibjax.cli.output import note, write_rows
from ibjax.cli.point import as_text
from ibjax.io.counts import Counts
from ibjax.io.labels import plural
from ibjax.io.request import Layout
from ibjax.runtime.progress import with_progress

LEAST_SHOWN = 1e-9
"""Smaller probabilities are left out of a listing."""


def add_limit_options(group: argparse._ActionsContainer, tol: str) -> None:
    group.add_argument("--tol", type=values.number(0, 1, strict=True), metavar="BITS", help=tol)
    group.add_argument(
        "--max-steps", type=values.whole_number(1), metavar="N", help="the most steps at each point"
    )


def solved(solve: Callable[..., Any], arguments: argparse.Namespace, *given: Any, **more: Any) -> Any:
    """The result in NumPy arrays, with a note if it did not converge."""
    limits = {"tol": arguments.tol, "max_steps": arguments.max_steps}
    found = jax.device_get(with_progress("solving", lambda _: solve(*given, **more, **limits)))
    if failed := np.size(found.converged) - np.count_nonzero(found.converged):
        points = plural(np.size(found.converged), "point")
        note(f"{failed:,} of {points} did not converge; raise --max-steps or --tol")
    return found


def label_texts(counts: Counts, variable: str) -> list[str]:
    """A name for each value of "x", "y" or "z"; its index, where the file gave none."""
    return [
        as_text(label) for label in counts.labels.get(variable) or range(counts.shape["xyz".index(variable)])
    ]


def costs_for(
    file: str, labels: Sequence[str], arguments: argparse.Namespace
) -> tuple[np.ndarray, list[str]]:
    from ibjax.io.costs import read_costs  # It loads pandas.

    return read_costs(file, labels, Layout(decimal=arguments.decimal, encoding=arguments.encoding), note)


def write_points(columns: Mapping[str, np.ndarray], form: str) -> None:
    rows = enumerate(zip(*(column.tolist() for column in columns.values()), strict=True))
    formats = {"gap": ".0e", "slope": ".6g", "distortion": ".6g", "cost": ".6g", "budget": ".6g"}
    write_rows(["point", *columns], ((point, *row) for point, row in rows), form, formats)
