"""Covariance filters from the whole hierarchy of flattenings, with one Gram matrix for each mode.

Let M be the mean along a mode of size d. Summing a mode before taking a Gram matrix weights that mode by d M,
and keeping it weights it by I (slice centring) or I - M (fibre centring). So the sum over all flattenings weights
each mode by the sum of the two, whose square root is I + gain x M. One sweep applies those roots, and each mode's
Gram matrix then needs only its own root undone. docs/method.md has the full argument.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cmf_core.arrays.checks import check_choice
from cmf_core.arrays.types import Array
from cmf_core.runtime.memory import require_memory
from cmf_core.tensor.arguments import around, check_tensor
from cmf_core.tensor.centring import KINDS, Shifts, centre, main_effects, sweep
from cmf_core.tensor.products import check_matrices, gram, multiply_modes, tall_mode, unfold


def covariance_filters(x: ArrayLike, kind: str = "slice", *, n_threads: int | None = None) -> list[Array]:
    """Make each mode's filter from the covariances of the tensor's flattenings.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    kind : {"slice", "fibre"}, default="slice"
        Whose means are subtracted, for each mode in turn.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    list of ndarray of shape (dim, dim)
        The identity plus the mean covariance of the centred flattenings that keep the mode and another.

    Examples
    --------
    >>> covariance_filters([[1.0, 2.0], [3.0, 8.0]])[0]
    array([[ 3., -2.],
           [-2.,  3.]])
    """
    x, kind = check_tensor(x, least_order=2), check_choice(kind, "kind", KINDS)
    weighed = _weigh(x, main_effects(x, n_threads), kind, n_threads)
    return [_filter(weighed, mode, kind, n_threads).astype(x.dtype, copy=False) for mode in range(x.ndim)]


def filter_state(
    x: ArrayLike,
    kind: str = "slice",
    filters: Sequence[ArrayLike | None] | None = None,
    *,
    n_threads: int | None = None,
) -> Array:
    """Multiply the centred part of a tensor by a filter in each mode, and put the means back.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    kind : {"slice", "fibre"}, default="slice"
        Whose means are subtracted, for each mode in turn.
    filters : sequence of array-like of shape (dim, dim) or None, optional
        By default, ``covariance_filters(x, kind)``. None skips a mode.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    ndarray
        ``x - centred + multi_mode_dot(centred, filters)``.

    Examples
    --------
    >>> filter_state([[1.0, 2.0], [3.0, 8.0]])
    array([[ 25., -22.],
           [-21.,  32.]])
    """
    x, kind = check_tensor(x, least_order=2), check_choice(kind, "kind", KINDS)
    effects = main_effects(x, n_threads)
    if filters is None:
        out = _weigh(x, effects, kind, n_threads)
        tall = tall_mode(x.shape)
        matrices = {mode: _filter(out, mode, kind, n_threads) for mode in range(x.ndim) if mode != tall}
        for matrix in matrices.values():
            _undo_root(matrix, kind, axis=1)  # on the filter, which saves a second centring of the tensor
        if tall is not None:
            _filter_tall_mode(out, tall, kind, n_threads)
    else:
        matrices = check_matrices(filters, x, "filters")
        for mode, matrix in matrices.items():
            if len(matrix) != x.shape[mode]:
                raise ValueError(f"filters[{mode}] must be square, but its shape is {matrix.shape}")
        out = centre(x, kind, n_threads=n_threads)
    multiply_modes(out, matrices, n_threads, overwrite=True)
    if kind == "slice":
        sweep(out, out, effects, None, n_threads)
    elif filters is None:
        # These filters keep a tensor centred, so the sum is X + centre(filtered - X), which needs no third tensor.
        out -= x
        centre(out, kind, out=out, n_threads=n_threads)
        out += x
    else:
        out += x
        out -= centre(x, kind, n_threads=n_threads)
    return out


def _root(dim: int, kind: str) -> float:
    """What a mode's root multiplies fibre means by."""
    return math.sqrt(dim + 1 if kind == "slice" else dim)


def _weigh(x: Array, effects: Shifts, kind: str, n_threads: int | None) -> Array:
    require_memory("filtering a tensor", x.shape, 2 * x.itemsize, "use smaller dims or float32")
    weighed = np.empty_like(x)
    sweep(x, weighed, effects.negated(), [_root(dim, kind) - 1 for dim in x.shape], n_threads)
    return weighed


def _undo_root(matrix: Array, kind: str, axis: int) -> None:
    """Multiply one side of a matrix by the root's inverse, and for fibre centring by I - M as well."""
    dim = len(matrix)
    kept = 1 / _root(dim, kind) if kind == "slice" else 0.0
    matrix -= matrix.sum(axis, np.float64, keepdims=True) * ((1 - kept) / dim)


def _plus_identity(covariances: Array, order: int) -> Array:
    """I plus the mean, given the sum over a mode's flattenings."""
    covariances *= 1 / (2 ** (order - 1) - 1)
    covariances.reshape(-1)[:: len(covariances) + 1] += 1
    return covariances


def _filter(weighed: Array, mode: int, kind: str, n_threads: int | None) -> Array:
    matrix = gram(weighed, mode, n_threads)
    _undo_root(matrix, kind, axis=0)
    _undo_root(matrix, kind, axis=1)
    return _plus_identity(matrix, weighed.ndim)


def _filter_tall_mode(weighed: Array, mode: int, kind: str, n_threads: int | None) -> None:
    """Filter in place without forming the filter: (I + U U' / k) U is U (I + U' U / k)."""
    rows = unfold(weighed, mode)
    _undo_root(rows, kind, axis=0)
    multiply_modes(rows, {1: _plus_identity(gram(rows, 1, n_threads), weighed.ndim)}, n_threads, overwrite=True)
    slices = around(weighed, mode).transpose(1, 0, 2)
    slices[...] = rows.reshape(slices.shape)
