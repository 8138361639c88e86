"""The gradient path: an optax optimiser on the penalized cross-entropy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.blahut_arimoto import describe_encoder, smoothed_log
from ibjax.bottleneck.rule import DirectRule
from ibjax.bottleneck.solver import Outcome, Solver, Start, local_outcome, whole_starting_encoder
from ibjax.fixed_point.loop import Iterate, iterate
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics.safe import LN2, entropy, normalise, safe_log
from ibjax.tables import kernel
from ibjax.tables.base import Block


@dataclass(frozen=True)
class GradientDescent(Solver):
    """A local solver that descends L = λ·E[−log₂ d(Y|U,Z)] + (1 − λ)·I(X;U|Z), in bits.

    `optimizer` is any optax transformation, line searches included. It moves the logits of the encoder
    [X, U] and of a free decoder d together, and no fixed-point step helps it. The solution reports that
    encoder with its best decoder. Reuse one optimiser object: each new one compiles again.

    >>> import ibjax, optax
    >>> found = ibjax.solve([[45, 5], [5, 45]], beta=5, solver=GradientDescent(optax.adam(0.1)))
    >>> round(float(found.relevance), 4)
    0.5306
    """

    optimizer: Any
    default_max_steps: ClassVar[int] = 20_000

    def __post_init__(self) -> None:
        if not (hasattr(self.optimizer, "init") and hasattr(self.optimizer, "update")):
            raise ValueError(
                f"optimizer must be an optax transformation, such as optax.adam(0.1), not {self.optimizer!r}"
            )

    def _run(self, rule: DirectRule, start: Start, limits: Limits, progress: Progress) -> Outcome:
        logits = smoothed_log(whole_starting_encoder(rule.source.rows, start))
        state = rule.source.joint_of(jnp.exp(logits))
        # The decoder starts as the best one for the starting encoder, a little smoothed to keep it finite.
        parameters = (logits, safe_log(normalise(state, 0) + 1e-6))

        def loss(parameters: tuple[Array, Array]) -> Array:
            return _table_loss(rule, *parameters)

        def advance(current: Iterate) -> Iterate:
            parameters, memory = descend(self.optimizer, loss, *current.carry)
            return describe_encoder(rule, jax.nn.log_softmax(parameters[0]), (parameters, memory))

        zero = jnp.zeros((), state.dtype)
        first = Iterate((parameters, starting_memory(self.optimizer, loss, parameters)), state, zero, zero)
        last, converged, progress = iterate(rule, advance, first, limits, progress)
        return local_outcome(
            rule, last.state, jax.nn.softmax(last.carry[0][0]), converged, start, limits, progress
        )


def penalized_cross_entropy(
    joint: Array, noise: Array, decoder_logits: Array, lam: Array, cost: Array
) -> Array:
    """L in bits, from q(y,z,u) and the decoder's logits, both [Y, Z, U], and H(U|X) in nats; `cost` is 1 − λ."""
    cross_entropy = -(joint * jax.nn.log_softmax(decoder_logits, axis=0)).sum()
    by_task = joint.sum(0)
    rate = -(by_task * safe_log(normalise(by_task, 1))).sum() - noise
    return (lam * cross_entropy + cost * rate) / LN2


def _table_loss(rule: DirectRule, logits: Array, decoder_logits: Array) -> Array:
    def visit(block: Block, logits: Array) -> tuple[Any, None]:
        encoder = jax.nn.softmax(logits)
        return (kernel.joint_of(block, encoder), (block.mass * entropy(encoder, 1)).sum()), None

    (joint, noise), _ = rule.source.rows.scan(visit, logits)
    cost = 1 / (1 + rule.beta)
    joint = joint.reshape(decoder_logits.shape)
    return penalized_cross_entropy(joint, rule.alpha * noise, decoder_logits, rule.beta * cost, cost)


def descend(optimizer: Any, loss: Callable[[Any], Array], parameters: Any, memory: Any) -> tuple[Any, Any]:
    """One update of the parameters and of the optimiser's state."""
    import optax

    value, gradient = jax.value_and_grad(loss)(parameters)
    updates, memory = optax.with_extra_args_support(optimizer).update(
        gradient, memory, parameters, value=value, grad=gradient, value_fn=loss
    )
    return optax.apply_updates(parameters, updates), memory


def starting_memory(optimizer: Any, loss: Callable[[Any], Array], parameters: Any) -> Any:
    """The optimiser's first state, in the dtypes that its updates return, as a loop needs."""
    memory = optimizer.init(parameters)
    _, later = jax.eval_shape(lambda: descend(optimizer, loss, parameters, memory))
    return jax.tree.map(lambda first, like: jnp.asarray(first, like.dtype), memory, later)
