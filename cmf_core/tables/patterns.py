"""Regular expressions on columns of text."""

import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.tables.arrays import combined, is_valid, to_numpy
from cmf_core.tables.source import Column

SAMPLED_CELLS = 2000


def matches(texts: ArrowArray, pattern: str) -> Array:
    """Whether each whole cell matches. A missing one does not."""
    flags = combined(pc.match_substring_regex(texts, f"^(?:{pattern})$"))
    return to_numpy(flags.cast(pa.uint8()), bool) & is_valid(flags)


def mostly_match(column: Column, pattern: str) -> bool:
    """By the distinct texts of a sample, so that a common "n/a" counts once."""
    sample = pc.unique(column.sample(SAMPLED_CELLS))
    return 2 * int(matches(sample, pattern).sum()) > len(sample)
