from cmf_core.arrays.types import Array

BLOCK_FEATURES: int

def interleave(bins: Array, features: Array, block: Array) -> None: ...
def grow(
    arrays: object,
    raw: Array,
    held: int,
    held_stop: int,
    chosen: Array,
    seed: int,
    features: Array,
    cuts: Array,
    leaves: Array,
    losses: Array,
) -> None: ...
