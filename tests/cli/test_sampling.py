import re
from pathlib import Path

import numpy as np
import pytest

import ibjax

pytestmark = pytest.mark.usefixtures("few_resamples")


def write(rows):
    Path("t.csv").write_text("x,a,b\n" + "".join(f"v{x},{a},{b}\n" for x, a, b in rows))


def test_noise_gets_its_correction_without_being_asked(ibjax_command):
    write(np.random.default_rng(0).integers([10, 3, 2], size=(120, 3)))
    points = ibjax_command("curve t.csv --x x --y a --format json --plot c.png").json
    assert all(point["low"] == 0 <= point["estimate"] <= point["high"] for point in points)
    assert points[-1]["estimate"] < points[-1]["relevance"] / 2
    assert "estimate" not in ibjax_command("curve t.csv --x x --y a --format json --no-estimate").json[0]


def test_joint_y_and_a_forced_estimate(ibjax_command):
    write([(x, x % 2, x // 2) for x in range(4)] * 500)
    line = "curve t.csv --x x --y a b --joint-y --lam 1 --format json --save s.npz"
    assert "estimate" not in ibjax_command(line).json[0]
    assert ibjax_command(f"{line} --estimate").json[0]["estimate"] == pytest.approx(2, abs=0.01)
    assert ibjax_command("encode s.npz t.csv --format json").json[1]["prediction"] == "1 / 0"


@pytest.mark.parametrize("scale", [1, 0.013])
def test_survey_weights_give_what_python_gives_and_keep_a_person_on_one_side(ibjax_command, scale):
    random = np.random.default_rng(0)
    (x, y), weights = random.integers([4, 3], size=(200, 2)).T, scale * random.integers(50, 151, 200)
    write(zip(x, y, weights, strict=True))
    line = "curve t.csv --x x --y a --weight b --lam 1 --format json"
    if scale == 1:
        assert "--weight-kind" in (plain := ibjax_command(line)).err and "estimate" not in plain.json[0]
        for option in ("--estimate", "--holdout"):
            assert (refused := ibjax_command(line, option)).status == 2 and "--weight-kind" in refused.err
        assert ibjax_command(f"{line} --estimate --weight-kind counts").json[0]["low"] > 0
        line += " --weight-kind survey"
    with pytest.warns(ibjax.SamplingWarning) as caught:
        assert ibjax.Samples(x, y, None, weights, weight_kind="survey").problem
    result = ibjax_command(line)
    assert str(caught[0].message).partition(". ")[0] in result.err and result.json[0]["low"] == 0
    held = ibjax_command(line, "--holdout")
    assert sum(map(int, re.search(r"to (\d+) samples. The other (\d+)", held.err).groups())) == 200
    assert held.json[0]["held_out_risk"] > held.json[0]["risk"]


def test_a_survey_too_long_to_keep_apart_unasked_needs_its_kind(ibjax_command, monkeypatch):
    monkeypatch.setattr("ibjax.io.long_form._SAMPLE_ROWS", 20)
    write((n % 2, n // 2 % 2, 0.3) for n in range(100))
    line = "curve t.csv --x x --y a --weight b --lam 1 --estimate"
    assert "--weight-kind" in ibjax_command(line).err
    assert ibjax_command(f"{line} --weight-kind survey").status == 0
