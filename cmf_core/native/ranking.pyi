from typing import Any

from cmf_core.arrays.types import Array

class Scorer:
    def __init__(self, tables: Any, layout: Any, weights: Any) -> None: ...
    def run(
        self,
        recent: Any,
        catalogue: Any,
        requests: Any,
        bans: Any,
        starts: Array | None,
        candidates: Array | None,
        depth: int,
        inputs: Array | None,
        scores: Array | None,
        best: Array | None,
        first: int,
        stop: int,
        n_threads: int,
    ) -> None: ...
