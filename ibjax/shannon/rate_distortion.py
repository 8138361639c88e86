"""Rate-distortion: Shannon's problem, noisy source coding, and side information at the decoder."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.model.labels import matched
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.samples import Samples
from ibjax.fixed_point.update import Limits, as_limits
from ibjax.numerics import xp
from ibjax.numerics.checks import as_masses, float_dtype, is_traced, namespace, require
from ibjax.numerics.devices import keeps_device
from ibjax.numerics.frames import as_pandas, is_pandas
from ibjax.numerics.safe import LN2, entropy, epsilon, normalise, with_value
from ibjax.numerics.status import Status, status_of
from ibjax.runtime import engine
from ibjax.shannon.coding import CodingRule, Losses, all_maps
from ibjax.shannon.path import default_max_steps, optimum, work_of
from ibjax.shannon.results import (
    MAX_CELLS,
    ShannonResult,
    as_costs,
    as_targets,
    is_blurred,
    over_targets,
    reported,
    working_dtype,
)
from ibjax.shannon.tilting import AT_COST, AT_RATE, AT_SLOPE, CostGoal, excess_over_least, slope_in_bits
from ibjax.tables import kernel
from ibjax.tables.build import is_sparse, share_of_total
from ibjax.tables.dense import DenseTable

MAX_MAPS = 2**16
N_POINTS = 25
_KINDS = {"slope": AT_SLOPE, "distortion": AT_COST, "rate": AT_RATE}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class RateDistortion(ShannonResult):
    """A point of a rate-distortion curve. In a sweep every field but `decoder` has a leading axis."""

    rate: Array
    """I(X;U|Z) of `encoder`, in bits."""
    distortion: Array
    """The expected loss of `encoder`."""
    slope: Array
    """Minus the derivative of rate in distortion, in bits for each unit of loss."""
    gap: Array
    """No encoder with this distortion has a rate lower by more than this many bits."""
    converged: Array
    status: Array
    steps: Array
    encoder: Array
    """P(u|x), [X, U]. Without side information u is the reproduction; with it, a row of `decoder`."""
    _shape: tuple[int, int] = field(metadata={"static": True})

    @property
    def decoder(self) -> np.ndarray:
        """[U, Z]: the reproduction, as a column of the loss, that each u stands for at each z."""
        return all_maps(*self._shape)


@keeps_device
def rate_distortion(
    p: Any,
    loss: Any,
    slope: Any = None,
    *,
    distortion: Any = None,
    rate: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    compiled: bool | None = None,
) -> RateDistortion:
    """The best trade-off of rate I(X;U|Z) and expected loss. Works under `jit`, `vmap` and `grad`.

    Give one of `slope`, `distortion` and `rate`, as a number or as a list to sweep over. With none, it
    sweeps 25 distortions from the least to that of the lowest rate.

    Args:
        p: the source. [X] is Shannon's problem, where Y is X; [X, Y] is a Y that is seen only through X;
            [X, Y, Z] gives Z to the decoder. Counts, probabilities or a `Problem`.
        loss: [Y, reproductions]. Entries may be negative, and +inf forbids a pair.
        slope: minimise rate + slope·distortion. From 0 to infinity, in bits for each unit of loss.
        distortion: find the least rate with at most this distortion.
        rate: find the least distortion with at most this rate, in bits.
        tol: the gap to reach, in bits; 1e-8, or 1e-4 where the arithmetic is float32, as under `jit`.
        max_steps: the most passes over the table, at each point.
        compiled: as in `solve`.

    >>> found = rate_distortion([0.5, 0.5], [[0, 1], [1, 0]], distortion=0.11)
    >>> round(float(found.rate), 4), round(float(found.slope), 4)
    (0.5001, 3.0163)
    """
    asked = {"slope": slope, "distortion": distortion, "rate": rate}
    given = [name for name, value in asked.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"give only one of slope, distortion and rate, not {' and '.join(given)}")
    p = as_pandas(p)
    p = as_problem(p) if isinstance(p, Samples) or (is_pandas(p) and p.ndim == 2) else p
    targets = p.labels.y if isinstance(p, Problem) else p.index if is_pandas(p) else None
    loss = matched("loss", loss, targets, "p")
    source, loss, dtype = _as_source(p, as_costs("loss", loss, 2), asked, tol, max_steps)
    shape = (loss.shape[1], source.shape[2] if len(source.shape) == 3 else 1)
    limits = as_limits(tol, max_steps, default_max_steps(shape[0] ** shape[1] * shape[1]), loss.dtype)
    name = given[0] if given else "distortion"
    value = as_targets(name, asked[name], loss.dtype, signed=name == "distortion") if given else None
    n_maps = shape[0] ** shape[1]
    work = work_of(max(source.shape[0], len(loss) * shape[1]) * n_maps, n_maps * shape[1])
    prepare = engine.run if engine.under_transformation(source, loss) else engine.fetch
    precision, once = np.asarray(epsilon(dtype), loss.dtype), work._replace(passes=1, precise=True)
    losses, least, slack, valid = prepare(_prepare, source, loss, precision, work=once)
    if not is_traced(losses):
        losses = Losses(*(part if part.dtype == bool else part.astype(loss.dtype) for part in losses))
    if not is_traced(least) and float(least) == np.inf:
        row = np.argmax(np.asarray(losses.joint).any(1) & ~np.asarray(losses.allowed).any(1))
        raise ValueError(f"loss forbids every reproduction of x = {row}, so no distortion is finite")

    def solve(name: str, value: Any) -> RateDistortion:
        kind = xp.int32(_KINDS[name])
        inputs = losses, valid, kind, limits
        return over_targets(_solve, value, *inputs, work=work, compiled=compiled, dtype=dtype, shape=shape)

    if value is None:
        ends = xp.stop_gradient((least, solve("slope", np.zeros((), loss.dtype)).distortion))
        value = namespace(ends).linspace(*ends, N_POINTS, dtype=loss.dtype).clip(ends[0])
    elif name == "distortion" and not is_traced(least, value):
        rule = f"the least possible distortion is {float(least):.10g}, and none below it can be reached"
        require(name, value, value >= least - slack - 4 * epsilon(dtype) * abs(least), rule)
        value = np.maximum(value, least).astype(loss.dtype)
    found = solve(name, value)
    if name == "rate" and not is_traced(found):
        reached = np.asarray(found.status) != Status.BAD_INPUT
        if not reached.all():
            lowest = float(solve("slope", np.zeros((), loss.dtype)).rate)
            require(name, value, reached, f"avoiding the forbidden pairs takes at least {lowest:.10g} bits")
    return found


def _as_source(p: Any, loss: Any, *others: Any) -> tuple[Any, Any, np.dtype]:
    """The table, or p(x) alone; the loss in the dtype of the arithmetic; and the dtype of the result."""
    if not (isinstance(p, Problem) or is_sparse(p)):
        p = as_masses("p", p, 1, 2, 3)
    if len(p.shape) == 1:
        dtype = float_dtype(p, loss)
        source = share_of_total("p", p, working_dtype(dtype, p, loss, *others))
        n_rows, n_labels, n_tasks = len(source), len(source), 1
    else:
        source = as_problem(p).table
        (n_rows, n_labels, n_tasks), dtype = source.shape, source.dtype
    if len(loss) != n_labels:
        hint = "; it looks transposed" if loss.shape[1] == n_labels else ""
        raise ValueError(
            f"loss needs one row for each of the {n_labels} {'x' if len(p.shape) == 1 else 'y'} of p, "
            f"but has shape {loss.shape}{hint}"
        )
    check_size((n_rows, n_labels, n_tasks), loss.shape[1])
    as_costs("loss", loss, 2, dtype)
    return source, loss.astype(working_dtype(dtype, source, loss, *others)), dtype


def check_size(shape: tuple[int, ...], n_outputs: int) -> None:
    n_rows, n_labels, n_tasks = shape
    if n_tasks > 1 and n_outputs ** min(n_tasks, 64) > MAX_MAPS:
        raise ValueError(
            f"{n_outputs} reproductions and {n_tasks} values of z give {n_outputs}^{n_tasks} Wyner-Ziv maps; "
            f"the limit is {MAX_MAPS:,}. Use fewer of either"
        )
    height = max(n_rows, n_labels * n_tasks)
    if height * n_outputs**n_tasks > MAX_CELLS:
        raise ValueError(
            f"{height:,} rows by {n_outputs**n_tasks:,} reproductions or maps is over the limit of "
            f"{MAX_CELLS:,} cells"
        )


def _prepare(source: Any, loss: Array, precision: Array) -> tuple[Losses, Array, Array, Array]:
    """Also the least distortion, its rounding error, and whether the input is valid."""
    valid = xp.isfinite(source).all() if len(source.shape) == 1 else source.is_valid()
    losses = Losses.of(source, loss, precision)
    least, slack = losses.least()
    return losses, least, slack, valid & (loss > -np.inf).all() & (least < np.inf)


def _solve(
    value: Array, losses: Losses, valid: Array, kind: Array, limits: Limits, shape: tuple[int, int]
) -> RateDistortion:
    rows = DenseTable(losses.joint[:, None, :]).rows()
    mass = rows.scan(lambda block: (None, block.mass))[1]
    allowed = rows.pad(losses.allowed)
    allowed = allowed | ~allowed.any(1, keepdims=True)
    row_least, unit, excess = excess_over_least(rows.pad(losses.mean), allowed, rows.pad(losses.magnitude))
    least, slack = (mass * row_least).sum(), xp.stop_gradient(losses.least()[1])
    # The best encoder of rate zero always sends one map.
    flat_costs = xp.where((allowed | (mass == 0)[:, None]).all(0), (mass[:, None] * excess).sum(0), np.inf)
    flat_cost = flat_costs.min()
    constant = xp.broadcast_to(xp.one_hot(flat_costs.argmin(), len(flat_costs), unit.dtype), excess.shape)
    task_mass, eps = kernel.column_mass(rows), epsilon(unit.dtype)

    by_cost, by_rate = kind == AT_COST, kind == AT_RATE
    usable = valid & (limits.tol > 0) & (value >= xp.where(by_cost, least - slack, 0))
    finite = xp.where(usable & (value < np.inf), value, 0)
    target = xp.where(by_cost, (finite - least) / unit, finite * LN2 * xp.where(by_rate, 1, unit))
    target = xp.where(by_cost & (finite <= least + slack / 16), 0, target)
    target = xp.where(value == np.inf, xp.where(kind == AT_SLOPE, np.inf, 1 / eps), target)
    rule = CodingRule(rows, task_mass, CostGoal(mass, excess, allowed, kind, target, xp.ones_like(unit)))
    # At a gentle slope every encoder has a small gap, but by Pinsker's inequality the distortion is within
    # half the slope of the constant encoder's.
    is_gentle = (target <= 2 * limits.tol) | rule.keeps(constant)
    is_flat = (flat_cost == 0) | (flat_cost < np.inf) & xp.where(
        by_cost, target >= flat_cost * (1 - 4 * eps), xp.where(by_rate, target <= 4 * eps, is_gentle)
    )
    found = optimum(rule, limits._replace(max_steps=xp.where(usable & ~is_flat, limits.max_steps, 0)))

    encoder = xp.where(is_flat, constant, found.tilted.encoder)
    rate = (task_mass[:, 0] * entropy(normalise(found.joint, 1), 1)).sum()
    noise = (mass * entropy(found.tilted.encoder, 1)).sum()
    rate = (rate - noise) / LN2
    rate = xp.where(is_flat, 0, with_value(rate, xp.maximum(rate, 0)))
    distortion = least + unit * (mass[:, None] * encoder * excess).sum()
    slope = xp.where(is_flat, 0, slope_in_bits(found.tilted, unit))
    gap = xp.where(is_flat, 0, found.gap)
    # Forbidden pairs can call for more than the rate that was given.
    short = by_rate & (rate > finite + limits.tol) & (value < np.inf)
    usable &= ~(by_rate & (rate - gap > value + limits.tol))
    # At a given slope or rate, a hard encoder does not feel the rounding.
    blurred = is_blurred(slope, least * xp.where(by_cost, 1, xp.minimum(noise, 1)), limits.tol)
    status = status_of(usable, xp.isfinite(rate + distortion + gap), (gap <= limits.tol) & ~short, blurred)
    slope = xp.where(kind == AT_SLOPE, value, slope)
    figures = {
        "rate": rate,
        "distortion": distortion,
        "slope": slope,
        "gap": gap,
        "encoder": rows.unpad(encoder),
    }
    return RateDistortion(**reported(figures, status, found.steps), _shape=shape)
