"""How far colour-naming systems lie from the curve of Zaslavsky, Kemp, Regier and Tishby's colour model.

The built-in systems are synthetic: no speaker's answers are used. Give real ones with --naming.
"""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.special import softmax

import ibjax
from experiments.common import new_figure, parser, print_table, save_figure
from experiments.datasets import ColourModel, colour_model

# Model-labelled places on the survey's chart, roughly those of English terms, in the order they are added.
PROTOTYPES = {
    "black": "J0",
    "white": "A0",
    "red": "G2",
    "yellow": "C9",
    "green": "F17",
    "blue": "F29",
    "brown": "H7",
    "purple": "H34",
    "pink": "D39",
    "orange": "E4",
    "grey": "F0",
}
SIZES = (3, 4, 6, 8, 11)
BLUR = 20.0
"""The spread of a term about its prototype, in CIELAB units."""
HUES = 40


def prototype_system(model: ColourModel, n_terms: int) -> np.ndarray:
    places = [(ord(place[0]) - ord("A"), int(place[1:])) for place in PROTOTYPES.values()][:n_terms]
    centres = model.cielab[[(model.grid == place).all(1).argmax() for place in places]]
    return softmax(-np.square(model.cielab[:, None] - centres).sum(-1) / (2 * BLUR**2), axis=1)


def rotated(model: ColourModel, encoder: np.ndarray, turn: int) -> np.ndarray:
    """The same system, moved along the chart's hues. The greys, in column 0, stay."""
    chip_at = {(row, column): chip for chip, (row, column) in enumerate(model.grid)}
    return encoder[[chip_at[row, column and (column - 1 + turn) % HUES + 1] for row, column in model.grid]]


def read_naming(path: Path, n_chips: int) -> dict[str, np.ndarray]:
    """One encoder for each language of a CSV file with the columns language, chip, term and perhaps count."""
    answers = pd.read_csv(
        path, dtype=str, keep_default_na=False, sep=None, engine="python", encoding="utf-8-sig"
    )
    answers = answers.rename(columns=lambda name: name.strip().lower()).fillna("").map(str.strip)
    if missing := {"language", "chip", "term"} - set(answers):
        raise ValueError(f"it lacks the columns {sorted(missing)}")
    answers["chip"], answers["count"] = (
        pd.to_numeric(answers["chip"], "coerce"),
        pd.to_numeric(answers.get("count", 1), "coerce"),
    )
    chips = range(1, n_chips + 1)
    bad = ~(
        answers["chip"].isin(chips) & answers["count"].between(0, np.inf, "left") & (answers["term"] != "")
    )
    if bad.any():
        raise ValueError(
            f"answer {bad.argmax() + 1} needs a chip from 1 to {n_chips}, a term and a count of 0 or more"
        )
    encoders = {}
    for language, own in answers.groupby("language"):
        counts = own.pivot_table("count", "chip", "term", "sum", fill_value=0).reindex(chips, fill_value=0)
        if not (totals := counts.sum(axis=1)).all():
            raise ValueError(f"language {language} has no answer for chip {totals.idxmin()}")
        encoders[str(language)] = counts.div(totals, axis=0).to_numpy(float)
    return encoders


def draw(curve: ibjax.Solution, groups: dict[str, list[ibjax.Efficiency]], out: Path | None) -> None:
    figure, (plane, distance) = new_figure(2)
    plane.plot(curve.rate, curve.relevance, color="black", linewidth=1, label="the optimum")
    for name, group in groups.items():
        style = {"marker": ".", "color": "silver"} if name == "rotated" else {"marker": "o", "zorder": 3}
        rates = [found.rate for found in group]
        plane.scatter(rates, [found.relevance for found in group], s=14, label=name, **style)
        distance.scatter(rates, [found.inefficiency for found in group], s=14, **style)
    widest = 1.1 * max(found.rate for group in groups.values() for found in group)
    plane.set(xlim=(0, widest), ylim=(0, widest), xlabel="rate (bits)", ylabel="relevance (bits)")
    distance.set(xlim=(0, widest), yscale="log", xlabel="rate (bits)", ylabel="inefficiency ε (bits)")
    plane.legend(fontsize=8)
    save_figure(figure, out, "colour_efficiency")


def main() -> None:
    options = parser(__doc__, data="required")
    options.add_argument(
        "--naming", type=Path, metavar="FILE", help="a CSV file: language, chip, term[, count]"
    )
    arguments = options.parse_args()
    jax.config.update("jax_enable_x64", True)
    model, rng = colour_model(arguments.data), np.random.default_rng(arguments.seed)
    try:
        given = read_naming(arguments.naming, len(model.p_x)) if arguments.naming else {}
    except (OSError, ValueError) as error:
        options.error(f"{arguments.naming}: {error}")

    soft = {size: prototype_system(model, size) for size in SIZES}
    systems = {
        "soft": {f"{size} terms, soft": encoder for size, encoder in soft.items()},
        "hard": {f"{size} terms, hard": np.eye(size)[encoder.argmax(1)] for size, encoder in soft.items()},
        "shuffled": {f"{size} terms, shuffled": rng.permutation(soft[size]) for size in SIZES[2::2]},
    } | ({"given": given} if given else {})
    problem = ibjax.Problem.from_conditional(model.p_x, model.p_y_given_x)
    # Languages lie just above β = 1, so the grid is even in log(β − 1).
    curve = ibjax.sweep(problem, beta=[1, *(1 + np.geomspace(0.004, 1.5, 6 if arguments.quick else 70))])
    if not curve.converged.all():
        print(f"{(~curve.converged).sum()} points of the curve did not converge")

    groups: dict[str, list[ibjax.Efficiency]] = {name: [] for name in (*systems, "rotated")}
    rows = []
    for group, members in systems.items():
        for name, encoder in members.items():
            found = ibjax.efficiency(problem, encoder, curve=curve)
            turned = [
                ibjax.efficiency(problem, rotated(model, encoder, turn), curve=curve)
                for turn in range(1, HUES, 13 if arguments.quick else 1)
            ]
            groups[group].append(found)
            groups["rotated"] += turned if group in ("soft", "given") else []
            better = sum(other.inefficiency < found.inefficiency for other in turned)
            figures = (found.rate, found.relevance, found.beta, found.inefficiency, found.lost_relevance)
            rows.append([name, *(f"{figure:.3f}" for figure in figures), f"{better} of {len(turned)}"])
    print_table(["System", "Rate", "Relevance", "β", "ε", "Lost relevance", "Rotations with less ε"], rows)
    draw(curve, groups, arguments.out)


if __name__ == "__main__":
    main()
