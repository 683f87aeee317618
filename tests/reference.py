"""The method as docs/method.md states it, in the plainest NumPy."""

from functools import reduce
from itertools import combinations

import numpy as np
import scipy.sparse as sp


def dense(index):
    return np.eye(index) if np.isscalar(index) else index.toarray() if sp.issparse(index) else np.asarray(index)


def outer_products(codes, indexes):
    matrices = [dense(index) for index in indexes]
    for event in codes:
        yield reduce(np.multiply.outer, [matrix[code] for matrix, code in zip(matrices, event, strict=True)])


def accumulate(codes, indexes, weights=None):
    x = np.zeros([dense(index).shape[1] for index in indexes])
    for event, product in enumerate(outer_products(codes, indexes)):
        x += product * (1 if weights is None else weights[event])
    return x


def query(x, codes, indexes):
    return np.array([(x * product).sum() for product in outer_products(codes, indexes)])


def centre(x, kind):
    for mode in range(x.ndim):
        others = tuple(other for other in range(x.ndim) if other != mode)
        x = x - x.mean(others if kind == "slice" else mode, keepdims=True)
    return x


def unfold(x, mode):
    return np.moveaxis(x, mode, 0).reshape(x.shape[mode], -1)


def covariance_filters(x, kind):
    filters = [np.eye(dim) for dim in x.shape]
    for order in range(2, x.ndim + 1):
        for kept in combinations(range(x.ndim), order):
            centred = centre(x.sum(tuple(set(range(x.ndim)) - set(kept))), kind)
            for axis, mode in enumerate(kept):
                filters[mode] += unfold(centred, axis) @ unfold(centred, axis).T / (2 ** (x.ndim - 1) - 1)
    return filters


def multi_mode_dot(x, matrices):
    for mode, matrix in enumerate(matrices):
        if matrix is not None:
            x = np.moveaxis(np.tensordot(matrix, x, (1, mode)), 0, mode)
    return x


def filter_state(x, kind, filters=None):
    centred = centre(x, kind)
    return x - centred + multi_mode_dot(centred, covariance_filters(x, kind) if filters is None else filters)
