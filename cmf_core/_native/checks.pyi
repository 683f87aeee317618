from collections.abc import Sequence

from cmf_core._types import Array

def codes_in_range(codes: Array, sizes: Sequence[int], n_threads: int) -> bool: ...
