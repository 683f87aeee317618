"""The feature blocks' tables against the formulas of docs/ranker.md."""

import numpy as np
import pytest

from cmf_core.flattenings.histories import Events, Histories
from cmf_core.ranker import corpus, features
from cmf_core.ranker.requests import Requests
from cmf_core.ranker.training import build_engine

N_USERS, N_ITEMS = 80, 30


@pytest.fixture
def log():
    """Sequences of distinct items."""
    rng = np.random.default_rng(0)
    histories = [rng.permutation(N_ITEMS)[:length] for length in rng.integers(2, 14, N_USERS)]
    users = np.arange(N_USERS, dtype=np.int32).repeat([*map(len, histories)])
    return Histories.of(
        Events(users, np.concatenate(histories, dtype=np.int32), orders=np.arange(len(users)) * 1.0), N_USERS
    )


@pytest.fixture
def had(log):
    matrix = np.zeros((N_USERS, N_ITEMS))
    matrix[log.events.users, log.events.items] = 1
    return matrix


@pytest.fixture
def inputs_of(log, monkeypatch):
    def inputs_of(block, ordered):
        """By name, (users, items)."""
        monkeypatch.setattr(features, "BLOCKS", [block])
        monkeypatch.setattr(corpus, "COLD_STEPS", 60)
        summary = corpus.UNMEASURED._replace(ordered=ordered)
        engine = build_engine(corpus.Corpus(log, N_ITEMS, -1, 0, 1, [], {}, {}, summary))[0]
        users, items = np.arange(N_USERS, dtype=np.int32), np.arange(N_ITEMS, dtype=np.int32)
        rows = engine.raw_inputs(Requests(users), np.arange(N_USERS + 1) * N_ITEMS, np.tile(items, N_USERS), 1)
        names = (name.partition(": ")[2] for name in engine.layout.names)
        return dict(zip(names, rows.T.reshape(-1, N_USERS, N_ITEMS), strict=False))

    return inputs_of


def assert_near(found, expected):
    np.testing.assert_allclose(found, expected, atol=0.015 * np.abs(expected).max())


def test_item_knn(inputs_of, had):
    found, shares, degrees = inputs_of("cooccurrence", False), had / had.sum(1, keepdims=True), had.sum(0)
    pairs = had.T @ shares * (1 - np.eye(N_ITEMS))
    for name, (alpha, beta) in {"likely": (0.7, 0.1), "cosine": (0.5, 0.5), "count": (0, 0)}.items():
        assert_near(found[f"{name}, all"], shares * degrees**-alpha @ pairs * degrees**-beta)


def test_the_bands_of_the_graph_filter(inputs_of, had):
    found, (lengths, degrees) = inputs_of("spectrum", False), (own + own.mean() for own in (had.sum(1), had.sum(0)))
    vectors = np.linalg.svd(lengths[:, None] ** -0.75 * had * degrees**-0.5)[2].T
    for start, stop in (0, 2), (2, 8), (8, 32):
        band = vectors[:, start:stop]
        expected = had / had.sum(1, keepdims=True) * degrees**-0.5 @ band @ band.T * degrees**0.5
        assert_near(found[f"band from {start}"], expected)


def test_transitions(inputs_of, log, had):
    found, forward, ends = inputs_of("transitions", True), np.zeros((N_ITEMS, N_ITEMS)), np.zeros(N_ITEMS)
    histories = np.split(log.events.items, log.starts[1:-1])
    for items in histories:
        ends[items[-2:]] += 1
        for lag in range(1, 11):
            forward[items[:-lag], items[lag:]] += 0.75 ** (lag - 1)
    roots = (had.sum(0) + 0.3 * had.sum(0).mean() + 0.5) ** -0.5
    last = [items[-1] for items in histories]
    assert_near(found["forward, last"], (forward * np.outer(roots, roots))[last])
    assert_near(found["backward, last"], (forward.T * np.outer(roots, roots))[last])
    assert_near(found["ends"][0], (ends + 0.3) / (had.sum(0) + 1))
