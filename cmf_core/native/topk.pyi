from typing import Any

from cmf_core.arrays.types import Array

CHUNK_SIZE: int

def packed_size(n_candidates: int, width: int) -> int: ...
def pack(right: Array, panels: Array) -> None: ...
def select(
    scores: Array,
    best: Array,
    left: Array | None,
    panels: Array | None,
    picks: Any,
    table: Array | None,
    products: list[tuple[Any, Any]],
    n_candidates: int,
    n_threads: int,
) -> None: ...
