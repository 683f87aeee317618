from typing import Any

from cmf_core.arrays.types import Array

def add_direct(
    x: Array, indexes: list[Any], walk_order: list[int], codes: Array, weights: Array | None, n_threads: int
) -> None: ...
def read_direct(
    x: Array, indexes: list[Any], walk_order: list[int], codes: Array, out: Array, n_threads: int
) -> None: ...
def add_by_plane(
    x: Array,
    indexes: list[Any],
    walk_order: list[int],
    codes: Array,
    weights: Array | None,
    planes: Array,
    sorted_codes: Array,
    numbers: Array,
) -> None: ...
def read_by_plane(
    x: Array,
    indexes: list[Any],
    walk_order: list[int],
    codes: Array,
    out: Array,
    planes: Array,
    sorted_codes: Array,
    numbers: Array,
    slots: Array,
) -> None: ...
