"""The commands for a table's bottleneck: `curve`, `inspect`, `quantize` and `compare`."""

import math
from argparse import BooleanOptionalAction, Namespace
from functools import partial
from typing import Any

import jax
import numpy as np

import ibjax
from ibjax import plot
from ibjax.bottleneck.analysis.estimate import LEAST_SAMPLES, as_counts, corrected, hold_out
from ibjax.bottleneck.analysis.held_out import best_point
from ibjax.bottleneck.drivers.options import WORKING_COPIES
from ibjax.bottleneck.drivers.sweep import N_POINTS
from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.problem import problem_of
from ibjax.bottleneck.solvers.protocol import DEFAULT_CLUSTERS
from ibjax.cli import options, output, source
from ibjax.cli.options import COUNT, INDEX, SHARE, Option, number
from ibjax.cli.output import note, note_points
from ibjax.comparison.race import NAMES
from ibjax.io import limits
from ibjax.io.saved import Saved
from ibjax.labelled.text import plural, printable
from ibjax.runtime.progress import Report, progress_bar, with_progress

_FIGURES = ("lam", "beta", "rate", "relevance", "risk", "objective", "gap")
_NOTABLE_GAP = 1e-4
"""A local solver's gap under this many bits may be no more than its tolerance."""
_SHOWN = 40, 12, 8
"""The most values of x, y and z in a printed table, which should fit a screen."""
_FORMATS = {"lam": ".6g", "learning_rate": ".2g", "steps_to_target": ".0f", "seconds_to_target": ".2g"}
_FORMATS |= {"distance": ".1e", "steps": ".0f", "seconds": ".2g"}
_TARGET = "the distance from the best known objective that counts as arriving (default: 1e-4)"
_HOLDOUT = "set this share of the samples aside (default: 0.2), and find the rate that predicts them best"
_ESTIMATE = "correct for sampling, with a 95%% interval (default: where chance explains much)"

CURVE = INSPECT = options.TABLE | {
    "solving (by default at points that draw the whole curve)": [
        [
            Option("--lam L...", "weights of relevance, from 0 to 1", number(0, 1)),
            options.BETA,
            Option("--rate R...", "the best encoder of at most R bits", number(0)),
            Option("--relevance R...", "the least rate that keeps R bits", number(0)),
        ],
        Option("--alpha A", "0 gives hard clusters (default: 1)", number(0, 1), 1.0),
        options.CLUSTERS,
        Option("--solver", "(default: search)", ("search", "direct", "paper", "adam"), "search"),
        *options.limits("the error aimed at (default: 1e-8)"),
        Option("--seed N", "for random starts and --holdout", INDEX),
        Option("--max-memory GB", "refuse work that would need more (default: 16)", number(0), 16),
    ],
    "checking": [
        Option("--holdout SHARE", _HOLDOUT, SHARE, more={"nargs": "?", "const": 0.2}),
        Option("--estimate", _ESTIMATE, more={"action": BooleanOptionalAction}),
        Option("--certify", "prove each point within 1e-6 bits of the optimum, if small"),
        Option("--budget OPS", "work for each proof; 1e9 is about 1 s", number(1, 1e18)),
    ],
    "output": [options.FORMAT, options.plot("the curve"), options.SAVE],
}


def run_curve(arguments: Namespace) -> None:
    """Find the best trade-off between rate I(X;U|Z) and relevance I(Y;U|Z), in bits, at each value of lam."""
    if arguments.budget and not arguments.certify:
        raise ValueError("--budget limits the work of --certify, so give both")
    if arguments.alpha < 1 and any(map(vars(arguments).get, ("certify", "estimate", "rate", "relevance"))):
        raise ValueError("--certify, --estimate, --rate and --relevance need --alpha 1")
    counts, aside, risk = source.read(arguments), None, None
    if len(arguments.x or ()) > 1 and np.mean(np.bincount(counts.x, counts.sizes) == 1) > 0.5:
        note("most combinations of these columns are seen once; `ibjax columns` finds which of them matter")
    _check_memory(counts.shape, arguments)
    if min(counts.shape[:2]) == 1:
        note(f"the {'input' if counts.shape[0] == 1 else 'target'} takes one value only, so relevance is 0")
    if arguments.holdout:
        counts, aside = hold_out(counts, arguments.holdout, arguments.seed or 0)
    estimates, problem = _estimates(counts, arguments), problem_of(counts)
    # In NumPy arrays, taking a point or a field compiles nothing.
    curve = jax.device_get(with_progress("solving", partial(_solve, problem, arguments)))
    columns = {name: getattr(curve, name) for name in (*_FIGURES, "n_active", "limit_binds", "converged")}
    panels = [partial(plot.curve, curve, problem)]
    try:
        if aside:
            risk = ibjax.held_out_risk(curve, problem, problem_of(aside), n_samples=counts.n_labels).risk
            columns["held_out_risk"] = risk
            panels.append(partial(plot.held_out, curve, risk))
        if estimates:
            correct = partial(corrected, counts, curve, 0.95, arguments.clusters, arguments.seed)
            found = with_progress("estimating", correct)
            columns |= {"estimate": found.relevance, "low": found.low, "high": found.high}
            panels.append(partial(plot.estimate, found))
        output.write_files(arguments, *panels, saved=Saved(curve, risk))
        if arguments.certify:
            with progress_bar("proving") as report:
                proof = ibjax.certify(problem, curve, budget=arguments.budget, progress=report)
            columns |= {"upper": proof.upper, "proved_gap": proof.upper - proof.lower, "proved": proof.proved}
    finally:
        # The numbers are printed even if a later step fails, and the files are kept even if a pipe closes.
        if arguments.format == "table":
            hidden, renamed = ("limit_binds", "upper", "" if aside else "risk"), {"n_active": "clusters"}
            columns = {renamed.get(name, name): columns[name] for name in columns if name not in hidden}
        output.write_points(columns, arguments.format)
    _note_outcome(curve, columns.get("proved", True), arguments)
    if aside and risk is not None:
        best = best_point(risk, curve.rate)
        note(
            f"fitted to {counts.sizes.sum():,} samples. The other {aside.sizes.sum():,} are predicted best "
            f"at point {best}: rate {curve.rate[best]:.4f} bits, "
            f"{plural(int(curve.n_active[best]), 'cluster')}, risk {risk[best]:.4f} bits"
        )


def _asked_points(arguments: Namespace) -> list[float] | None:
    return arguments.lam or arguments.beta or arguments.rate or arguments.relevance


def _check_memory(shape: tuple[int, ...], arguments: Namespace) -> None:
    """Refuse, before the table is even built, work that would not fit."""
    clusters = arguments.clusters or min(shape[0], DEFAULT_CLUSTERS)
    goals = arguments.rate or arguments.relevance or ()
    points = len(_asked_points(arguments) or range(N_POINTS))
    states = math.prod(shape[1:]) * (WORKING_COPIES + 2 * points)
    # Every solver but the search and the direct rule carries a whole encoder, and its derivatives.
    encoders = shape[0] * (10 if arguments.solver in ("paper", "adam") else 1) + 2 * shape[0] * len(goals)
    # A row of the table and its label take about 100 bytes.
    needed = 8 * clusters * (states + encoders) + 100 * shape[0]
    if needed > arguments.max_memory * 1e9:
        raise ValueError(
            f"a {' x '.join(f'{size:,}' for size in shape)} table with {plural(clusters, 'cluster')} at "
            f"{plural(points, 'point')} would need about {needed / 1e9:,.2f} GB of memory; the limit is "
            f"{arguments.max_memory:g} GB. Lower --clusters, check that no column is an identifier, or raise "
            "--max-memory"
        )
    if arguments.save:
        limits.check_saved(points * clusters * (shape[0] + math.prod(shape[1:])))


def _solve(problem: ibjax.Problem, arguments: Namespace, report: Report) -> ibjax.Solution:
    settings = {"n_clusters": arguments.clusters, "key": arguments.seed, "progress": report}
    settings |= {"tol": arguments.tol, "max_steps": arguments.max_steps}
    if (name := arguments.solver) != "search":
        settings["solver"] = ibjax.GradientDescent() if name == "adam" else ibjax.BlahutArimoto(rule=name)
    if arguments.rate:
        return ibjax.solve_at_rate(problem, arguments.rate, **settings)
    if arguments.relevance:
        return ibjax.solve_at_relevance(problem, arguments.relevance, **settings)
    return ibjax.sweep(problem, arguments.lam, beta=arguments.beta, alpha=arguments.alpha, **settings)


def _estimates(counts: Counts, arguments: Namespace) -> bool:
    """Whether to correct for sampling. It warns of it, and refuses what cannot be resampled."""
    warning = None if arguments.holdout else counts.sampling_warning
    is_possible = arguments.alpha == 1 and counts.weight_kind != "ambiguous"
    is_possible = is_possible and counts.n_samples >= LEAST_SAMPLES
    is_wanted = bool(warning) and is_possible if arguments.estimate is None else arguments.estimate
    if warning:
        meaning = "estimate is the relevance corrected for that, and low to high its 95% interval"
        note(f"{warning}. {meaning + '; ' if is_wanted else ''}--holdout shows which rate predicts best")
    return bool(is_wanted and as_counts(counts))


def _note_outcome(curve: Any, proved: Any, arguments: Namespace) -> None:
    too_few = curve.status == ibjax.Status.TOO_FEW_CLUSTERS
    binds = curve.limit_binds | too_few
    note_points("{} did not converge; raise --max-steps or --tol", ~curve.converged & ~too_few)
    if not _asked_points(arguments) and curve.lam[-1] < 1:
        note("the rest of the curve takes many more clusters; ask for it with --lam, or set --clusters")
    note_points("at {}, more clusters would do better; raise --clusters", binds)
    if arguments.solver != "search":
        missed = np.isfinite(curve.gap) & (curve.gap > _NOTABLE_GAP) & ~binds
        note_points("at {}, the gap suggests a better optimum; try --solver search", missed)
    note_points(
        "{} got no proof, though proved_gap still bounds the distance to the optimum; where gap is small, a "
        "larger --budget may tighten it",
        ~np.asarray(proved),
    )


def run_inspect(arguments: Namespace) -> None:
    """Print a table as it was read, with its labels, its totals and what was left out. It solves nothing.

    It takes the options of `curve`. CSV and JSON list every cell that is not zero.
    """
    is_table = arguments.format == "table"
    counts = source.read(arguments, prints=is_table)
    row, _, places = counts.entries()
    weights = counts.weights[row].astype(float)
    labels = [source.label_texts(counts, name) for name in "xyz"[: len(counts.shape)]]
    if not is_table:
        cells, cell_of = np.unique(np.column_stack(places[: len(labels)]), axis=0, return_inverse=True)
        sums = zip(cells.tolist(), np.bincount(cell_of.ravel(), weights).tolist(), strict=True)
        rows = ([*map(list.__getitem__, labels, cell), total] for cell, total in sums if total)
        output.write_rows([*"xyz"[: len(labels)], "weight"], rows, arguments.format)
        return
    x, y = (
        texts if len(texts) <= most else [*texts[: most - 1], f"({len(texts) - most + 1:,} more)"]
        for texts, most in zip(labels[:2], _SHOWN, strict=False)
    )
    cells = np.minimum(places[:2], [[len(x) - 1], [len(y) - 1]])
    for side, name in enumerate(labels[2][: _SHOWN[2]] if len(labels) > 2 else [None]):
        table = np.zeros((len(x) + 1, len(y) + 1))
        np.add.at(table, tuple(cells), weights * (places[2] == side))
        table[-1] = table.sum(0)
        table[:, -1] = table.sum(1)
        print("" if name is None else f"\nz = {printable(name)}")
        lines = ([label, *row] for label, row in zip([*x, "(total)"], table.tolist(), strict=True))
        output.write_rows(["", *y, "(total)"], lines, "table", dict.fromkeys([*y, "(total)"], ".10g"))
    if len(labels) > 2 and len(labels[2]) > _SHOWN[2]:
        print(f"\nand {plural(len(labels[2]) - _SHOWN[2], 'more value')} of z")
    print(f"\nI(X;Y{'|Z' * (len(labels) > 2)}) = {max(counts.information_and_bias()[0], 0):.6f} bits")


QUANTIZE = options.TABLE | {
    "solving": [
        options.CLUSTERS._replace(more={"required": True}),
        Option("--contiguous", "each cluster is a run of inputs, in their order"),
        Option("--symmetric", "mirrored inputs get mirrored clusters"),
        Option("--seed N", "for the noise of the annealing", INDEX),
        *options.limits("the least gain that is worth more moves (default: 1e-10)"),
    ],
    "output": [
        Option("--members", "list the cluster of each input instead"),
        options.FORMAT,
        options.plot("the encoder"),
        options.SAVE,
    ],
}


def run_quantize(arguments: Namespace) -> None:
    """Put each value of X in one of N clusters, so as to keep the most relevance I(Y;U|Z), in bits."""
    counts = source.read(arguments)
    n_clusters = min(arguments.clusters, counts.shape[0])
    cells = n_clusters * (counts.shape[0] + math.prod(counts.shape[1:]))
    if arguments.save:
        limits.check_saved(cells)
    if arguments.members or arguments.plot:
        limits.check_cells(cells, "the encoder")
    settings = {"contiguous": arguments.contiguous, "symmetric": arguments.symmetric, "key": arguments.seed}
    found = source.solved(ibjax.quantize, arguments, problem_of(counts), n_clusters, **settings)
    names = ["clusters", "rate", "relevance", "risk", "lost", "converged"]
    figures = found.n_active, found.rate, found.relevance, found.risk, found.gap, found.converged
    rows: Any = [[figure.item() for figure in figures]]
    if arguments.members:
        inputs = source.label_texts(counts, "x")
        names, rows = ["x", "cluster"], zip(inputs, found.encoder.argmax(1).tolist(), strict=True)
    try:
        output.write_files(arguments, partial(plot.encoder, found), saved=Saved(found))
    finally:
        output.write_rows(names, rows, arguments.format)


COMPARE = options.TABLE | {
    "the comparison": [
        [Option("--lam L...", "weights of relevance (default: 0.8 0.9 0.99)", number(0, 1)), options.BETA],
        options.CLUSTERS,
        Option("--solver ...", "(default: all)", NAMES),
        Option("--starts N", "random starts for each solver (default: 3)", COUNT, 3),
        Option("--max-steps N", "steps for each run (default: 1000)", COUNT, 1000),
        Option("--target BITS", _TARGET, SHARE, 1e-4),
        Option("--seed N", "for the starts", INDEX),
        Option("--compiled", "compile the fixed-point solvers too, even for a small table"),
    ],
    "output": [options.FORMAT, options.plot("the distance against steps and against time")],
}


def run_compare(arguments: Namespace) -> None:
    """Run fixed-point and gradient solvers from the same starts, and see how near the best each one comes."""
    settings = {name: getattr(arguments, name) for name in ("lam", "beta", "starts", "max_steps", "target")}
    settings |= {"n_clusters": arguments.clusters, "solvers": arguments.solver, "key": arguments.seed}
    settings["compiled"] = arguments.compiled or None
    problem = problem_of(source.read(arguments))
    result = with_progress("comparing", lambda report: ibjax.compare(problem, progress=report, **settings))
    frame = result.to_frame().drop(columns=["converged", "least_distance"] * (arguments.format == "table"))
    try:
        output.write_files(arguments, *(partial(_draw, result, point) for point in range(len(result.lam))))
    finally:
        # A solver with no learning rate, or a target that was not reached, leaves an empty cell.
        rows = ([*map(output.finite, row)] for row in frame.itertuples(index=False))
        output.write_rows([*frame], rows, arguments.format, _FORMATS)
    note(
        f"distance is in bits below the best known objective; {arguments.starts} starts, of which `arrived` "
        f"came within {result.target:g}. Times leave out tuning, and {result.compile_seconds.sum():.0f} s of "
        "compiling"
        + ". A small table's fixed-point solvers run in NumPy; --compiled speeds their steps"
        * (not arguments.compiled)
    )


def _draw(result: ibjax.Comparison, point: int, ax: Any) -> None:
    """Cut the panel in two: steps above, and time below."""
    for against, place in zip(("steps", "seconds"), ax.get_subplotspec().subgridspec(2, 1), strict=True):
        plot.comparison(result, point, against=against, ax=ax.figure.add_subplot(place))
    ax.figure.set_figheight(8)
    ax.remove()
