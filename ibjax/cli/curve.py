"""Find the best trade-off between rate I(X;U|Z) and relevance I(Y;U|Z), in bits, at each value of lam."""

import argparse
from typing import Any

import jax
import numpy as np

import ibjax
from ibjax import plot
from ibjax.bottleneck.analysis.estimate import corrected
from ibjax.bottleneck.analysis.resampling import LEAST_SAMPLES, as_samples
from ibjax.bottleneck.model.chance import chance_doubt
from ibjax.cli import solving, values
from ibjax.cli.output import add_format_option, note, write_rows
from ibjax.cli.picture import add_plot_option, draw
from ibjax.cli.point import best_point
from ibjax.cli.source import add_source_options, read_source, to_problem
from ibjax.io.counts import Counts
from ibjax.io.labels import plural
from ibjax.io.saved import Saved, write_saved
from ibjax.runtime.progress import Report, progress_bar, with_progress

Columns = dict[str, np.ndarray]

_FIGURES = ("lam", "beta", "rate", "relevance", "risk", "objective", "gap")
_FIELDS = (*_FIGURES, "n_active", "limit_binds", "converged")
_FORMATS = {"beta": ".5g", "gap": ".0e", "proved_gap": ".1e"}
_NOTABLE_GAP = 1e-4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    solving.add_solving_options(parser)
    add = parser.add_argument_group("checking").add_argument
    add(
        "--holdout",
        nargs="?",
        const=0.2,
        type=values.number(0, 1, strict=True),
        metavar="SHARE",
        help="set this share of the samples aside (default: 0.2), and find the rate that predicts them best",
    )
    add(
        "--estimate",
        action=argparse.BooleanOptionalAction,
        help="correct for sampling, with a 95%% interval (default: where chance explains much)",
    )
    add("--certify", action="store_true", help="prove each point within 1e-6 bits of the optimum, if small")
    add("--budget", type=values.number(1, 1e18), metavar="OPS", help="work for each proof; 1e9 is about 1 s")
    output = parser.add_argument_group("output")
    add_format_option(output)
    add_plot_option(output, "the curve")
    output.add_argument("--save", type=values.output_file, metavar="FILE", help="keep the encoders, as .npz")


def run(arguments: argparse.Namespace) -> None:
    if arguments.budget and not arguments.certify:
        raise ValueError("--budget limits the work of --certify, so give both")
    if arguments.alpha < 1 and (arguments.certify or arguments.rate or arguments.relevance):
        raise ValueError("--certify, --rate and --relevance need --alpha 1")
    counts, aside = read_source(arguments), None
    solving.check_memory(counts.shape, arguments)
    if min(counts.shape[:2]) == 1:
        note(f"the {'input' if counts.shape[0] == 1 else 'target'} takes one value only, so relevance is 0")
    if arguments.holdout:
        counts, aside = counts.split(arguments.holdout, arguments.seed or 0)
    doubt = None if aside or not counts.are_samples else chance_doubt(*counts.cells(), counts.weights.sum())
    samples = _samples_to_estimate(counts, doubt, arguments)
    problem = to_problem(counts)
    solutions = solving.solve(problem, arguments)
    columns = {name: getattr(solutions, name) for name in _FIELDS}
    panels = [lambda ax: plot.curve(solutions, problem, ax=ax)]
    try:
        if aside is not None:
            n_labels = counts.cells()[0].sum()
            risk = ibjax.held_out_risk(solutions, problem, to_problem(aside), n_samples=n_labels).risk
            columns["held_out_risk"] = risk
            panels.append(lambda ax: plot.held_out(solutions, risk, ax=ax))
        if samples is not None:
            found = with_progress(
                "estimating", lambda report: _estimate(samples, solutions, arguments, report)
            )
            columns |= {"estimate": found.relevance, "low": found.low, "high": found.high}
            panels.append(lambda ax: plot.estimate(found, ax=ax))
        if arguments.save:
            write_saved(arguments.save, Saved(solutions, counts.row_mass(), columns.get("held_out_risk")))
        if arguments.plot:
            draw(arguments.plot, *panels)
        if arguments.certify:
            with progress_bar("proving") as report:
                proof = ibjax.certify(problem, solutions, budget=arguments.budget, progress=report)
            columns |= {"upper": proof.upper, "proved_gap": proof.upper - proof.lower, "proved": proof.proved}
    finally:
        # The numbers are printed even if a later step fails, and the files are kept even if a pipe closes.
        _print(columns, arguments.format)
    _note_outcome(columns, solutions.status, arguments)
    if aside is not None:
        _note_best_rate(columns, counts, aside)


def _print(columns: Columns, form: str) -> None:
    columns = {"point": np.arange(len(columns["lam"])), **columns}
    if form == "table":
        hidden = ("limit_binds", "upper", *(() if "held_out_risk" in columns else ("risk",)))
        renamed = {"n_active": "clusters"}
        columns = {renamed.get(name, name): column for name, column in columns.items() if name not in hidden}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    write_rows(list(columns), rows, form, _FORMATS)


def _samples_to_estimate(counts: Counts, doubt: str | None, arguments: argparse.Namespace) -> Any:
    if arguments.estimate and arguments.alpha < 1:
        raise ValueError("--estimate needs --alpha 1")
    is_possible = arguments.alpha == 1 and counts.weights.sum() >= LEAST_SAMPLES
    is_wanted = bool(doubt) and is_possible if arguments.estimate is None else arguments.estimate
    if doubt:
        meaning = "estimate is the relevance corrected for that, and low to high its 95% interval"
        note(f"{doubt}. {meaning + '; ' if is_wanted else ''}--holdout shows which rate predicts best")
    return as_samples(counts.samples()) if is_wanted else None


def _estimate(
    samples: ibjax.Samples, solutions: Any, arguments: argparse.Namespace, report: Report
) -> ibjax.Estimate:
    """At the rates of the points that were solved."""
    curve = solutions
    if not solving.is_whole_curve(arguments) or arguments.solver != "search":
        curve = jax.device_get(ibjax.sweep(samples._problem, n_clusters=arguments.clusters, progress=False))
    settings = 0.95, arguments.clusters, arguments.seed, report
    return corrected(samples, curve, np.asarray(solutions.rate), np.asarray(solutions.relevance), *settings)


def _note_outcome(columns: Columns, status: Any, arguments: argparse.Namespace) -> None:
    def points(flags: np.ndarray) -> str:
        return f"{flags.sum():,} of {plural(len(flags), 'point')}"

    too_few = status == ibjax.Status.TOO_FEW_CLUSTERS
    if (failed := ~columns["converged"] & ~too_few).any():
        note(f"{points(failed)} did not converge; raise --max-steps or --tol")
    if solving.is_whole_curve(arguments) and columns["lam"][-1] < 1:
        note(
            "the rest of the curve takes many more clusters; ask for its points with --lam, or set --clusters"
        )
    if (binds := columns["limit_binds"] | too_few).any():
        note(f"at {points(binds)}, more clusters would do better; raise --clusters")
    missed = np.isfinite(columns["gap"]) & (columns["gap"] > _NOTABLE_GAP) & ~binds
    if arguments.solver != "search" and missed.any():
        note(f"at {points(missed)}, the gap suggests a better optimum; try --solver search")
    if "proved" in columns and (unproved := ~columns["proved"]).any():
        note(
            f"{points(unproved)} got no proof, though proved_gap still bounds the distance to the optimum; "
            "where gap is small, a larger --budget may tighten it"
        )


def _note_best_rate(columns: Columns, fitted: Counts, aside: Counts) -> None:
    best = best_point(columns["held_out_risk"], columns["rate"])
    note(
        f"fitted to {fitted.weights.sum():,.0f} samples. The other {aside.weights.sum():,.0f} are predicted "
        f"best at point {best}: rate {columns['rate'][best]:.4f} bits, "
        f"{plural(int(columns['n_active'][best]), 'cluster')}, risk {columns['held_out_risk'][best]:.4f} bits"
    )
