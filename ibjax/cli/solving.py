"""The options that say where and how to solve, and solving."""

import argparse
import functools
import math
from typing import Any

import jax

import ibjax
from ibjax.bottleneck.drivers import grid, options
from ibjax.cli import values
from ibjax.io import limits
from ibjax.io.labels import plural
from ibjax.runtime.progress import Report, with_progress

_BYTES_A_ROW = 100


def add_solving_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("solving (by default at points that draw the whole curve)")
    where = functools.partial(group.add_mutually_exclusive_group().add_argument, nargs="+", action="extend")
    where("--lam", type=values.number(0, 1), metavar="L", help="weights of relevance, from 0 to 1")
    where("--beta", type=values.number(0), metavar="B", help="the same as lam / (1 - lam)")
    where("--rate", type=values.number(0), metavar="R", help="the best encoder of at most R bits")
    where("--relevance", type=values.number(0), metavar="R", help="the least rate that keeps R bits")
    add = group.add_argument
    add(
        "--alpha",
        type=values.number(0, 1),
        default=1.0,
        metavar="A",
        help="0 gives hard clusters (default: 1)",
    )
    add("--clusters", type=values.whole_number(1), metavar="N", help="the most clusters to use")
    add("--solver", choices=("search", "direct", "paper", "adam"), default="search", help="(default: search)")
    add(
        "--tol",
        type=values.number(0, 1, strict=True),
        metavar="BITS",
        help="the error aimed at (default: 1e-8)",
    )
    add("--max-steps", type=values.whole_number(1), metavar="N", help="the most steps at each point")
    add("--seed", type=values.whole_number(0), metavar="N", help="for random starts and --holdout")
    add(
        "--max-memory",
        type=values.number(0),
        default=16,
        metavar="GB",
        help="refuse work that would need more (default: 16)",
    )


def is_whole_curve(arguments: argparse.Namespace) -> bool:
    return not (arguments.lam or arguments.beta or arguments.rate or arguments.relevance)


def check_memory(shape: tuple[int, ...], arguments: argparse.Namespace) -> None:
    """Refuse, before the table is even built, work that would not fit."""
    clusters = arguments.clusters or min(shape[0], options.DEFAULT_CLUSTERS)
    goals = arguments.rate or arguments.relevance or ()
    points = len(arguments.lam or arguments.beta or goals or range(grid.N_POINTS))
    states = math.prod(shape[1:]) * (options.WORKING_COPIES + 2 * points)
    # Every solver but the search and the direct rule carries a whole encoder, and its derivatives.
    encoders = shape[0] * (10 if arguments.solver in ("paper", "adam") else 1) + 2 * shape[0] * len(goals)
    needed = 8 * clusters * (states + encoders) + _BYTES_A_ROW * shape[0]
    if needed > arguments.max_memory * 1e9:
        raise ValueError(
            f"a {' x '.join(f'{size:,}' for size in shape)} table with {plural(clusters, 'cluster')} at "
            f"{plural(points, 'point')} would need about {limits.memory(needed)} of memory; the limit is "
            f"{arguments.max_memory:g} GB. Lower --clusters, check that no column is an identifier, or raise "
            "--max-memory"
        )
    if arguments.save:
        limits.check_saved(points * clusters * (shape[0] + math.prod(shape[1:])))


def solve(problem: ibjax.Problem, arguments: argparse.Namespace) -> ibjax.Solution:
    """The sweep that was asked for, in NumPy arrays: there, taking a point or a field compiles nothing."""
    settings = {
        "n_clusters": arguments.clusters,
        "solver": _solver(arguments.solver),
        "key": arguments.seed,
        "tol": arguments.tol,
        "max_steps": arguments.max_steps,
    }

    def work(report: Report) -> ibjax.Solution:
        if arguments.rate:
            return ibjax.solve_at_rate(problem, arguments.rate, progress=report, **settings)
        if arguments.relevance:
            return ibjax.solve_at_relevance(problem, arguments.relevance, progress=report, **settings)
        where = {"lam": arguments.lam, "beta": arguments.beta, "alpha": arguments.alpha}
        return ibjax.sweep(problem, progress=report, **where, **settings)

    return jax.device_get(with_progress("solving", work))


def _solver(name: str) -> Any:
    if name == "adam":
        return ibjax.GradientDescent()
    return None if name == "search" else ibjax.BlahutArimoto(rule=name)
