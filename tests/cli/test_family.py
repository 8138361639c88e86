from pathlib import Path

import numpy as np
import pytest

from tests.bottleneck.solvers.hard.brute_force import best_hard_objective
from tests.oracles import binary_entropy as h
from tests.oracles import seeded


@pytest.fixture
def files(ibjax_command):
    texts = {
        "bit.csv": "coin,Freq\nheads,7\ntails,3\n",
        "z.csv": ",low,high\noff,1,0\non,0.5,0.5\n",
        "counts.csv": ",low,high\noff,8,0\non,3,3\n",
        "samples.csv": "sent,got\noff,low\non,low\non,high\n",
        "cost.csv": "input,cost\non,1\noff,0\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text, encoding="utf-8")


BIT = "rate-distortion bit.csv --x coin --weight Freq"


def test_shannons_curve_from_one_column(ibjax_command, files):
    curve = ibjax_command(f"{BIT} --format json --plot curve.png").json
    assert len(curve) == 25 and Path("curve.png").stat().st_size
    assert [point["rate"] for point in curve] == pytest.approx(
        [h(0.3) - h(point["distortion"]) for point in curve], abs=1e-9
    )
    (point,) = ibjax_command("rate-distortion bit.csv --matrix --distortion 0.1 --format json").json
    assert point["rate"] == pytest.approx(h(0.3) - h(0.1))
    listed = ibjax_command(f"{BIT} --slope inf --encoder --format csv").out
    assert listed.splitlines()[1:] == ["0,heads,heads,1.0", "0,tails,tails,1.0"]


@pytest.mark.parametrize("loss", ["hamming", "squared", "absolute"])
def test_a_noisy_source(ibjax_command, loss):
    (point,) = ibjax_command(
        f"rate-distortion --example binary --loss {loss} --distortion 0.3 --format json"
    ).json
    assert point["rate"] == pytest.approx(1 - h(0.25))


@pytest.mark.parametrize(
    "text",
    [
        ",H,T\ntails,0,-1\nheads,-1,0\n",
        "H,T\ntails,0,-1\nheads,-1,0\n",
        "\ufefftruth;0;1\r\nheads;-1,0;0\r\ntails;0;-1,0\r\nedge;inf;∞\r\n",
        "-1 0\n0 -1\n",
    ],
)
def test_a_file_of_losses_is_matched_by_label(ibjax_command, files, text):
    Path("loss.txt").write_text(text, encoding="utf-8", newline="")
    (point,) = ibjax_command(f"{BIT} --loss loss.txt --distortion -0.9 --format json").json
    assert point["rate"] == pytest.approx(h(0.3) - h(0.1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",H,T\nheads,0,1\n", "no row for"),
        (",H,T\nheads,0,1\ntails,1,\n", "line 3, column 'T' is empty"),
        (",H,T\nheads,0,1\ntails,one,0\n", "'one' is not a finite number"),
        (",H,T\nheads,0,1\nheads,0,1\ntails,1,0\n", "more than one row"),
        ("0,1\n1,0\n1,1\n", "has 3 rows"),
        (",H,T\nheads,0,1\ntails,inf,INF\n", "forbids every reproduction"),
    ],
)
def test_a_bad_file_of_losses(ibjax_command, files, text, message):
    Path("loss.csv").write_text(text, encoding="utf-8")
    result = ibjax_command(f"{BIT} --loss loss.csv")
    assert (result.status, result.out) == (2, "") and message in result.err


def test_wyner_ziv_lists_a_reproduction_for_each_side(ibjax_command):
    table = np.zeros((4, 2, 2))
    table[0, 0], table[1, 1] = [3, 1], [1, 3]
    np.save("table.npy", table)
    (point,) = ibjax_command("rate-distortion table.npy --distortion 0.15 --format json").json
    assert point["rate"] == pytest.approx(0.2741196265)
    first = ibjax_command("rate-distortion table.npy --rate 0 --encoder --format json").json[0]
    assert (first["reproduction at 0"], first["reproduction at 1"], first["probability"]) == ("0", "1", 1)


@pytest.mark.parametrize(
    "source", ["z.csv --matrix", "counts.csv --matrix --normalise", "samples.csv --x sent --y got"]
)
def test_capacity(ibjax_command, files, source):
    (point,) = ibjax_command(f"capacity {source} --format json").json
    assert point["capacity"] == pytest.approx(np.log2(5 / 4))
    law = ibjax_command(f"capacity {source} --input --format json").json
    assert {row["x"]: row["probability"] for row in law} == pytest.approx({"off": 0.6, "on": 0.4})


def test_capacity_on_a_budget(ibjax_command, files):
    points = ibjax_command("capacity z.csv --matrix --cost cost.csv --budget 0.1 1 --format json").json
    assert [point["capacity"] for point in points] == pytest.approx([h(0.05) - 0.1, np.log2(5 / 4)])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("capacity counts.csv --matrix", "'off' sums to 8; if they are counts or rounded, add --normalise"),
        ("capacity z.csv --matrix --budget 1", "together"),
        ("capacity z.csv --matrix --cost z.csv --budget 1", "2 columns of costs"),
        ("capacity --example tasks", "a channel is a matrix"),
        (f"{BIT} --distortion -0.1", "least possible distortion is 0"),
        (f"{BIT} --loss squared", "needs values that are numbers"),
        (f"{BIT} --loss haming", "hamming, absolute, squared"),
        ("quantize --example dice", "--clusters"),
    ],
)
def test_bad_input(ibjax_command, files, line, message):
    result = ibjax_command(line)
    assert (result.status, result.out) == (2, "") and message in result.err


def test_quantize_saves_what_show_reads(ibjax_command):
    np.save("table.npy", table := seeded(0, (8, 3, 2)))
    (found,) = ibjax_command(
        "quantize table.npy --clusters 3 --save hard.npz --plot hard.png --format json"
    ).json
    assert found["relevance"] == pytest.approx(best_hard_objective(table, 1, 3)) and found["clusters"] == 3
    members = ibjax_command("quantize table.npy --clusters 3 --members --format json").json
    shown = ibjax_command("show hard.npz --format json").json
    assert {row["x"]: row["cluster"] for row in members} == {
        member["label"]: cluster["cluster"] for cluster in shown for member in cluster["members"]
    }
