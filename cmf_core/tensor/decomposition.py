"""The higher-order SVD of a dense tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.types import Array
from cmf_core.runtime.memory import require_memory
from cmf_core.runtime.threads import serial_blas
from cmf_core.tensor.arguments import check_list, check_tensor
from cmf_core.tensor.eigen import fix_signs, leading_eigenvectors
from cmf_core.tensor.products import gram, multiply_modes, tall_mode, unfold


def hosvd(x: ArrayLike, ranks: Sequence[int], *, n_threads: int | None = None) -> tuple[Array, list[Array]]:
    """Reduce a tensor by the truncated higher-order SVD.

    Each factor holds the leading eigenvectors of the Gram matrix of one unfolding of the whole tensor.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    ranks : sequence of int
        For each mode, the most vectors to keep.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    core : ndarray of shape (rank_1, ..., rank_n)
        The tensor in the factors' bases.
    factors : list of ndarray of shape (dim, rank)
        Orthonormal columns, each with its largest entry positive.

    Examples
    --------
    >>> core, factors = hosvd([[3.0, 0.0], [4.0, 0.0]], [1, 1])
    >>> core.round(6), factors[0].ravel()
    (array([[5.]]), array([0.6, 0.8]))
    """
    x = check_tensor(x)
    core, factors = reduce_modes(x, dict(enumerate(check_ranks(ranks, x.shape))), n_threads)
    return core, list(factors.values())


def reduce_modes(x: Array, ranks: dict[int, int], n_threads: int | None) -> tuple[Array, dict[int, Array]]:
    """`hosvd` of some of the modes, for checked arguments."""
    tall = tall_mode(x.shape)
    others = [mode for mode in ranks if mode != tall]
    found = leading_eigenvectors([gram(x, mode, n_threads) for mode in others], [ranks[m] for m in others], n_threads)
    vectors = dict(zip(others, found, strict=True))
    if tall is not None and tall in ranks:
        vectors[tall] = _tall_left_vectors(unfold(x, tall), ranks[tall], n_threads)
    factors = {mode: vectors[mode].astype(x.dtype, copy=False) for mode in ranks}
    return multiply_modes(x, {mode: factor.T for mode, factor in factors.items()}, n_threads), factors


def _tall_left_vectors(matrix: Array, rank: int, n_threads: int | None) -> Array:
    """From the right singular vectors. QR scales their images, and completes them where the rank runs out."""
    require_memory("a factor", (len(matrix), rank), 32, "lower its rank")
    (right,) = leading_eigenvectors([gram(matrix, 1, n_threads)], [min(rank, matrix.shape[1])], n_threads)
    images = np.pad(multiply_modes(matrix, {1: right.T}, n_threads), [(0, 0), (0, rank - right.shape[1])])
    with serial_blas():
        return fix_signs(np.linalg.qr(images).Q)


def check_ranks(ranks: Any, shape: Sequence[int]) -> list[int]:
    entries = enumerate(check_list(ranks, "ranks", len(shape)))
    return [min(check_integer(rank, f"ranks[{mode}]", least=1), shape[mode]) for mode, rank in entries]
