"""Run fixed-point and gradient solvers from the same starts, and see how near the best each one comes."""

import argparse
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ibjax
from ibjax import plot
from ibjax.cli import values
from ibjax.cli.output import add_format_option, note, write_records
from ibjax.cli.picture import add_plot_option, draw
from ibjax.cli.source import add_source_options, read_source, to_problem
from ibjax.comparison.entrants import NAMES
from ibjax.runtime.progress import with_progress

_FORMATS = {
    "lam": ".6g",
    "learning_rate": ".2g",
    "distance": ".1e",
    "least_distance": ".1e",
    "steps_to_target": ".0f",
    "seconds_to_target": ".2g",
}
_DRAWN_POINTS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    race = parser.add_argument_group("the comparison")
    where = functools.partial(race.add_mutually_exclusive_group().add_argument, nargs="+", action="extend")
    where("--lam", type=values.number(0, 1), metavar="L", help="weights of relevance (default: 0.8 0.9 0.99)")
    where("--beta", type=values.number(0), metavar="B", help="the same as lam / (1 - lam)")
    add, count = race.add_argument, values.whole_number(1)
    add("--clusters", type=count, metavar="N", help="the most clusters to use")
    add("--solver", nargs="+", action="extend", choices=NAMES, help="(default: all)")
    add("--starts", type=count, default=3, metavar="N", help="random starts for each solver (default: 3)")
    add("--max-steps", type=count, default=1000, metavar="N", help="steps for each run (default: 1000)")
    add(
        "--target",
        type=values.number(0, 1, strict=True),
        default=1e-4,
        metavar="BITS",
        help="the distance from the best known objective that counts as arriving (default: 1e-4)",
    )
    add("--seed", type=values.whole_number(0), metavar="N", help="for the starts")
    output = parser.add_argument_group("output")
    add_format_option(output)
    add_plot_option(output, "the distance against steps and against time")


def run(arguments: argparse.Namespace) -> None:
    if arguments.plot and len(arguments.lam or arguments.beta or ()) > _DRAWN_POINTS:
        raise ValueError(f"--plot draws two panels for each value of lam, and at most {_DRAWN_POINTS} values")
    race = functools.partial(
        ibjax.compare,
        to_problem(read_source(arguments)),
        arguments.lam,
        beta=arguments.beta,
        n_clusters=arguments.clusters,
        solvers=arguments.solver,
        starts=arguments.starts,
        max_steps=arguments.max_steps,
        target=arguments.target,
        key=arguments.seed,
    )
    result = with_progress("comparing", lambda report: race(progress=report))
    try:
        if arguments.plot:
            _draw(arguments.plot, result)
    finally:
        _print(result.to_frame().to_dict("records"), arguments.format)
    note(
        f"distance is in bits below the best known objective; {arguments.starts} starts, of which `arrived` "
        f"came within {result.target:g}. Times leave out tuning, and {result.compile_seconds.sum():.0f} s of "
        "compiling"
    )


def _print(records: Sequence[dict[str, Any]], form: str) -> None:
    """A solver with no learning rate, or a target that was not reached, leaves an empty cell."""
    names = [name for name in records[0] if form != "table" or name not in ("converged", "steps", "seconds")]

    def cell(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    write_records([{name: cell(record[name]) for name in names} for record in records], form, _FORMATS)


def _draw(path: Path, result: ibjax.Comparison) -> None:
    def column(point: int, ax: Any) -> None:
        """Cut the panel in two: steps above, and time below."""
        for against, place in zip(("steps", "seconds"), ax.get_subplotspec().subgridspec(2, 1), strict=True):
            plot.comparison(result, point, against=against, ax=ax.figure.add_subplot(place))
        ax.figure.set_figheight(8)
        ax.remove()

    draw(path, *(functools.partial(column, point) for point in range(len(result.lam))))
