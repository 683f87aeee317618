from cmf_core.arrays.types import Array

def sum_middle(x: Array, out: Array, n_threads: int) -> None: ...
def margins(x: Array, row_sums: Array, column_sums: Array) -> None: ...
def sweep_rows(
    x: Array,
    out: Array,
    row_shifts: Array | None,
    column_shifts: Array | None,
    dims: Array,
    gains: Array,
    n_threads: int,
) -> None: ...
def sweep_columns(x: Array, dims: Array, gains: Array, n_threads: int) -> None: ...
