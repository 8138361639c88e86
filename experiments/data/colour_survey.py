"""The answers of the World Color Survey (Cook, Kay and Regier), and the geometry of its chart."""

from pathlib import Path

import numpy as np
import pandas as pd

from experiments.data.datasets import ColourModel

HUES = 40
CHART = (10, HUES + 1)
"""Rows of lightness, by a column of greys and then the hues."""


def read_naming(path: Path, n_chips: int) -> dict[str, pd.DataFrame]:
    """Counts by chip and term for each language, from a CSV file: language, chip, term and perhaps count."""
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
    return {
        str(language): own.pivot_table("count", "chip", "term", "sum", 0).reindex(chips, fill_value=0)
        for language, own in answers.groupby("language", sort=False)
    }


def rotated(model: ColourModel, encoder: np.ndarray, turn: int) -> np.ndarray:
    """The same system, moved along the chart's hues. The greys, in column 0, stay."""
    chip_at = {(row, column): chip for chip, (row, column) in enumerate(model.grid.tolist())}
    return encoder[[chip_at[row, column and (column - 1 + turn) % HUES + 1] for row, column in chip_at]]


def on_chart(model: ColourModel, values: np.ndarray, blank: float = np.nan) -> np.ndarray:
    """One value, or one colour, for each chip, laid out as the chart is."""
    chart = np.full((*CHART, *values.shape[1:]), blank, float)
    chart[tuple(model.grid.T)] = values
    return chart


def mode_map(model: ColourModel, encoder: np.ndarray) -> np.ndarray:
    """[10, 41, 3] in sRGB: each chip in the mean colour of its likeliest term."""
    joint = model.p_x[:, None] * encoder
    modes = encoder.argmax(1)
    centres = (joint.T @ model.cielab)[modes] / joint.sum(0)[modes, None]
    return on_chart(model, np.where(encoder.any(1)[:, None], srgb(centres), 1), blank=1)


def srgb(cielab: np.ndarray) -> np.ndarray:
    """[n, 3] from CIELAB under D65, clipped to the gamut."""
    lightness, a, b = cielab.T
    roots = (lightness[:, None] + 16) / 116 + np.column_stack([a / 500, 0 * a, -b / 200])
    xyz = np.where(roots > 6 / 29, roots**3, 3 * (6 / 29) ** 2 * (roots - 4 / 29)) * [0.95047, 1, 1.08883]
    primaries = [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
    linear = (xyz @ np.transpose(primaries)).clip(0, 1)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
