"""Regular expressions on columns of text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import Array, ArrowArray
from cmf_core.tables.arrays import combined, is_valid, to_numpy

_SAMPLED_ROWS = 10_000


def matches(column: ArrowArray, pattern: str) -> Array:
    """Whether each whole cell matches. A missing one does not."""
    return is_true(pc.match_substring_regex(column, f"^(?:{pattern})$"))


def is_true(flags: ArrowArray) -> Array:
    flags = combined(flags)
    return np.asarray((to_numpy(flags.cast(pa.uint8()), np.uint8) == 1) & is_valid(flags))


def sample_of(column: ArrowArray) -> ArrowArray:
    """The distinct texts near the top, so that a common "n/a" counts once."""
    return pc.unique((column.drop_null() if column.null_count else column).slice(0, _SAMPLED_ROWS))


def mostly_match(column: ArrowArray, pattern: str) -> bool:
    sample = sample_of(column)
    return 2 * int(matches(sample, pattern).sum()) > len(sample)
