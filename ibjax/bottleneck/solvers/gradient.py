"""The gradient path: an optax optimiser on the penalized cross-entropy."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.solvers.descent import (
    check_optimizer,
    descend,
    encode_logits,
    penalized_cross_entropy,
    starting_logits,
    starting_memory,
)
from ibjax.bottleneck.solvers.local import local_outcome, starting_log_encoder, with_encoder
from ibjax.bottleneck.solvers.protocol import ClosedForm, Options, Outcome, Solver
from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.newton import MAX_PRODUCTS, per_component, residual_of
from ibjax.fixed_point.trust_region import accelerate
from ibjax.fixed_point.update import Ended, Limits, Point, Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import uniform, uniform_rows
from ibjax.numerics.safe import LN2, entropy, epsilon, normalise, safe_divide, safe_log
from ibjax.runtime.engine import Work
from ibjax.tables import kernel
from ibjax.tables.base import Block

Parameters = tuple[Array, Array]
"""The logits of the encoder, per row, and of the decoder, [Y, Z, U]."""

DEFAULT_TOL = 1e-6
"""In bits. A first-order method needs too long for the other solvers' default in float64."""
LEAST_STRETCH, STRETCH_SHARE = 16, 8
"""Between two verdicts come this many steps, and one more for each so many taken."""
SADDLE_NOISE = 0.5
"""The range of the noise on the logits at a saddle, where the gradient shows no way down."""
FINER = 100
"""The copy that is judged converges to the tolerance over this, so that its error is small."""
LEAST_BUDGET = 200
"""The copy may take this many steps, and half as many as the optimiser has taken."""
UNSTABLE = 1e-4
"""The growth in one step that marks a saddle. Leaving a flatter one gains about the square of this."""
THOROUGH = 1e-5
"""The share of a random change that may stay unexplored in the test for a saddle."""
NO_RADIUS = 1e9
"""Only negative curvature may stop the test."""
EMPTY = 1e-5
"""However loose the tolerance, a heavier cluster is not taken to be empty."""


@dataclass(frozen=True)
class GradientDescent(Solver):
    """A local solver that descends L = λ·E[−log₂ d(Y|U,Z)] + (1 − λ)·I(X;U|Z), in bits.

    An optax optimiser moves the logits of the encoder [X, U] and of a free decoder d together, and no
    fixed-point step helps it. The default needs no tuning: it is Adam with a decaying step, on a gradient
    divided by the mass that each logit moves. Your own `optimizer` gets the plain gradient, and the loss if
    it asks; reuse one object, since each new one compiles again.

    The solution is the best encoder visited, and `history` is the best objective so far. It has converged
    if it is within `tol` (by default 1e-6 bits in float64) of a local optimum; a saddle does not count.

    >>> import ibjax
    >>> found = ibjax.solve([[45, 5], [5, 45]], beta=5, solver=GradientDescent())
    >>> round(float(found.relevance), 4), bool(found.converged)
    (0.5306, True)
    """

    optimizer: Any = None
    default_max_steps: ClassVar[int] = 20_000

    def __post_init__(self) -> None:
        if self.optimizer is not None:
            check_optimizer(self.optimizer)

    def _limits(self, options: Options) -> Limits:
        tol, _, is_default = options.limits
        return options.limits._replace(tol=xp.where(is_default, xp.maximum(tol, DEFAULT_TOL), tol))

    def _work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        return Work(n_rows * n_clusters, needs_jax="an optax optimiser")

    def _closed_form(self, rule: DirectRule, tradeoff: Any, options: Options, warm: Any) -> ClosedForm:
        return with_encoder(super()._closed_form(rule, tradeoff, options, warm), rule, options.n_clusters)

    def _run(self, rule: DirectRule, options: Options, warm: Any, progress: Progress) -> Outcome:
        def advance(carry: tuple[Descent, Any]) -> tuple[Any, None]:
            run, memory = stretch(rule, options, self.optimizer, *carry)
            return (review(rule, options, run), memory), None

        first = begin(rule, options, self.optimizer, progress)
        (run, _), _ = flow.do_while(advance, lambda carry: carry[0].goes_on, first)
        end = Ended(rule(run.best.state), run.converged, run.progress)
        return local_outcome(rule, end, rule.source.rows.unpad(jax.nn.softmax(run.best.logits)), options)


class Verdict(NamedTuple):
    is_optimum: Array
    is_saddle: Array
    source: Array
    """[U]: each cluster's own index; but an empty one names the cluster that could split into it."""


class _Visited(NamedTuple):
    logits: Array
    state: Array
    objective: Array


class _Position(NamedTuple):
    parameters: Parameters
    value: Array
    gradient: Parameters
    state: Array
    noise: Array
    """H(U|X) in nats."""
    objective: Array

    @property
    def visited(self) -> _Visited:
        return _Visited(self.parameters[0], self.state, self.objective)


class Descent(NamedTuple):
    here: _Position
    is_measured: Array
    """Whether more of `here` than its parameters is known. If not, the next turn only measures it."""
    best: _Visited
    """A NaN takes this place too, so that it is reported."""
    progress: Progress
    end: Array
    """The step at which the next verdict is due."""
    converged: Array

    @property
    def goes_on(self) -> Array:
        return (self.progress.steps < self.end) & ~xp.isnan(self.here.value) & ~self.converged


def begin(rule: DirectRule, options: Options, optimizer: Any, progress: Progress) -> tuple[Descent, Any]:
    """The start, and the optimiser's memory."""
    logits, zero = starting_log_encoder(rule.source.rows, options), 0 * rule.beta
    state = rule.source.joint_of(jnp.exp(logits))
    parameters = (logits, starting_logits(normalise(state, 0)))
    here = _Position(parameters, zero, parameters, state, zero, objective=zero - jnp.inf)
    memory = starting_memory(optimizer or _default_optimizer(), functools.partial(_loss, rule), parameters)
    return Descent(here, xp.FALSE, here.visited, progress, progress.steps, xp.FALSE), memory


def stretch(
    rule: DirectRule, options: Options, optimizer: Any, run: Descent, memory: Any
) -> tuple[Descent, Any]:
    """The optimiser's steps until the next verdict. An `optimizer` of None is the default."""
    tol, loss = options.limits.tol, functools.partial(_loss, rule)
    driven = optimizer or _default_optimizer()

    def step(carry: tuple[Descent, Any]) -> tuple[Descent, Any]:
        run, memory = carry
        here = run.here
        gradient = _per_mass(rule, here) if optimizer is None else here.gradient
        # On a gradient of rounding errors, L-BFGS leaps along the flat directions until it overflows.
        parameters, memory = flow.when(
            run.is_measured & (sum(jnp.abs(part).sum() for part in gradient) > epsilon(tol.dtype) ** 0.8),
            lambda: descend(driven, loss, here.parameters, memory, here.value, gradient),
            (here.parameters, memory),
        )
        here = _position(rule, _within_reach(parameters, tol))
        best = flow.select(here.objective < run.best.objective, run.best, here.visited)
        progress = flow.select(run.is_measured, run.progress.recorded(lambda: best.objective), run.progress)
        return run._replace(here=here, is_measured=xp.TRUE, best=best, progress=progress), memory

    return flow.while_loop(lambda carry: carry[0].goes_on | ~carry[0].is_measured, step, (run, memory))


def review(rule: DirectRule, options: Options, run: Descent) -> Descent:
    """After a stretch: end at a local optimum, or leave a saddle. It also runs in NumPy."""
    limits, here, steps = options.limits, run.here, run.progress.steps
    verdict = judge(rule, here.state, here.noise, limits, options.seed, steps)
    # An optimiser need not descend at each step, so it may have left a better place behind.
    is_best = here.objective > run.best.objective - xp.maximum(limits.tol, 64 * epsilon(limits.tol.dtype))
    logits, seed = here.parameters[0], options.seed + steps.astype(jnp.uint32)
    logits = flow.when(verdict.is_saddle, lambda: _perturbed(rule, logits, verdict.source, seed), logits)
    return run._replace(
        here=here._replace(parameters=(logits, here.parameters[1])),
        is_measured=xp.FALSE,
        best=flow.select(verdict.is_optimum & is_best, here.visited, run.best),
        end=xp.minimum(steps + LEAST_STRETCH + steps // STRETCH_SHARE, limits.max_steps),
        converged=verdict.is_optimum & is_best,
    )


@functools.cache
def _default_optimizer() -> Any:
    """With so large an `eps`, Adam's steps shrink with the gradient, and stop where others would circle."""
    import optax

    return optax.adam(
        lambda step: 0.3 / jnp.sqrt(1 + step.astype(jnp.float32) / 1000), b1=0.8, b2=0.9, eps=0.1
    )


def _position(rule: DirectRule, parameters: Parameters) -> _Position:
    """The pass that finds the gradient also measures the encoder."""
    (value, (joint, noise)), gradient = jax.value_and_grad(_table_loss, 1, has_aux=True)(rule, parameters)
    return _Position(parameters, value, gradient, joint, noise, rule.objective_of(joint, noise))


def _per_mass(rule: DirectRule, here: _Position) -> Parameters:
    """The gradient over the mass that each logit moves, and over the weight of its term in the loss.

    A rare row, a light cluster and a small probability then move as fast as any other.
    """
    (logits, decoder_logits), scale = here.parameters, (1 + rule.beta) * LN2
    decoded = jnp.maximum(jax.nn.softmax(decoder_logits, 0) * here.state.sum(0, keepdims=True), here.state)
    masses = rule.source.row_mass()[:, None] * jax.nn.softmax(logits), rule.beta * decoded
    return jax.tree.map(lambda slope, mass: safe_divide(scale * slope, mass), here.gradient, masses)


def _perturbed(rule: DirectRule, logits: Array, source: Array, seed: Array) -> Array:
    """At a saddle: with noise, and with an empty cluster made a twin of the one that would split."""
    width = logits.shape[1]
    noise = kernel.per_row(
        rule.source.rows, lambda block: uniform_rows(seed, block.index, width, logits.dtype)
    )
    return logits[:, source] + SADDLE_NOISE * noise


def _within_reach(parameters: Parameters, tol: Array) -> Parameters:
    """Keep each probability above a level that `tol` cannot see. Far below it, a logit gets no gradient."""

    def raised(logits: Array, axis: int) -> Array:
        return jnp.maximum(
            logits, logits.max(axis, keepdims=True) + jnp.log(tol / (100 * logits.shape[axis]))
        )

    return raised(parameters[0], 1), raised(parameters[1], 0)


def _loss(rule: DirectRule, parameters: Parameters) -> Array:
    return _table_loss(rule, parameters)[0]


def _table_loss(rule: DirectRule, parameters: Parameters) -> tuple[Array, tuple[Array, Array]]:
    """Also returns q(y,z,u) and H(U|X)."""
    logits, decoder_logits = parameters

    def visit(block: Block, logits: Array) -> tuple[Array, Array]:
        encoder, noise = encode_logits(logits)
        return block.joint(encoder), (block.mass * noise).sum()

    joint, noise = kernel.total(rule.source.rows, visit, logits)
    joint = joint.reshape(decoder_logits.shape)
    log_prior = safe_log(normalise(joint.sum(0), 1))
    loss = penalized_cross_entropy(joint, rule.alpha * noise, decoder_logits, log_prior, rule.beta)
    return loss, (joint, noise)


def judge(rule: DirectRule, state: Array, noise: Array, limits: Limits, seed: Array, steps: Array) -> Verdict:
    """Whether the encoder that has this state, and this H(U|X) in nats, is a local optimum.

    A small gradient may only mean saturated logits, or a saddle. So the direct rule is run from a copy of the
    state, and the curvature is tested where it ends. The optimiser never sees that copy.
    """
    tol = limits.tol
    # Rounding in the logits grows with β. It moves the rate, and hardly the relevance.
    allowed = xp.where(limits.tol_is_default, xp.maximum(tol, rule.rounding), tol)
    fine = Limits(xp.maximum(tol / FINER, epsilon(tol.dtype)), LEAST_BUDGET + steps // 2, xp.TRUE)

    def examine() -> Verdict:
        end = accelerate(rule, state, fine, Progress(xp.int32(0), xp.zeros_like(tol, shape=0)))
        weights = end.point.cache.weights
        fixed_noise = kernel.total(
            rule.source.rows, lambda block: (block.mass * entropy(kernel.encode(block, weights), 1)).sum()
        )
        rate, relevance = abs(_figures(rule, end.point.image, fixed_noise) - _figures(rule, state, noise))
        is_still = end.converged & (rate <= allowed) & (relevance <= tol)
        budget = xp.where(is_still, xp.int32(MAX_PRODUCTS), 0)
        is_unstable, source = _instability(rule, end.point, tol, seed, budget)
        return Verdict(is_still & ~is_unstable, is_still & is_unstable, source)

    far = Verdict(xp.FALSE, xp.FALSE, xp.arange(state.shape[-1], state))
    return flow.when(residual_of(rule(state)) <= allowed, examine, far)


def _figures(rule: DirectRule, state: Array, noise: Array) -> Array:
    """The rate and the relevance, in bits."""
    log_share, label_gain = rule.log_factors(state)
    return xp.stack([-(state * log_share).sum() - noise, (state * label_gain).sum()]) / LN2


def _instability(
    rule: DirectRule, point: Point, tol: Array, seed: Array, budget: Array
) -> tuple[Array, Array]:
    """Whether one step magnifies some change of a fixed point; and `Verdict.source`.

    Conjugate gradients from a random start meet negative curvature if so. Where a cluster is empty, any other
    may split into it, so each is then tested alone.
    """
    mass, slots = per_component(point.image), xp.arange(point.image.shape[-1], tol)
    is_empty = mass < xp.minimum(tol, EMPTY)
    scale = xp.where(is_empty, 0, point.image)
    inverse, metric = safe_divide(1, scale), rule.metric(scale)

    def respond(push: Array) -> Array:
        return kernel.respond(
            rule.source.rows, point.cache.weights, point.cache.encoder, push, ~is_empty.any()
        )

    drawn = (uniform(seed, xp.arange(scale.size, scale), scale.dtype).reshape(scale.shape) - 0.5) * xp.sqrt(
        inverse
    )
    run = conjugate_gradients(
        lambda change, push: (1 + UNSTABLE + rule.rounding) * change - respond(push) * inverse,
        lambda change: (change, metric(change)),
        lambda left, right: (scale * left * right).sum(),
        drawn,
        lambda square: THOROUGH**2 * square,
        budget,
        NO_RADIUS,
    )
    splitting = xp.argmax(per_component(scale * run.direction * run.pushed_direction).ravel())
    return run.stopped, xp.where(is_empty.any() & (slots == mass.argmin()), splitting, slots)
