"""Truncated higher-order SVD, of a dense tensor or of events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cmf_core import _native
from cmf_core._checks import MAX_DIM, check_integer, check_weights
from cmf_core._memory import require_memory
from cmf_core._threads import interruptibly, serial_blas, thread_count
from cmf_core._types import Array, SparseArray
from cmf_core.tensor._arguments import check_codes, check_list, check_tensor
from cmf_core.tensor._events import add_events
from cmf_core.tensor._products import gram, multiply_modes, tall_mode, unfold
from cmf_core.tensor._rows import dense_rows

DENSE_GRAM_DIM = 400
QUICK_EIGEN_DIM = 1_200


def hosvd(x: ArrayLike, ranks: Sequence[int], *, n_threads: int | None = None) -> tuple[Array, list[Array]]:
    """(core, factors), where each factor (dim, rank) holds the leading eigenvectors of an unfolding's Gram matrix.

    Ranks are clipped to the modes' sizes. Each eigenvector's largest entry is positive.
    """
    x = check_tensor(x)
    core, factors = reduce_modes(x, dict(enumerate(_check_ranks(ranks, x.shape))), n_threads)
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
        return _fix_signs(np.linalg.qr(images).Q)


def sparse_hosvd(
    codes: ArrayLike,
    shape: Sequence[int],
    ranks: Sequence[int],
    weights: ArrayLike | None = None,
    *,
    n_threads: int | None = None,
) -> tuple[Array, list[Array]]:
    """`hosvd` of the tensor `accumulate(codes, shape, weights)`, which is never built."""
    shape = [check_integer(dim, f"shape[{mode}]", 1, MAX_DIM) for mode, dim in enumerate(check_list(shape, "shape"))]
    ranks = _check_ranks(ranks, shape)
    require_memory("a core", ranks, 8, "lower the ranks")
    for dim, rank in zip(shape, ranks, strict=True):
        require_memory("a factor", (dim, rank), 8, "lower its rank, or renumber the mode's codes without gaps")
    codes = check_codes(codes, shape, n_threads)
    if len(codes) == 0:
        raise ValueError("codes holds no events")
    values = np.ones(len(codes)) if weights is None else check_weights(weights, len(codes), "weights").astype(float)

    used, columns = zip(*(np.unique(column, return_inverse=True) for column in codes.T), strict=True)
    vectors = [_left_vectors(_unfold_events(columns, values, mode), rank, n_threads) for mode, rank in enumerate(ranks)]
    core = np.zeros([matrix.shape[1] for matrix in vectors])
    add_events(core, np.stack(columns, axis=1), [dense_rows(matrix) for matrix in vectors], values, n_threads)
    core = np.pad(core, [(0, rank - found) for rank, found in zip(ranks, core.shape, strict=True)])
    return core, [_embed(*mode) for mode in zip(vectors, used, shape, ranks, strict=True)]


def _check_ranks(ranks: Any, shape: Sequence[int]) -> list[int]:
    entries = enumerate(check_list(ranks, "ranks", len(shape)))
    return [min(check_integer(rank, f"ranks[{mode}]", least=1), shape[mode]) for mode, rank in entries]


def leading_eigenvectors(matrices: list[Array], ranks: list[int], n_threads: int | None) -> list[Array]:
    """For each symmetric float64 matrix, which is overwritten, its leading eigenvectors as columns."""
    vectors = [np.empty((rank, len(matrix))) for matrix, rank in zip(matrices, ranks, strict=True)]
    threads = thread_count(n_threads, sum(len(matrix) ** 3 for matrix in matrices))

    def solve() -> None:
        with serial_blas():
            _native.eigen.leading_eigenvectors(matrices, vectors, threads)

    if any(len(matrix) > QUICK_EIGEN_DIM for matrix in matrices):
        interruptibly(solve)
    else:
        solve()
    return [_fix_signs(rows[::-1].T) for rows in vectors]


def _fix_signs(vectors: Array) -> Array:
    sizes = np.abs(vectors)
    # The first of the largest entries, so that rounding cannot settle a tie between them.
    largest = np.argmax(sizes >= sizes.max(0) * (1 - 1e-6), axis=0)
    return np.ascontiguousarray(vectors * np.sign(vectors[largest, np.arange(vectors.shape[1])]))


def _unfold_events(columns: Sequence[Array], values: Array, mode: int) -> SparseArray:
    """The unfolding along a mode, with only the columns that hold an event."""
    fibres, n_fibres = np.zeros(len(values), np.int64), 1
    for column in (*columns[:mode], *columns[mode + 1 :]):
        size = int(column.max()) + 1
        if n_fibres * size >= 2**62:
            fibres, n_fibres = np.unique(fibres, return_inverse=True)[1], len(values)
        fibres, n_fibres = fibres * size + column, n_fibres * size
    if n_fibres > len(values):
        fibres = np.unique(fibres, return_inverse=True)[1]
    return sp.csr_array((values, (columns[mode], fibres)))


def _left_vectors(unfolding: SparseArray, rank: int, n_threads: int | None) -> Array:
    dim = unfolding.shape[0]
    rank = min(rank, dim)
    scale = np.abs(unfolding.data).max(initial=0)
    if scale == 0:
        return np.eye(dim, rank)
    unfolding = unfolding / scale
    if dim <= max(DENSE_GRAM_DIM, 3 * rank):
        return leading_eigenvectors([(unfolding @ unfolding.T).toarray(order="C")], [rank], n_threads)[0]
    from scipy.sparse.linalg import LinearOperator, eigsh

    transposed = unfolding.T.tocsr()
    operator = LinearOperator((dim, dim), lambda v: unfolding @ (transposed @ v), dtype=np.float64)
    rng = np.random.default_rng(0)
    with serial_blas():
        values, vectors = eigsh(operator, rank, which="LA", v0=rng.standard_normal(dim), rng=rng)
    return _fix_signs(vectors[:, np.argsort(-values, kind="stable")])


def _embed(vectors: Array, used: Array, dim: int, rank: int) -> Array:
    """Put vectors over the codes in use back in the whole mode; unused codes supply any that are lacking."""
    factor, found = np.zeros((dim, rank)), vectors.shape[1]
    factor[used, :found] = vectors
    spare = np.setdiff1d(np.arange(rank), used)[: rank - found]
    factor[spare, np.arange(found, rank)] = 1
    return factor
