"""Which flattenings and numbers the second stage reads."""

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.estimators.second_stage import N_BLOCKS, StageInputs
from cmf_core.estimators.training_data import TrainingData

N_FIRST, N_LEADING = 8, 48  # the flattenings that the polynomial reads, with their modes, and that the trees do
# How often trees are offered a flattening's contribution, count, mean outcome and excess error. In a large cell, these
# differ only by fold, and give away the fold's own outcomes; for bins, the raw numbers say the same and more.
SPARSE, DENSE = (0.3, 1, 0.5, 0.1), (0.3, 0, 0.3, 0)
FEW_CELLS = 60  # below which a flattening counts as dense
# Where cells repeat less often than both of these, a few events would teach what every training row then feels.
LEAST_REPEATS, REPEAT_SHARE = 1500, 0.4
ID_PRIORITY = 0.3  # of a numeral that is more likely an id
# Trees must show a gain on labels alone, since they slow every answer. Where numbers matter, they go only if they lose.
LEAST_GAINS = 0.5, -1.0


def smooth_modes(data: TrainingData) -> set[int]:
    """Those that are quantities more than labels."""
    return {mode for mode, own in data.space.quantities.items() if own.ordinal or own.by_code is None}


def leading_flattenings(data: TrainingData, importances: Array) -> tuple[list[int], StageInputs]:
    """Those that contribute most, their own modes and the whole context, followed by more for the trees alone."""
    space, order, smooth = data.space, np.argsort(-importances, kind="stable"), smooth_modes(data)

    def with_modes(numbers: Array) -> set[int]:
        best = {int(i) for i in numbers if importances[i] > 0}
        return best | {mode for i in best for mode in space.flattenings[i].modes} or {0}

    first = with_modes(order[:N_FIRST]) | set(range(data.n_with_terms, len(order)))
    leading = sorted(first) + sorted((with_modes(order[:N_LEADING]) | set(order[:N_LEADING].tolist())) - first)
    cell_index, total = [data.cell_index[number] for number in leading], importances.sum()
    binned = np.array([smooth.issuperset(entry.flattening.modes) for entry in cell_index])
    sparse = ~binned & [entry.size >= FEW_CELLS for entry in cell_index]
    by_leading = np.where(sparse[:, None], SPARSE, DENSE) * ~binned[:, None]
    silenced = np.outer(
        [len(entry.cells) - entry.size < min(LEAST_REPEATS, REPEAT_SHARE * len(entry.cells)) for entry in cell_index],
        np.arange(N_BLOCKS) > 0,
    )
    by_leading[silenced] = 0
    # The sum gives away its fold's outcomes too, unless it comes mostly from small cells.
    reads_sum = 2 * importances[leading] @ sparse > total
    by_number = [1 if mode in smooth or mode not in space.coordinates else ID_PRIORITY for mode in space.quantities]
    priorities = np.concatenate([[reads_sum], by_leading.T.ravel(), by_number])
    return leading, StageInputs(
        priorities,
        1 + np.flatnonzero(silenced.T),
        len(leading),
        len(first),
        LEAST_GAINS[bool(5 * importances[leading] @ binned > total)],
    )
