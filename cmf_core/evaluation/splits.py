"""Which events train and which test, given their codes and times."""

from collections.abc import Sequence

import numpy as np

from cmf_core.arrays.types import Array

TRAINING_SHARE = 0.8  # the customary split


def at_random(groups: Array, seed: int) -> Array:
    """True for each event that trains, as in the others here. A group, numbered from 0, stays on one side."""
    n_groups = int(groups.max()) + 1
    return np.asarray(np.random.default_rng(seed).permutation(n_groups)[groups] < int(TRAINING_SHARE * n_groups))


def earlier(times: Array, share: float = TRAINING_SHARE) -> Array:
    """Events of one moment stay on one side, and those with no time train."""
    known = times[~np.isnan(times)]
    cut = np.quantile(known, share, method="higher")
    return np.asarray(~(times >= cut if cut > known.min() else times > cut))


def number_steps(users: Array, keys: Sequence[Array]) -> Array:
    """Number baskets by user, and within a user by the keys in turn. An empty key is the earliest."""
    columns = [users, *(np.where(np.isnan(key), -np.inf, key) for key in keys)]
    order, changes = np.lexsort(columns[::-1]), np.zeros(len(users), bool)
    for column in columns:
        ordered = column[order]
        changes[1:] |= ordered[1:] != ordered[:-1]
    steps = np.empty(len(users), np.int32)
    steps[order] = changes.cumsum()
    return steps


def before_last(users: Array, steps: Array, counts: Array) -> Array:
    """Hold out each user's last basket with an event that `counts`, and all after it.

    Guests (-1) train, and so do users of whom nothing would be left.
    """
    never = steps.max() + 1
    first, last = np.full(users.max() + 2, never), np.full(users.max() + 2, -1)
    np.minimum.at(first, users, steps)
    np.maximum.at(last, users[counts], steps[counts])
    return np.asarray((users < 0) | (steps < np.where(last > first, last, never)[users]))
