"""Training a user's own encoder function from minibatches, on the gradient path's loss."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ibjax.bottleneck.drivers.options import as_seed
from ibjax.bottleneck.model.counts import Counts, code_variable, count_samples
from ibjax.bottleneck.model.evaluation import Evaluation, evaluate, joint_and_row_mass
from ibjax.bottleneck.model.labels import Labels, aligned, matched
from ibjax.bottleneck.model.new_samples import held_out_relevance
from ibjax.bottleneck.model.problem import Problem, as_problem, problem_of
from ibjax.bottleneck.model.tradeoff import as_tradeoff, largest_beta
from ibjax.bottleneck.solvers import descent as gradient
from ibjax.labelled.bins import bin_edges, binned, refuse_measurements
from ibjax.labelled.coding import as_frame, factor
from ibjax.numerics.checks import as_count, as_masses, as_numbers, float_dtype, is_traced
from ibjax.numerics.frames import as_pandas
from ibjax.runtime import forks
from ibjax.runtime.progress import Report, reporting

Encode = Callable[[Any, Any], Array]

CHUNK_STEPS = 256
"""Steps in one compiled call. Between calls the host draws minibatches, and hears Ctrl-C."""
LEAST_CHECKS = 25
"""With samples to validate on, the parameters are checked at least this often, to catch their best."""
LEARNING_RATE = 0.02
"""The default's peak. Lower, a table of logits does not arrive in 2,000 steps; at 0.1 a network collapses."""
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
    """The labels of Y and Z, in the order of the decoder's axes. With `y_bins`, a label is a bin's number."""
    y_edges: Any
    """With `y_bins`, [bins − 1], or [bins − 1, tasks]: the top of each bin but the last."""
    held_out_rate: Array | None
    held_out_relevance: Array | None
    """What the training samples' decoder gains over their p(y|z) on `validation`. It can be negative."""
    _encode: Any = field(default=None, metadata={"static": True})
    """From the parameters and inputs to P(u|x)."""
    _columns: tuple | None = field(default=None, metadata={"static": True})
    """Those of x, if it was a data frame."""
    _n_tasks: int = field(default=0, metadata={"static": True})
    """0 if y was one column."""

    def encode(self, x: Any) -> np.ndarray:
        """P(u|x), [n, U], for new inputs in the form of the training ones."""
        if self._encode is None:
            raise ValueError("a pickle does not hold `encode`; use the result of train_encoder itself")
        return self._encode(self.parameters, _as_inputs(_in_order(x, self._columns))[0])

    def predict_proba(self, x: Any, z: Any = None) -> np.ndarray:
        """Σᵤ P(u|x)·q(y|u,z) over `labels.y`, as [n, Y] or [n, tasks, Y]. Give `z` if training had it."""
        x, z = aligned(x=x, z=z)
        encoder, n_tasks, sides = self.encode(x), self._n_tasks or 1, self.labels.z or ()
        if self._n_tasks:
            sides = tuple(pair[1] for pair in sides[: len(sides) // n_tasks] if isinstance(pair, tuple))
        if bool(sides) != (z is not None):
            raise ValueError(f"the encoder was trained {'with z, so give it' if sides else 'without z'}")
        side = np.zeros(len(encoder), int)
        if sides:
            frame = as_frame("z", _in_order(z, self.labels.z_names or None, "z"))
            if len(side := code_variable("z", frame, np.inf).codes_in(sides)) != len(encoder):
                raise ValueError(f"lengths differ: z has {len(side)}, x has {len(encoder)}")
            if (side < 0).any():
                raise ValueError(f"z[{side.argmin()}] was not seen in training")
        decoder = np.asarray(self.decoder).reshape(encoder.shape[1], n_tasks, len(sides) or 1, -1)
        found = np.empty((len(encoder), n_tasks, decoder.shape[-1]), decoder.dtype)
        for code in np.unique(side):
            found[side == code] = np.tensordot(encoder[side == code], decoder[:, :, code], 1)
        return found if self._n_tasks else found[:, 0]

    def predict(self, x: Any, z: Any = None) -> np.ndarray:
        """The likeliest label under `predict_proba`, as [n] or [n, tasks]."""
        import pandas as pd

        labels = pd.Index(self.labels.y, tupleize_cols=False).to_numpy()
        return labels[self.predict_proba(x, z).argmax(-1)]

    def __getstate__(self) -> dict[str, Any]:
        """The user's function may be one that no pickle can hold."""
        return {**vars(self), "_encode": None}

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("rate", "relevance", "held_out_relevance")}
        return f"TrainedEncoder({', '.join(f'{k}={v:.4g}' for k, v in shown.items() if v is not None)})"


def train_encoder(
    encode: Encode,
    parameters: Any,
    x: Any,
    y: Any,
    z: Any = None,
    *,
    lam: Any = None,
    beta: Any = None,
    optimizer: Any = None,
    steps: int = 2000,
    batch_size: int = 256,
    sample_weight: Any = None,
    validation: Any = None,
    y_bins: int | None = None,
    key: Any = None,
    progress: Report | bool | None = None,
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
            By default Adam, with a step that rises to 0.02 and falls to 0. A deep network may need less.
        steps, batch_size: how many minibatches to draw, with replacement, and how many labels in each.
        validation: other samples, as (x, y) or (x, y, z). The parameters that do best on them are kept, and
            `held_out_relevance` is measured on them. `relevance`, of the training samples, is too high.
        y_bins: cut a continuous y at its quantiles into this many bins.
        key: a JAX key or an integer, for the draws.
        progress: as in `sweep`, counting steps.

    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> trained = train_encoder(lambda slopes, x: x @ slopes, np.zeros((1, 2)), x, x[:, 0] > 0, lam=0.9)
    >>> trained.predict([[-0.5], [0.5]]).tolist()
    [False, True]
    """
    forks.require_compiler("train_encoder")
    steps, batch_size = as_count("steps", steps), as_count("batch_size", batch_size)
    gradient.check_optimizer(optimizer := _default_optimizer(steps) if optimizer is None else optimizer)
    if is_traced(parameters, x, lam, beta, sample_weight, key):
        raise ValueError("train_encoder draws its batches on the host; call it outside jit, vmap and grad")
    x, y, z, sample_weight = aligned(x=x, y=y, z=z, sample_weight=sample_weight)
    edges = None if y_bins is None else _y_edges(y, as_count("y_bins", y_bins, 2), sample_weight)
    columns = tuple(getattr(as_pandas(x), "columns", ())) or None
    x, counts = _as_rows(edges, columns, x, y, z, sample_weight)
    parameters = jax.tree.map(jnp.asarray, parameters)
    dtype = _logit_dtype(encode, parameters, x, batch_size)
    tradeoff = as_tradeoff(lam, beta, dtype, rank=0).astype(dtype)
    problem, cells, encoder_of = problem_of(counts), counts.cells(), partial(_encoder, encode, batch_size)
    random, ends = np.random.default_rng(int(as_seed(key))), np.cumsum(cells.mass)
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2 + (z is not None):
            raise ValueError(f"validation must be {'(x, y)' if z is None else '(x, y, z), since z is given'}")
        new_x, new_counts = _as_rows(edges, columns, *validation)
        new = problem_of(new_counts)

    def checked(parameters: Any) -> tuple:
        """The objective on `validation`, the parameters, and their rate and relevance there."""
        if validation is None:
            return 0, parameters, None, None
        encoder = encoder_of(parameters, new_x)
        gain = held_out_relevance(problem, encoder_of(parameters, x), len(ends), new, encoder)
        rate, relevance = evaluate(new, encoder).rate, jnp.asarray(gain, dtype)
        return float(tradeoff.lam * relevance - tradeoff.cost * rate), parameters, rate, relevance

    given = x, np.minimum(tradeoff.beta, dtype.type(largest_beta(dtype)))
    everything = parameters, *_starting_tables(evaluate(problem, encoder_of(parameters, x)), random, dtype)
    loss = partial(_batch_loss, encode, given, [np.zeros(batch_size, np.int32)] * 3)
    state = everything, gradient.starting_memory(optimizer, loss, everything)
    best, losses = checked(parameters), []
    stride = CHUNK_STEPS if validation is None else min(CHUNK_STEPS, -(-steps // LEAST_CHECKS))
    with reporting("training", progress) as report:
        for done in range(0, steps, stride):
            # The labels that were seen are drawn as the table weighs them.
            drawn = np.searchsorted(ends / ends[-1], random.random((CHUNK_STEPS, batch_size)), side="right")
            batches, count = [part[drawn].astype(np.int32) for part in cells.cell], min(stride, steps - done)
            state, chunk = _train(encode, optimizer, given, state, batches, count)
            losses.append(np.asarray(chunk)[:count])
            if not np.isfinite(losses[-1]).all():
                step = done + np.argmin(np.isfinite(losses[-1]))
                raise ValueError(f"the loss overflowed at step {step}; try a smaller learning rate")
            best = max(checked(state[0][0]), best, key=lambda check: check[0])
            report(done + count, steps)
    _, parameters, rate, relevance = best
    figures = evaluate(problem, encoder_of(parameters, x))
    return TrainedEncoder(
        **vars(figures),
        parameters=parameters,
        objective=tradeoff.lam * figures.relevance - tradeoff.cost * figures.rate,
        losses=jnp.asarray(np.concatenate(losses)),
        labels=replace(problem.labels, x=None),
        y_edges=edges,
        held_out_rate=rate,
        held_out_relevance=relevance,
        _encode=encoder_of,
        _columns=columns,
        _n_tasks=counts.y.shape[1] if np.ndim(y) == 2 else 0,
    )


@lru_cache
def _default_optimizer(steps: int) -> Any:
    """Kept, since each new object would compile the training again."""
    import optax

    return optax.adam(optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, steps // 20, steps))


def _in_order(value: Any, columns: tuple | None, name: str = "x") -> Any:
    """A data frame with its columns in the order of training; any other value as it is."""
    is_frame = hasattr(value := as_pandas(value), "columns")
    return matched(name, value, columns if is_frame else None, f"the training {name}", axis=1)


def as_measured(trained: TrainedEncoder, samples: Any) -> tuple[Problem, np.ndarray, float | None]:
    """The problem of samples, or of a table whose labels of x are the inputs; its q(y,z,u); and its size."""
    if isinstance(samples, tuple):
        if len(samples) not in (2, 3):
            raise ValueError("the samples must be (x, y) or (x, y, z)")
        x, counts = _as_rows(trained.y_edges, trained._columns, *samples)
        problem, n_labels = problem_of(counts), counts.n_labels
    else:
        problem, n_labels = as_problem(samples), None
        x = np.array(problem.labels.x or range(problem.shape[0]))
    return problem, joint_and_row_mass(problem.table, trained.encode(x))[0], n_labels


def _as_rows(
    tops: Any, columns: tuple | None, x: Any, y: Any, z: Any = None, sample_weight: Any = None
) -> tuple[Any, Counts]:
    """The inputs, and counts in which each sample is a value of x of its own: that keeps I(X;U|Z)."""
    x, y, z = aligned(x=x, y=y, z=z)
    x, n_samples = _as_inputs(_in_order(x, columns))
    if tops is not None:
        values = as_numbers("y", y, tops.ndim).astype(float)
        tasks = zip(np.atleast_2d(values.T), np.atleast_2d(np.nextafter(tops, np.inf).T), strict=True)
        y = np.ma.masked_less(np.transpose([binned(*task).codes for task in tasks]), 0).reshape(values.shape)
    for _, column in as_frame("y", y).select_dtypes(exclude="category").items():
        advice = "Give y_bins, such as y_bins=16, to cut it at its quantiles"
        refuse_measurements("y", factor(column).labels, len(column), advice)
    return x, count_samples(np.arange(n_samples), y, z, sample_weight)


def _y_edges(y: Any, n_bins: int, sample_weight: Any) -> np.ndarray:
    """The top of a bin is the float just below the next one's least value."""
    values = as_numbers("y", y, 1, 2).astype(float)
    weights = None if sample_weight is None else as_masses("sample_weight", sample_weight, 1)
    tops = np.full((n_bins - 1, values[0].size), np.inf)
    for task, column in enumerate(values.reshape(len(values), -1).T):
        edges = bin_edges(column, n_bins, weights)
        tops[: len(edges), task] = np.nextafter(edges, -np.inf)
    return tops.reshape(-1, *values.shape[1:])


def _encoder(encode: Encode, batch_size: int, parameters: Any, x: Any) -> np.ndarray:
    encoder = np.asarray(_encode_all(encode, parameters, x, batch_size))
    if not (is_finite := np.isfinite(encoder).all(1)).all():
        raise ValueError(f"encode gives NaN or infinite logits for x[{is_finite.argmin()}]")
    return encoder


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


def _starting_tables(start: Evaluation, random: np.random.Generator, dtype: np.dtype) -> tuple:
    n_sides = len(start.task_rate)
    best = np.asarray(start.decoder).reshape(len(start.decoder), n_sides, -1).T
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


def _batch_loss(encode: Encode, given: tuple, batch: list, everything: tuple) -> Array:
    (x, beta), (sample, label, side), (parameters, decoder_logits, code_logits) = given, batch, everything
    encoder, noise = gradient.encode_logits(encode(parameters, _take(x, sample)).astype(decoder_logits.dtype))
    joint = jnp.zeros_like(decoder_logits).at[label, side].add(encoder / len(encoder))
    log_code = jax.nn.log_softmax(code_logits)
    return gradient.penalized_cross_entropy(joint, noise.mean(), decoder_logits, log_code, beta)


@jax.jit(static_argnames=("encode", "optimizer"))
def _train(encode: Encode, optimizer: Any, given: tuple, state: tuple, batches: list, count: int) -> tuple:
    """`given` is the inputs and β. `state` is all that is trained, and the optimiser's memory."""

    def advance(step: Array, run: tuple) -> tuple:
        (everything, memory), losses = run
        loss = partial(_batch_loss, encode, given, _take(batches, step))
        value, slope = jax.value_and_grad(loss)(everything)
        return gradient.descend(optimizer, loss, everything, memory, value, slope), losses.at[step].set(value)

    return lax.fori_loop(0, count, advance, (state, jnp.zeros(CHUNK_STEPS, given[1].dtype)))
