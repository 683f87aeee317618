"""Mode-n products and Gram matrices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cmf_core import native
from cmf_core.arrays.checks import as_numbers, contiguous
from cmf_core.arrays.types import Array
from cmf_core.runtime.memory import require_memory
from cmf_core.runtime.threads import thread_count
from cmf_core.tensor.arguments import around, check_list, check_mode, check_tensor
from cmf_core.tensor.sparse import check_sparse


def mode_dot(x: ArrayLike, matrix: ArrayLike, mode: int, *, n_threads: int | None = None) -> Array:
    """Multiply each fibre of one mode by a matrix: the mode-n product.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    matrix : array-like of shape (new_dim, dim)
        Dense or sparse.
    mode : int
        The mode to multiply.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    ndarray
        In the tensor's type, with `new_dim` positions in that mode.

    Examples
    --------
    >>> mode_dot([[1.0, 2.0], [3.0, 4.0]], [[1.0, 1.0]], 0)
    array([[4., 6.]])
    """
    x = check_tensor(x)
    mode = check_mode(mode, x.ndim)
    return multiply_modes(x, {mode: check_matrix(matrix, x, mode, "matrix")}, n_threads)


def multi_mode_dot(x: ArrayLike, matrices: Sequence[ArrayLike | None], *, n_threads: int | None = None) -> Array:
    """Multiply each mode by its own matrix, in the order that costs least.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    matrices : sequence of array-like of shape (new_dim, dim) or None
        One for each mode. None skips a mode.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    ndarray
        In the tensor's type.

    Examples
    --------
    >>> multi_mode_dot([[1.0, 2.0], [3.0, 4.0]], [None, [[1.0, 1.0]]])
    array([[3.],
           [7.]])
    """
    x = check_tensor(x)
    return multiply_modes(x, check_matrices(matrices, x, "matrices"), n_threads)


def check_matrix(matrix: Any, x: Array, mode: int, name: str) -> Array:
    array = check_sparse(matrix, name)[0].toarray() if sp.issparse(matrix) else as_numbers(matrix, name)
    if array.ndim != 2 or array.shape[1] != x.shape[mode] or len(array) == 0:
        raise ValueError(
            f"{name} has shape {array.shape}, but mode {mode} of x, whose shape is {x.shape}, "
            f"needs (new dim, {x.shape[mode]})"
        )
    return np.asarray(array)


def check_matrices(matrices: Any, x: Array, name: str) -> dict[int, Array]:
    entries = enumerate(check_list(matrices, name, x.ndim))
    return {mode: check_matrix(entry, x, mode, f"{name}[{mode}]") for mode, entry in entries if entry is not None}


def multiply_modes(x: Array, matrices: dict[int, Array], n_threads: int | None, overwrite: bool = False) -> Array:
    """Apply checked matrices in the order that costs least. Square ones work in place, once x is ours."""
    shape = [len(matrices[mode]) if mode in matrices else dim for mode, dim in enumerate(x.shape)]
    require_memory("a product", shape, x.itemsize, "use matrices with fewer rows")
    for mode in sorted(matrices, key=lambda mode: 1 / x.shape[mode] - 1 / shape[mode]):
        in_place = overwrite and shape[mode] == x.shape[mode]
        out = x if in_place else np.empty((*x.shape[:mode], shape[mode], *x.shape[mode + 1 :]), x.dtype)
        threads = thread_count(n_threads, x.size * (1 + shape[mode] / 8))
        native.products.mode_product(around(x, mode), contiguous(matrices[mode], x.dtype), around(out, mode), threads)
        x, overwrite = out, True
    return x if overwrite else x.copy()


def tall_mode(shape: tuple[int, ...]) -> int | None:
    """A mode larger than all the rest together, so that the other side's Gram matrix is the one to take."""
    mode = shape.index(max(shape))
    return mode if shape[mode] > 64 and shape[mode] ** 2 > 1.25 * math.prod(shape) else None


def unfold(x: Array, mode: int) -> Array:
    """A contiguous matrix with a row for each slice of the mode. It is x's own memory for the first mode."""
    return np.ascontiguousarray(around(x, mode).transpose(1, 0, 2)).reshape(x.shape[mode], -1)


def gram(x: Array, mode: int, n_threads: int | None) -> Array:
    """The unfolding along `mode` times its transpose, in float64."""
    dim = x.shape[mode]
    require_memory(f"the Gram matrix of mode {mode}", (dim, dim), 8, "make that mode smaller")
    threads = thread_count(n_threads, x.size * (1 + dim / 16))
    # Private sums for each thread, while together they stay small beside the tensor.
    n_parts = max(min(threads, max(x.size // 4, 1 << 18) // dim**2), 1)
    sums = np.full((n_parts, dim, dim), 0.0)  # not `zeros`, whose fresh pages fault twice if they are read first
    native.products.gram(around(x, mode), sums, threads)
    if not np.isfinite(sums[0].trace()):
        raise ValueError(f"x holds NaN or infinity, or numbers whose squares overflow {x.dtype}")
    return np.asarray(sums[0].copy() if n_parts > 1 else sums[0])
