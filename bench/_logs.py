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
