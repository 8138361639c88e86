"""What the gradient solver and `train_encoder` share: the loss, and driving an optax optimiser."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.numerics.safe import LN2
from ibjax.tables import kernel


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
    value = jax.eval_shape(loss, parameters)
    try:
        memory = optimizer.init(parameters)
        _, later = jax.eval_shape(partial(descend, optimizer, loss, parameters, memory), value, parameters)
        return jax.tree.map(
            lambda first, like: jnp.broadcast_to(jnp.asarray(first, like.dtype), like.shape), memory, later
        )
    except (AttributeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            "this optimizer cannot be driven: it must work on plain parameters, and ask only for their "
            "gradient, `value`, `grad` and `value_fn`. That rules out lookahead, sophia, and MultiSteps "
            f"around reduce_on_plateau. Its update said: {cause}"
        ) from error
