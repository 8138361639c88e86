import json
from typing import NamedTuple

import numpy as np
import pytest

from ibjax.cli import main

LABELS = ["007", "=1+1", "[bold]b[/]", "$a_$", "None", "\x1b[31mred", "-2", "é"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def ibjax_command(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def few_resamples(monkeypatch):
    """The parts and shuffles that `estimate` gives a large table: 7 curves in place of 16."""
    monkeypatch.setattr("ibjax.bottleneck.analysis.estimate.LARGE_TABLE", 0)


@pytest.fixture
def survey(tmp_path):
    """Write survey.csv, with awkward labels. Returns its table in the order of `LABELS`, and them.

    It has Titanic's shape, so that the tests share one compiled solver.
    """
    table = np.random.default_rng(0).integers(20, 400, (8, 2, 2))
    rows = (f"{LABELS[x]},{'ny'[y]},{'fm'[z]},{table[x, y, z]}\n" for x, y, z in np.ndindex(table.shape))
    (tmp_path / "survey.csv").write_text("Town,Vote,Sex,Freq\n" + "".join(rows), encoding="utf-8")
    return table, LABELS
