"""The sweep's cases for `CMF`, beside the same pipeline in pandas, Numba and NumPy."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import baselines
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from _cases import Case, bytes_of
from _logs import named, string_log

from cmf_core import CMF, load

RNG = np.random.default_rng(0)


class Plain:
    """Sums, and each mode's labels and index. It cannot take in new labels, which is less work than CMF does."""

    def __init__(self, frame):
        codes, labels = zip(*(pd.factorize(frame[name]) for name in frame), strict=True)
        self.labels = [pd.Index(np.asarray(own, object), object) for own in labels]
        self.indexes = [
            baselines.random_index(len(own), 64, 4, 0) if len(own) > 64 else sp.eye_array(len(own), format="csr")
            for own in labels
        ]
        self.sums = baselines.accumulate_numba(np.stack(codes, 1), self.indexes)
        self.state = baselines.filter_state_numpy(np.sqrt(self.sums / len(frame)))
        self.rows = [index.sqrt() for index in self.indexes]

    def encode(self, frame):
        """An unknown label is taken for the first, which is less work than the method asks."""
        return np.stack([_find(own, frame[name]).clip(0) for name, own in zip(frame, self.labels, strict=True)], 1)

    def query(self, frame):
        return baselines.query_numba(self.state, self.encode(frame), self.rows)

    def partial_fit(self, frame):
        self.sums += baselines.accumulate_numba(self.encode(frame), self.indexes)


def _find(labels, column):
    if len(column) < 10_000:
        return labels.get_indexer(column)
    codes, distinct = pd.factorize(column)
    return labels.get_indexer(distinct)[codes]


def cases():
    arrow = string_log(1_000_000, n_users=35_000, n_items=4200)
    frame = arrow.to_pandas()
    yield from _fits(arrow, frame)
    model, plain = CMF().fit(frame), Plain(frame)
    unknown = frame.assign(user=named("user_", RNG.integers(70_000, size=len(frame))).to_pandas())
    for title, ours, table, same in [
        ("Polars, 1M", model, pl.from_arrow(arrow), frame),
        ("half the users unknown, 1M", model, unknown, unknown),
        ("reduced, 1M", model.reduce({"user": 8, "item": 8}), frame, frame),
        ("pandas, 100", model, frame[:100], frame[:100]),
        ("one tuple", model, tuple(frame.iloc[0]), frame[:1]),
    ]:
        peers = {"pandas + Numba": partial(plain.query, same)}
        yield Case(f"CMF.query: {title}", partial(ours.query, table), peers, bytes_of(same))
    peers = {"pandas": partial(plain.encode, frame)}
    yield Case("CMF.encode: pandas, 1M", partial(model.encode, frame), peers, bytes_of(frame))
    peers = {"NumPy": partial(baselines.hosvd_numpy, plain.state, (2, 9, 11, 5))}
    yield Case("CMF.reduce", partial(model.reduce, (2, 9, 11, 5)), peers)
    peers = {"pandas + Numba": partial(plain.partial_fit, frame[:100])}
    yield Case("CMF.partial_fit: pandas, 100", partial(model.partial_fit, frame[:100]), peers)
    other = string_log(100_000, 1, 30_000, 5000).to_pandas()
    peers = {"pandas": partial(_merge, plain, Plain(other))}
    yield Case("CMF.merge", partial(model.merge, CMF().fit(other)), peers)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        peers = {"pickle": partial(_pickle_and_load, plain, path)}
        yield Case("CMF.save and load", lambda: (model.save(path), load(path)), peers, target=1 / 3)
    yield from _lists(frame[["user", "item"]])


def _fits(arrow, frame):
    rows, categories = list(frame[:200_000].itertuples(index=False)), frame.astype("category")
    lists = frame[:200_000].assign(genre=[(genre, "other") for genre in frame["genre"][:200_000]])
    for title, table, as_frame in [
        ("Arrow, 1M", arrow, lambda: frame),
        ("pandas categories, 1M", categories, lambda: categories),
        ("tuples, 200,000", rows, lambda: pd.DataFrame(rows)),
        ("two labels a cell, 200,000", lists, lambda: lists.explode("genre")),
    ]:
        peers = {"pandas + Numba": lambda as_frame=as_frame: Plain(as_frame())}
        yield Case(
            f"CMF.fit: {title}", lambda table=table: CMF().fit(table).query(rows[0]), peers, bytes_of(as_frame())
        )


def _merge(one, other):
    labels = [ours.append(theirs).unique() for ours, theirs in zip(one.labels, other.labels, strict=True)]
    return one.sums + other.sums, labels


def _pickle_and_load(plain, path):
    path.write_bytes(pickle.dumps((plain.sums, plain.labels), 5))
    return [labels.get_loc(labels[0]) for labels in pickle.loads(path.read_bytes())[1]]


def _lists(log):
    model = CMF(dims={"item": 5000}).fit(log)
    users, items = (pd.Index(labels, object) for labels in model.labels_)
    rows, state = model.indexes_["user"].sqrt(), model.state_

    def with_numpy(contexts):
        codes, top = users.get_indexer(contexts["user"]), []
        for start in range(0, len(codes), 64):
            scores = rows[codes[start : start + 64]] @ state
            best = np.argpartition(scores, -10, axis=1)[:, -10:]
            top.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1))
        return pd.DataFrame({"row": np.arange(len(codes)).repeat(10), "item": items[np.concatenate(top).ravel()]})

    for size in (1, 10_000):
        contexts = log[["user"]][:size]
        peers = {"NumPy": partial(with_numpy, contexts)}
        yield Case(f"CMF.recommend: pandas, {size:,}", partial(model.recommend, contexts, "item"), peers)


def growing_jobs():
    log = string_log(10_000_000)
    model = CMF().fit(log)
    return {
        "CMF.fit, 1M events": lambda n: CMF().fit(log[: n * 10**6]),
        "CMF.query, 1M events": lambda n: model.query(log[: n * 10**6]),
    }
