from typing import Any

from cmf_core.arrays.types import Array

class Reader:
    def __init__(self, lookups: list[Any], products: list[Any], summaries: list[Any]) -> None: ...
    def contributions(self, parts: Array, codes: Array, cells: Array, new_points: dict[int, Any]) -> None: ...
    def features(
        self, out: Array, totals: Array, parts: Array, cells: Array, mean_prior: float, error_prior: float
    ) -> None: ...

def polynomial(
    out: Array,
    features: Array,
    intercept: float,
    slope: float,
    centres: Array,
    scales: Array,
    limit: float,
    coefficients: Array,
) -> None: ...
