from collections.abc import Sequence

from cmf_core.arrays.types import Array

RAGGED: int
MALFORMED: int

def codes_in_range(codes: Array, sizes: Sequence[int], n_threads: int) -> bool: ...
def row_length(starts: Array, columns: Array, n_columns: int) -> int: ...
def all_equal(values: Array) -> bool: ...
