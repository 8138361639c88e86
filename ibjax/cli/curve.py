"""Find the best trade-off between rate I(X;U|Z) and relevance I(Y;U|Z), in bits, at each value of lam."""

import argparse
import math
from argparse import Namespace
from functools import partial
from typing import Any

import jax
import numpy as np

import ibjax
from ibjax import plot
from ibjax.bottleneck.analysis import resampling
from ibjax.bottleneck.analysis.estimate import corrected
from ibjax.bottleneck.analysis.held_out import best_point
from ibjax.bottleneck.drivers.options import WORKING_COPIES
from ibjax.bottleneck.drivers.sweep import N_POINTS
from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.problem import problem_of
from ibjax.bottleneck.solvers.protocol import DEFAULT_CLUSTERS
from ibjax.cli import options, output, source
from ibjax.cli.options import INDEX, SHARE, Option, number
from ibjax.cli.output import note, note_points
from ibjax.io import limits
from ibjax.io.labels import plural
from ibjax.io.saved import Saved
from ibjax.runtime.progress import Report, progress_bar, with_progress

_FIGURES = ("lam", "beta", "rate", "relevance", "risk", "objective", "gap")
_NOTABLE_GAP = 1e-4
"""A local solver's gap under this many bits may be no more than its tolerance."""
_HOLDOUT = "set this share of the samples aside (default: 0.2), and find the rate that predicts them best"
_ESTIMATE = "correct for sampling, with a 95%% interval (default: where chance explains much)"

OPTIONS = options.TABLE | {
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
        Option("--estimate", _ESTIMATE, more={"action": argparse.BooleanOptionalAction}),
        Option("--certify", "prove each point within 1e-6 bits of the optimum, if small"),
        Option("--budget OPS", "work for each proof; 1e9 is about 1 s", number(1, 1e18)),
    ],
    "output": [options.FORMAT, options.plot("the curve"), options.SAVE],
}


def run(arguments: Namespace) -> None:
    if arguments.budget and not arguments.certify:
        raise ValueError("--budget limits the work of --certify, so give both")
    if arguments.alpha < 1 and any(map(vars(arguments).get, ("certify", "estimate", "rate", "relevance"))):
        raise ValueError("--certify, --estimate, --rate and --relevance need --alpha 1")
    counts, aside = source.read(arguments), None
    _check_memory(counts.shape, arguments)
    if min(counts.shape[:2]) == 1:
        note(f"the {'input' if counts.shape[0] == 1 else 'target'} takes one value only, so relevance is 0")
    if arguments.holdout:
        counts, aside = resampling.hold_out(counts, arguments.holdout, arguments.seed or 0)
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
            found = with_progress("estimating", partial(_estimate, counts, curve, arguments))
            columns |= {"estimate": found.relevance, "low": found.low, "high": found.high}
            panels.append(partial(plot.estimate, found))
        output.write_files(arguments, panels, Saved(curve, counts.row_mass(), columns.get("held_out_risk")))
        if arguments.certify:
            with progress_bar("proving") as report:
                proof = ibjax.certify(problem, curve, budget=arguments.budget, progress=report)
            columns |= {"upper": proof.upper, "proved_gap": proof.upper - proof.lower, "proved": proof.proved}
    finally:
        # The numbers are printed even if a later step fails, and the files are kept even if a pipe closes.
        if arguments.format == "table":
            hidden, renamed = ("limit_binds", "upper", "" if aside else "risk"), {"n_active": "clusters"}
            columns = {renamed.get(name, name): columns[name] for name in columns if name not in hidden}
        output.write_rows(*output.points(columns), arguments.format)
    _note_outcome(curve, columns.get("proved", True), arguments)
    if aside:
        best = best_point(risk, curve.rate)
        note(
            f"fitted to {counts.weights.sum():,.0f} samples. The other {aside.weights.sum():,.0f} are "
            f"predicted best at point {best}: rate {curve.rate[best]:.4f} bits, "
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
            f"{plural(points, 'point')} would need about {limits.memory(needed)} of memory; the limit is "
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
    is_possible = arguments.alpha == 1 and counts.weights.sum() >= resampling.LEAST_SAMPLES
    is_wanted = bool(warning) and is_possible if arguments.estimate is None else arguments.estimate
    if warning:
        meaning = "estimate is the relevance corrected for that, and low to high its 95% interval"
        note(f"{warning}. {meaning + '; ' if is_wanted else ''}--holdout shows which rate predicts best")
    return bool(is_wanted and resampling.as_counts(counts))


def _estimate(counts: Counts, solved: Any, arguments: Namespace, report: Report) -> ibjax.Estimate:
    """At the rates of the points that were solved."""
    curve, n_clusters = solved, arguments.clusters
    if _asked_points(arguments) or arguments.solver != "search":
        curve = jax.device_get(ibjax.sweep(problem_of(counts), n_clusters=n_clusters, progress=False))
    return corrected(counts, curve, solved, 0.95, n_clusters, arguments.seed, report)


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
