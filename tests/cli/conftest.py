import io
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from logs import make_log

from cmf_core.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def frame(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def error(self):
        assert self.status != 0
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    return lambda command: Outcome(main(shlex.split(command)), *capsys.readouterr())


@pytest.fixture
def log(cli):
    """Labels alone, also in log.csv."""
    frame = make_log().drop(columns="weekend")
    frame.to_csv("log.csv", index=False)
    return frame


@pytest.fixture
def ratings(cli):
    """With a number, a time and outcomes, also in ratings.csv."""
    rng = np.random.default_rng(1)
    frame = make_log(300, 20, 10)[["user", "item"]]
    frame["price"] = rng.integers(100, 900, len(frame)) / 8
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**7, size=len(frame)), "s")
    frame["rating"] = 1 + frame["item"] % 4 + rng.integers(2, size=len(frame))
    frame.to_csv("ratings.csv", index=False)
    return frame
