"""The gradient path: an optax optimiser on the penalized cross-entropy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.solvers.blahut_arimoto import describe_encoder
from ibjax.bottleneck.solvers.local import local_outcome, starting_log_encoder
from ibjax.bottleneck.solvers.protocol import Options, Outcome, Solver
from ibjax.fixed_point.loop import Ended, Iterate, iterate
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow
from ibjax.numerics.safe import LN2, epsilon, normalise, safe_log
from ibjax.runtime.engine import Work
from ibjax.tables import kernel
from ibjax.tables.base import Block

Parameters = tuple[Array, Array]
"""The logits of the encoder, per row, and of the decoder, [Y, Z, U]."""
NEARLY_FLAT = 100
"""Times the tolerance: the gradient below which a step is worth testing for convergence."""


@dataclass(frozen=True)
class GradientDescent(Solver):
    """A local solver that descends L = λ·E[−log₂ d(Y|U,Z)] + (1 − λ)·I(X;U|Z), in bits.

    `optimizer` is any optax transformation, line searches included. It moves the logits of the encoder
    [X, U] and of a free decoder d together, and no fixed-point step helps it. The solution is the best
    encoder it visited, with that encoder's best decoder, and `history` is the best objective so far. Reuse
    one optimiser object: each new one compiles again.

    >>> import ibjax, optax
    >>> found = ibjax.solve([[45, 5], [5, 45]], beta=5, solver=GradientDescent(optax.adam(0.1)))
    >>> round(float(found.relevance), 4)
    0.5306
    """

    optimizer: Any
    default_max_steps: ClassVar[int] = 20_000

    def __post_init__(self) -> None:
        check_optimizer(self.optimizer)

    @property
    def _carries_encoder(self) -> bool:
        return True

    def _usual_work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        return Work(n_rows * n_clusters, needs_jax="an optax optimiser")

    def _run(self, rule: DirectRule, options: Options, progress: Progress) -> Outcome:
        limits, rows = options.limits, rule.source.rows

        def loss(parameters: Parameters) -> Array:
            return _table_loss(rule, parameters)[0]

        def describe(parameters: Parameters, memory: Any, best: _Visited | None) -> Iterate:
            """The pass that finds the next gradient also measures the encoder."""
            with_gradient = jax.value_and_grad(_table_loss, argnums=1, has_aux=True)
            (value, (joint, noise)), gradient = with_gradient(rule, parameters)
            merit = rule.alpha * ((joint * rule.weights(joint)).sum() + noise)
            now = _Visited(parameters[0], joint, rule.in_bits(merit))
            best = now if best is None else flow.select(now.objective < best.objective, best, now)
            # A small gradient may only mean saturated logits, so then the direct rule judges.
            slope = jnp.abs(gradient[0]).sum() + jnp.abs(gradient[1]).sum()
            residual = lax.cond(
                slope < NEARLY_FLAT * limits.tol,
                lambda: describe_encoder(rule, jax.nn.log_softmax(now.logits), None).residual,
                lambda: slope,
            )
            carry = _Descent(parameters, memory, value, gradient, slope, now.objective, best)
            return Iterate(carry, joint, residual, best.objective)

        def advance(current: Iterate) -> Iterate:
            run = current.carry
            # On a gradient of rounding errors, L-BFGS leaps along the flat directions until it overflows.
            parameters, memory = lax.cond(
                run.slope > epsilon(run.slope.dtype) ** 0.8,
                lambda: descend(self.optimizer, loss, run.parameters, run.memory, run.value, run.gradient),
                lambda: (run.parameters, run.memory),
            )
            return describe(_within_reach(parameters, limits.tol), memory, run.best)

        logits = starting_log_encoder(rows, options)
        parameters = (logits, starting_logits(normalise(rule.source.joint_of(jnp.exp(logits)), 0)))
        first = describe(parameters, starting_memory(self.optimizer, loss, parameters), None)
        last, (_, converged, progress) = iterate(rule, advance, first, limits, progress)
        run = last.carry
        converged &= run.objective > run.best.objective - jnp.maximum(limits.tol, 64 * epsilon(logits.dtype))
        end = flow.select(converged, _Visited(run.parameters[0], last.state, run.objective), run.best)
        return local_outcome(
            rule, Ended(rule(end.state), converged, progress), rows.unpad(jax.nn.softmax(end.logits)), options
        )


class _Visited(NamedTuple):
    logits: Array
    state: Array
    objective: Array


class _Descent(NamedTuple):
    parameters: Parameters
    memory: Any
    value: Array
    gradient: Parameters
    slope: Array
    objective: Array
    best: _Visited
    """An optimiser need not descend at each step. A NaN takes this place too, so that it is reported."""


def _within_reach(parameters: Parameters, tol: Array) -> Parameters:
    """Keep each probability above a level that `tol` cannot see. Far below it, a logit gets no gradient."""

    def raised(logits: Array, axis: int) -> Array:
        return jnp.maximum(
            logits, logits.max(axis, keepdims=True) + jnp.log(tol / (100 * logits.shape[axis]))
        )

    return raised(parameters[0], 1), raised(parameters[1], 0)


def check_optimizer(optimizer: Any) -> None:
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise ValueError(
            f"optimizer must be an optax transformation, such as optax.adam(0.1), not {optimizer!r}"
        )


def starting_logits(best: Any) -> Array:
    """Logits for what suits the starting encoder best, smoothed a little so that a zero can be left."""
    return jnp.log(best + 1e-6)


def penalized_cross_entropy(
    joint: Array, noise: Array, decoder_logits: Array, log_prior: Array, beta: Array
) -> Array:
    """L in bits, from q(y,z,u) and the decoder's logits, both [Y, Z, U], and H(U|X) in nats.

    The rate is that of coding U by `log_prior` [Z, U]: I(X;U|Z) if it is log q(u|z), and otherwise more.
    """
    cross_entropy = -(joint * jax.nn.log_softmax(decoder_logits, axis=0)).sum()
    rate = -(joint.sum(0) * log_prior).sum() - noise
    return (beta * cross_entropy + rate) / ((1 + beta) * LN2)


def encode_logits(logits: Array) -> tuple[Array, Array]:
    """The encoder [b, U], and each row's entropy [b] in nats. A logit of −inf rules its cluster out."""
    # Shifted first, since a large logit would take digits from the entropy.
    logits = logits - lax.stop_gradient(logits.max(1, keepdims=True))
    encoder, log_norm = kernel.softmax_with_norm(logits)
    return encoder, log_norm - (encoder * jnp.where(logits == -jnp.inf, 0, logits)).sum(1)


def _table_loss(rule: DirectRule, parameters: Parameters) -> tuple[Array, tuple[Array, Array]]:
    """Also returns q(y,z,u) and H(U|X)."""
    logits, decoder_logits = parameters

    def visit(block: Block, logits: Array) -> tuple[Any, None]:
        encoder, noise = encode_logits(logits)
        return (kernel.joint_of(block, encoder), (block.mass * noise).sum()), None

    (joint, noise), _ = rule.source.rows.scan(visit, logits)
    joint = joint.reshape(decoder_logits.shape)
    log_prior = safe_log(normalise(joint.sum(0), 1))
    loss = penalized_cross_entropy(joint, rule.alpha * noise, decoder_logits, log_prior, rule.beta)
    return loss, (joint, noise)


def descend(
    optimizer: Any, loss: Callable[[Any], Array], parameters: Any, memory: Any, value: Array, gradient: Any
) -> tuple[Any, Any]:
    """One update of the parameters and of the optimiser's state, given the loss and its gradient there."""
    import optax

    updates, memory = optax.with_extra_args_support(optimizer).update(
        gradient, memory, parameters, value=value, grad=gradient, value_fn=loss
    )
    return optax.apply_updates(parameters, updates), memory


def starting_memory(optimizer: Any, loss: Callable[[Any], Array], parameters: Any) -> Any:
    """The optimiser's first state, in the dtypes that its updates return, as a loop needs."""
    memory = optimizer.init(parameters)
    _, later = jax.eval_shape(
        lambda: descend(optimizer, loss, parameters, memory, loss(parameters), parameters)
    )
    return jax.tree.map(lambda first, like: jnp.asarray(first, like.dtype), memory, later)
