"""Centring, as two fused passes that other operations ride on.

Both see the tensor as a matrix whose rows span the trailing modes. Slice means then become one shift for each row
and one for each column, and the trailing modes' fibre means can be taken while a row is in cache.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cmf_core import native
from cmf_core.arrays.checks import check_choice
from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import thread_count
from cmf_core.tensor.arguments import around, check_out, check_tensor

KINDS = ("slice", "fibre")
ROW_CELLS = 40_960
COLUMN_CELLS = 2_048
LONG_MODE = 16  # whose fibre means are small beside the tensor


class Shifts(NamedTuple):
    rows: Array
    columns: Array

    def negated(self) -> Shifts:
        return Shifts(-self.rows, -self.columns)


def centre(x: ArrayLike, kind: str = "slice", *, out: Array | None = None, n_threads: int | None = None) -> Array:
    """Subtract the mean of each slice, or of each fibre, for each mode in turn.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    kind : {"slice", "fibre"}, default="slice"
        Whose means are subtracted, for each mode in turn.
    out : ndarray, optional
        Takes the result. It may be `x`.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    ndarray
        The centred tensor.

    Examples
    --------
    >>> centre([[1.0, 2.0], [3.0, 8.0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    x, kind = check_tensor(x, least_order=2), check_choice(kind, "kind", KINDS)
    result = np.empty_like(x) if out is None else check_out(out, x.shape, x.dtype)
    direct = result.flags.carray and (out is None or result is x or not np.may_share_memory(result, x))
    target = result if direct else np.empty_like(x)
    if kind == "slice":
        sweep(x, target, main_effects(x, n_threads).negated(), None, n_threads)
    else:
        sweep(x, target, None, [-1.0] * x.ndim, n_threads)
    if not direct:
        result[...] = target
    return result


def main_effects(x: Array, n_threads: int | None) -> Shifts:
    """What slice centring removes: the sum of each mode's slice means, less all but one grand mean."""
    split = _first_row_mode(x.shape)
    matrix = x.reshape(math.prod(x.shape[:split]), -1)
    n_rows, n_columns = matrix.shape
    n_parts = min(thread_count(n_threads, x.size / 2), n_rows)
    row_sums, column_sums = np.zeros(n_rows), np.zeros((n_parts, n_columns))
    native.sweeps.margins(matrix, row_sums, column_sums)
    mean = row_sums.sum() / x.size
    rows = _sum_of_slice_means(row_sums / n_columns - mean, x.shape[:split])
    columns = _sum_of_slice_means(column_sums.sum(0) / n_rows - mean, x.shape[split:])
    return Shifts((rows + mean).astype(x.dtype, copy=False), columns.astype(x.dtype, copy=False))


def _sum_of_slice_means(centred: Array, shape: tuple[int, ...]) -> Array:
    if len(shape) == 1:
        return centred
    matrix = centred.reshape(shape[0], -1)
    rest = _sum_of_slice_means(matrix.sum(0) / shape[0], shape[1:])
    return np.asarray((matrix.sum(1)[:, None] / len(rest) + rest).reshape(-1))


def sweep(x: Array, out: Array, shifts: Shifts | None, gains: Sequence[float] | None, n_threads: int | None) -> None:
    """out = x plus the shifts, and then plus gains[i] x the mean of each fibre of mode i, for each mode in turn."""
    stop = _first_row_mode(x.shape)
    dims, factors = np.array(x.shape, np.intp), np.zeros(x.ndim) if gains is None else np.array(gains, float)
    threads, n_rows = thread_count(n_threads, x.size / 2), math.prod(x.shape[:stop])
    rows, columns = (None, None) if shifts is None else (shifts.rows, shifts.columns.reshape(1, 1, -1))
    longest = x.shape.index(max(x.shape[:stop]))
    if factors[longest] and x.shape[longest] >= LONG_MODE:
        rows = np.zeros(n_rows, x.dtype) if rows is None else rows
        columns = _with_means(x, rows, columns, longest, factors[longest], threads)
        factors[longest] = 0
    native.sweeps.sweep_rows(
        x.reshape(n_rows, -1), out.reshape(n_rows, -1), rows, columns, dims[stop:], factors[stop:], threads
    )
    while (pending := factors[:stop].nonzero()[0]).size:
        stop = int(pending[-1]) + 1
        first = max(_first_within(x.shape[:stop], COLUMN_CELLS), int(pending[0]))
        native.sweeps.sweep_columns(around(out, first, stop), dims[first:stop], factors[first:stop], threads)
        stop = first


def _with_means(x: Array, rows: Array, columns: Array | None, mode: int, gain: float, n_threads: int) -> Array:
    """Column shifts that also add a leading mode's fibre means. To read x for them costs less than to sweep it."""
    fibres, dim = around(x, mode), x.shape[mode]
    sums = np.empty((len(fibres), fibres.shape[2]), x.dtype)
    native.sweeps.sum_middle(fibres, sums, n_threads)
    shifts = sums.reshape(len(fibres), -1, x.size // len(rows))
    if columns is not None:
        shifts += rows.reshape(len(fibres), dim, -1).sum(1, np.float64)[:, :, None]
    shifts *= float(gain) / dim
    if columns is not None:
        shifts += (1 + float(gain)) * columns
    return shifts


def _first_row_mode(shape: tuple[int, ...]) -> int:
    """Rows fit in cache, and the shifts stay small beside the tensor."""
    return max(_first_within(shape, min(ROW_CELLS, max(math.prod(shape) // 32, 512))), 1)


def _first_within(shape: tuple[int, ...], n_cells: int) -> int:
    """The first of as many trailing modes as fit in n_cells, and of one at least."""
    first = len(shape) - 1
    while first > 0 and math.prod(shape[first - 1 :]) <= n_cells:
        first -= 1
    return first
