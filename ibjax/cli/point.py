"""Choosing one point of a saved sweep, and naming what its clusters predict."""

from argparse import Namespace
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from ibjax.bottleneck.analysis import held_out
from ibjax.bottleneck.model.solution import Solution
from ibjax.cli.options import COUNT, INDEX, Option, number
from ibjax.cli.output import note
from ibjax.io.labels import plural
from ibjax.io.saved import read_saved

best_point = partial(held_out.best_point, tie=1e-7)
"""Figures this close, in bits, are equal to within a few times the solver's tolerance."""

POINT = {
    "which point (by default the best held out, or else the most relevant)": [
        Option("SAVED", "a file from `ibjax curve --save` or `ibjax.save`"),
        [
            Option("--point N", "its number in the table of `ibjax curve`", INDEX),
            Option("--lam L", "the point nearest to this lam", number(0, 1)),
            Option("--beta B", "the point nearest to this beta", number(0)),
            Option("--rate R", "the most relevant point of at most R bits", number(0)),
            Option("--clusters N", "the most relevant of at most N clusters", COUNT),
        ],
    ]
}


class SavedPoint(NamedTuple):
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


def load_point(arguments: Namespace) -> SavedPoint:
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


def _choose(sweep: Solution, held_out_risk: np.ndarray | None, arguments: Namespace) -> int:
    rate, relevance, point = np.asarray(sweep.rate), np.asarray(sweep.relevance), arguments.point
    if point is not None:
        if point >= len(sweep):
            raise ValueError(f"there is no point {point}; the file has points 0 to {len(sweep) - 1}")
        return point
    if arguments.lam is not None or arguments.beta is not None:
        wanted = arguments.lam if arguments.beta is None else 1 - 1 / (1 + arguments.beta)
        return int(np.argmin(np.nan_to_num(np.abs(sweep.lam - wanted), nan=np.inf)))
    for option, amounts in {"rate": rate, "clusters": np.asarray(sweep.n_active)}.items():
        if (most := getattr(arguments, option)) is not None:
            # A rate copied from the printed table is rounded to six decimals.
            if not (allowed := amounts <= most + 1e-6).any():
                raise ValueError(f"no point is within --{option} {most:g}; the least is {amounts.min():g}")
            return best_point(np.where(allowed, -relevance, np.inf), rate)
    if len(sweep) > 1:
        kind = "most relevant point" if held_out_risk is None else "point of least held-out risk"
        note(f"taking the {kind}; --point, --lam, --rate or --clusters chooses another")
    return best_point(-relevance if held_out_risk is None else held_out_risk, rate)
