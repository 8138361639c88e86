"""How near the languages of the World Color Survey (Cook, Kay and Regier) lie to the curve.

The model and the measures are those of Zaslavsky, Kemp, Regier and Tishby (2018).
"""

import time
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import ibjax
import ibjax.plot
from experiments.common import new_figure, parser, print_table, save_figure
from experiments.data.colour_survey import HUES, mode_map, on_chart, read_naming, rotated
from experiments.data.datasets import ColourModel, colour_model

MEASURES = {"inefficiency": "ε, bits", "gnid": "gNID"}
MAPPED = (0.05, 0.35, 0.65, 0.95)
"""The languages whose mode maps are drawn, as quantiles of rate."""


def score_rotations(
    model: ColourModel,
    problem: ibjax.Problem,
    encoders: dict[str, np.ndarray],
    curve: ibjax.Solution,
    step: int,
) -> pd.DataFrame:
    """Indexed by language and turn."""
    systems = {
        (name, turn): rotated(model, own, turn)
        for name, own in encoders.items()
        for turn in range(1, HUES, step)
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has no answers")  # Already said of the language itself.
        return ibjax.efficiency(problem, systems, curve=curve).to_frame()


def least_informative_prior(encoders: list[np.ndarray]) -> np.ndarray:
    """The mean of the inputs that reach each encoder's capacity. A chip with no answers gets no share."""
    priors = np.zeros((len(encoders), len(encoders[0])))
    for prior, encoder in zip(priors, encoders, strict=True):
        found = ibjax.capacity(encoder[encoder.any(1)])
        if not found.converged:
            print(f"a capacity stopped with a gap of {found.gap:.2g} bits")
        prior[encoder.any(1)] = found.input
    return priors.mean(0)


def report(languages: pd.DataFrame, rotations: pd.DataFrame) -> None:
    best = rotations.groupby(level=0).min().loc[languages.index]
    rows = [
        [
            title,
            *(f"{own[name].mean():.3f} ± {own[name].std():.3f}" for own in (languages, rotations, best)),
            f"{(wins := languages[name] < best[name]).sum()} of {len(wins)} ({wins.mean():.0%})",
        ]
        for name, title in MEASURES.items()
    ]
    print_table(["", "Languages", "Their rotations", "The best rotation", "Beat all their rotations"], rows)
    low, high = languages[["beta", "rate"]].agg(["min", "max"]).to_numpy()
    print(f"β runs from {low[0]:.3f} to {high[0]:.3f}, and rate from {low[1]:.2f} to {high[1]:.2f} bits.\n")


def draw_plane(found: ibjax.Efficiency, rotations: pd.DataFrame, curve: ibjax.Solution, out: Path) -> None:
    figure, (plane, *others) = new_figure(3)
    ibjax.plot.efficiency(found, curve, ax=plane, label="languages")
    languages, means = found.to_frame(), rotations.groupby(level=0).mean()
    for ax, (name, title) in zip(others, MEASURES.items(), strict=True):
        bins = np.linspace(0, max(means[name].max(), languages[name].max()), 25)
        ax.hist(languages[name], bins, color="C1", label="languages")
        ax.hist(means[name], bins, color="0.4", histtype="step", label="mean of each one's rotations")
        ax.set(xlabel=title, ylabel="languages", ylim=(0, 1.25 * ax.get_ylim()[1]))
        ax.legend(frameon=False)
    save_figure(figure, out, "colour_efficiency")


def draw_maps(model: ColourModel, found: ibjax.Efficiency, encoders: list[np.ndarray], out: Path) -> None:
    figure, panels = new_figure(2, len(MAPPED))
    figure.set_figheight(1.4 * len(MAPPED))
    by_rate, names = np.argsort(found.rate), found.to_frame().index
    for left, right, quantile in zip(panels[::2], panels[1::2], MAPPED, strict=True):
        at = by_rate[int(quantile * len(by_rate))]
        left.imshow(mode_map(model, encoders[at]))
        left.set_title(f"language {names[at]}: ε {found.inefficiency[at]:.2f}, gNID {found.gnid[at]:.2f}")
        right.imshow(mode_map(model, np.asarray(found.optimum[at].encoder)))
        right.set_title(f"its optimum, at β = {found.beta[at]:.3f}")
    for ax in panels:
        ax.set_axis_off()
    save_figure(figure, out, "colour_maps")


def draw_priors(model: ColourModel, prior: np.ndarray, out: Path) -> None:
    figure, panels = new_figure(2)
    figure.set_figheight(1.5)
    priors = {"the survey's least informative prior": prior, "the model's prior": model.p_x}
    for ax, (title, own) in zip(panels, priors.items(), strict=True):
        image = ax.imshow(on_chart(model, own), norm="log", vmin=3e-4, vmax=prior.max())
        ax.set_title(title)
        ax.set_axis_off()
    figure.colorbar(image, ax=panels, label="p(x)", aspect=8)
    save_figure(figure, out, "colour_prior")


def main() -> None:
    options = parser(__doc__, data="required")
    options.add_argument(
        "--naming", type=Path, metavar="FILE", help="other answers, as CSV: language, chip, term[, count]"
    )
    options.add_argument("--curve", type=Path, metavar="FILE", help="keep the curve here between runs")
    options.add_argument("--time", action="store_true", help="only time the curve and the scoring")
    arguments = options.parse_args()
    jax.config.update("jax_enable_x64", True)
    model = colour_model(arguments.data)
    path = arguments.naming or arguments.data / "colour" / "wcs_naming.csv.gz"
    try:
        tables = dict([*read_naming(path, len(model.p_x)).items()][: 4 if arguments.quick else None])
    except (OSError, ValueError) as error:
        options.error(f"{path}: {error}")

    problem = ibjax.Problem.from_conditional(model.p_x, model.p_y_given_x)
    problem = problem.with_labels(ibjax.Labels(x=tuple(range(1, len(model.p_x) + 1))))
    started = time.perf_counter()
    if arguments.curve and arguments.curve.exists():
        curve = ibjax.load(arguments.curve)
    else:
        # Languages lie just above β = 1, so the grid is even in log(β − 1).
        curve = ibjax.sweep(
            problem, beta=[1, *(1 + np.geomspace(0.004, 0.5, 20 if arguments.quick else 100))]
        )
        if arguments.curve:
            ibjax.save(arguments.curve, curve)
    if not curve.converged.all():
        print(f"{(~curve.converged).sum()} points of the curve did not converge")
    solved = time.perf_counter()
    found = ibjax.efficiency(problem, tables, curve=curve)
    if arguments.time:
        print(f"the curve: {solved - started:.1f} s; the languages: {time.perf_counter() - solved:.1f} s")
        return

    encoders = [table.div(table.sum(axis=1), axis=0).fillna(0).to_numpy() for table in tables.values()]
    systems = dict(zip(tables, encoders, strict=True))
    rotations = score_rotations(model, problem, systems, curve, 13 if arguments.quick else 1)
    report(found.to_frame(), rotations)
    prior = least_informative_prior(encoders)
    print(
        f"The survey's prior has a correlation of {np.corrcoef(prior, model.p_x)[0, 1]:.3f} with the "
        f"model's, and differs from it by {abs(prior - model.p_x).sum() / 2:.3f} in total variation."
    )
    if arguments.out:
        draw_plane(found, rotations, curve, arguments.out)
        draw_maps(model, found, encoders, arguments.out)
        draw_priors(model, prior, arguments.out)


if __name__ == "__main__":
    main()
