from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ibjax
from ibjax import plot


@pytest.fixture
def frame(ibjax_command, monkeypatch):
    monkeypatch.setattr("ibjax.bottleneck.distributed.path.GRID", np.array([1.0, 3, 9, 27]))
    rng = np.random.default_rng(0)
    made = pd.DataFrame(
        {"noise": rng.choice(["p", "q"], 600), "$kind$": rng.choice(["red", "blue", ""], 600)}
    )
    made["dose"] = rng.random(600).round(3)
    made["y"] = (made.dose > 0.5) & ((made["$kind$"] != "red") | (rng.random(600) < 0.3))
    made.to_csv("rows.csv", index=False)
    return made


def test_columns_are_listed_as_they_enter_with_their_joined_levels(ibjax_command, frame):
    status, out, _ = ibjax_command("columns rows.csv --y y --plot bits.png")
    first, second = out.splitlines()[-2:]
    assert status == 0 and "held out" in out and Path("bits.png").stat().st_size
    assert first.startswith("dose") and "[-inf, 0.5" in first
    assert second.startswith("$kind$") and second.endswith("blue, (missing) | red")


def test_the_command_gives_the_figures_of_the_call_however_the_file_is_saved(ibjax_command, frame):
    known = ibjax.distributed_bottleneck(frame[["$kind$", "dose"]], frame.y, frame.noise, beta=9)
    frame.loc[::7, "$kind$"] = frame["$kind$"].replace("", "N/A")
    frame.to_csv("rows.csv", index=False, sep=";", decimal=",")
    (point,) = ibjax_command("columns rows.csv --y y --z noise --beta 9 --format json").json
    assert (point["rate($kind$)"], point["rate(dose)"]) == pytest.approx(known.rates, abs=1e-6)
    assert [text.get_text() for text in plot.allocation(known).texts] == ["$kind$", "dose"]


def test_counts_are_not_taken_for_a_column_nor_totals_for_a_level(ibjax_command):
    Path("cells.csv").write_text("a,y,Freq\np,0,45\np,1,5\nq,0,5\nq,1,45\nTotal,0,50\nTotal,1,50\n")
    assert "--weight Freq" in ibjax_command("columns cells.csv --y y").err
    (point,) = ibjax_command("columns cells.csv --y y --weight Freq --beta 5 --format json").json
    assert point["objective"] / point["lam"] == pytest.approx(0.3310485, abs=1e-6)


def test_curve_points_here_when_most_combinations_are_seen_once(ibjax_command, frame):
    frame.assign(name=[f"n{at % 400}" for at in range(600)]).to_csv("rows.csv", index=False)
    line = "curve rows.csv --y y --lam 0.5 --no-estimate --x noise"
    assert "`ibjax columns`" in ibjax_command(line, "name").err
    assert "`ibjax columns`" not in ibjax_command(line).err
