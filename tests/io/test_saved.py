import dataclasses
import datetime
import io
import json
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import ibjax
from ibjax.io import limits

BIT = [[45, 5], [5, 45]]
VERSION_1 = Path(__file__).with_name("version-1.npz")


@pytest.fixture(scope="module")
def curve():
    labels = ibjax.Labels(("007", 7), (("a", 1.5), None), x_names=("naïve",))
    return ibjax.sweep(ibjax.Problem.from_joint(BIT).with_labels(labels), beta=[0, 2, np.inf])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def assert_same(loaded, solution):
    assert loaded.labels == solution.labels
    for field in dataclasses.fields(solution):
        name = field.name.lstrip("_") if field.name.endswith("coder") else field.name
        if name != "labels":
            np.testing.assert_array_equal(getattr(loaded, name), getattr(solution, name), name, strict=True)


def test_every_field_comes_back(curve, path):
    for solution in (curve, curve[1], dataclasses.replace(curve, history=np.ones((3, 5)))):
        ibjax.save(path, solution)
        assert_same(ibjax.load(path), solution)
    assert list(path.parent.iterdir()) == [path]
    with np.load(path, allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["encoder"], curve.encoder)


def test_an_encoder_computed_on_demand_is_saved_whole(path):
    table = np.random.default_rng(0).random((70, 2, 2)).astype(np.float32) ** 4
    solution = ibjax.sweep(table, [0.9, 0.99], n_clusters=2, solver=ibjax.BlahutArimoto(accelerate=False))
    ibjax.save(path, solution)
    loaded = ibjax.load(path)
    assert loaded.encoder.dtype == np.float32
    np.testing.assert_allclose(loaded.encoder, solution.encoder, atol=1e-6)


def test_float64_survives_with_x64_off(curve, path):
    ibjax.save(path, curve)
    with jax.enable_x64(False):
        loaded = ibjax.load(path)
    assert_same(loaded, curve)


@pytest.mark.parametrize(
    "label",
    [
        *(
            True,
            10**30,
            float("inf"),
            b"\xff",
            "\ud800\0",
            frozenset({1}),
            Decimal("1.10"),
            ((), ("a", (1,))),
        ),
        *(
            datetime.date(2024, 2, 1),
            datetime.datetime(2024, 2, 1, 3),
            datetime.time(3),
            datetime.timedelta(1, 2),
        ),
        *(pd.Timestamp("2024-02-01 03:00:00.000000001"), pd.Interval(0, 1.5), pd.Period("2024Q1")),
        np.datetime64("2024-02"),
    ],
    ids=ascii,
)
def test_labels_keep_their_value_and_type(curve, path, label):
    ibjax.save(path, dataclasses.replace(curve, labels=ibjax.Labels(x=(label, np.int64(3)))))
    loaded = ibjax.load(path).labels.x
    assert loaded == (label, 3) and type(loaded[0]) is type(label)


def test_what_cannot_be_saved_leaves_the_earlier_file(curve, path, monkeypatch):
    path.write_bytes(earlier := VERSION_1.read_bytes())
    with pytest.raises(ValueError, match="cannot be saved"):
        ibjax.save(path, dataclasses.replace(curve, labels=ibjax.Labels(x=(object(), 1))))
    with pytest.raises(ValueError, match="a path and then a Solution"):
        ibjax.save(curve, path)
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda traced: ibjax.save(path, traced))(curve)
    monkeypatch.setattr(limits, "MAX_SAVED_NUMBERS", 10)
    for refused in (lambda: ibjax.save(path, curve), lambda: ibjax.load(VERSION_1)):
        with pytest.raises(ValueError, match="of memory"):
            refused()
    assert path.read_bytes() == earlier


def test_a_version_1_file_loads_for_ever():
    curve = ibjax.load(VERSION_1)
    assert (curve.labels.x, curve.labels.y_names) == (("0", "1"), ("received",))
    np.testing.assert_array_equal(curve.beta, [1, 2, np.inf])
    np.testing.assert_allclose(curve.relevance[2], 1 + 0.1 * np.log2(0.1) + 0.9 * np.log2(0.9))
    np.testing.assert_allclose(ibjax.evaluate(BIT, curve[1].encoder).rate, curve.rate[1])


def test_damage_is_an_error_or_does_no_harm(path):
    content, whole = VERSION_1.read_bytes(), ibjax.load(VERSION_1)
    errors = 0
    for place in range(0, len(content), 29):
        for damaged in (
            content[:place],
            content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                assert_same(ibjax.load(path), whole)
            except ValueError as error:
                assert "damaged" in str(error)
                errors += 1
    assert errors > len(content) / 29


def rewritten(path, member, content):
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, content if name == member else old.read(name))
    return path


def test_a_newer_file_says_to_upgrade(path):
    with pytest.raises(ValueError, match=r"version 2, which is newer.*upgrade"):
        ibjax.load(rewritten(path, "header.json", json.dumps({"format": "ibjax solution", "version": 2})))


@pytest.mark.parametrize("array", [np.ones((3, 5, 2)), np.ones(3), np.array([{}, {}, {}])])
def test_an_array_that_does_not_fit_or_is_pickled_is_refused(path, array):
    np.save(content := io.BytesIO(), array)
    with pytest.raises(ValueError, match="damaged"):
        ibjax.load(rewritten(path, "encoder.npy", content.getvalue()))


STALLING_SAVE = """
import sys, ibjax
from ibjax.io import saved

def stall(archive, name, *rest, write=saved._write_array):
    if name == "encoder":
        archive.fp.flush()
        print("part-way", flush=True)
        sys.stdin.read()
    write(archive, name, *rest)

saved._write_array = stall
ibjax.save(sys.argv[1], saved.read_saved(sys.argv[1]).solution[0])
"""


def test_a_save_killed_part_way_leaves_the_earlier_file_whole(path):
    path.write_bytes(VERSION_1.read_bytes())
    command, root = [sys.executable, "-c", STALLING_SAVE, path], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        said = process.stdout.readline()
        process.kill()
    assert said.strip() == b"part-way" and path.read_bytes() == VERSION_1.read_bytes()


def test_a_label_that_is_no_time_loads(curve, path):
    ibjax.save(path, dataclasses.replace(curve, labels=ibjax.Labels(x=(pd.NaT, 1))))
    assert ibjax.load(path).labels.x[0] is pd.NaT
