"""Sparse random rows."""

import numpy as np

from cmf_core import native
from cmf_core.arrays.checks import MAX_DIM, MAX_SEED, check_integer
from cmf_core.arrays.types import Array, SparseArray
from cmf_core.runtime.memory import require_memory
from cmf_core.tensor.rows import uniform_rows


def random_index(n_labels: int, dim: int, nnz: int = 4, seed: int = 0) -> SparseArray:
    """Draw a sparse random row for each label.

    Parameters
    ----------
    n_labels : int
        The number of rows.
    dim : int
        The number of positions.
    nnz : int, default=4
        The distinct positions of each row.
    seed : int, default=0
        With `dim` and `nnz`, it settles each row, whatever `n_labels` is.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_labels, dim)
        Each entry is ``1 / nnz``.

    Examples
    --------
    >>> random_index(3, 8, nnz=2).sum(axis=1)
    array([1., 1., 1.])
    """
    n_labels, dim = check_integer(n_labels, "n_labels", 0, MAX_DIM), check_integer(dim, "dim", 1, MAX_DIM)
    nnz, seed = check_integer(nnz, "nnz", 1, dim), check_integer(seed, "seed", 0, MAX_SEED)
    require_memory("an index", (n_labels, nnz), 24, "lower n_labels or nnz")
    positions = draw_positions(np.arange(n_labels, dtype=np.uint64), seed, "", dim, nnz)
    return uniform_rows(positions, dim, 1 / nnz).to_matrix()


def draw_positions(hashes: Array, seed: int, name: str, dim: int, nnz: int) -> Array:
    positions = np.empty((len(hashes), nnz), np.int32)
    native.draws.draw_positions(hashes, seed, name.encode(), dim, positions)
    return positions
