"""Training a user's own encoder function from minibatches, on the gradient path's loss."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ibjax.bottleneck.drivers.options import as_seed
from ibjax.bottleneck.model.evaluation import Evaluation, evaluate
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.samples import Coded, code_samples
from ibjax.bottleneck.model.tradeoff import as_tradeoff, largest_beta
from ibjax.bottleneck.solvers import gradient
from ibjax.numerics.checks import as_count, float_dtype, is_traced

Encode = Callable[[Any, Any], Array]

CHUNK_STEPS = 256
"""Steps in one compiled call. Between calls the host draws minibatches, and hears Ctrl-C."""
SYMMETRY_NOISE = 0.05
"""On the decoder's first logits, since equal decoders would keep a uniform encoder uniform for ever."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class TrainedEncoder(Evaluation):
    """Trained parameters, with the fields of their `Evaluation` on all the training samples, in bits."""

    parameters: Any
    objective: Array
    """λ·relevance − (1 − λ)·rate."""
    losses: Array
    """[steps]: each minibatch's loss before its update."""
    labels: Labels = field(metadata={"static": True})
    """The labels of Y and Z, in the order of the decoder's axes."""

    def __repr__(self) -> str:
        return f"TrainedEncoder(rate={self.rate:.4g}, relevance={self.relevance:.4g})"


def train_encoder(
    encode: Encode,
    parameters: Any,
    x: Any,
    y: Any,
    z: Any = None,
    *,
    lam: Any = None,
    beta: Any = None,
    optimizer: Any,
    steps: int = 2000,
    batch_size: int = 256,
    sample_weight: Any = None,
    key: Any = None,
) -> TrainedEncoder:
    """Fit P(u|x) = softmax(encode(parameters, x)) by descending λ·E[−log₂ d(Y|U,Z)] + (1 − λ)·I(X;U|Z).

    A decoder d(y|u,z) and a code r(u|z) are learned alongside. With r in place of q(u|z) in the rate, a
    minibatch's gradient has no bias at any batch size, and the least loss is the same.

    Args:
        encode: maps the parameters and b rows of `x` to logits [b, U], each row from its own input alone.
        parameters: any pytree of floats, to start from.
        x: the inputs of n samples, [n, ...], or a dict or tuple of such arrays.
        y, z, sample_weight: as in `Problem.from_samples`: labels of any kind, and `y` [n, tasks] for tasks.
        lam, beta: the trade-off; give one.
        optimizer: an optax transformation. It is given the tuple (parameters, d's logits, r's logits).
        steps, batch_size: how many minibatches to draw, with replacement, and how many labels in each.
        key: a JAX key or an integer, for the draws.

    >>> import optax
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> trained = train_encoder(
    ...     lambda slopes, x: x @ slopes, np.zeros((1, 2)), x, x[:, 0] > 0, lam=0.9, optimizer=optax.adam(0.5)
    ... )
    >>> bool(trained.relevance > 0.9)
    True
    """
    gradient.check_optimizer(optimizer)
    steps, batch_size = as_count("steps", steps), as_count("batch_size", batch_size)
    if is_traced(parameters, x, lam, beta, sample_weight, key):
        raise ValueError(
            "train_encoder draws its minibatches on the host; call it outside jit, vmap and grad"
        )
    x, n_samples = _as_inputs(x)
    parameters = jax.tree.map(jnp.asarray, parameters)
    dtype = _logit_dtype(encode, parameters, x, batch_size)
    tradeoff = as_tradeoff(lam, beta, dtype, rank=0).astype(dtype)

    # Each sample is a row of its own, which leaves I(X;U|Z) as it is.
    rows = np.arange(n_samples)
    problem, coded = Problem.from_samples(rows, y, z, sample_weight), code_samples(rows, y, z)
    draw = _sampler(coded, sample_weight, random := np.random.default_rng(int(as_seed(key))))

    def measured(parameters: Any) -> Evaluation:
        encoder = np.asarray(_encode_all(encode, parameters, x, batch_size))
        if not np.isfinite(encoder).all():
            sample = np.argmin(np.isfinite(encoder).all(1))
            raise ValueError(f"encode gives NaN or infinite logits for x[{sample}]")
        return evaluate(problem, encoder)

    everything = (parameters, *_starting_tables(measured(parameters), coded, random, dtype))
    memory, losses = None, []
    run = partial(_train, encode, optimizer, x, np.minimum(tradeoff.beta, dtype.type(largest_beta(dtype))))
    for done in range(0, steps, CHUNK_STEPS):
        batches, count = draw((CHUNK_STEPS, batch_size)), min(CHUNK_STEPS, steps - done)
        if memory is None:
            memory = _first_memory(encode, optimizer, x, tradeoff.beta, everything, batches)
        everything, memory, chunk = run(everything, memory, batches, count)
        losses.append(np.asarray(chunk)[:count])
        if not np.isfinite(losses[-1]).all():
            step = done + np.argmin(np.isfinite(losses[-1]))
            raise ValueError(f"the loss overflowed at step {step}; try a smaller learning rate")
    figures = measured(everything[0])
    return TrainedEncoder(
        **vars(figures),
        parameters=everything[0],
        objective=tradeoff.lam * figures.relevance - tradeoff.cost * figures.rate,
        losses=jnp.asarray(np.concatenate(losses)),
        labels=replace(problem.labels, x=None),
    )


class _Batch(NamedTuple):
    sample: Any
    label: Any
    side: Any


def _as_inputs(x: Any) -> tuple[Any, int]:
    try:
        x = jax.tree.map(lambda part: jnp.asarray(np.asarray(part)), x, is_leaf=lambda it: type(it) is list)
    except (TypeError, ValueError):
        raise ValueError("x must hold arrays of numbers; give each label of x a number first") from None
    lengths = {part.shape[0] if part.ndim else 0 for part in jax.tree.leaves(x)}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"x needs one row for each sample, but its lengths are {sorted(lengths)}")
    return x, lengths.pop()


def _logit_dtype(encode: Encode, parameters: Any, x: Any, batch_size: int) -> np.dtype:
    if not all(jnp.issubdtype(part.dtype, jnp.floating) for part in jax.tree.leaves(parameters)):
        raise ValueError("parameters must hold floats only; write 0.0 for 0")
    logits = jax.eval_shape(lambda: encode(parameters, _take(x, np.zeros(batch_size, int))))
    shape: tuple[int, ...] = getattr(logits, "shape", ())
    if len(shape) != 2 or shape[0] != batch_size:
        raise ValueError(f"encode must return logits [{batch_size}, U] for {batch_size} rows, not {logits}")
    return float_dtype(logits)


def _sampler(coded: Coded, sample_weight: Any, random: np.random.Generator) -> Callable[[tuple], _Batch]:
    """Draws observed labels as `Problem.from_samples` weighs them: by sample, with equal tasks."""
    weights = np.ones(coded.n_samples) if sample_weight is None else np.asarray(sample_weight, float)
    mass = weights[coded.sample] / weights.max()
    totals = np.bincount(coded.task, mass)
    edges = np.cumsum(mass / np.where(totals > 0, totals, 1)[coded.task])

    def draw(shape: tuple) -> _Batch:
        entries = np.searchsorted(edges / edges[-1], random.random(shape), side="right")
        return _Batch(*(part[entries].astype(np.int32) for part in coded.cell))

    return draw


def _starting_tables(start: Evaluation, coded: Coded, random: np.random.Generator, dtype: np.dtype) -> tuple:
    _, n_labels, n_sides = coded.shape
    best = np.asarray(start.decoder).reshape(-1, n_sides, n_labels).T
    noisy = best * np.exp(SYMMETRY_NOISE * random.standard_normal(best.shape))
    code = np.tile(np.asarray(start.cluster_mass), (n_sides, 1))
    return tuple(gradient.starting_logits(table.astype(dtype)) for table in (noisy, code))


def _take(x: Any, rows: Any) -> Any:
    return jax.tree.map(lambda part: part[rows], x)


@jax.jit(static_argnames=("encode", "batch_size"))
def _encode_all(encode: Encode, parameters: Any, x: Any, batch_size: int) -> Array:
    n_samples = len(jax.tree.leaves(x)[0])
    rows = jnp.arange(n_samples + -n_samples % batch_size).reshape(-1, batch_size) % n_samples
    logits = lax.map(lambda rows: encode(parameters, _take(x, rows)), rows)
    return jax.nn.softmax(logits.reshape(rows.size, -1)[:n_samples].astype(float_dtype(logits)))


def _batch_loss(encode: Encode, x: Any, beta: Array, batch: _Batch, everything: tuple) -> Array:
    parameters, decoder_logits, code_logits = everything
    logits = encode(parameters, _take(x, batch.sample)).astype(decoder_logits.dtype)
    encoder, noise = gradient.encode_logits(logits)
    joint = jnp.zeros_like(decoder_logits).at[batch.label, batch.side].add(encoder / len(encoder))
    log_code = jax.nn.log_softmax(code_logits)
    return gradient.penalized_cross_entropy(joint, noise.mean(), decoder_logits, log_code, beta)


@jax.jit(static_argnames=("encode", "optimizer"))
def _first_memory(
    encode: Encode, optimizer: Any, x: Any, beta: Array, everything: Any, batches: _Batch
) -> Any:
    loss = partial(_batch_loss, encode, x, beta, _take(batches, 0))
    return gradient.starting_memory(optimizer, loss, everything)


@jax.jit(static_argnames=("encode", "optimizer"))
def _train(
    encode: Encode,
    optimizer: Any,
    x: Any,
    beta: Array,
    everything: Any,
    memory: Any,
    batches: _Batch,
    count: int,
) -> tuple[Any, Any, Array]:
    def advance(step: Array, run: tuple) -> tuple:
        everything, memory, losses = run
        loss = partial(_batch_loss, encode, x, beta, _take(batches, step))
        value, slope = jax.value_and_grad(loss)(everything)
        return *gradient.descend(optimizer, loss, everything, memory, value, slope), losses.at[step].set(
            value
        )

    return lax.fori_loop(0, count, advance, (everything, memory, jnp.zeros(CHUNK_STEPS, beta.dtype)))
