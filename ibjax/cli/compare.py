"""Run fixed-point and gradient solvers from the same starts, and see how near the best each one comes."""

from argparse import Namespace
from functools import partial
from typing import Any

import ibjax
from ibjax import plot
from ibjax.bottleneck.model.problem import problem_of
from ibjax.cli import options, output, source
from ibjax.cli.options import COUNT, INDEX, SHARE, Option, number
from ibjax.comparison.race import NAMES
from ibjax.runtime.progress import with_progress

_FORMATS = {"lam": ".6g", "learning_rate": ".2g", "steps_to_target": ".0f", "seconds_to_target": ".2g"}
_FORMATS |= {"distance": ".1e", "least_distance": ".1e"}
_DRAWN_POINTS = 6
"""More would make a picture over a metre wide."""
_TARGET = "the distance from the best known objective that counts as arriving (default: 1e-4)"

OPTIONS = options.TABLE | {
    "the comparison": [
        [Option("--lam L...", "weights of relevance (default: 0.8 0.9 0.99)", number(0, 1)), options.BETA],
        options.CLUSTERS,
        Option("--solver ...", "(default: all)", NAMES),
        Option("--starts N", "random starts for each solver (default: 3)", COUNT, 3),
        Option("--max-steps N", "steps for each run (default: 1000)", COUNT, 1000),
        Option("--target BITS", _TARGET, SHARE, 1e-4),
        Option("--seed N", "for the starts", INDEX),
    ],
    "output": [options.FORMAT, options.plot("the distance against steps and against time")],
}


def run(arguments: Namespace) -> None:
    if arguments.plot and len(arguments.lam or arguments.beta or ()) > _DRAWN_POINTS:
        raise ValueError(f"--plot draws two panels for each value of lam, and at most {_DRAWN_POINTS} values")
    settings = {name: getattr(arguments, name) for name in ("lam", "beta", "starts", "max_steps", "target")}
    settings |= {"n_clusters": arguments.clusters, "solvers": arguments.solver, "key": arguments.seed}
    problem = problem_of(source.read(arguments))
    result = with_progress("comparing", lambda report: ibjax.compare(problem, progress=report, **settings))
    frame = result.to_frame().drop(columns=["converged", "steps", "seconds"] * (arguments.format == "table"))
    try:
        output.write_files(arguments, [partial(_draw, result, point) for point in range(len(result.lam))])
    finally:
        # A solver with no learning rate, or a target that was not reached, leaves an empty cell.
        rows = ([*map(output.finite, row)] for row in frame.itertuples(index=False))
        output.write_rows([*frame], rows, arguments.format, _FORMATS)
    output.note(
        f"distance is in bits below the best known objective; {arguments.starts} starts, of which `arrived` "
        f"came within {result.target:g}. Times leave out tuning, and {result.compile_seconds.sum():.0f} s of "
        "compiling"
    )


def _draw(result: ibjax.Comparison, point: int, ax: Any) -> None:
    """Cut the panel in two: steps above, and time below."""
    for against, place in zip(("steps", "seconds"), ax.get_subplotspec().subgridspec(2, 1), strict=True):
        plot.comparison(result, point, against=against, ax=ax.figure.add_subplot(place))
    ax.figure.set_figheight(8)
    ax.remove()
