"""The rate-relevance region with and without side information, and the convergence of the paper's F."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from scipy.special import xlogy

import ibjax
from experiments import common

LAMS = (0.85, 0.9, 0.95, 0.99)


def paper_objective(joint: np.ndarray, lam: float, encoder: np.ndarray, previous: np.ndarray) -> float:
    """F of `encoder`, in bits, with Q(x|z,u) and Q(u|y,z) taken from the encoder `previous`."""
    new, old = (joint[..., None] * part[:, None, None, :] for part in (encoder, previous))
    # A cluster that has underflowed must not give 0/0.
    old = np.maximum(old, 1e-300)
    by_side, inputs = old.sum(1), joint.sum(1)[..., None]
    kept = xlogy(new.sum(1), by_side / by_side.sum(0) / (inputs / inputs.sum(0))).sum()
    spent = (
        xlogy(new.sum((1, 2)), encoder).sum()
        - xlogy(new.sum(0), old.sum(0) / old.sum((0, 3))[..., None]).sum()
    )
    return float((2 * lam - 1) * kept - lam * spent) / np.log(2)


def paper_ascent(joint: np.ndarray, lam: float, start: np.ndarray, n_steps: int) -> np.ndarray:
    """F after each step of the paper's rule."""
    problem, encoders = ibjax.Problem.from_joint(joint), [start]
    for _ in range(n_steps):
        encoders.append(np.asarray(ibjax.step(problem, encoders[-1], lam, rule="paper")))
    return np.array([paper_objective(joint, lam, new, old) for old, new in pairwise(encoders)])


def show_region(joint: np.ndarray, ax: Any) -> None:
    # With all its mass on one z, the table without side information shares the compiled program.
    merged = np.zeros_like(joint)
    merged[..., 0] = joint.sum(2)
    rows = []
    for name, table in {"with side information": joint, "without": merged}.items():
        curve = jax.device_get(ibjax.sweep(table))
        ax.plot(curve.rate, curve.relevance, marker=".", label=name)
        ax.fill_between(curve.rate, curve.relevance, alpha=0.15)
        at_rates = np.interp([0.5, 1, 2], curve.rate, curve.relevance)
        rows.append(
            [name, *(f"{bits:.3f}" for bits in (*at_rates, curve.relevance[-1])), f"{curve.gap.max():.0e}"]
        )
    ax.set(xlabel="rate, bits", ylabel="relevance, bits", title="What can be reached")
    common.print_table(["Relevance, bits", "at rate 0.5", "at 1", "at 2", "at most", "Largest gap"], rows)


def show_convergence(joint: np.ndarray, start: np.ndarray, n_steps: int, ax: Any) -> None:
    rows = []
    for lam, optimum in zip(LAMS, np.asarray(ibjax.sweep(joint, LAMS).objective), strict=True):
        ascent = paper_ascent(joint, lam, start, n_steps)
        ax.loglog(np.arange(1, n_steps + 1), np.maximum(optimum - ascent, 1e-12), label=f"λ = {lam}")
        settled = int(np.argmax(ascent > ascent[-1] - 1e-6)) + 1
        figures = (optimum - ascent[-1], max(-np.diff(ascent).min(), 0))
        rows.append([lam, f"{optimum:.6f}", settled, *(f"{figure:.0e}" for figure in figures)])
    ax.set(xlabel="step", ylabel="V − F, bits", title="The paper's rule, from one random start")
    common.print_table(
        ["λ", "Optimum V", "Steps to 1e-6 of the last F", "V − last F", "Largest fall of F"], rows
    )


def main(argv: Sequence[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(argv)
    rng = np.random.default_rng(options.seed)
    shape = (8, 3, 2) if options.quick else (32, 4, 2)
    joint = rng.dirichlet(np.ones(np.prod(shape))).reshape(shape)
    figure, axes = common.new_figure(2)
    with jax.enable_x64(True):
        show_region(joint, axes[0])
        start = rng.dirichlet(np.ones(shape[0]), shape[0])
        show_convergence(joint, start, 50 if options.quick else 5000, axes[1])
    for ax in axes:
        ax.legend()
    common.save_figure(figure, options.out, "region")


if __name__ == "__main__":
    main()
