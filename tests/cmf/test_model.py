import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from logs import make_log, with_genre_lists
from strategies import assert_close, rngs

from cmf_core import CMF, tensor
from cmf_core.tables.encoder import UnknownLabelsWarning

LOG = make_log()
pytestmark = pytest.mark.filterwarnings("ignore::cmf_core.tables.encoder.UnknownLabelsWarning")


def plain_scores(model, log, weights, queries):
    """The method, event by event, from nothing but the model's labels and random rows."""
    rows = [
        dict(zip(labels, index.toarray(), strict=True))
        for labels, index in zip(model.labels_, model.indexes_, strict=True)
    ]

    def members(cell):
        return (set(cell) or {None}) if isinstance(cell, tuple) else {cell}

    def query_row(mode, name, cell):
        if known := [rows[mode][label] for label in members(cell) if label in rows[mode]]:
            return np.sqrt(np.mean(known, 0))
        shares = [(w / len(members(c)), label) for c, w in zip(log[name], weights, strict=True) for label in members(c)]
        return sum(share * np.sqrt(rows[mode][label]) for share, label in shares) / weights.sum()

    def numbered(table):
        return np.repeat(np.arange(len(table))[:, None], table.shape[1], 1)

    means = [
        [np.mean([rows[i][label] for label in members(cell)], 0) for cell in log[name]] for i, name in enumerate(log)
    ]
    state = np.sqrt(reference.accumulate(numbered(log), means, weights) / weights.sum())
    x = reference.filter_state(state, model.centring) if model.filtered else state
    roots = [[query_row(i, name, cell) for cell in queries[name]] for i, name in enumerate(log)]
    return reference.query(x, numbered(queries), roots)


@pytest.mark.parametrize("shape", [lambda log: log, with_genre_lists], ids=["single", "lists"])
@pytest.mark.parametrize(
    "options", [{}, {"dims": 5, "nnz": 2}, {"centring": "fibre"}, {"filtered": False}, {"dtype": np.float32, "nnz": 3}]
)
def test_scores_follow_the_method(shape, options):
    log, weights = shape(LOG[:200]), np.random.default_rng(0).random(200)
    queries = shape(make_log(40, 130, 30, seed=1))
    queries.loc[:3, "genre"] = "unheard of"
    model = CMF(**{"dims": 32, **options}).fit(log, sample_weight=weights)
    scores = model.query(queries)
    assert scores.dtype == np.dtype(model.dtype)
    assert_close(scores, plain_scores(model, log, weights, queries))


@pytest.mark.parametrize("filtered", [True, False])
def test_attributes_reproduce_the_query(filtered):
    model = CMF(filtered=filtered).fit(LOG)
    assert model.modes_ == list(LOG)
    assert model.state_.shape == (64, 25, 6, 2)
    assert model.labels_["item"].tolist() == LOG["item"].unique().tolist()
    codes, roots = model.encode(LOG), [index.sqrt() for index in model.indexes_]
    assert_close(model.state_, np.sqrt(tensor.accumulate(codes, model.indexes_) / len(LOG)))
    x = tensor.filter_state(model.state_, filters=model.filters_)
    assert_close(tensor.query(x, codes, roots), model.query(LOG))

    unusual = with_genre_lists(make_log(50, 200, 40))
    assert_close(tensor.query(x, *model.query_rows(unusual)), model.query(unusual))
    small = model.reduce({"user": 7, "item": 5})
    codes, rows = small.query_rows(unusual)
    projected = [row @ factor for row, factor in zip(rows, small.factors_, strict=True)]
    assert_close(tensor.query(small.core_, codes, projected), small.query(unusual))


def test_a_reduced_model_is_the_hosvd_and_is_smaller():
    model = CMF().fit(LOG)
    small = model.reduce({"user": 7, "item": 5})
    core, factors = tensor.hosvd(tensor.filter_state(model.state_), [7, 5, 6, 2])
    rows = [index.sqrt() @ factor for index, factor in zip(model.indexes_, factors, strict=True)]
    assert_close(small.query(LOG), tensor.query(core, model.encode(LOG), rows))
    assert small.core_.shape == (7, 5, 6, 2)
    assert len(pickle.dumps(small)) < len(pickle.dumps(model)) / 8
    assert_close(model.reduce([99] * 4).query(LOG), model.query(LOG))
    assert small.reduce({"user": 3}).factors_["user"].shape == (64, 3)


@pytest.mark.parametrize("ranks", [None, {"user": 7, "genre": 3}])
@pytest.mark.parametrize("event", [("u3", 4, "news", True), ("new", 4.0, "new", None), ("u3", "4", "news", "true")])
def test_one_event_scores_as_in_a_batch(ranks, event):
    model = CMF().fit(LOG)
    model = model.reduce(ranks) if ranks else model
    expected, as_dict = model.query([event, event])[:1], dict(zip(LOG, event, strict=True))
    for form in (event, [event], as_dict, [as_dict], {name: [value] for name, value in as_dict.items()}):
        assert_close(model.query(form), expected)


@given(rngs, st.integers(1, 6), st.sampled_from([4, 5, 20, 64, 200]), st.booleans())
def test_any_batching_order_or_merge_gives_the_scores_of_one_fit(rng, n_batches, dims, lists):
    log = with_genre_lists(LOG) if lists else LOG
    weights = rng.integers(3, size=len(log)) / 2
    weights[0] = 1
    expected = CMF(dims).fit(log, sample_weight=weights).query(log)
    order = np.r_[0, 1 + rng.permutation(len(log) - 1)]
    batches = np.split(order, np.sort(rng.choice(np.arange(1, 60), n_batches, replace=False)))
    streamed, merged = CMF(dims), None
    for rows in batches:
        batch = log.iloc[rows, rng.permutation(4)]
        streamed.partial_fit(batch, sample_weight=weights[rows]).query(batch)
        if weights[rows].any():
            part = CMF(dims).fit(batch, sample_weight=weights[rows])
            merged = part if merged is None else merged.merge(part) if rng.random() < 0.5 else part.merge(merged)
    assert_close(streamed.query(log), expected)
    assert_close(merged.query(log), expected)
    assert streamed.n_events_ == merged.n_events_ == np.count_nonzero(weights)


def test_a_large_batch_is_taken_in_chunks(monkeypatch):
    expected = CMF().fit(LOG).query(LOG)
    monkeypatch.setattr("cmf_core.cmf.sums.MAX_BLOCK", 70)
    assert_close(CMF().fit(LOG[:9]).partial_fit(LOG[9:]).query(LOG), expected)


def test_events_of_weight_zero_add_no_labels():
    model = CMF().fit([("a", 1), ("b", 2)], sample_weight=pd.Series([1, 0], index=[1, 0]))
    model.partial_fit([("c", 3)], sample_weight=[0])
    assert [labels.tolist() for labels in model.labels_] == [["a"], [1]]


def test_a_tall_exact_mode_needs_no_square_filter():
    log = {"user": np.arange(200_000) % 5, "item": np.arange(200_000)}
    model = CMF(dims={"item": 200_000}).fit(log)
    assert np.isfinite(model.reduce({"item": 3}).query(log)).all()


def test_swapped_columns_warn():
    with pytest.warns(UnknownLabelsWarning) as caught:
        CMF().fit(LOG).query(LOG.rename(columns={"user": "genre", "genre": "user"}))
    assert ["'user'" in str(caught[0].message), "'genre'" in str(caught[1].message)] == [True, True]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.fit(LOG[:0]), "no events"),
        (lambda m: CMF().partial_fit(LOG[:0]), "no events"),
        (lambda m: m.fit(LOG, sample_weight=np.zeros(600)), "no events"),
        (lambda m: m.partial_fit(LOG, sample_weight=-np.ones(600)), "sample_weight must not be negative"),
        (lambda m: m.partial_fit(LOG, sample_weight=np.full(600, np.nan)), "sample_weight must be finite"),
        (lambda m: m.partial_fit(LOG, sample_weight=[1]), "sample_weight must have shape"),
        (lambda m: m.partial_fit(LOG.assign(user="new", weekend=1e17)), "column 'weekend'.*2\\^53"),
        (lambda m: m.partial_fit(LOG.assign(mood=1)), "has the column 'mood'"),
        (lambda m: m.fit(LOG.assign(price=0.5)), "'price' holds fractional numbers"),
        (lambda m: m.fit(LOG.assign(at=pd.Timestamp(0))), "'at' holds times"),
        (lambda m: m.fit(LOG[["user"]]), "from 2 to 12 columns"),
        (lambda m: m.fit(np.tile(np.arange(99)[:, None], 10)), r"64 x 64 x .* EiB.*lower dims"),
        (lambda m: m.query(LOG.drop(columns="item")), "lacks the column 'item'"),
        (lambda m: m.query(pd.concat([LOG, LOG["item"]], axis=1)), "2 columns named 'item'"),
        (lambda m: m.query([(1, 2)]), "2 unnamed columns"),
        (lambda m: m.query({"user": "u1", "item": [1, 2], "genre": "news", "weekend": True}), "list for 'item'"),
        (lambda m: m.reduce({"film": 3}), "ranks names 'film'"),
        (lambda m: m.reduce({"user": 3}).partial_fit(LOG), "reduced model"),
        (lambda m: m.merge(m.reduce({"user": 3})), "reduced model"),
        (lambda m: m.merge(CMF(random_state=1).fit(LOG)), "random_state differs"),
        (lambda m: m.merge(CMF().fit(LOG[["user", "item"]])), "different columns"),
        (lambda m: CMF(dims=2).fit(LOG), "dims.*nnz=4"),
        (lambda m: CMF(dims={"film": 9}).fit(LOG), "dims names 'film'"),
        (lambda m: CMF(roles={"film": "label"}).fit(LOG), "roles names 'film'"),
        (lambda m: CMF().query(LOG), "not fitted"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_model_as_it_was(change, message):
    model = CMF().fit(LOG)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        change(model)
    assert pickle.dumps(model) == before
