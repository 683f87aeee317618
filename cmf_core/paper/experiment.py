"""Running every method on random splits."""

from collections.abc import Callable
from time import perf_counter

import numpy as np
from sklearn.metrics import roc_auc_score

from cmf_core.arrays.types import Array
from cmf_core.paper.methods import METHODS

TRAINING_SHARE = 0.1

# By measure ("auroc" or "seconds"), then by method.
type Results = dict[str, dict[str, dict[str, float]]]


def run_experiment(events: Array, runs: int, advance: Callable[[int], object]) -> Results:
    """AUROC as mean and deviation over the splits, and seconds as their median."""
    if min(np.bincount(events[:, 0], minlength=2)) < 100:
        raise ValueError("the experiment needs at least 100 liked ratings and 100 others")
    shape = tuple(int(size) for size in events.max(axis=0) + 1)
    measured = np.empty((len(METHODS), 3, runs))
    for seed in range(runs):
        training = np.random.default_rng(seed).permutation(len(events)) < int(TRAINING_SHARE * len(events))
        train, test = np.asfortranarray(events[training]), np.asfortranarray(events[~training])
        truth = test[:, 0].copy()
        test[:, 0] = 1
        for row, method in enumerate(METHODS.values()):
            started = perf_counter()
            scorer = method(train, shape, seed)
            built = perf_counter()
            scores = scorer(test)
            measured[row, 1:, seed] = built - started, perf_counter() - built
            measured[row, 0, seed] = roc_auc_score(truth, scores)
        advance(1)
    by_method = dict(zip(METHODS, measured, strict=True))
    return {
        "auroc": {name: {"mean": float(m[0].mean()), "std": float(m[0].std())} for name, m in by_method.items()},
        "seconds": {
            name: {"build": float(np.median(m[1])), "query": float(np.median(m[2]))} for name, m in by_method.items()
        },
    }
