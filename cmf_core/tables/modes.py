"""How a column becomes modes: as labels or words, as quantile bins of a number, or as the parts of a time."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.documents import read_optional, read_value
from cmf_core.arrays.types import Array, ArrowArray, Document, Name
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.cells import Cells, read_cells, split_cells
from cmf_core.tables.embeddings import MOST_WIDTH, digests, embedding_width, read_vectors
from cmf_core.tables.epochs import DAY
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table, naming
from cmf_core.tables.text import canonical_texts

PARTS = {
    "label": ["label"],
    "number": ["number"],
    "time": ["hour", "weekday", "period"],
    "text": ["words"],
    "embedding": ["vector"],
    "ignore": [],
}
CYCLES = {"hour": 24, "weekday": 7}
MOST_BINS, MOST_VALUES = 32, 256  # bins by quantile, and the values that get one each if they repeat enough
_WEEKDAY_OF_1970 = 3


class Mode(NamedTuple):
    column: Name
    part: str = "label"
    edges: Array | None = None  # between the bins of a number or a period
    zone: str | None = None  # in which the hours and weekdays of times that have a zone are read
    notation: str | None = None  # of the training column: its decimal mark, date format or unit of time
    width: int = 0  # of an embedding

    @property
    def name(self) -> Name:
        return self.column if self.part in ("label", "number", "words", "vector") else f"{self.column}.{self.part}"

    @classmethod
    def from_document(cls, document: Document) -> Mode:
        zone, notation = (
            None if document[key] is None else read_value(document, key, str) for key in ("zone", "notation")
        )
        mode = cls(
            document["column"],
            read_value(document, "part", str),
            read_optional(document, "edges", float, [None]),
            zone,
            notation,
            check_integer(document["width"], "width", 0, MOST_WIDTH),
        )
        if type(mode.column) not in (str, int) or (mode.edges is None) == (mode.part in ("number", "period")):
            raise ValueError("a mode's name or bins do not fit its role")
        if (mode.width > 0) != (mode.part == "vector"):
            raise ValueError("a mode's width does not fit its role")
        return mode

    def read(self, table: Table) -> Cells:
        if self.part in ("label", "words"):
            column = table.sourced(self.column)
            with naming(self.column):
                return read_cells(column.values if self.part == "label" else _words(column))
        if self.part == "vector":
            vectors = read_vectors(table.sourced(self.column), self.width)
            return read_cells(to_arrow(digests(vectors), np.asarray(vectors.any(axis=1))))._replace(values=vectors)
        return self.binned(self.values(table))

    def binned(self, values: Array) -> Cells:
        return read_cells(to_arrow(self.bins(values).astype(np.int16), ~np.isnan(values)))._replace(values=values)

    @property
    def is_binned(self) -> bool:
        return self.edges is not None or self.part in CYCLES

    @property
    def n_bins(self) -> int:
        return CYCLES[self.part] if self.edges is None else len(self.edges) + 1

    def bins(self, values: Array) -> Array:
        """Arbitrary where a value is missing."""
        return np.fmax(values, 0) if self.edges is None else np.searchsorted(self.edges, values, side="right")

    def values(self, table: Table) -> Array:
        """The numbers, instants, hours or weekdays, with NaN where missing."""
        if self.part == "number":
            return table.numbers(self.column, self.notation).values
        times = table.times(self.column, self.notation)
        if self.part == "period":
            return times.instants
        span, first, cycle = *((3600, 0) if self.part == "hour" else (DAY, _WEEKDAY_OF_1970)), self.n_bins
        counts = np.floor(times.on_clock(self.zone) / span) + first
        return np.asarray(counts - cycle * np.floor(counts / cycle))


def plan_modes(table: Table, name: Name, role: str, stated: str | None, fine: bool = False) -> list[Mode]:
    """`fine` is for a model that can afford `fine_edges`."""
    if role == "number":
        numbers = table.numbers(name, None, stated)
        return [
            Mode(
                name,
                "number",
                (fine_edges if fine else quantile_edges)(numbers.values),
                None,
                stated or numbers.notation,
            )
        ]
    if role == "time":
        times = table.times(name, None, stated)
        notation = times.notation or stated
        cycles = [Mode(name, part, None, times.zone, notation) for part in ("hour", "weekday")]
        return [*cycles, Mode(name, "period", quantile_edges(times.instants), None, notation)]
    if role == "embedding":
        return [Mode(name, "vector", width=embedding_width(table.sourced(name)))]
    return [Mode(name, part) for part in PARTS[role]]


def _words(column: Column) -> ArrowArray:
    """Runs of letters and digits, in lower case. In scripts that have no spaces, each character is a word."""
    texts = pc.utf8_lower(canonical_texts(column.plain()))
    texts = pc.replace_substring_regex(texts, r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])", r" \1 ")
    return split_cells(pc.replace_substring_regex(texts, r"[^\pL\pM\pN]+", " "), " ", lambda words: words)


def fine_edges(values: Array) -> Array:
    """A bin for each value where they are few and repeat: one such as a list price may mean more than its size."""
    n_values = len(np.unique(values[:: len(values) // 50_000 + 1]))
    return quantile_edges(values, MOST_VALUES if n_values <= min(MOST_VALUES, len(values) / 30) else None)


def quantile_edges(values: Array, n_bins: int | None = None) -> Array:
    """Edges midway between values, by default for about the cube root of their count in bins."""
    ordered = np.sort(values[np.isfinite(values)])
    n_bins = n_bins or int(np.clip(1.5 * len(ordered) ** (1 / 3), 2, MOST_BINS))
    steps = np.flatnonzero(ordered[1:] > ordered[:-1])
    if len(steps) >= n_bins:
        wanted = np.arange(1, n_bins) * len(ordered) / n_bins - 1
        # Both sides of a value that a quantile falls within, so that a common value gets a bin to itself.
        after = np.searchsorted(steps, wanted).clip(max=len(steps) - 1)
        heavy = np.diff(steps, prepend=-1)[after] > len(ordered) / n_bins
        steps = steps[np.union1d(after, (after[heavy] - 1).clip(min=0))]
    return np.asarray(ordered[steps] / 2 + ordered[steps + 1] / 2)
