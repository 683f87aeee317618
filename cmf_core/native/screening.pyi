from cmf_core.arrays.types import Array

def evidence(
    out: Array, candidates: Array, codes: Array, sizes: Array, powers: Array, prior: float, n_threads: int
) -> None: ...
