"""Adding events to a tensor and reading their scores from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cmf_core import native
from cmf_core.arrays.checks import check_float_dtype, check_weights, contiguous
from cmf_core.arrays.types import Array
from cmf_core.runtime.memory import require_memory
from cmf_core.tensor.arguments import as_int32, check_codes, check_list, check_out, check_tensor
from cmf_core.tensor.products import multiply_modes
from cmf_core.tensor.routes import Route, choose_route, modes_to_absorb
from cmf_core.tensor.rows import Rows, check_index, exact_rows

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
    """Sum, over the events, the weighted outer product of each one's index rows.

    Parameters
    ----------
    codes : array-like of int, of shape (n_events, n_modes)
        Each event's label in each mode.
    indexes : sequence of length n_modes
        For each mode, a sparse or dense matrix (n_labels, dim), or the size of an exact mode.
    weights : array-like of shape (n_events,), optional
        By default, ones.
    dtype : {float64, float32}, default=float64
        The type of the result.
    out : ndarray, optional
        The sum is added to it, in its own type.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    ndarray of shape (dim_1, ..., dim_n)
        The sum, or `out`.

    Examples
    --------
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
    """Score each event by the inner product of a tensor with the outer product of its index rows.

    This is the adjoint of `accumulate`.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    codes : array-like of int, of shape (n_events, n_modes)
        Each event's label in each mode.
    indexes : sequence of length n_modes
        For each mode, a sparse or dense matrix (n_labels, dim), or the size of an exact mode.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    ndarray of shape (n_events,)
        The scores, in the tensor's type.

    Examples
    --------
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
    absorbed = modes_to_absorb(rows, len(codes))
    plain = _without(rows, absorbed)
    sums = np.zeros([mode.dim for mode in plain]) if absorbed else x
    job = "count" if weights is None and all(mode.is_plain for mode in plain) else "add"
    _add(choose_route(plain, len(codes), sums.dtype, n_threads, job), sums.reshape(-1), codes, plain, weights)
    if absorbed:
        x += multiply_modes(sums, {i: rows[i].to_dense().T for i in absorbed}, n_threads)


def _without(rows: list[Rows], absorbed: list[int]) -> list[Rows]:
    return [exact_rows(mode.n_labels) if i in absorbed else mode for i, mode in enumerate(rows)]


def _add(route: Route, flat: Array, codes: Array, rows: list[Rows], weights: Array | None) -> None:
    tensors = np.zeros((route.n_threads, flat.size)) if route.apart else flat[None]
    scratch = None if route.plane_dtype is None else route.allocate(with_numbers=weights is not None)
    for start in range(0, len(codes), route.block):
        block = slice(start, start + route.block)
        amounts = None if weights is None else contiguous(weights[block], float)
        if scratch is None:
            native.events.add_direct(tensors, rows, route.walked, as_int32(codes[block]), amounts, route.n_threads)
        else:
            native.events.add_by_plane(flat, rows, route.walked, as_int32(codes[block]), amounts, *scratch)
    if route.apart:
        flat += tensors.sum(0)


def read_events(x: Array, codes: Array, rows: list[Rows], n_threads: int | None) -> Array:
    """`query` of a contiguous x, for arguments that are known to be sound."""
    if absorbed := modes_to_absorb(rows, len(codes)):
        x, rows = multiply_modes(x, {i: rows[i].to_dense() for i in absorbed}, n_threads), _without(rows, absorbed)
    route, scores = choose_route(rows, len(codes), x.dtype, n_threads, "read"), np.empty(len(codes), x.dtype)
    scratch = None
    if route.plane_dtype is not None:
        scratch = *route.allocate(with_numbers=True), np.empty(route.block * route.n_visits, np.int32)
    for start in range(0, len(codes), route.block):
        block = slice(start, start + route.block)
        events = x.reshape(-1), rows, route.walked, as_int32(codes[block]), scores[block]
        if scratch is None:
            native.events.read_direct(*events, route.n_threads)
        else:
            native.events.read_by_plane(*events, *scratch)
    return scores


def count_codes(codes: Array, size: int, weights: Array | None = None) -> Array:
    """The total weight of each of `size` sound codes."""
    counts = np.zeros(size)
    _add(Route([], COUNT_BLOCK), counts, codes[:, None], [exact_rows(size)], weights)
    return counts
