"""Adding events to a tensor and reading their scores from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cmf_core import _native
from cmf_core._checks import check_float_dtype, check_weights, contiguous
from cmf_core._memory import require_memory
from cmf_core._types import Array
from cmf_core.tensor._arguments import as_int32, check_codes, check_list, check_out, check_tensor
from cmf_core.tensor._products import multiply_modes
from cmf_core.tensor._routes import choose_route, modes_to_absorb, spread_modes
from cmf_core.tensor._rows import Rows, check_index, exact_rows

COUNT_BLOCK = 1 << 16


def accumulate(
    codes: ArrayLike,
    indexes: Sequence[Any],
    weights: ArrayLike | None = None,
    *,
    dtype: DTypeLike = np.float64,
    out: Array | None = None,
    n_threads: int | None = None,
) -> Array:
    """The sum over events of weight x the outer product of the event's index rows.

    `codes` is (n_events, n_modes). Each of `indexes` is a sparse or dense matrix (n_labels, dim), or the size of
    an exact mode. With `out`, the sum is added to it, in its own type.

    >>> accumulate([[0, 1], [0, 1], [1, 2]], [2, 3])
    array([[0., 2., 0.],
           [0., 0., 1.]])
    """
    rows = [check_index(index, mode) for mode, index in enumerate(check_list(indexes, "indexes"))]
    shape, dtype = tuple(mode.dim for mode in rows), check_float_dtype(dtype)
    if out is None:
        require_memory("a state", shape, dtype.itemsize, "give `indexes` smaller dims, or use fewer modes or float32")
    codes = check_codes(codes, [mode.n_labels for mode in rows], n_threads)
    if weights is not None:
        weights = check_weights(weights, len(codes), "weights")
    x = np.zeros(shape, dtype) if out is None else check_out(out, shape)

    inputs = [codes, weights, *(array for mode in rows for array in (mode.positions, mode.starts, mode.values))]
    if out is None or (x.flags.carray and not any(a is not None and np.may_share_memory(a, x) for a in inputs)):
        add_events(x, codes, rows, weights, n_threads)
    else:
        added = np.zeros(shape, x.dtype)
        add_events(added, codes, rows, weights, n_threads)
        x += added
    return x


def query(x: ArrayLike, codes: ArrayLike, indexes: Sequence[Any], *, n_threads: int | None = None) -> Array:
    """The inner product of x with the outer product of each event's index rows: the adjoint of `accumulate`.

    >>> query([[1.0, 2.0], [3.0, 4.0]], [[1, 0]], [2, [[0.5, 0.5]]])
    array([3.5])
    """
    x = check_tensor(x)
    rows = [check_index(index, mode) for mode, index in enumerate(check_list(indexes, "indexes", x.ndim))]
    for mode, dim in enumerate(x.shape):
        if rows[mode].dim != dim:
            raise ValueError(f"indexes[{mode}] has {rows[mode].dim} positions, but mode {mode} of x has {dim}")
    return read_events(x, check_codes(codes, [mode.n_labels for mode in rows], n_threads), rows, n_threads)


def add_events(x: Array, codes: Array, rows: list[Rows], weights: Array | None, n_threads: int | None) -> None:
    """`accumulate` into a contiguous x, for arguments that are known to be sound."""
    if absorbed := modes_to_absorb(rows, len(codes)):
        plain = [exact_rows(mode.n_labels) if i in absorbed else mode for i, mode in enumerate(rows)]
        counts = np.zeros([mode.dim for mode in plain])
        _add(counts, codes, plain, weights, n_threads)
        x += multiply_modes(counts, {i: rows[i].to_dense().T for i in absorbed}, n_threads)
    else:
        _add(x, codes, rows, weights, n_threads)


def _add(x: Array, codes: Array, rows: list[Rows], weights: Array | None, n_threads: int | None) -> None:
    countable = weights is None and all(mode.values is None and mode.starts is None for mode in rows)
    route = choose_route(rows, len(codes), x.dtype, n_threads, adding=True, countable=countable)
    flat = x.reshape(-1)
    planes, sorted_codes, numbers = route.allocate(with_numbers=weights is not None)
    for start in range(0, len(codes), route.block):
        block = slice(start, start + route.block)
        events = (
            rows,
            route.spread,
            as_int32(codes[block]),
            None if weights is None else contiguous(weights[block], float),
        )
        if route.plane_dtype is None:
            _native.events.add_direct(flat, *events, route.n_threads)
        else:
            _native.events.add_by_plane(flat, *events, planes, sorted_codes, numbers)


def read_events(x: Array, codes: Array, rows: list[Rows], n_threads: int | None) -> Array:
    """`query` of a contiguous x, for arguments that are known to be sound."""
    if absorbed := modes_to_absorb(rows, len(codes)):
        x = multiply_modes(x, {i: rows[i].to_dense() for i in absorbed}, n_threads)
        rows = [exact_rows(mode.n_labels) if i in absorbed else mode for i, mode in enumerate(rows)]
    route = choose_route(rows, len(codes), x.dtype, n_threads, adding=False)
    flat, scores = x.reshape(-1), np.empty(len(codes), x.dtype)
    planes, sorted_codes, numbers = route.allocate(with_numbers=True)
    slots = np.empty(len(numbers), np.int32)
    for start in range(0, len(codes), route.block):
        block = slice(start, start + route.block)
        events = rows, route.spread, as_int32(codes[block]), scores[block]
        if route.plane_dtype is None:
            _native.events.read_direct(flat, *events, route.n_threads)
        else:
            _native.events.read_by_plane(flat, *events, planes, sorted_codes, numbers, slots)
    return scores


def read_event(flat: Array, codes: list[int], rows: list[Rows]) -> Array:
    """`read_events` for one event, without the planning that only a batch repays."""
    score = np.empty(1, flat.dtype)
    _native.events.read_direct(flat, rows, spread_modes(rows), np.array([codes], np.int32), score, 1)
    return score


def count_codes(codes: Array, size: int, weights: Array | None = None) -> Array:
    """The total weight of each of `size` sound codes."""
    counts, rows = np.zeros(size), [exact_rows(size)]
    for start in range(0, len(codes), COUNT_BLOCK):
        block = slice(start, start + COUNT_BLOCK)
        amounts = None if weights is None else contiguous(weights[block], float)
        _native.events.add_direct(counts, rows, [], as_int32(codes[block, None]), amounts, 1)
    return counts
