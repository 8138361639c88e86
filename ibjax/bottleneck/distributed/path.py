"""`distributed_bottleneck`: checking the input, following β, and cross-validating the path."""

import math
import warnings
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ibjax.bottleneck.analysis.estimate import as_counts, folds
from ibjax.bottleneck.analysis.held_out import best_point
from ibjax.bottleneck.distributed.result import DistributedSolution, mean_over_clusters, smoothed_decoder
from ibjax.bottleneck.distributed.rows import CodedRows, column_of
from ibjax.bottleneck.distributed.search import FINE, MAX_CELLS, MAX_ENTRIES, ROUGH, Allocation, ColumnSearch
from ibjax.bottleneck.drivers.options import as_seed
from ibjax.bottleneck.model.counts import Counts, code_variable, count_samples, kind_of_weights
from ibjax.bottleneck.model.labels import aligned
from ibjax.bottleneck.model.samples import counts_of
from ibjax.bottleneck.model.tradeoff import as_tradeoff
from ibjax.labelled.coding import as_frame
from ibjax.numerics.checks import as_count, is_traced
from ibjax.numerics.frames import as_pandas
from ibjax.numerics.safe import LN2
from ibjax.numerics.status import Status
from ibjax.runtime.progress import Report, reporting

GRID = 2 ** (np.arange(21) / 2)
"""The values of β on a path. At the last, a bit of rate is spent for a thousandth of a bit of relevance."""
N_FOLDS, ENOUGH_HELD_OUT = 5, 20_000
"""Of the folds, only as many are used as hold out so many samples."""
NOTABLE_GAIN = 1e-3
"""A later point is best only if it keeps so many more bits."""
PATH_TOL, SAME_RATE = 1e-6, 1e-3
"""On a default path: the residual, far below the sampling error; and the least step in rate worth a point."""


def distributed_bottleneck(
    x: Any,
    y: Any,
    z: Any = None,
    sample_weight: Any = None,
    *,
    lam: Any = None,
    beta: Any = None,
    n_clusters: int | None = None,
    groups: Any = None,
    weight_kind: str | None = None,
    key: Any = None,
    progress: Report | bool | None = None,
) -> DistributedSolution:
    """An encoder for each column, to maximise λ·I(Y;U₁…Uₘ|Z) − (1−λ)·Σⱼ I(Xⱼ;Uⱼ|Z). Not traceable.

    Args:
        x: [n, columns], an array or a frame. Over 20 different numbers are measurements, and get bins, unless
            their dtype is `category`. A missing value is a level.
        y, z, sample_weight, groups, weight_kind: as in `Samples`.
        lam, beta: one trade-off, or a list. With neither, it follows a path and cross-validates it.
        n_clusters: the most clusters of each column.
        key, progress: as in `sweep`.

    >>> x = np.indices([2] * 4).reshape(4, -1).T
    >>> distributed_bottleneck(x, x[:, 0] ^ x[:, 2], beta=5).rates.round(3).tolist()
    [1.0, 0.0, 1.0, 0.0]
    """
    if is_traced(lam, beta, sample_weight):
        raise ValueError("distributed_bottleneck searches on the host: call it outside jit, vmap and grad")
    asked = None if lam is None and beta is None else as_tradeoff(lam, beta, np.dtype(float), 1)
    most = MAX_CELLS if n_clusters is None else as_count("n_clusters", n_clusters)
    rows, codes, counts = read_rows(x, y, z, sample_weight, groups, weight_kind, is_stepped=asked is None)
    search = ColumnSearch(rows, most, seed := int(as_seed(key)), is_penalised=asked is None)
    with reporting("searching the columns", progress) as report:
        if asked is None:
            found, held_out, best = _cross_validated(search, codes, counts, seed, report)
            asked = as_tradeoff(None, [*found], np.dtype(float), 1)
        else:
            found, held_out, best = _at(search, np.unique(asked.working_beta), report), None, None
    points, status = zip(*(found[own] for own in np.asarray(asked.working_beta)), strict=True)
    if Status.TOO_FEW_CLUSTERS in status:
        where = np.min(asked.beta[np.equal(status, Status.TOO_FEW_CLUSTERS)])
        limit = f"the decoder reached its limit of {search.most_cells:,} combinations of clusters"
        warnings.warn(f"{limit} at beta = {where:.4g}, where the search stops growing", stacklevel=2)
    rates, models = np.zeros((len(points), len(codes))), np.empty(len(points), object)
    for at, point in enumerate(points):
        rates[at, [*point.encoders]], models[at] = point.fit.rates, _model(point, rows, rows.outcomes > 0)
    relevance = np.array([max(point.fit.relevance, 0) * bool(point.encoders) for point in points])
    labels, tasks = counts.labels, tuple(range(counts.y.shape[1])) * (counts.y.shape[1] > 1)
    sides = None if z is None else code_variable("z", as_frame("z", z), np.inf).labels
    figures = asked.lam, asked.beta, rates.clip(0) / LN2, relevance / LN2, np.array(status), held_out
    path = DistributedSolution(*figures, labels.y or (), models, rows.columns, tasks, sides, best)
    return path[0] if best is None and np.ndim(beta if lam is None else lam) == 0 else path


def read_rows(
    x: Any, y: Any, z: Any, weights: Any, groups: Any, kind: str | None, is_stepped: bool
) -> tuple[CodedRows, Any, Counts]:
    given = {"x": x, "y": y, "z": z, "sample_weight": weights, "groups": groups}
    x, y, z, weights, groups = aligned(**{name: as_pandas(own) for name, own in given.items()})
    if not (frame := as_frame("x", x)).columns.is_unique:
        raise ValueError(f"x has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}")
    counts = count_samples(np.zeros(len(frame), int), y, z, weights, groups, weight_kind=kind)
    if not counts.n_labels:
        raise ValueError("every row with a label has a weight of zero")
    if (n_outcomes := math.prod(counts.shape[1:])) > MAX_ENTRIES // 16:
        raise ValueError(f"y and z take {n_outcomes:,} pairs of values; the limit is {MAX_ENTRIES // 16:,}")
    if weights is not None:
        raw = [own.factorize()[0] for _, own in frame.items()]
        counts = replace(
            counts, weight_kind=kind_of_weights(counts.weights, [*raw, counts.z, *counts.y.T], kind)
        )
    columns = [
        column_of(name, own, counts.weights, counts.n_samples, is_stepped) for name, own in frame.items()
    ]
    codes = np.array([own.codes(frame.iloc[:, at]) for at, own in enumerate(columns)], np.int16)
    return CodedRows(columns, codes, counts), codes, counts


def _model(point: Allocation, rows: CodedRows, possible: np.ndarray) -> tuple[dict, np.ndarray]:
    """The encoders, with q(u) for unseen levels; and the smoothed decoder."""
    shares = {at: own[:, rows.levels[at]] @ rows.mass for at, own in point.encoders.items()}
    encoders = {at: np.column_stack([own, shares[at]]) for at, own in point.encoders.items()}
    counts = point.fit.joint.reshape(*possible.shape, *map(len, shares.values())) * min(rows.n_labels, 1e12)
    return encoders, smoothed_decoder(counts, possible)


def _status(search: ColumnSearch, point: Allocation, tol: float) -> Status:
    ended = Status.SUCCESS if point.fit.residual <= tol else Status.MAX_STEPS
    return Status.TOO_FEW_CLUSTERS if search.is_full else ended


def _at(search: ColumnSearch, betas: np.ndarray, report: Report) -> dict:
    """Up the grid and through the asked points; then down, since a set of columns can enter late."""
    ladder, found = np.union1d(GRID[betas[-1] > GRID], betas), {}
    for done, beta in enumerate(ladder):
        point = search.advance(beta, FINE if beta in betas else ROUGH)
        found[beta] = point, _status(search, point, FINE.tol)
        report(done + 1, len(ladder) + 1)
    for beta, above in zip(betas[-2::-1], betas[::-1], strict=False):
        search.point = search.solved(found[above][0].encoders, beta, FINE.tol, FINE.steps)
        if search.point.fit.score(beta) > found[beta][0].fit.score(beta) + FINE.least_gain:
            found[beta] = (point := search.advance(beta, FINE)), _status(search, point, FINE.tol)
    return found


def _cross_validated(search: ColumnSearch, codes: Any, counts: Counts, seed: int, report: Report) -> tuple:
    """The points by their β, their held-out relevance, and the index of the best. Each fold searches anew."""
    counts, rows = as_counts(counts_of("x", counts, "; or give beta")), search.rows
    n_folds = math.ceil(N_FOLDS * min(ENOUGH_HELD_OUT / counts.n_samples, 1))
    parts = islice(folds(counts, N_FOLDS, np.random.default_rng(seed)), n_folds)
    pairs = [[CodedRows(rows.columns, codes, own) for own in pair] for pair in parts]
    if not pairs:
        raise ValueError("too few rows have a label to hold some out; give beta")
    searches = [ColumnSearch(rest, search.n_clusters, seed, is_penalised=True) for rest, _ in pairs]
    n_held_out, found, scores = sum(part.n_labels for _, part in pairs), {}, []
    weights = np.concatenate([part.mass * part.n_labels / n_held_out for _, part in pairs])
    if counts.groups is not None:
        group = counts.groups[np.concatenate([part.row for _, part in pairs])]

    def is_worse(score: np.ndarray, other: np.ndarray) -> bool:
        """By over a standard error of the difference, in which the rows of a group count as one."""
        spread = (other - score) - (gap := weights @ (other - score))
        variance = weights @ spread**2 / n_held_out
        if counts.groups is not None:
            variance = np.square(np.bincount(group, weights * spread)).sum()
        return bool(gap > math.sqrt(variance) + 1e-6)

    last_rate, n_worse = np.inf, 0
    for done, beta in enumerate(GRID):
        point = search.solved(search.advance(beta, ROUGH).encoders, beta, PATH_TOL, FINE.steps)
        losses = []
        for own, (rest, part) in zip(searches, pairs, strict=True):
            encoders, decoder = _model(own.advance(beta, ROUGH), rest, rows.outcomes > 0)
            logs = np.log(decoder.reshape(rows.outcomes.size, -1) + 1e-300)
            losses.append(mean_over_clusters(encoders, part.levels, logs, part.outcome))
        score, rate = np.concatenate(losses), point.fit.rates.sum()
        if abs(rate - last_rate) > SAME_RATE or search.is_full:
            found[beta], last_rate = (point, _status(search, point, PATH_TOL)), rate
            scores.append(score)
        n_worse = (n_worse + 1) * is_worse(score, top := max(scores, key=weights.dot))
        report(done + 1, len(GRID))
        if search.is_full or n_worse == 2:
            break
    gains = (np.array(scores) - scores[0]) @ weights / LN2
    best = best_point(-gains, np.arange(len(gains)), NOTABLE_GAIN) if is_worse(scores[0], top) else 0
    return found, gains, best
