"""Results never replace an input, and can be given back."""

import os
import sys
from pathlib import Path

import pandas as pd
import pytest

from cmf_core import CMF


@pytest.mark.parametrize("command", ["predict m", "recommend m --mode item"])
@pytest.mark.parametrize(
    ("inputs", "output"),
    [
        ("log.csv", "log.csv"),
        ("other.csv log.csv", "./log.csv"),
        ("'l*.csv'", "log.csv"),
        ("'**/*g.csv'", "log.csv"),
        ("log.csv", "soft.csv"),
        ("soft.csv", "log.csv"),
        ("hard.csv", "log.csv"),
        ("-", "log.csv"),
        ("log.csv", "m"),
    ],
)
def test_an_input_is_never_the_output(cli, log, monkeypatch, command, inputs, output):
    CMF().fit(log).save("m")
    log.to_csv("other.csv", index=False)
    os.symlink("log.csv", "soft.csv")
    os.link("log.csv", "hard.csv")
    before = Path(output).read_bytes()
    name, model, *options = command.split()
    with open("log.csv") as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        assert "is also an input" in cli(f"{name} {model} {inputs} {' '.join(options)} -o {output}").error
    assert Path(output).read_bytes() == before


def test_lists_that_were_shown_can_be_excluded(cli):
    items = ["@ann", "'@ann", "-x7Qk", "=tea"]
    CMF().fit({"user": ["u"] * 4, "item": items}).save("m")
    Path("users.csv").write_text("user\nu\n")
    cli("recommend m users.csv --mode item -k 3 -o shown.csv")
    cli("recommend m users.csv --mode item -k 3 -o shown.parquet")
    cli("recommend m users.csv --mode item --exclude shown.csv --exclude-on user,item -o rest.parquet")
    assert sorted(pd.concat(map(pd.read_parquet, ["shown.parquet", "rest.parquet"]))["item"]) == sorted(items)
