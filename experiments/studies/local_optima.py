"""How often, and by how much, local solvers miss the optimum; and where the paper's algorithm ends."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import ibjax
from experiments.common import new_figure, parser, print_table, save_figure

LAMBDAS = (0.8, 0.9, 0.95, 0.99)
MISS = 1e-6
ANNEALING_STEPS = 50
HOTTEST_BETA = 1e3
DIRECT, PAPER = ibjax.BlahutArimoto(), ibjax.BlahutArimoto("paper", accelerate=True)


class Trial(NamedTuple):
    objective: float
    seconds: float


# Each returns the objective alone, so the compiler drops the gap search, and no local solver pays for it.
@jax.jit(static_argnames="solver")
def one_start(table: Array, lam: Array, key: Array, solver: Any) -> Array:
    return ibjax.solve(table, lam, solver=solver, key=key).objective


@jax.jit
def reverse_annealing(table: Array, lam: Array, n_steps: Array) -> Array:
    """From the identity encoder at a large β down to λ in even steps of log β, each from the last."""

    def cool(step: Array, last: tuple[Array, Array]) -> tuple[Array, Array]:
        beta = HOTTEST_BETA * (lam / (1 - lam) / HOTTEST_BETA) ** (step / n_steps)
        found = ibjax.solve(table, beta=beta, solver=DIRECT, init=last[0])
        return found.encoder, found.objective

    return lax.fori_loop(1, n_steps + 1, cool, (jnp.eye(len(table)), jnp.zeros(())))[1]


def timed(function: Callable[..., Array], *arguments: Any) -> Trial:
    began = time.process_time()
    objective = float(function(*arguments))
    return Trial(objective, time.process_time() - began)


def best_of(trials: list[Trial]) -> Trial:
    return Trial(max(trial.objective for trial in trials), sum(trial.seconds for trial in trials))


def contest(table: np.ndarray, lam: float, rng: np.random.Generator) -> dict[str, Trial]:
    def start(solver: Any) -> Trial:
        return timed(one_start, table, lam, rng.integers(2**32, size=2, dtype=np.uint32), solver)

    default = start(None)
    restarts = [start(DIRECT) for _ in range(10)]
    annealed = timed(reverse_annealing, table, lam, ANNEALING_STEPS)
    trials = {
        "Cluster search (default)": default,
        "One random start, paper's rule": start(PAPER),
        "One random start, direct rule": restarts[0],
        "Ten random starts": best_of(restarts),
        f"Reverse annealing, {ANNEALING_STEPS} steps": annealed,
    }
    for name, seconds in (("equal time", default.seconds), ("ten times the time", 10 * default.seconds)):
        while best_of(restarts).seconds < seconds:
            restarts.append(start(DIRECT))
        # The start that crosses the line still counts.
        count = np.searchsorted(np.cumsum([trial.seconds for trial in restarts]), seconds) + 1
        n_steps = int(np.ceil(ANNEALING_STEPS * seconds / annealed.seconds))
        trials[f"Random starts, {name}"] = best_of(restarts[:count])
        trials[f"Reverse annealing, {name}"] = timed(reverse_annealing, table, lam, n_steps)
    return trials


def seeded_table(seed: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(seed).dirichlet(np.full(np.prod(shape), 0.5)).reshape(shape)


def compare(shape: tuple[int, ...], seeds: range) -> None:
    rng = np.random.default_rng(seeds[0])
    # Compiling is not part of the contest.
    for solver in (None, DIRECT, PAPER):
        timed(one_start, seeded_table(0, shape), LAMBDAS[0], np.zeros(2, np.uint32), solver)
    timed(reverse_annealing, seeded_table(0, shape), LAMBDAS[0], 1)
    contests = [contest(seeded_table(seed, shape), lam, rng) for seed in seeds for lam in LAMBDAS]
    objectives, seconds = np.array([list(trials.values()) for trials in contests]).T
    best = objectives.max(0)
    rows = [
        [
            name,
            f"{(miss > MISS).mean():.0%}",
            f"{miss.mean():.1e}",
            f"{miss.max():.1e}",
            f"{(miss / np.maximum(best, 0.01)).max():.2%}",
            f"{spent.sum() / seconds[0].sum():.1f}",
        ]
        for name, miss, spent in zip(contests[0], best - objectives, seconds, strict=True)
    ]
    print_table(
        ["Method", "Misses", "Mean miss, bits", "Worst, bits", "Worst, share of f", "CPU time"],
        rows,
        f"{len(seeds)} tables of {'×'.join(map(str, shape))}; the default takes {seconds[0].mean():.3f} s",
    )


@jax.jit
def follow_paper(table: Array, lam: Array, encoder: Array) -> tuple[Array, Array]:
    """The objective at a start, and where the paper's rule ends from it; then the encoder there."""
    start = ibjax.evaluate(table, encoder)
    end = ibjax.solve(table, lam, solver=PAPER, init=encoder)
    return jnp.array([lam * start.relevance - (1 - lam) * start.rate, end.objective]), end.encoder


def start_and_end(seed: int, n_starts: int, out: Path | None) -> None:
    table, lam, rng = seeded_table(seed, (32, 4, 2)), 0.9, np.random.default_rng(seed)
    best = ibjax.solve(table, lam)
    optimum, proved = float(best.objective), ibjax.certify(table, best).proved
    values = []
    for _ in range(n_starts):
        # Random encoders all start low. Higher starts are blurred copies of local and global optima.
        random, noise = rng.dirichlet(np.ones(32), (2, 32))
        from_random, local = follow_paper(table, lam, random)
        blur = 10 ** rng.uniform(-6, 0)
        blurred = ((1 - blur) * np.asarray(anchor) + blur * noise for anchor in (local, best.encoder))
        values.append([from_random, *(follow_paper(table, lam, start)[0] for start in blurred)])
    starts, ends = np.array(values).T
    reached = ends > optimum - MISS
    runner_up = ends[~reached].max(initial=-np.inf)
    kinds = ("random", "blurred local optimum", "blurred global optimum")
    groups = {kind: np.arange(3)[:, None] == np.full(n_starts, index) for index, kind in enumerate(kinds)}
    groups["any, above the best other end"] = starts > runner_up
    print_table(
        ["Start", "Runs", "End at V", "Least rise, bits"],
        (
            [kind, these.sum(), reached[these].sum(), f"{(ends - starts)[these].min(initial=np.inf):.1e}"]
            for kind, these in groups.items()
        ),
        f"The paper's rule: V = {optimum:.6f} ({'proved' if proved else 'not proved'}); "
        f"the best other end is {runner_up:.6f}",
    )

    figure, (whole, top) = new_figure(2)
    for ax in (whole, top):
        for kind, start, end in zip(kinds, starts, ends, strict=True):
            ax.plot(start, end, ".", markersize=4, label=kind)
        ax.axline((optimum, optimum), slope=1, color="grey", linewidth=0.8, label="end = start")
        ax.axvline(runner_up, color="black", linestyle=":", linewidth=0.8, label="best other end")
        ax.set(xlabel="f at the start (bits)", ylabel="f at the end (bits)")
    span = optimum - ends.min() + 1e-4
    whole.set_ylim(optimum - 1.7 * span, optimum + span / 10)
    top.set(
        xlim=(optimum - 1.1 * span, optimum + span / 10), ylim=whole.get_ylim(), title="The highest starts"
    )
    whole.set_title("All starts")
    whole.legend(fontsize=8, loc="lower left", ncols=2)
    save_figure(figure, out, "start_and_end")


def main() -> None:
    arguments = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    first = arguments.seed + 1
    sizes = {(32, 4, 2): 1} if arguments.quick else {(32, 4, 2): 25, (128, 16): 4}
    for shape, n_tables in sizes.items():
        compare(shape, range(first, first + n_tables))
    start_and_end(first, 5 if arguments.quick else 40, arguments.out)


if __name__ == "__main__":
    main()
