"""Find the best trade-off between rate I(X;U|Z) and relevance I(Y;U|Z), in bits, at each value of lam."""

import argparse
import functools
import math
from typing import Any

import jax
import numpy as np

import ibjax
from ibjax import plot
from ibjax.bottleneck import grid, options
from ibjax.cli import values
from ibjax.cli.output import add_format_option, note, write_rows
from ibjax.cli.picture import add_plot_option, draw
from ibjax.cli.progress import Report, with_progress
from ibjax.cli.source import add_source_options, read_source, to_problem
from ibjax.io import limits
from ibjax.io.counts import Counts
from ibjax.io.labels import plural
from ibjax.io.saved import Saved, write_saved

_FIELDS = (
    "lam",
    "beta",
    "rate",
    "relevance",
    "risk",
    "objective",
    "gap",
    "n_active",
    "limit_binds",
    "converged",
)
_FORMATS = {"beta": ".5g", "gap": ".0e", "proved_gap": ".1e"}
_NOTABLE_GAP = 1e-4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    solving = parser.add_argument_group("solving (by default at points that draw the whole curve)")
    where = functools.partial(solving.add_mutually_exclusive_group().add_argument, nargs="+", action="extend")
    where("--lam", type=values.number(0, 1), metavar="L", help="weights of relevance, from 0 to 1")
    where("--beta", type=values.number(0), metavar="B", help="the same as lam / (1 - lam)")
    add = solving.add_argument
    add("--clusters", type=values.whole_number(1), metavar="N", help="the most clusters to use")
    add("--solver", choices=("search", "direct", "paper", "adam"), default="search", help="(default: search)")
    add(
        "--tol",
        type=values.number(0, 1, strict=True),
        metavar="BITS",
        help="the error aimed at (default: 1e-8)",
    )
    add("--max-steps", type=values.whole_number(1), metavar="N", help="the most steps at each point")
    add("--seed", type=values.whole_number(0), metavar="N", help="for random starts")
    add(
        "--max-memory",
        type=values.number(0),
        default=16,
        metavar="GB",
        help="refuse work that would need more (default: 16)",
    )
    output = parser.add_argument_group("output")
    add_format_option(output)
    add_plot_option(output, "the curve")
    output.add_argument("--save", type=values.output_file, metavar="FILE", help="keep the encoders, as .npz")


def run(arguments: argparse.Namespace) -> None:
    values.check_distinct_files(FILE=arguments.file, **{"--plot": arguments.plot, "--save": arguments.save})
    counts = read_source(arguments)
    _check_memory(counts.shape, arguments)
    _note_few_samples(counts)
    problem = to_problem(counts)
    # On the host, taking a point or a field of the result compiles nothing.
    solutions = jax.device_get(with_progress("solving", functools.partial(_solve, problem, arguments)))
    columns = {name: getattr(solutions, name) for name in _FIELDS}
    try:
        if arguments.save:
            row_mass = np.bincount(counts.x, counts.weights, counts.shape[0]) / counts.weights.sum()
            write_saved(arguments.save, Saved(solutions, row_mass))
        if arguments.plot:
            draw(arguments.plot, lambda ax: plot.curve(solutions, problem, ax=ax))
    finally:
        # The numbers are printed even if a file cannot be written, and the files kept even if a pipe closes.
        _print(columns, arguments.format)
    _note_outcome(columns, arguments)


def _check_memory(shape: tuple[int, ...], arguments: argparse.Namespace) -> None:
    clusters = arguments.clusters or min(shape[0], options.DEFAULT_CLUSTERS)
    points = len(arguments.lam or arguments.beta or range(grid.N_POINTS))
    states = math.prod(shape[1:]) * (options.WORKING_COPIES + 2 * points)
    # Every solver but the search and the direct rule carries a whole encoder, and its derivatives.
    encoders = shape[0] * (10 if arguments.solver in ("paper", "adam") else 1)
    needed = 8 * clusters * (states + encoders)
    if needed > arguments.max_memory * 1e9:
        raise ValueError(
            f"a {' x '.join(f'{size:,}' for size in shape)} table with {plural(clusters, 'cluster')} at "
            f"{plural(points, 'point')} would need about {limits.memory(needed)} of memory; the limit is "
            f"{arguments.max_memory:g} GB. Lower --clusters, check that no column is an identifier, or raise "
            "--max-memory"
        )
    if arguments.save:
        limits.check_saved(points * clusters * (shape[0] + math.prod(shape[1:])))


def _note_few_samples(counts: Counts) -> None:
    if counts.are_samples:
        information, bias = counts.information_and_bias()
        if bias > max(0.1 * information, 0.005):
            note(
                f"too few samples for this table: with {counts.weights.sum():,.0f}, chance alone can give "
                f"about {min(bias, information):.2g} of its {information:.2g} bits of relevance. "
                "--holdout shows which rate predicts new samples best"
            )


@functools.cache
def _solver(name: str) -> Any:
    """One object for each name, since each new optimiser compiles again."""
    if name == "adam":
        import optax

        return ibjax.GradientDescent(optax.adam(0.1))
    return ibjax.ClusterSearch() if name == "search" else ibjax.BlahutArimoto(rule=name)


def _solve(problem: ibjax.Problem, arguments: argparse.Namespace, report: Report) -> ibjax.Solution:
    settings = {
        "n_clusters": arguments.clusters,
        "solver": _solver(arguments.solver),
        "key": arguments.seed,
        "tol": arguments.tol,
        "max_steps": arguments.max_steps,
    }
    return ibjax.sweep(problem, arguments.lam, beta=arguments.beta, progress=report, **settings)


def _print(columns: dict[str, np.ndarray], form: str) -> None:
    columns = {"point": np.arange(len(columns["lam"])), **columns}
    if form == "table":
        renamed = {"n_active": "clusters"}
        columns = {renamed.get(name, name): column for name, column in columns.items()}
        del columns["risk"], columns["limit_binds"]
    write_rows(
        list(columns), zip(*(column.tolist() for column in columns.values()), strict=True), form, _FORMATS
    )


def _note_outcome(columns: dict[str, np.ndarray], arguments: argparse.Namespace) -> None:
    def points(flags: np.ndarray) -> str:
        return f"{flags.sum():,} of {plural(len(flags), 'point')}"

    if (failed := ~columns["converged"]).any():
        note(f"{points(failed)} did not converge; raise --max-steps or --tol")
    if (binds := columns["limit_binds"]).any():
        note(f"at {points(binds)}, more clusters would do better; raise --clusters")
    if arguments.solver != "search" and (missed := (columns["gap"] > _NOTABLE_GAP) & ~binds).any():
        note(f"at {points(missed)}, the gap suggests a better optimum; try --solver search")
