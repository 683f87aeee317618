import os
import signal

import dask
import numpy as np
import pandas as pd
import pytest
from logs import make_log, with_genre_lists
from sklearn.metrics import roc_auc_score

import cmf_core
from cmf_core import CMF, CMFClassifier, CMFRanker, CMFRegressor
from cmf_core.dask import estimators, fit, packing, predict, ranker, recommend, shards
from cmf_core.ranker import corpus, training
from cmf_core.serving.ndcg import ndcg_by_list

LOG = with_genre_lists(make_log(900))
# Empty first, in the middle and last; a run of four empty ones; and enough for two levels of joins.
UNEVEN = (0, 1, 3, 3, 3, 3, 3, 3, 20, 40, 45, 100, 101, 130, 160, 200, 700, 900)


def tasteful_log(n_events, seed):
    """In time order. Each user keeps mostly to one group of items, and to another at weekends."""
    rng = np.random.default_rng(seed)
    users, weekend = rng.integers(400, size=n_events), rng.random(n_events) < 0.3
    groups = np.where(rng.random(n_events) < 0.8, (users + weekend) % 10, rng.integers(10, size=n_events))
    items = 10 * (20 * rng.random(n_events) ** 2).astype(int) + groups
    return pd.DataFrame({"weekend": weekend, "user": users, "item": items, "genre": items % 7})


TRAINING, HELD_OUT = tasteful_log(20_000, 0), tasteful_log(20_000, 1)


def ndcg_of(model, history=None):
    lists = model.recommend(HELD_OUT[["user", "weekend"]], history=history)
    hits = lists[lists["item"].to_numpy() == HELD_OUT["item"].to_numpy()[lists["row"]]]
    return ndcg_by_list(hits["row"].to_numpy(), hits["rank"].to_numpy(), np.ones(len(HELD_OUT), int), 10).mean()


@pytest.fixture(scope="module")
def local_ranker():
    return CMFRanker().fit(TRAINING)


def assert_same_cmf(model, expected):
    assert model.n_events_ == expected.n_events_
    assert list(map(set, model.labels_)) == list(map(set, expected.labels_))
    np.testing.assert_allclose(model.query(LOG), expected.query(LOG), rtol=0, atol=1e-10)


def assert_as_good(ranker, expected):
    assert (ranker.n_events_, ranker.user_, ranker.attributes_) == (len(TRAINING), "user", ["genre"])
    assert ndcg_of(expected) > 0.3
    np.testing.assert_array_equal(ranker.query(HELD_OUT[:500]), expected.query(HELD_OUT[:500]))


def killing_a_worker(frame, folder, reading):
    """The frame, but the worker that reads its last partition for the nth time dies on the spot."""
    last = frame.npartitions - 1

    def read(events, partition_info=None):
        if partition_info["number"] == last:
            (folder / str(count := len(list(folder.iterdir())) + 1)).touch()
            if count == reading:
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return events

    return frame.map_partitions(read, meta=frame._meta)


@pytest.mark.parametrize("cuts", [(), UNEVEN])
def test_cmf_equals_the_local_fit(client, split, cuts, tmp_path):
    given = CMF(dims={"user": 16, "item": 30}, random_state=3)
    model = fit(given, split(LOG, *cuts))
    assert not given.__sklearn_is_fitted__()
    assert model.get_params() == given.get_params()
    model.save(tmp_path / "model")
    assert_same_cmf(cmf_core.load(tmp_path / "model"), given.fit(LOG))
    assert_same_cmf(model.partial_fit(LOG[:50]), given.partial_fit(LOG[:50]))


def test_cmf_takes_weights_and_partitions_of_zero_weight(client, split):
    weights = np.random.default_rng(0).integers(3, size=len(LOG)) * (np.arange(len(LOG)) >= 45) / 2
    model = fit(CMF(dims=16), split(LOG.assign(w=weights), *UNEVEN), sample_weight="w")
    assert_same_cmf(model, CMF(dims=16).fit(LOG, sample_weight=weights))


def test_ranker_is_as_good_as_the_local_fit(client, split, local_ranker):
    assert_as_good(fit(CMFRanker(), split(TRAINING, *UNEVEN, 15_000, 20_000)), local_ranker)


def test_ranker_takes_weights_lists_and_the_latest_attributes(client, split):
    # Too few events to learn blends from, so the scores depend on the counts alone.
    log = LOG[:60].assign(w=np.arange(60) % 3 * (np.arange(60) >= 20), shelf=np.arange(60) // 30)
    given = CMFRanker(attributes={"item": ["genre", "shelf"]}, user="user")
    model = fit(given, split(log, 0, 10, 20, 25, 40, 41), sample_weight="w")
    given.fit(log.drop(columns="w"), sample_weight=log["w"])
    contexts = log[["user", "weekend"]]
    pd.testing.assert_frame_equal(model.recommend(contexts), given.recommend(contexts))


def test_cmf_survives_a_killed_worker(client, split, tmp_path):
    model = fit(CMF(dims=16), killing_a_worker(split(LOG, *UNEVEN[:-1]), tmp_path, 1))
    assert (tmp_path / "2").exists()
    assert_same_cmf(model, CMF(dims=16).fit(LOG))


def test_ranker_survives_a_worker_killed_while_reading(client, split, tmp_path, local_ranker):
    model = fit(CMFRanker(), killing_a_worker(split(TRAINING, *range(2000, 20_000, 2000)), tmp_path, 1))
    assert (tmp_path / "2").exists()
    assert_as_good(model, local_ranker)


def test_bins_and_roles_come_from_the_whole_of_a_sorted_log(split):
    log = TRAINING[:6000].assign(price=np.arange(6000.0))
    log.loc[5999, "price"] += 0.5
    model = fit(CMFRanker(), split(log, 1000, 1010, 1020))
    assert model.roles_["price"] == "number"
    edges = model._fitted.encoder.modes[-1].edges
    np.testing.assert_allclose(edges / 6000, np.arange(1, len(edges) + 1) / (len(edges) + 1), atol=0.06)


def test_the_user_column_is_found_in_the_whole_log(split):
    rng = np.random.default_rng(0)
    sizes = {"town": 200, "user": 15_000, "item": 30}
    log = pd.DataFrame({name: rng.integers(size, size=60_000) for name, size in sizes.items()})
    log["event"] = np.arange(60_000)
    assert fit(CMFRanker(), split(log, 20_000, 40_000)).user_ == CMFRanker().partial_fit(log).user_ == "user"


def test_rows_that_repeat_are_summed_on_the_way(split, monkeypatch):
    monkeypatch.setattr(packing, "SUMMED_FROM", 1000)
    rng = np.random.default_rng(0)
    users = rng.integers(20, size=8000)
    items = np.where(rng.random(8000) < 0.3, users, rng.integers(20, size=8000))
    with dask.config.set(scheduler="synchronous"):
        model = fit(CMFRanker(), split(pd.DataFrame({"user": users.astype(str), "item": items}), 2000, 4000, 6000))
    assert (model.n_events_, model._fitted.stock().events.size) == (8000, 400)
    assert model.recommend(list(range(20)), k=1)["item"].tolist() == list(range(20))


def test_the_scheduler_does_not_change_the_ranker(client, split):
    frame = split(LOG, 100, 200, 300, 400, 500)
    on_cluster = fit(CMFRanker(), frame)
    with dask.config.set(scheduler="synchronous"):
        np.testing.assert_array_equal(fit(CMFRanker(), frame).query(LOG), on_cluster.query(LOG))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (CMF, {}, "not the class CMF"),
        (CMFClassifier(), {}, "needs a target"),
        (CMFRegressor(), {"target": "y"}, "'y', which is not among the columns"),
        (CMFRanker(), {"target": "item"}, "takes no target"),
        (CMFRanker(), {"keep_histories": "no"}, "must be True, False or 'auto'"),
        (CMFRanker(), {"keep_histories": False, "sample_weight": "weekend"}, "history has no weights"),
        (CMFRanker(user="who"), {"keep_histories": False}, "user names 'who'"),
        (CMF(), {"items": {}}, "only a ranker takes items"),
    ],
)
def test_arguments_that_do_not_suit_the_model(split, model, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, split(LOG), **arguments)


@pytest.mark.parametrize("model", [CMFClassifier(), CMFRegressor()])
def test_an_estimator_of_a_short_frame_is_the_local_fit(client, split, model):
    log = TRAINING[:3000].assign(y=TRAINING["item"][:3000] % 3, w=1 + np.arange(3000) % 2)
    fitted, events = fit(model, split(log, 0, 500, 501), target="y", sample_weight="w"), log[TRAINING.columns]
    np.testing.assert_allclose(fitted.raw_score(events), model.fit(events, log["y"], log["w"]).raw_score(events))


def test_a_classifier_streams_a_long_frame_that_is_sorted_by_class(client, split, monkeypatch, tmp_path):
    monkeypatch.setattr(estimators, "FIRST_EVENTS", 8000)
    train, held_out = (
        log.assign(y=np.where((log["user"] + log["weekend"] - log["item"]) % 10, "no", "yes"))
        for log in (TRAINING, HELD_OUT)
    )
    train = train.sort_values("y", ignore_index=True)
    train.loc[19_999, "y"] = "rare"
    model = fit(CMFClassifier(), killing_a_worker(split(train, *range(2000, 20_000, 2000)), tmp_path, 3), target="y")
    assert (model.n_events_, model.classes_.tolist()) == (20_000, ["no", "rare", "yes"])
    local = CMFClassifier().fit(train[TRAINING.columns], train["y"])
    ours, theirs = (roc_auc_score(held_out["y"] == "yes", own.predict_proba(HELD_OUT)[:, 2]) for own in (model, local))
    assert ours > theirs - 0.02 > 0.8


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(ranker, "SAMPLED_EVENTS", 6000)
    monkeypatch.setattr(shards, "SHARD_EVENTS", 7000)
    monkeypatch.setattr(corpus, "BLOCK_ENTRIES", 90_000)


def timed(log):
    """With guests, and with an item and a context that a sample of the users is sure to lack."""
    log = log.assign(at=pd.Timestamp("2024") + pd.to_timedelta(np.arange(len(log)), "min"), till=log["item"] % 2)
    rare = log[-12:].assign(user=np.arange(12), item=1000 + np.arange(12), genre=0, till=2 + np.arange(12))
    return pd.concat([log.assign(user=log["user"].where(log.index % 50 > 0)), rare], ignore_index=True)


@pytest.mark.parametrize("log", [TRAINING, timed(TRAINING)], ids=["plain", "timed"])
def test_shards_sum_to_the_local_statistics(split, small_shards, log):
    given = CMFRanker(user="user", attributes={"item": ["genre"]})
    model = fit(given, split(log, 0, 1, 9000, 15_000), keep_histories=False)
    ours, theirs = (own._fitted.current.engine.tables for own in (model, given.fit(log)))
    order = pd.Index(model.labels_["item"]).get_indexer(given.labels_["item"])
    assert (model.n_events_, ours.log.events.size, sorted(order)) == (len(log), 0, list(range(log["item"].nunique())))
    assert len(model.labels_["user"]) < 200
    np.testing.assert_array_equal(ours.counts[order][:, [0, 8, 9]], theirs.counts[:, [0, 8, 9]])
    np.testing.assert_allclose(ours.counts[order, :3], theirs.counts[:, :3], rtol=0.1)  # the span is the sample's
    np.testing.assert_allclose(ours.values[order], theirs.values, rtol=1e-4)
    mine, local = (next(own for own in t.sources[1:] if own.kind == "neighbours") for t in (ours, theirs))
    np.testing.assert_allclose(mine.by_row[order, 2].mean(), local.by_row[:, 2].mean(), rtol=0.03)


def test_no_shard_tells_a_fold_its_answers(split, small_shards, monkeypatch):
    calls, original = [], training.training_lists
    monkeypatch.setattr(training, "training_lists", lambda *given: calls.append(given[1:3]) or original(*given))
    log = timed(TRAINING).assign(genre=lambda log: log["item"] % 10)
    fit(CMFRanker(user="user"), split(log, 9000), keep_histories=False)
    assert {fold.new_items is None for _, fold in calls} == {True, False}
    for engine, fold in calls:
        assert engine.recent.end <= fold.cut
        assert engine.tables.counts[:, 0].sum() > 2 * fold.past.events.size
        assert fold.new_items is None or not engine.tables.counts[fold.new_items].any()


@pytest.mark.parametrize(
    "reshaped",
    [
        lambda log: log.astype({"user": "category", "item": "category"}),
        lambda log: log.assign(user=log["user"].astype(str)),
        lambda log: log.set_index("at"),
        lambda log: log.set_index("user"),
    ],
)
def test_a_history_and_exclusions_match_by_their_labels_text(split, reshaped):
    log = (
        timed(TRAINING[:900])
        .dropna()
        .astype({"user": int})[["user", "item", "at"]]
        .assign(user=lambda log: log["user"] % 40)
    )
    model, users = CMFRanker(user="user").fit(log[:500]), pd.DataFrame({"user": range(45)})
    frame, pairs = reshaped(split(log[500:], 100, 200, 300)), {"exclude_on": ["user", "item"]}
    lists = recommend(model, split(users, 20), history=frame, exclude=frame, **pairs).compute()
    expected = model.recommend(users, history=log[500:], exclude=log[500:], **pairs)
    pd.testing.assert_frame_equal(lists.reset_index(drop=True), expected)


def test_an_estimator_passes_over_the_index_and_names_a_column_of_two_types(split):
    log = TRAINING[:300].rename_axis("id")
    assert [*fit(CMFClassifier(), split(log, 100), target="weekend").roles_] == ["user", "item", "genre"]
    parts = [dask.delayed(log[:100]), dask.delayed(log[100:].astype({"item": str}))]
    with pytest.raises(TypeError, match="column 'item' has the types int64 and large_string"):
        fit(CMFClassifier(), dask.dataframe.from_delayed(parts, meta=log[:0], verify_meta=False), target="weekend")


def test_a_ranker_in_shards_is_as_good_and_survives_a_killed_worker(
    client, split, small_shards, local_ranker, tmp_path
):
    (tmp_path / "reads").mkdir()
    frame = split(TRAINING, *range(2000, 20_000, 2000))
    fit(CMFRanker(user="user"), killing_a_worker(frame, tmp_path / "reads", 4), keep_histories=False).save(
        tmp_path / "m"
    )
    model = cmf_core.load(tmp_path / "m")
    assert (tmp_path / "reads/5").exists()
    assert ndcg_of(model, TRAINING) > 0.96 * ndcg_of(local_ranker)

    contexts = HELD_OUT[:300]
    lists = recommend(model, split(contexts[["user", "weekend"]], 0, 100), history=frame).compute()
    expected = model.recommend(contexts[["user", "weekend"]], history=TRAINING)
    pd.testing.assert_frame_equal(lists.reset_index(drop=True), expected)
    scores = predict(model, split(contexts, 0, 100), history=frame).compute()
    pd.testing.assert_series_equal(scores, pd.Series(model.query(contexts, TRAINING), name="score"))


def test_a_ranker_without_histories_says_what_it_lacks(split, small_shards, monkeypatch):
    monkeypatch.setattr(ranker, "MOST_GATHERED", 10_000)
    model = fit(CMFRanker(), split(TRAINING, 9000), items={"item": [0, 999], "shelf": ["a", "b"]})
    assert (model.user_, model.attributes_) == ("user", ["shelf", "genre"])
    assert len(model.recommend({"weekend": [True]})["item"]) == len(model.similar([0])["item"]) == 10
    for call in model.recommend, model.query:
        with pytest.raises(ValueError, match="pass theirs as history"):
            call(HELD_OUT[:3])
    for call, *arguments in (model.partial_fit, LOG), (model.refit,), (model.audience, [0]), (model.score, HELD_OUT):
        with pytest.raises(ValueError, match="left in its Dask frame"):
            call(*arguments)


@pytest.mark.parametrize("model", [CMF(), CMFRanker()])
def test_mistakes_are_explained(split, model):
    with pytest.raises(TypeError, match="must be a Dask DataFrame"):
        fit(model, LOG)
    with pytest.raises(ValueError, match="frame has no rows"):
        fit(model, split(LOG[:0], 0))
    with pytest.raises(ValueError, match="no rows whose 'w' is above zero"):
        fit(model, split(LOG.assign(w=0), 9), sample_weight="w")
    with pytest.raises(ValueError, match="'w', which is not among the columns"):
        fit(model, split(LOG), sample_weight="w")
    with pytest.raises(TypeError, match="name of a column"):
        fit(model, split(LOG), sample_weight=np.ones(len(LOG)))


def test_a_workers_error_names_its_partition(client, split):
    with pytest.raises(ValueError, match=r"(?s)'price' holds fractional numbers.*in partition 1"):
        fit(CMF(), split(LOG.assign(price=np.where(LOG.index == 500, 0.5, 1)), 300, 600))
    with pytest.raises(ValueError, match=r"(?s)-1.0 in row 200.*in partition 1"):
        fit(CMF(), split(LOG.assign(w=np.where(LOG.index == 500, -1, 1)), 300, 600), sample_weight="w")
