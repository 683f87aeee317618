"""The additive tensor P, which grows with its modes and is random-indexed as they outgrow `dims`."""

import math
from collections.abc import Callable

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.cmf.axis import Axis
from cmf_core.runtime.memory import require_memory
from cmf_core.runtime.threads import map_in_threads, thread_count
from cmf_core.tables.cells import Cells, row_means
from cmf_core.tables.encoder import stack_codes
from cmf_core.tensor.arguments import around
from cmf_core.tensor.events import add_events, count_codes
from cmf_core.tensor.routes import BLOCK_CELLS, MAX_BLOCK
from cmf_core.tensor.rows import Rows, sparse_rows


class Sums:
    def __init__(self, axes: list[Axis], cell_bytes: int, array: Array | None = None) -> None:
        self.axes, self._cell_bytes = axes, cell_bytes
        # An exact mode that has grown keeps spare positions, so that a new label does not copy the tensor each time.
        self._padded = np.zeros([0] * len(axes)) if array is None else array

    @property
    def array(self) -> Array:
        return self._padded[tuple(slice(axis.dim) for axis in self.axes)]

    def check_room(self, label_counts: list[int]) -> int:
        """Refuse label counts that need too large a state. Returns how many events make a chunk of work."""
        pairs = list(zip(self.axes, label_counts, strict=True))
        shape = [min(count, axis.limit) for axis, count in pairs]
        advice = f"lower dims (it is up to {max(shape)} here), or use fewer columns, or CMFRanker or CMFClassifier"
        require_memory("a state (with the copies that filtering takes)", shape, self._cell_bytes, advice)
        visits = math.prod(axis.nnz for axis, count in pairs if count > axis.limit)
        return max(min(BLOCK_CELLS // visits, MAX_BLOCK), 1)

    def counts_with(self, columns: list[Cells]) -> list[int]:
        """Each mode's labels after these columns. Past `dims` the count no longer matters, and is left as it is."""
        return [
            len(axis.vocabulary) + (int((axis.vocabulary.find(cells.texts) < 0).sum()) if axis.is_exact else 0)
            for axis, cells in zip(self.axes, columns, strict=True)
        ]

    def add(
        self,
        columns: list[Cells],
        weights: Array | None,
        chunk: int,
        n_threads: int | None,
        advance: Callable[[int], object],
    ) -> None:
        n_events = len(columns[0].codes)

        def label_weights(cells: Cells) -> Array:
            totals = count_codes(cells.codes, cells.n_cells, weights)
            return totals if cells.members is None else np.asarray(totals @ row_means(cells.members))

        totals = map_in_threads(label_weights, columns, thread_count(n_threads, n_events / 16))
        ids = self._admit(columns, totals)
        rows = [self._cell_rows(*mode) for mode in zip(self.axes, columns, ids, self._padded.shape, strict=True)]
        for start in range(0, n_events, chunk):
            part = slice(start, start + chunk)
            codes = stack_codes([cells.codes[part] for cells in columns])
            add_events(self._padded, codes, rows, None if weights is None else weights[part], n_threads)
            advance(len(codes))

    def absorb(self, other: Sums) -> None:
        """Add another's events, whose modes may come in another order."""
        order = [[axis.name for axis in other.axes].index(axis.name) for axis in self.axes]
        theirs, array = [other.axes[i] for i in order], other.array.transpose(order)
        labels = [axis.vocabulary.as_cells() for axis in theirs]
        self.check_room(self.counts_with(labels))
        ids = self._admit(labels, [axis.weights for axis in theirs])
        for mode, (axis, their_axis) in enumerate(zip(self.axes, theirs, strict=True)):
            axis.vocabulary.had_lists |= their_axis.vocabulary.had_lists
            if their_axis.is_exact:
                array = _reindex(array, mode, axis.rows(ids[mode], self._padded.shape[mode]))
        self._padded += array

    def _admit(self, columns: list[Cells], totals: list[Array]) -> list[Array]:
        """Add labels, and make room for them. Returns their ids."""
        before, ids = [len(axis.vocabulary) for axis in self.axes], []
        for axis, cells, weights in zip(self.axes, columns, totals, strict=True):
            ids.append(axis.vocabulary.add(cells))
            axis.add_weights(ids[-1], weights)
        if self._padded.size == 0:
            self._padded = np.zeros([axis.dim for axis in self.axes])
            return ids
        for mode, (axis, count) in enumerate(zip(self.axes, before, strict=True)):
            if count <= axis.limit and not axis.is_exact:
                self._padded = _reindex(self._padded, mode, axis.rows(np.arange(count)))
        pairs = list(zip(self.axes, self._padded.shape, strict=True))
        if any(axis.dim > room for axis, room in pairs):
            rooms = [
                room if axis.dim <= room else min(max(axis.dim, room * 9 // 8), axis.limit) for axis, room in pairs
            ]
            self._padded = np.pad(self._padded, [(0, new - old) for new, (_, old) in zip(rooms, pairs, strict=True)])
        return ids

    @staticmethod
    def _cell_rows(axis: Axis, cells: Cells, ids: Array, room: int) -> Rows:
        rows = axis.rows(ids, room)
        return rows if cells.members is None else sparse_rows(row_means(cells.members) @ rows.to_matrix())


def _reindex(array: Array, mode: int, rows: Rows) -> Array:
    """The mode product that sends each of a mode's first positions to its label's row."""
    slices = around(np.ascontiguousarray(array), mode)[:, : rows.n_labels].transpose(1, 0, 2)
    moved = rows.to_matrix().T @ slices.reshape(rows.n_labels, -1)
    shape = (*array.shape[:mode], rows.dim, *array.shape[mode + 1 :])
    return np.ascontiguousarray(moved.reshape(rows.dim, *slices.shape[1:]).transpose(1, 0, 2)).reshape(shape)
