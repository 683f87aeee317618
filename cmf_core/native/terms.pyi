from typing import Any

from cmf_core.arrays.types import Array

class Step:
    def __init__(
        self,
        cells: Array,
        weights: Array,
        values: Array | None,
        prior_precision: Array | None,
        penalty: float,
        vectors: list[Any],
        factor: Any,
    ) -> None: ...

def work_sizes(most_cells: int, most_rows: int, most_numbers: int) -> tuple[int, int, int]: ...
def sweep(steps: list[Step], weights: Array, residuals: Array, scratch: tuple[Array, ...]) -> None: ...
def subtract(steps: list[Step], residuals: Array, scratch: tuple[Array, ...]) -> None: ...
def sum_rows(
    out: Array, owners: Array, others: Array, rows: Array, amounts: Array, tables: Array, spans: Array
) -> None: ...
def add_known_rows(out: Array, codes: Array, table: Array) -> None: ...
def sum_cells(out: Array, cells: Array, amounts: Array, tables: Array, spans: Array) -> None: ...
