import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cmf_core
from cmf_core import native
from cmf_core.cli import info, main

ROOT = Path(cmf_core.__file__).parents[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND; see cmf-core --help"),
        ("fit log.csv -o x", "--target COLUMN to predict it"),
        ("fit log.csv -o x --target a --mode b", "not allowed with"),
        ("fit log.csv -o x --model cmf --target item", "--model cmf takes no --target"),
        ("fit log.csv -o x --model regressor", "needs --target"),
        ("fit log.csv -o x --mode item --dims 8", "--dims is only for --model cmf"),
        ("fit log.csv -o x --model cmf --dims 2", "--dims must be at least --nnz, which is 4"),
        ("fit log.csv -o x --model cmf --role user=id", "one of label, number, time, text, embedding, ignore"),
        ("fit log.csv -o x --model cmf --multi genre", "not of the form 'genres=|'"),
        ("fit log.csv -o x --model cmf --encoding klingon", "not a known encoding"),
        ("fit log.csv -o x --model cmf --columns user,film", "--columns names 'film', but log.csv has"),
        ("fit log.csv -o x --model cmf --weight genre", "log.csv, line 2: column 'genre' holds"),
        ("fit ratings.csv -o x --model cmf", "give --role price=label"),
        ("fit nothing.csv -o x --model cmf", "nothing.csv: no such file"),
        ("fit . -o x --model cmf", "is a folder"),
        ("fit log.csv -o no/x --model cmf", "the folder no does not exist"),
        ("fit log.csv -o log.csv --model cmf", "also an input"),
        ("predict log.csv m", "cannot load log.csv"),
        ("predict nothing log.csv", "nothing: No such file"),
        ("predict m ratings.csv", "the model needs 'genre', but ratings.csv has"),
        ("predict m log.csv -o x.xlsx", "results go to .csv"),
        ("predict m log.csv --target-class 1", "is for a classifier"),
        ("recommend m log.csv", "--mode must name the column to rank"),
        ("recommend m log.csv --mode item -k 0", "at least 1"),
        ("recommend m log.csv --mode user", "fit it with --dims user="),
        ("recommend m log.csv --mode item --exclude log.csv", "as in --exclude-on user,item"),
        ("recommend m ratings.csv --mode item", "--ignore price,when,rating"),
        ("evaluate log.csv --mode item --split random --by user", "--by needs --split"),
        ("fit log.csv -o x --mode item --role genre=label:%d", "--role genre is 'label:%d', but only a number"),
        ("fit log.csv -o x --target item --items log.csv", "--items needs --mode"),
        ("fit log.csv -o x --mode item --time a --no-time", "not allowed with"),
        ("fit log.csv -o x --mode item --goal buy", "not of the form 'action=buy,cart'"),
        ("fit log.csv -o x --mode item --goal action=buy", "--goal names 'action', but log.csv has"),
        ("fit log.csv -o x --mode item --user user --role user=ignore", "cannot also be ignored"),
        ("fit log.csv -o x --mode genre --items ratings.csv", "--items needs 'genre', but ratings.csv has"),
        ("fit log.csv -o x --mode item --items ratings.csv --role a=text", "and ratings.csv has the columns"),
        ("fit - -o x --mode item --items -", "only one file can be standard input"),
        ("fit log.csv -o ratings.csv --mode item --users ratings.csv", "also an input"),
        ("predict m log.csv --history log.csv", "--history is for a ranker"),
        ("recommend m log.csv --max-per genre=0", "at least 1"),
        ("recommend m log.csv --max-per genre=1", "--max-per is for a ranker"),
        ("similar m log.csv", "similar is for a ranker"),
        ("explain m log.csv", "and this one is a CMF"),
        ("embeddings m -o m", "also an input"),
        ("update m", "say what to update with"),
        ("update m --refit", "--refit is for a ranker"),
        ("update m log.csv -o log.csv", "also an input"),
        ("update m ratings.csv -o x", "the model needs 'genre'"),
        ("evaluate log.csv --mode item --test ratings.csv -o ratings.csv", "also an input"),
        ("evaluate log.csv --mode item --test log.csv --split last", "takes no --split"),
        ("evaluate log.csv --mode item --given day", "--given names 'day'"),
        ("evaluate log.csv", "say what to judge"),
    ],
)
def test_a_mistake_is_one_line_that_names_its_cure(cli, log, ratings, command, message):
    cmf_core.CMF().fit(log).save("m")
    outcome = cli(command)
    assert message in outcome.error
    assert not outcome.out
    assert not Path("x").exists()


def test_a_word_that_is_typed_in_two_ways_is_pointed_out(cli):
    Path("a.csv").write_text("user,item,liked\n" + "a1,tea,yes\nA1,jam,no\n" * 5 + "a1,Tea,yes.\n")
    warnings = cli("fit a.csv -o m --target liked").err.splitlines()[:-1]
    assert len(warnings) == 2
    assert "'tea' and 'Tea', which are two labels" in warnings[0]
    assert "'yes' and 'yes.', which are two classes" in warnings[1]
    assert "'tea' and 'Tea'" in cli("fit a.csv -o m --mode item").err
    assert "Tea" not in cli("fit a.csv -o m --target liked --role item=label").err


def test_a_missing_extra_names_its_install_command(cli, log, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert "pip install 'cmf-core[files]'" in cli("fit log.csv -o m --model cmf").error


def test_ctrl_c_is_quiet(cli, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(info, "_build_facts", interrupt)
    assert cli("info") == (130, "", "")


def test_build_info(cli):
    facts = json.loads(cli("info --json").out)
    assert facts["instruction set"] == native.current_path()
    assert facts["OpenMP"].startswith("yes") == bool(native.runtime.openmp_version())
    assert facts["BLAS"]


@pytest.mark.parametrize(
    "command",
    [
        "fit",
        "update",
        "predict",
        "recommend",
        "explain",
        "audience",
        "similar",
        "embeddings",
        "evaluate",
        "info",
        "bench",
    ],
)
def test_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: cmf-core {command}" in capsys.readouterr().out


WITHOUT_PANDAS = """
import sys
class Absent:
    def find_spec(name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
"""


def imported_by(command, with_pandas=True):
    script = "" if with_pandas else WITHOUT_PANDAS
    script += (
        "import atexit, sys, cmf_core.cli as cli; atexit.register(lambda: print(*sys.modules)); sys.exit(cli.main())"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    run = subprocess.run(
        [sys.executable, "-c", script, *command.split()], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return set(run.stdout.splitlines()[-1].split())


def test_commands_import_only_what_they_need(ratings):
    assert not imported_by("--help") & {"numpy", "pyarrow"}
    modules = imported_by("fit ratings.csv -o m --target rating")
    assert "pyarrow" in modules
    assert not modules & {"matplotlib", "dask", "cmf_core.evaluation"}


def test_nanoseconds_need_no_pandas(ratings):
    when = ratings["when"].dt.normalize().astype("datetime64[ns]") + np.timedelta64(1, "ns")
    table = pa.table({"user": ratings["user"], "when": when})
    nested = pa.StructArray.from_arrays([table["when"].combine_chunks()], ["at"])
    pq.write_table(table.append_column("note", nested), "a.parquet")
    for command in "fit a.parquet -o m --model cmf --columns user,when --role when=label", "info m":
        assert "pandas" not in imported_by(command, with_pandas=False)
    imported_by("predict m a.parquet -o a.csv", with_pandas=False)
    assert ':00.000000001""}' in Path("a.csv").read_text()
    imported_by("predict m a.csv -o b.csv", with_pandas=False)


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
def test_a_closed_pipe_is_quiet(log, tmp_path):
    cmf_core.CMF().fit(log).save("m")
    command = [sys.executable, "-m", "cmf_core", "predict", tmp_path / "m", tmp_path / "log.csv"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
