"""Modes as numbers: the raw values behind bins, the values of numerals, and the ranks of a few other labels."""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.growing import extended
from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import for_runs, take
from cmf_core.tables.cells import Cells
from cmf_core.tables.whole_numbers import follows_size, numerals

LARGEST = 1e38
GLANCE = 64  # labels, which spare most columns of text a longer look
# More labels would show the trees their own events' outcomes; those go by out-of-fold means.
MOST_RANKED, PSEUDO_COUNT = 40, 10
COARSE_BINS = 6  # in which a quantity is screened: its interactions are smooth, and finer cells would dilute them


class Quantity(NamedTuple):
    centre: float  # taken off, so that float32 tells large values apart
    by_code: Array | None = None  # for labels; NaN for the missing one
    ordinal: bool = False  # labels whose outcome follows their size, so that neighbours share what they learn
    ranked: bool = False  # a few labels that are no numerals, and stand at their mean outcomes

    def numbers(self, cells: Cells, codes: Array) -> Array:
        """By row, given the code of each distinct cell, or -1."""
        if cells.values is not None:
            return self.narrowed(cells.values)
        if self.by_code is None:
            return np.full(len(cells.codes), np.nan, np.float32)
        by_cell, new = self.by_code.take(codes), np.flatnonzero(codes < 0)
        if len(new):
            by_cell[new] = (
                self.narrowed(numerals(cells.texts.take(new))) if cells.members is None and not self.ranked else np.nan
            )
        return by_cell.take(cells.codes)

    def narrowed(self, values: Array) -> Array:
        return np.asarray(np.clip(values - self.centre, -LARGEST, LARGEST), np.float32)

    def nearest(self, numbers: Array) -> Array:
        """The code of the next label up, or of the largest; -1 for NaN."""
        assert self.by_code is not None
        order = np.argsort(self.by_code)[: np.count_nonzero(~np.isnan(self.by_code))]
        found = order.take(np.searchsorted(self.by_code[order], numbers), mode="clip")
        return np.where(np.isnan(numbers), -1, found).astype(np.int32)

    def grown(self, numbers: Array, codes: Array, size: int) -> Quantity:
        if self.by_code is None or len(self.by_code) == size:
            return self
        by_code = extended(self.by_code, size, np.nan)
        by_code[codes] = numbers
        return self._replace(by_code=by_code)


def plan_quantity(
    cells: Cells, codes: Array, size: int, outcome: Array, n_threads: int
) -> tuple[Quantity, Array] | None:
    """A training column's quantity and its numbers, if it has any. `codes` and `outcome` are by row."""
    if cells.members is not None or (cells.values is not None and cells.values.ndim > 1):
        return None
    if (values := cells.values) is None:
        values = numerals(cells.texts[:GLANCE])
        if len(cells.texts) > GLANCE and np.isnan(values).sum() <= 1:
            values = numerals(cells.texts)
        if np.isnan(values).sum() > cells.texts.null_count or size < 3:
            return _ranked(codes, size, outcome) if 1 < size <= MOST_RANKED else None
    finite = values[:4096][np.isfinite(values[:4096])]
    quantity = Quantity(float(np.sort(finite)[len(finite) // 2]) if len(finite) else 0.0)
    if cells.values is not None:
        return quantity, quantity.narrowed(values)
    numbers, by_code = take(quantity.narrowed(values), cells.codes, n_threads), np.full(size, np.nan, np.float32)
    for_runs(lambda run: by_code.__setitem__(codes[run], numbers[run]), len(codes), n_threads)
    return Quantity(quantity.centre, by_code, follows_size(by_code, codes, outcome)), numbers


def _ranked(codes: Array, size: int, outcome: Array) -> tuple[Quantity, Array]:
    """In that order, one cut parts the labels in the best way (Fisher, 1958)."""
    means = np.bincount(codes, outcome - outcome.mean(), size) / (np.bincount(codes, minlength=size) + PSEUDO_COUNT)
    by_code = means.argsort(kind="stable").argsort().astype(np.float32)
    return Quantity(0.0, by_code, ranked=True), by_code.take(codes)


def coarse_bins(by_code: Array, counts: Array) -> Array:
    """By code: a few bins of nearly equal weight, and one more for NaN."""
    order, bins = np.argsort(by_code), np.empty(len(by_code), np.int32)
    bins[order] = np.minimum(
        (np.cumsum(counts[order]) - counts[order] / 2) * COARSE_BINS / counts.sum(), COARSE_BINS - 1
    )
    bins[np.isnan(by_code)] = COARSE_BINS
    return bins
