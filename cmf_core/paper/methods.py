"""The methods of the experiment, each written against the public interface.

A method builds from training codes and returns a function that scores codes whose first column is liked = true.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from cmf_core import CMF, tensor
from cmf_core.arrays.types import Array
from cmf_core.estimators.classifier import CMFClassifier
from cmf_core.evaluation.means import label_means
from cmf_core.paper.data import COLUMNS

Scorer = Callable[[Array], Array]
Method = Callable[[Array, tuple[int, ...], int], Scorer]  # of training codes, the modes' sizes and a seed

RANKS = (2, 18, 24, 8)
MATRIX_RANK = 7


def _table(codes: Array) -> dict[str, Array]:
    return dict(zip(COLUMNS, codes.T, strict=True))


def two_mode_cf(train: Array, shape: tuple[int, ...], seed: int) -> Scorer:
    core, factors = tensor.sparse_hosvd(train[:, 1:3], shape[1:3], [MATRIX_RANK] * 2, 2.0 * train[:, 0] - 1)
    return lambda test: tensor.query(core, test[:, 1:3], factors)


def hosvd(train: Array, shape: tuple[int, ...], seed: int) -> Scorer:
    core, factors = tensor.sparse_hosvd(train, shape, RANKS)
    return lambda test: tensor.query(core, test, factors)


def indexed(train: Array, shape: tuple[int, ...], seed: int, *, filtered: bool, reduced: bool) -> Scorer:
    model = CMF(filtered=filtered, random_state=seed).fit(_table(train))
    if reduced:
        model = model.reduce(RANKS)
    model.query(tuple(train[0]))  # the filters are built at the first query, and belong to the build time
    return lambda test: model.query(_table(test))


def classifier(train: Array, shape: tuple[int, ...], seed: int) -> Scorer:
    columns = _table(train)
    liked = columns.pop("liked")
    model = CMFClassifier(random_state=seed).fit(columns, liked)
    return lambda test: model.raw_score(_table(test))


def means(train: Array, shape: tuple[int, ...], seed: int) -> Scorer:
    users, items = (np.arange(size) for size in shape[1:3])
    every_label = [np.r_[users, 0 * items], np.r_[0 * users, items]]
    scores = label_means(list(train.T[1:3]), train[:, 0].astype(float), every_label)
    by_user, by_item = np.split(scores, [len(users)])
    return lambda test: np.asarray(by_user[test[:, 1]] + by_item[test[:, 2]] - scores[0])


METHODS: dict[str, Method] = {
    "2-mode CF": two_mode_cf,
    "HOSVD": hosvd,
    "NRI": partial(indexed, filtered=False, reduced=False),
    "NRI+HOSVD": partial(indexed, filtered=False, reduced=True),
    "CMF": partial(indexed, filtered=True, reduced=False),
    "R-CMF": partial(indexed, filtered=True, reduced=True),
    "CMFClassifier": classifier,
    "user and item means": means,
}
