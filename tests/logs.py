"""Small generated logs."""

import numpy as np
import pandas as pd

GENRES = np.array(["comedy", "drama", "horror", "jazz", "news", "sport"])


def make_log(n_events=600, n_users=90, n_items=25, seed=0):
    rng = np.random.default_rng(seed)
    items = rng.integers(n_items, size=n_events)
    return pd.DataFrame(
        {
            "user": [f"u{user}" for user in rng.integers(n_users, size=n_events)],
            "item": items,
            "genre": GENRES[items % len(GENRES)],
            "weekend": rng.random(n_events) < 0.3,
        }
    )


def with_genre_lists(log):
    return log.assign(genre=[tuple(GENRES[[item % 6, item % 4, item % 3][: item % 4]]) for item in log["item"]])


def brute_force_lists(score, contexts, candidates, k, banned=()):
    """Each context's best k, by scoring every pair. `banned` holds pairs of row and item."""
    pairs = contexts.reset_index(drop=True).rename_axis("row").reset_index().merge(candidates, how="cross")
    pairs["score"] = score(pairs.drop(columns="row"))
    pairs = pairs[[pair not in banned for pair in zip(pairs["row"], pairs["item"], strict=True)]]
    return pairs.sort_values(["row", "score"], ascending=[True, False], kind="stable").groupby("row").head(k), pairs


def assert_same_lists(lists, expected, tolerance=1e-9):
    """Equal scores place by place, each of which is its own item's. Near ties may fall either way."""
    best, pairs = expected
    assert list(lists.columns) == ["row", "item", "score", "rank"]
    assert lists["row"].tolist() == best["row"].tolist()
    assert lists["rank"].tolist() == (best.groupby("row").cumcount() + 1).tolist()
    assert not lists.duplicated(["row", "item"]).any()
    np.testing.assert_allclose(lists["score"], best["score"], rtol=0, atol=tolerance)
    own = lists[["row", "item"]].merge(pairs, how="left", on=["row", "item"])["score"]
    np.testing.assert_allclose(lists["score"], own, rtol=0, atol=tolerance)


def clustered_log(n_events, n_users=200, n_items=240, seed=0):
    """Distinct pairs. Nine times in ten, a user takes an item of the genre that their number gives."""
    rng = np.random.default_rng(seed)
    users = rng.integers(n_users, size=2 * n_events)
    genres = np.where(rng.random(len(users)) < 0.9, users % 6, rng.integers(6, size=len(users)))
    items = genres + 6 * (n_items // 6 * rng.random(len(users)) ** 1.5).astype(int)
    return pd.DataFrame({"user": users, "item": items, "genre": GENRES[genres]}).drop_duplicates(ignore_index=True)[
        :n_events
    ]
