"""The higher-order SVD of a tensor that is given as events."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cmf_core.arrays.checks import MAX_DIM, check_integer, check_weights
from cmf_core.arrays.types import Array, SparseArray
from cmf_core.runtime.memory import require_memory
from cmf_core.runtime.threads import checkpoint, map_in_threads, serial_blas, thread_count
from cmf_core.tensor.arguments import check_codes, check_list
from cmf_core.tensor.decomposition import check_ranks
from cmf_core.tensor.eigen import fix_signs, leading_eigenvectors
from cmf_core.tensor.events import add_events
from cmf_core.tensor.rows import dense_rows

DENSE_GRAM_DIM = 400


def sparse_hosvd(
    codes: ArrayLike,
    shape: Sequence[int],
    ranks: Sequence[int],
    weights: ArrayLike | None = None,
    *,
    n_threads: int | None = None,
) -> tuple[Array, list[Array]]:
    """Take the `hosvd` of the tensor of some events, without building that.

    Parameters
    ----------
    codes : array-like of int, of shape (n_events, n_modes)
        Each event's label in each mode.
    shape : sequence of int
        Each mode's size.
    ranks : sequence of int
        For each mode, the most vectors to keep.
    weights : array-like of shape (n_events,), optional
        By default, ones.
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
    >>> core, factors = sparse_hosvd([[0, 0], [1, 0]], [2, 2], [1, 1], weights=[3, 4])
    >>> core.round(6), factors[0].ravel()
    (array([[5.]]), array([0.6, 0.8]))
    """
    shape = [check_integer(dim, f"shape[{mode}]", 1, MAX_DIM) for mode, dim in enumerate(check_list(shape, "shape"))]
    ranks = check_ranks(ranks, shape)
    require_memory("a core", ranks, 8, "lower the ranks")
    for dim, rank in zip(shape, ranks, strict=True):
        require_memory("a factor", (dim, rank), 8, "lower its rank, or renumber the mode's codes without gaps")
    codes = check_codes(codes, shape, n_threads)
    if len(codes) == 0:
        raise ValueError("codes holds no events")
    values = np.ones(len(codes)) if weights is None else check_weights(weights, len(codes), "weights").astype(float)

    used, columns = zip(*map(_without_gaps, codes.T, shape, strict=True), strict=True)
    vectors = map_in_threads(
        lambda mode: _left_vectors(_unfold_events(columns, values, mode), ranks[mode]),
        range(len(shape)),
        thread_count(n_threads, codes.size),
    )
    core = np.zeros([matrix.shape[1] for matrix in vectors])
    add_events(core, np.stack(columns, axis=1), [dense_rows(matrix) for matrix in vectors], values, n_threads)
    core = np.pad(core, [(0, rank - found) for rank, found in zip(ranks, core.shape, strict=True)])
    return core, [_embed(*mode) for mode in zip(vectors, used, shape, ranks, strict=True)]


def _without_gaps(codes: Array, size: int) -> tuple[Array, Array]:
    """The distinct codes in order, and each code's place among them."""
    if size > 4 * len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.zeros(size, bool)
    occurs[codes] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs, dtype=np.int32) - 1)[codes]


def _unfold_events(columns: Sequence[Array], values: Array, mode: int) -> SparseArray:
    """The unfolding along a mode, with only the columns that hold an event."""
    fibres, n_fibres = np.zeros(len(values), np.int64), 1
    for column in (*columns[:mode], *columns[mode + 1 :]):
        size = int(column.max()) + 1
        if n_fibres * size >= 2**62:
            fibres, n_fibres = np.unique(fibres, return_inverse=True)[1], len(values)
        fibres, n_fibres = fibres * size + column, n_fibres * size
    if n_fibres > len(values):
        fibres = _without_gaps(fibres, n_fibres)[1]
    # By fibre first: repeats are summed by sorting each row, and fibres are the shorter rows.
    return sp.csr_array((values, (fibres, columns[mode]))).T


def _left_vectors(unfolding: SparseArray, rank: int) -> Array:
    dim = unfolding.shape[0]
    rank = min(rank, dim)
    scale = np.abs(unfolding.data).max(initial=0)
    if scale == 0:
        return np.eye(dim, rank)
    unfolding = unfolding / scale
    if dim <= max(DENSE_GRAM_DIM, 3 * rank):
        return leading_eigenvectors([(unfolding @ unfolding.T).toarray(order="C")], [rank], 1)[0]
    from scipy.sparse.linalg import LinearOperator, eigsh

    transposed, unfolding = unfolding.T, unfolding.tocsr()

    def times_gram(vector: Array) -> Array:
        checkpoint()
        return np.asarray(unfolding @ (transposed @ vector))

    operator = LinearOperator((dim, dim), times_gram, dtype=np.float64)
    rng = np.random.default_rng(0)
    # From SciPy 1.17, a restart draws from the system's entropy unless it is given a generator.
    restarts: dict[str, Any] = {"rng": rng} if "rng" in inspect.signature(eigsh).parameters else {}
    with serial_blas():
        values, vectors = eigsh(operator, rank, which="LA", v0=rng.standard_normal(dim), **restarts)
    return fix_signs(vectors[:, np.argsort(-values, kind="stable")])


def _embed(vectors: Array, used: Array, dim: int, rank: int) -> Array:
    """Put vectors over the codes in use back in the whole mode; unused codes supply any that are lacking."""
    factor, found = np.zeros((dim, rank)), vectors.shape[1]
    factor[used, :found] = vectors
    spare = np.setdiff1d(np.arange(rank), used)[: rank - found]
    factor[spare, np.arange(found, rank)] = 1
    return factor
