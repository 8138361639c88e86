from pathlib import Path

import numpy as np
import pytest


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
