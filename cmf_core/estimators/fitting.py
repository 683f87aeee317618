"""From a table's cells to all that an estimator learns."""

from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.estimators.coordinates import MOST_WIDTH
from cmf_core.estimators.descriptions import Described, raw_terms
from cmf_core.estimators.quantities import plan_quantity
from cmf_core.estimators.state import EstimatorState, with_latest_numbers, without_unused
from cmf_core.estimators.targets import Target
from cmf_core.estimators.terms import cell_sums
from cmf_core.estimators.training import N_STEPS, Training
from cmf_core.estimators.training_data import Log, Threads, index_log
from cmf_core.flattenings import attributes as attrs
from cmf_core.flattenings.coding import Coding, Codings
from cmf_core.learning.term_weights import TermWeights
from cmf_core.reporting.progress import progress_bar
from cmf_core.runtime.threads import map_in_threads, serial_blas, thread_count
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder


class Settings(NamedTuple):
    rank: int
    attributes: Any
    seed: int
    n_threads: int | None
    progress: bool | None


def learn(
    encoder: Encoder,
    codings: Codings,
    columns: list[Cells],
    codes: Array,
    target: Target,
    y: Array,
    weights: Array,
    settings: Settings,
) -> EstimatorState:
    """`columns` is emptied, to free its memory, and `codes` is sorted in place."""
    modes, sizes, pairs = encoder.modes, codings.sizes, attrs.named_attributes(encoder, settings.attributes)
    # A short log spends its time in Python, where threads only get in each other's way.
    threads = thread_count(settings.n_threads, len(y) * (len(codes) + 2))
    quantity = np.asarray(y if target.n_scores == 1 else y == np.bincount(y).argmax(), float)
    by_task, by_event = Threads.of(threads, len(y))
    planned = map_in_threads(
        lambda i: plan_quantity(columns[i], codes[i], sizes[i], quantity, by_event), range(len(modes)), by_task
    )
    quantities = {i: own[0] for i, own in enumerate(planned) if own is not None}
    numbers = {i: own[1] for i, own in enumerate(planned) if own is not None}
    described = {
        i: own for i, cells in enumerate(columns) if (own := _described(cells, codings[i], codes[i], modes[i].part))
    }
    columns.clear()
    counts = [
        cell_sums(column, size, weights, by_event).astype(float) for column, size in zip(codes, sizes, strict=True)
    ]
    if pairs is None:
        pairs = attrs.find_attributes(codes, counts, [i for i, mode in enumerate(modes) if mode.part == "label"])
    latest = attrs.with_latest(attrs.no_values(pairs), codes, sizes)
    no_numbers = {pair: np.empty(0, np.float32) for pair in pairs if pair[1] in numbers}
    latest_numbers = with_latest_numbers(no_numbers, codes, numbers, sizes)

    log = Log.of(codes, numbers, weights, counts, threads)
    outcomes = target.outcomes(log.order.arranged(y, threads))
    with serial_blas(), progress_bar(settings.progress, 1 + N_STEPS * len(outcomes), "fitting", "steps") as advance:
        data = index_log(log, outcomes, modes, codings, quantities, described, settings.rank, settings.seed, threads)
        advance(1)
        training = Training(data, settings.seed, threads)
        scores = [training.fit(own, target.classes is not None, advance) for own in outcomes]
    space, scores = without_unused(data.space, scores)
    return EstimatorState(
        space, scores, latest, {pair: own for pair, own in latest_numbers.items() if pair[1] in space.quantities}
    )


def _described(cells: Cells, coding: Coding, codes: Array, part: str) -> Described | None:
    """For an embedding, and for sets of more labels than get a coordinate each."""
    if part == "vector":
        terms = raw_terms(cells._replace(codes=codes), np.empty(0), 0)
        weights = TermWeights.of_vectors(terms)
    elif coding.has_sets and (terms := coding.members()).shape[1] > MOST_WIDTH:
        weights = TermWeights.of_terms(terms)
    else:
        return None
    return Described(weights, weights.apply(terms))
