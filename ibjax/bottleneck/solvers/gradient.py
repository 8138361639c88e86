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
from ibjax.numerics import flow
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
        return options.limits._replace(tol=jnp.where(is_default, jnp.maximum(tol, DEFAULT_TOL), tol))

    def _work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        return Work(n_rows * n_clusters, needs_jax="an optax optimiser")

    def _closed_form(self, rule: DirectRule, tradeoff: Any, options: Options, warm: Any) -> ClosedForm:
        return with_encoder(super()._closed_form(rule, tradeoff, options, warm), rule, options.n_clusters)

    def _run(self, rule: DirectRule, options: Options, warm: Any, progress: Progress) -> Outcome:
        limits, tol, rows = options.limits, options.limits.tol, rule.source.rows
        optimizer = _default_optimizer() if self.optimizer is None else self.optimizer

        def loss(parameters: Parameters) -> Array:
            return _table_loss(rule, parameters)[0]

        def step(run: _Descent) -> _Descent:
            here = run.here
            gradient = _per_mass(rule, here) if self.optimizer is None else here.gradient
            # On a gradient of rounding errors, L-BFGS leaps along the flat directions until it overflows.
            parameters, memory = flow.when(
                sum(jnp.abs(part).sum() for part in gradient) > epsilon(tol.dtype) ** 0.8,
                lambda: descend(optimizer, loss, here.parameters, run.memory, here.value, gradient),
                (here.parameters, run.memory),
            )
            here = _position(rule, _within_reach(parameters, tol))
            best = flow.select(here.visited.objective < run.best.objective, run.best, here.visited)
            return _Descent(here, memory, best, run.progress.recorded(lambda: best.objective))

        def running(run: _Descent, end: Array) -> Array:
            return (run.progress.steps < jnp.minimum(end, limits.max_steps)) & ~jnp.isnan(run.here.value)

        def stretch(carry: tuple[_Descent, Array, Array, Array]) -> tuple[Any, None]:
            run, logits, end, _ = carry
            run = run._replace(here=_position(rule, (logits, run.here.parameters[1])))
            run = flow.while_loop(lambda run: running(run, end), step, run)
            steps, now = run.progress.steps, run.here.visited
            verdict = judge(rule, now.state, run.here.noise, limits, options.seed, steps)
            # An optimiser need not descend at each step, so it may have left a better place behind.
            is_best = now.objective > run.best.objective - jnp.maximum(tol, 64 * epsilon(tol.dtype))
            run = run._replace(best=flow.select(verdict.is_optimum & is_best, now, run.best))
            following = steps + LEAST_STRETCH + steps // STRETCH_SHARE
            logits = _perturbed(rule, now.logits, verdict, options.seed + steps.astype(jnp.uint32))
            return (run, logits, following, verdict.is_optimum & is_best), None

        logits = starting_log_encoder(rows, options)
        parameters = (logits, starting_logits(normalise(rule.source.joint_of(jnp.exp(logits)), 0)))
        here = _position(rule, parameters)
        run = _Descent(here, starting_memory(optimizer, loss, parameters), here.visited, progress)
        (run, _, _, converged), _ = flow.do_while(
            stretch,
            lambda carry: running(carry[0], limits.max_steps) & ~carry[3],
            (run, logits, progress.steps, jnp.bool_(False)),
        )
        end = Ended(rule(run.best.state), converged, run.progress)
        return local_outcome(rule, end, rows.unpad(jax.nn.softmax(run.best.logits)), options)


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


class _Descent(NamedTuple):
    here: _Position
    memory: Any
    best: _Visited
    """A NaN takes this place too, so that it is reported."""
    progress: Progress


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


def _perturbed(rule: DirectRule, logits: Array, verdict: Verdict, seed: Array) -> Array:
    """At a saddle: with noise, and with an empty cluster made a twin of the one that would split."""
    width = logits.shape[1]
    noise = kernel.per_row(
        rule.source.rows, lambda block: uniform_rows(seed, block.index, width, logits.dtype)
    )
    return jnp.where(verdict.is_saddle, logits[:, verdict.source] + SADDLE_NOISE * noise, logits)


def _within_reach(parameters: Parameters, tol: Array) -> Parameters:
    """Keep each probability above a level that `tol` cannot see. Far below it, a logit gets no gradient."""

    def raised(logits: Array, axis: int) -> Array:
        return jnp.maximum(
            logits, logits.max(axis, keepdims=True) + jnp.log(tol / (100 * logits.shape[axis]))
        )

    return raised(parameters[0], 1), raised(parameters[1], 0)


def _table_loss(rule: DirectRule, parameters: Parameters) -> tuple[Array, tuple[Array, Array]]:
    """Also returns q(y,z,u) and H(U|X)."""
    logits, decoder_logits = parameters

    def visit(block: Block, logits: Array) -> tuple[Array, Array]:
        encoder, noise = encode_logits(logits)
        return kernel.joint_of(block, encoder), (block.mass * noise).sum()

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
    allowed = jnp.where(limits.tol_is_default, jnp.maximum(tol, rule.rounding), tol)
    is_near = residual_of(rule(state)) <= allowed
    budget = jnp.where(is_near, LEAST_BUDGET + steps // 2, 0)
    fine = Limits(jnp.maximum(tol / FINER, epsilon(tol.dtype)), budget, jnp.bool_(True))
    point, has_converged, *_ = accelerate(rule, state, fine, Progress(jnp.int32(0), jnp.zeros(0, tol.dtype)))
    weights = point.cache.weights
    fixed_noise = kernel.total(
        rule.source.rows, lambda block: (block.mass * entropy(kernel.encode(block, weights), 1)).sum()
    )
    rate, relevance = abs(_figures(rule, point.image, fixed_noise) - _figures(rule, state, noise))
    is_still = is_near & has_converged & (rate <= allowed) & (relevance <= tol)
    is_unstable, source = _instability(
        rule, point, tol, seed, jnp.where(is_still, jnp.int32(MAX_PRODUCTS), 0)
    )
    return Verdict(is_still & ~is_unstable, is_still & is_unstable, source)


def _figures(rule: DirectRule, state: Array, noise: Array) -> Array:
    """The rate and the relevance, in bits."""
    log_share, label_gain = rule.log_factors(state)
    return jnp.stack([-(state * log_share).sum() - noise, (state * label_gain).sum()]) / LN2


def _instability(
    rule: DirectRule, point: Point, tol: Array, seed: Array, budget: Array
) -> tuple[Array, Array]:
    """Whether one step magnifies some change of a fixed point; and `Verdict.source`.

    Conjugate gradients from a random start meet negative curvature if so. Where a cluster is empty, any other
    may split into it, so each is then tested alone.
    """
    mass, slots = per_component(point.image), jnp.arange(point.image.shape[-1])
    is_empty = mass < jnp.minimum(tol, EMPTY)
    scale = jnp.where(is_empty, 0, point.image)
    inverse, metric = safe_divide(1, scale), rule.metric(scale)

    def respond(push: Array) -> Array:
        return kernel.respond(
            rule.source.rows, point.cache.weights, point.cache.encoder, push, ~is_empty.any()
        )

    drawn = (uniform(seed, jnp.arange(scale.size), scale.dtype).reshape(scale.shape) - 0.5) * jnp.sqrt(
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
    splitting = per_component(scale * run.direction * run.pushed_direction).argmax()
    return run.stopped, jnp.where(is_empty.any() & (slots == mass.argmin()), splitting, slots)
