from typing import Any

from cmf_core._types import Array

def strongest_pairs(
    by_item: Any,
    by_user: Any,
    user_scales: Array,
    target_scales: Array,
    chances: Array,
    most_history: int,
    first: int,
    values: Array,
    labels: Array,
    n_threads: int,
) -> None: ...
def gather_product(
    out: Array, starts: Array, listed: Array, selector: Any, table: Any, transposed: Any, n_items: int, n_threads: int
) -> None: ...
def gather_bands(
    out: Array, starts: Array, listed: Array, left: Array, right: Array, edges: Array, n_threads: int
) -> None: ...
def list_candidates(
    wanted: Any,
    barred: Any,
    head: Array,
    tail: Array,
    tail_masses: Array,
    starts: Array,
    items: Array,
    targets: Array,
    masses: Array,
) -> None: ...
def soft_gains(
    gains: Array,
    slopes: Array,
    odds: Array,
    targets: Array,
    masses: Array,
    starts: Array,
    longest: int,
    scale: float,
    n_threads: int,
) -> None: ...
