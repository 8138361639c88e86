"""Choosing one point of a saved sweep, and naming what its clusters predict."""

import argparse
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ibjax.bottleneck.model.solution import Solution
from ibjax.cli import values
from ibjax.cli.output import note
from ibjax.io.labels import plural
from ibjax.io.saved import read_saved

_TIE = 1e-7


@dataclass(frozen=True)
class SavedPoint:
    """One solution in NumPy arrays, with a label for every index. `decoder` is [U, Z, Y]."""

    solution: Solution
    decoder: np.ndarray
    row_mass: np.ndarray | None
    x: tuple[Hashable, ...]
    y: tuple[Hashable, ...]
    tasks: tuple[Hashable, ...]
    """The names of several tasks, or () for one. Z is task by side, with the task varying slowest."""
    sides: tuple[Hashable, ...]
    """The labels of the side information, or () for none."""


def add_point_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("saved", metavar="SAVED", help="a file from `ibjax curve --save` or `ibjax.save`")
    group = parser.add_argument_group("which point (by default the best held out, or else the most relevant)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--point", type=values.whole_number(0), metavar="N", help="its number in the table of `ibjax curve`")
    add("--lam", type=values.number(0, 1), metavar="L", help="the point nearest to this lam")
    add("--beta", type=values.number(0), metavar="B", help="the point nearest to this beta")
    add("--rate", type=values.number(0), metavar="R", help="the most relevant point of at most R bits")
    add(
        "--clusters", type=values.whole_number(1), metavar="N", help="the most relevant of at most N clusters"
    )


def best_point(loss: np.ndarray, rate: np.ndarray) -> int:
    """The point of least loss; of those that tie, the one of least rate."""
    loss = np.where(np.isnan(loss), np.inf, loss)
    return int(np.argmin(np.where(loss <= loss.min() + _TIE, np.nan_to_num(rate, nan=np.inf), np.inf)))


def load_point(arguments: argparse.Namespace) -> SavedPoint:
    saved = read_saved(arguments.saved)
    sweep = saved.solution if saved.solution.lam.ndim else saved.solution[None]
    if sweep.lam.ndim > 1 or not len(sweep):
        raise ValueError(f"{arguments.saved} holds solutions of shape {sweep.lam.shape}, not one sweep")
    index = _choose(sweep, saved.held_out_risk, arguments)
    solution, labels = sweep[index], sweep.labels
    if not np.isfinite(solution.encoder).all():
        raise ValueError(f"point {index} has no encoder, since its solve failed")
    note(
        f"using point {index} of {len(sweep)}: lam {solution.lam:.6g}, rate {solution.rate:.4f} bits, "
        f"relevance {solution.relevance:.4f} bits, {plural(int(solution.n_active), 'cluster')}"
        + ("" if solution.converged else "; it did not converge")
    )
    decoder = np.asarray(solution.decoder)
    has_side, decoder = decoder.ndim == 3, decoder.reshape(len(decoder), -1, decoder.shape[-1])
    sides = labels.z or tuple(range(decoder.shape[1]) if has_side else ())
    tasks = labels.y_names if len(labels.y_names) > 1 and len(sides) % len(labels.y_names) == 0 else ()
    if tasks:
        first = sides[: len(sides) // len(tasks)]
        sides = tuple(pair[1] for pair in first if isinstance(pair, tuple))
    x, y = labels.x or range(len(solution.encoder)), labels.y or range(decoder.shape[-1])
    return SavedPoint(solution, decoder, saved.row_mass, tuple(x), tuple(y), tasks, sides)


def _choose(sweep: Solution, held_out_risk: np.ndarray | None, arguments: argparse.Namespace) -> int:
    lam, rate, relevance = (np.asarray(field) for field in (sweep.lam, sweep.rate, sweep.relevance))
    if arguments.point is not None:
        if arguments.point >= len(sweep):
            raise ValueError(
                f"there is no point {arguments.point}; the file has points 0 to {len(sweep) - 1}"
            )
        return arguments.point
    if arguments.lam is not None or arguments.beta is not None:
        wanted = arguments.lam if arguments.beta is None else 1 - 1 / (1 + arguments.beta)
        return int(np.argmin(np.nan_to_num(np.abs(lam - wanted), nan=np.inf)))
    for option, most, amounts in (
        ("rate", arguments.rate, rate),
        ("clusters", arguments.clusters, sweep.n_active),
    ):
        if most is not None:
            # A rate copied from the printed table is rounded to six decimals.
            allowed = amounts <= most + 1e-6
            if not allowed.any():
                raise ValueError(
                    f"no saved point is within --{option} {most:g}; the least is {amounts.min():g}"
                )
            return best_point(np.where(allowed, -relevance, np.inf), rate)
    if len(sweep) > 1:
        kind = "most relevant point" if held_out_risk is None else "point of least held-out risk"
        note(f"taking the {kind}; --point, --lam, --rate or --clusters chooses another")
    return best_point(-relevance if held_out_risk is None else held_out_risk, rate)


def as_text(label: Hashable) -> str:
    """A label in one cell of output."""
    return " / ".join(map(as_text, label)) if isinstance(label, tuple) else str(label)
