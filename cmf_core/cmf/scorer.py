"""Answering from a finished tensor: the query rows of known, unknown and several labels."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.cmf.axis import Axis
from cmf_core.tables.cells import Cells, row_means
from cmf_core.tensor.events import count_codes, read_events
from cmf_core.tensor.products import multiply_modes
from cmf_core.tensor.rows import Rows, dense_rows, sparse_rows, uniform_rows

# From this size on, a mode gets one more slice, contracted with the unknown label's dense row in advance. An unknown
# label then costs what a known one does.
SPARE_SLICE_DIM = 8


class QueryRows:
    """One mode's square-rooted rows, as they were when it was built. The row after the last is the unknown label's."""

    def __init__(self, axis: Axis, factor: Array | None) -> None:
        index = axis.rows()
        assert index.positions is not None
        self.n_labels, self.dim, self.factor = index.n_labels, index.dim, factor
        self.has_spare = factor is None and self.dim >= SPARE_SLICE_DIM
        self.root = index.scale**0.5
        self._roots = np.full(index.width, self.root)
        shares = np.repeat(axis.weights / axis.weights.sum(), index.width)
        self.unknown = self.root * count_codes(index.positions, self.dim, shares)
        self.positions = np.append(index.positions, np.full(index.width, self.dim, np.int32)).reshape(-1, index.width)
        self._every = uniform_rows(
            self.positions[: self.n_labels + self.has_spare], self.dim + self.has_spare, self.root
        )

    @property
    def spare_row(self) -> Array:
        """What makes the spare slice. The unknown label reads it once for each position of a row."""
        return np.append(self.unknown / (self.root * self.positions.shape[1]), np.float64(0))

    def of_cells(self, cells: Cells, ids: Array) -> Rows:
        """A row for each distinct cell, in the positions of the scorer's tensor."""
        known = (ids >= 0) & (ids < self.n_labels)
        if cells.members is None and self.factor is None and (self.has_spare or known.all()):
            return uniform_rows(self.positions.take(np.where(known, ids, self.n_labels), 0), self._every.dim, self.root)
        matrix = self.plain_matrix(cells, ids, self.has_spare)
        return sparse_rows(matrix) if self.factor is None else dense_rows(matrix @ self.factor)

    def plain_matrix(self, cells: Cells, ids: Array, with_spare: bool = False) -> SparseArray:
        """The same before any factor: the root of the mean row of a cell's known labels, or the unknown row."""
        known = np.flatnonzero((ids >= 0) & (ids < self.n_labels))
        matrix = uniform_rows(self.positions[ids[known]], self.dim + with_spare, self.root**2).to_matrix()
        if cells.members is not None or len(known) < len(ids):
            matrix = row_means(cells.membership()[:, known]) @ matrix
        matrix = matrix.sqrt()
        if (unknown := np.diff(matrix.indptr) == 0).any():
            row = self._spare_pick if with_spare else sp.csr_array(self.unknown[None])
            matrix = matrix + sp.csr_array(unknown[:, None].astype(float)) @ row
        return matrix

    @cached_property
    def _spare_pick(self) -> SparseArray:
        return sp.csr_array(([self.root * self.positions.shape[1]], [self.dim], [0, 1]), (1, self.dim + 1))

    @cached_property
    def unknown_rows(self) -> Rows:
        if self.has_spare:
            return self._every._replace(n_labels=1, positions=self.positions[-1])
        return dense_rows((self.unknown if self.factor is None else self.unknown @ self.factor)[None])

    def of_label(self, label: int) -> tuple[int, Rows]:
        """A code and the rows that it points into."""
        if not 0 <= label < self.n_labels:
            return 0, self.unknown_rows
        if self.factor is None:
            return label, self._every
        row = self._roots.dot(self.factor.take(self.positions[label], 0))
        return 0, Rows(1, len(row), len(row), self.unknown_rows.positions, 0, None, row)


class Scorer:
    def __init__(self, tensor: Array, axes: list[Axis], factors: dict[int, Array], n_threads: int | None) -> None:
        self.modes = [QueryRows(axis, factors.get(mode)) for mode, axis in enumerate(axes)]
        self.padded = np.zeros(
            [dim + mode.has_spare for dim, mode in zip(tensor.shape, self.modes, strict=True)], tensor.dtype
        )
        self.tensor = self.padded[tuple(map(slice, tensor.shape))]
        self.tensor[...] = tensor
        for position, mode in enumerate(self.modes):
            if mode.has_spare:
                spare = (*[slice(None)] * position, slice(-1, None))
                self.padded[spare] = multiply_modes(self.padded, {position: mode.spare_row[None]}, n_threads)

    def score_event(self, labels: list[int]) -> Array:
        codes, rows = zip(*map(QueryRows.of_label, self.modes, labels, strict=True), strict=True)
        return read_events(self.padded, np.array([codes], np.int32), list(rows), 1)
