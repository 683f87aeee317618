"""Each command as a process, from its start to its end, beside the script that a user could write instead."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from _cases import Case
from _logs import named, rated_log

ROOT = Path(__file__).resolve().parents[1]

# The peers get the start that the commands have: no optional package that they do not use, and an idle collector.
START = """
import atexit, gc, os, sys
sys.modules.update(dict.fromkeys(["pandas", "sklearn", "dask", "matplotlib"]))
gc.disable()
atexit.register(gc.freeze)
import pickle, numpy as np, polars as pl

def read(path):
    return pl.read_csv(path) if path.endswith("csv") else pl.read_parquet(path)

def labels_of(frame):
    return {name: pl.Enum(frame[name].unique()) for name in frame.columns}

def encode(frame, labels):
    return frame.select(pl.col(name).cast(kind, strict=False).to_physical() for name, kind in labels.items())
"""
READ = f"{START}\nread(sys.argv[1])"
LIGHTGBM = f"""{START}
import lightgbm as lgb

def train(frame):
    labels = labels_of(frame.drop("liked"))
    codes = encode(frame, labels).cast(pl.Float32).to_numpy()
    data = lgb.Dataset(codes, frame["liked"].to_numpy(), categorical_feature=list(range(len(labels))))
    return lgb.train({{"objective": "binary", "verbose": -1}}, data), labels

def predict(frame, model, labels):
    return model.predict(encode(frame, labels).cast(pl.Float32).to_numpy())
"""
ALS = f"""{START}
import scipy.sparse as sp, threadpoolctl
from implicit.cpu.als import AlternatingLeastSquares
threadpoolctl.threadpool_limits(1, "blas")

def matrix_of(frame, labels):
    users, items = encode(frame, labels).drop_nulls().to_numpy().T
    shape = [len(kind.categories) for kind in labels.values()]
    return sp.csr_matrix((np.ones(len(users), np.float32), (users, items)), shape)
"""
FIT_LIGHTGBM = f"""{LIGHTGBM}
with open(sys.argv[2], "wb") as file:
    pickle.dump(train(read(sys.argv[1])), file)
"""
PREDICT_LIGHTGBM = f"""{LIGHTGBM}
frame = read(sys.argv[2])
with open(sys.argv[1], "rb") as file:
    frame = frame.with_columns(score=predict(frame, *pickle.load(file)))
frame.write_csv(sys.argv[3])
"""
EVALUATE_LIGHTGBM = f"""{LIGHTGBM}
frame = read(sys.argv[1]).sample(fraction=1, shuffle=True, seed=0)
test, training = frame[: len(frame) // 5], frame[len(frame) // 5 :]
scores, liked = predict(test, *train(training)), test["liked"].to_numpy() == 1
auroc = (pl.Series(scores).rank().to_numpy()[liked].mean() - (liked.sum() + 1) / 2) / (~liked).sum()
print(auroc, -np.log(np.where(liked, scores, 1 - scores)).mean())
"""
FIT_ALS = f"""{ALS}
frame = pl.read_csv(sys.argv[1], columns=["user", "item"])
labels, model = labels_of(frame), AlternatingLeastSquares(factors=64)
model.fit(matrix_of(frame, labels), show_progress=False)
with open(sys.argv[2], "wb") as file:
    pickle.dump((model, labels), file)
"""
PREDICT_ALS = f"""{ALS}
with open(sys.argv[1], "rb") as file:
    model, labels = pickle.load(file)
frame = read(sys.argv[2])
pieces = (piece.to_numpy().T for piece in encode(frame, labels).iter_slices(4096))
scores = [np.einsum("ij,ij->i", model.user_factors[users], model.item_factors[items]) for users, items in pieces]
frame.with_columns(score=np.concatenate(scores)).write_parquet(sys.argv[3])
"""
RECOMMEND_ALS = f"""{ALS}
with open(sys.argv[1], "rb") as file:
    model, labels = pickle.load(file)
users = read(sys.argv[2])["user"]
seen = matrix_of(pl.read_csv(sys.argv[3], columns=["user", "item"]), labels)
codes = users.cast(labels["user"]).to_physical().to_numpy().astype(np.int32)
items, scores = model.recommend(codes, seen[codes], N=10)
rows, ranks = np.divmod(np.arange(items.size), 10)
lists = {{"row": rows, "user": users.gather(rows), "item": labels["item"].categories.gather(items.ravel())}}
pl.DataFrame(lists | {{"score": scores.ravel(), "rank": ranks + 1}}).write_csv(sys.argv[4])
"""


def write_log(folder: Path, name: str, n_events: int) -> None:
    """As CSV and as Parquet, and its users as CSV."""
    columns, liked = rated_log(max(n_events, 3000))
    texts = {column: named(column, codes) for column, codes in columns.items()}
    table = pa.table(texts | {"liked": liked.astype(np.int8)}).slice(0, n_events)
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(table, folder / f"{name}.csv", plain)
    pyarrow.csv.write_csv(pa.table({"user": table["user"].unique()}), folder / f"{name}-users.csv", plain)
    pyarrow.parquet.write_table(table, folder / f"{name}.parquet")


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # An installed package has its bytecode. Without it, compiling the imports would be timed as well.
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
        environment.setdefault("PYTHONPYCACHEPREFIX", str(folder / "bytecode"))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))

        def process(*arguments: str) -> Callable[[], object]:
            command = [sys.executable, *arguments]
            return partial(subprocess.run, command, cwd=folder, env=environment, check=True, capture_output=True)

        def case(title: str, command: str, script: str, arguments: str) -> Case:
            peer = "Polars + LightGBM" if script.startswith(LIGHTGBM) else "Polars + implicit"
            ours, theirs = process("-m", "cmf_core", *command.split()), process("-c", script, *arguments.split())
            source = next(word for word in command.split() if word.startswith(("small.", "large.")))
            return Case(title, ours, {peer: theirs}, reader=process("-c", READ, source), start=1)

        def prepare(fit: Case) -> None:
            for call in fit.ours, *fit.peers.values():
                call()

        write_log(folder, "small", 100)
        write_log(folder, "large", 1_000_000)

        fit = case(
            "fit --target, 100 rows of CSV", "fit small.csv --target liked -o a.cmf", FIT_LIGHTGBM, "small.csv a.pkl"
        )
        prepare(fit)
        yield fit
        yield case(
            "predict, 100 rows, CSV to CSV",
            "predict a.cmf small.csv -o out.csv",
            PREDICT_LIGHTGBM,
            "a.pkl small.csv out.csv",
        )
        yield case(
            "evaluate, 100 rows of Parquet", "evaluate small.parquet --target liked", EVALUATE_LIGHTGBM, "small.parquet"
        )

        fit = case(
            "fit --mode, 1M rows of CSV",
            "fit large.csv --mode item --columns user,item -o b.cmf",
            FIT_ALS,
            "large.csv b.pkl",
        )
        prepare(fit)
        yield fit
        yield case(
            "recommend, 20,000 users less 1M events, to CSV",
            "recommend b.cmf large-users.csv --exclude large.csv --exclude-on user,item -o out.csv",
            RECOMMEND_ALS,
            "b.pkl large-users.csv large.csv out.csv",
        )

        yield case(
            "predict, 1M rows, Parquet to Parquet",
            "predict b.cmf large.parquet -o out.parquet",
            PREDICT_ALS,
            "b.pkl large.parquet out.parquet",
        )
