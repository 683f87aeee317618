"""Which column says whose an event is.

A person has many labels beside them in a log: orders and sessions, which pass; places and devices, which are shared;
and columns that describe the item. What sets the person apart is to last, to be many, and to have a taste.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, Name
from cmf_core.tables.cells import Cells
from cmf_core.tables.dependence import determines
from cmf_core.tables.source import ColumnError, Source
from cmf_core.tables.text import missing_at

CROWD = 8  # effective labels: more than there are weekdays or devices
LARGE_CROWD = 50  # more than there are hours, age groups or occupations
PASSING = 0.05  # of the log's span: a label that lasts less is an occasion
TINY_LOG, SHORT_LOG = 30, 200  # events, too few for any label to have come again, and for many to have
TASTE_EVENTS = 200_000
TASTE_RANK = 8  # enough to see whether a column's labels differ in their items
SURE = 4  # standard errors


class Candidate:
    """A column of labels, without the events in which it is missing."""

    def __init__(self, name: Name, cells: Cells, items: Array, instants: Array | None) -> None:
        missing = missing_at(cells.texts)
        self.name, self._all_codes = name, cells.codes
        self._known = np.ones(len(items), bool) if missing is None else cells.codes != missing
        self.codes, self.items = cells.codes[self._known], items[self._known]
        self.counts = np.bincount(self.codes, minlength=1)
        self._instants = None if instants is None else instants[self._known]
        shares = self.counts[self.counts > 0] / max(len(self.codes), 1)
        self.size = float(np.exp(-shares @ np.log(shares)))  # the perplexity: how many labels, were all as common

    @property
    def repeats(self) -> bool:
        most = 1 if len(self.codes) <= SHORT_LOG else 0.97
        return len(self.codes) <= TINY_LOG or bool(np.count_nonzero(self.counts) < most * len(self.codes))

    @property
    def describes_items(self) -> bool:
        return determines(self.items, self.codes) or determines(self.codes, self.items)

    def lies_within(self, other: Candidate) -> bool:
        both = self._known & other._known
        return bool(both.any()) and determines(self._all_codes[both], other._all_codes[both])

    @cached_property
    def passes(self) -> bool:
        """Whether nine in ten repeats of a label come within a small part of the log's time."""
        if self._instants is None or np.isnan(self._instants).all():
            return False
        first, last = np.full(len(self.counts), np.inf), np.full(len(self.counts), -np.inf)
        np.fmin.at(first, self.codes, self._instants)
        np.fmax.at(last, self.codes, self._instants)
        repeats = np.maximum(self.counts - 1, 0)
        return bool(repeats[last - first < PASSING * (last.max() - first.min())].sum() > 0.9 * repeats.sum())

    @cached_property
    def taste(self) -> float:
        """How far above a half is the chance that a label's other events tell its held-out item from another's.

        Zero if that could be luck. The predictor is the label's own counts plus their low-rank smoothing.
        """
        rng = np.random.default_rng(0)
        kept = (rng.random(len(self.counts)) * len(self.codes) < TASTE_EVENTS)[self.codes]
        rows = rng.permutation(np.flatnonzero(kept))[: 2 * TASTE_EVENTS]
        held, rest = np.split(rows, [len(rows) // 4])
        if len(held) < SURE**2:
            return 0
        shape = len(self.counts), int(self.items.max()) + 1
        counts = sp.csr_array((np.ones(len(rest)), (self.codes[rest], self.items[rest])), shape)
        by_label, by_item = ((counts.sum(axis) + 2.0) ** -0.5 for axis in (1, 0))
        matrix = sp.csr_array(counts * by_label[:, None] * by_item)
        basis = rng.standard_normal((shape[1], TASTE_RANK))
        for _ in range(4):
            basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
        labels = self.codes[held]
        tastes = (matrix @ basis)[labels]
        own, others = (
            matrix[labels, items] + (tastes * basis[items]).sum(axis=1)
            for items in (self.items[held], np.roll(self.items[held], 1))
        )
        gain = float(np.sign(own - others).mean() / 2)
        return gain if gain > SURE * 0.5 / np.sqrt(len(held)) else 0


def find_user(columns: Mapping[Name, Cells], items: Cells, instants: Array | None, source: Source) -> Name:
    """The one of these columns of labels that holds people. Raises ColumnError where the data leaves doubt."""
    rows, labels = items.exploded()
    moments = None if instants is None else instants[rows]
    found = [
        Candidate(name, cells._replace(codes=cells.codes[rows]), labels.codes, moments)
        for name, cells in columns.items()
        if cells.members is None or all(other.members is not None for other in columns.values())
    ]
    for plausible in (lambda c: not c.describes_items, lambda c: c.repeats):
        found = [candidate for candidate in found if plausible(candidate)] or found if len(found) > 1 else found
    largest = max(candidate.size for candidate in found)
    if largest < CROWD:  # so few labels are each learned as a context too, so the choice hardly matters
        return next(candidate.name for candidate in found if candidate.size > 0.9 * largest)
    rivals = _rivals(sorted((c for c in found if c.size >= CROWD), key=lambda candidate: -candidate.size))
    if len(rivals) > 1:
        described = " or ".join(f"{rival.name!r} ({np.count_nonzero(rival.counts):,} labels)" for rival in rivals)
        choices = " or ".join(source.argument("user", rival.name) for rival in rivals)
        raise ColumnError(f"{source.place(None)}the user could be {described}; say which with {choices}")
    return rivals[0].name


def _rivals(crowds: list[Candidate]) -> list[Candidate]:
    """Those that may be the user, of candidates that come largest first."""
    if len(crowds) == 1:
        return crowds
    lasting = [candidate for candidate in crowds if not candidate.passes] or crowds
    tasteful = [candidate for candidate in lasting if candidate.taste]
    best, *others = tasteful or lasting
    rivals = [best]
    for other in others:
        if best.lies_within(other):
            if other.lies_within(best):
                continue  # the same people by another name
            # Only a clock tells orders within customers from customers within towns.
            timed = best._instants is not None and not best.passes
            doubtful = not timed and (other.size >= LARGE_CROWD or other.taste >= 0.9 * best.taste)
        else:
            doubtful = other.taste > 2 * best.taste or (1.5 * other.size > best.size and 2 * other.taste >= best.taste)
        rivals += [other] * doubtful
    # Where orders or sessions have a taste and what lasts has little, they may be all that is known of people.
    occasions = [c for c in crowds if c not in lasting and c.size > best.size and c.taste]
    return rivals + (occasions[:1] if not best.taste or best.size < LARGE_CROWD else [])
