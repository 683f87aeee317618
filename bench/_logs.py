"""Generated logs for the benchmarks."""

import numpy as np
import pyarrow as pa


def named(prefix: str, codes: np.ndarray) -> pa.Array:
    labels = pa.array([f"{prefix}{code}" for code in range(codes.max() + 1)], pa.large_string())
    return labels.take(codes)


def string_log(n_events: int, seed: int = 0, n_users: int = 200_000, n_items: int = 30_000) -> pa.Table:
    """(liked, user, item, genre) as text, with skewed items."""
    rng = np.random.default_rng(seed)
    items = (n_items * rng.random(n_events) ** 3).astype(int)
    return pa.table(
        {
            "liked": named("liked_", rng.integers(2, size=n_events)),
            "user": named("user_", rng.integers(n_users, size=n_events)),
            "item": named("item_", items),
            "genre": named("genre_", rng.integers(19, size=n_events)),
        }
    )


def planted_log(
    n_events: int, n_users: int, n_items: int, n_clusters: int = 200, seed: int = 0
) -> dict[str, np.ndarray]:
    """Distinct pairs of user and item, in random order.

    Items have Zipf popularity and one cluster each. Users have log-normal activity and three favourite clusters, from
    which they take four fifths of their items.
    """
    rng = np.random.default_rng(seed)
    edges = np.concatenate([[0], np.cumsum(rng.permutation((np.arange(n_items) + 10.0) ** -0.9))])
    bounds = edges[np.linspace(0, n_items, n_clusters + 1).astype(int)]
    tastes, activity = rng.integers(n_clusters, size=(n_users, 3)), rng.lognormal(0, 0.8, n_users)
    pairs, n = np.empty(0, np.int64), n_events // 2
    while len(pairs) < n_events:
        users = np.repeat(np.arange(n_users), rng.multinomial(n, activity / activity.sum()))
        clusters, loyal = tastes[users, rng.choice(3, n, p=[4 / 7, 2 / 7, 1 / 7])], rng.random(n) < 0.8
        low, high = np.where(loyal, bounds[clusters], 0), np.where(loyal, bounds[clusters + 1], edges[-1])
        items = np.searchsorted(edges[1:-1], rng.uniform(low, high), side="right")
        pairs = np.sort(np.concatenate([pairs, users * n_items + items]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    users, items = np.divmod(rng.permutation(pairs)[:n_events], n_items)
    return {"user": users.astype(np.int32), "item": rng.permutation(n_items).astype(np.int32)[items]}


def rated_log(n_events: int, seed: int = 0) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Five modes and whether each event was liked. There are 50 events a user and 300 an item, at any size."""
    rng, n_users, n_items = np.random.default_rng(seed), n_events // 50, n_events // 300
    users, items = rng.integers(n_users, size=n_events), (n_items * rng.random(n_events) ** 2).astype(int)
    genres = rng.integers(19, size=n_items)[items]
    days, devices = rng.integers(7, size=n_events), rng.integers(4, size=n_events)
    odds = rng.normal(size=n_users)[users] + rng.normal(size=n_items)[items]
    odds += rng.normal(0, 0.7, (n_users, 19))[users, genres] + rng.normal(0, 0.5, (19, 7))[genres, days]
    columns = {"user": users, "item": items, "genre": genres, "weekday": days, "device": devices}
    return {name: column.astype(np.int32) for name, column in columns.items()}, rng.logistic(odds) > 0
