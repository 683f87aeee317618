"""An estimator's space and scores as documents. Kernels index with these arrays, so reading checks every shape."""

import numpy as np

from cmf_core.arrays.documents import read_array, read_value
from cmf_core.arrays.types import Array, Document
from cmf_core.estimators.coordinates import MOST_WIDTH, Coordinates
from cmf_core.estimators.flattenings import Flattening, pair_shape
from cmf_core.estimators.quantities import Quantity
from cmf_core.estimators.score import Score
from cmf_core.estimators.second_stage import N_BLOCKS, SecondStage
from cmf_core.estimators.space import Space
from cmf_core.estimators.terms import CELLS, FACTOR_RANK, Factor, State
from cmf_core.estimators.variances import Variances
from cmf_core.flattenings.pairs import Pairs
from cmf_core.learning.term_weights import TermWeights
from cmf_core.learning.trees import Trees
from cmf_core.tables.modes import Mode

NOT_NEGATIVE = (0, np.inf)


def space_to_document(space: Space) -> Document:
    return {
        "counts": dict(enumerate(space.counts)),
        "coordinates": {
            mode: {"table": own.table, "by_label": own.by_label, "offset": own.offset, "guesses": own.cold_start}
            for mode, own in space.coordinates.items()
        },
        "flattenings": [
            {"modes": list(modes), "pairs": pairs and pairs._asdict()} for modes, pairs in space.flattenings
        ],
        "quantities": {mode: own._asdict() for mode, own in space.quantities.items()},
        "term_weights": {mode: own._asdict() for mode, own in space.term_weights.items()},
    }


def score_to_document(score: Score) -> Document:
    trees = score.second_stage.trees
    return {
        **score._asdict(),
        "variances": score.variances._asdict(),
        "states": [
            {
                "values": state.values,
                "masses": state.masses,
                "moments": state.moments,
                "coefficients": state.coefficients,
                "factor": state.factor
                and {
                    "values": dict(enumerate(state.factor.values)),
                    "variances": dict(enumerate(state.factor.variances)),
                    "priors": state.factor.priors,
                },
            }
            for state in score.states
        ],
        "second_stage": {**score.second_stage._asdict(), "trees": trees and trees.to_document()},
    }


def _numbers(values: list[int], size: int) -> list[int]:
    if any(type(value) is not int or not 0 <= value < size for value in values) or len(set(values)) < len(values):
        raise ValueError("a mode or a flattening is out of range")
    return list(values)


def _floats(document: Document, key: str | int, *shape: int | None, positive: bool = False) -> Array:
    return read_array(document, key, np.float32, shape, NOT_NEGATIVE if positive else None)


def _coordinates_from_document(document: Document, n_codes: int, n_modes: int, most_labels: int) -> Coordinates:
    table = _floats(document, "table", n_codes, None)
    width = table.shape[1]
    if width % 8 or not 0 < width <= MOST_WIDTH:
        raise ValueError("a mode's coordinates have a wrong shape")
    if others := _numbers(list(document["guesses"]), n_modes):
        return Coordinates(table, cold_start={i: _floats(document["guesses"], i, None, width) for i in others})
    by_label = _floats(document, "by_label", None, width)
    if len(by_label) > most_labels:
        raise ValueError("a mode has coordinates for more labels than it holds")
    return Coordinates(table, by_label, _floats(document, "offset", width))


def space_from_document(
    document: Document, most_codes: list[int], most_labels: list[int], columns: list[Mode]
) -> Space:
    counts = [read_array(document["counts"], mode, float, [None], NOT_NEGATIVE) for mode in range(len(most_codes))]
    sizes = [len(count) for count in counts]
    if not all(0 < size <= most for size, most in zip(sizes, most_codes, strict=True)):
        raise ValueError("a mode has more counts than codes, or none")
    coordinates = {
        mode: _coordinates_from_document(document["coordinates"][mode], sizes[mode], len(sizes), most_labels[mode])
        for mode in _numbers(list(document["coordinates"]), len(sizes))
    }
    flattenings = []
    for entry in document["flattenings"]:
        modes = tuple(_numbers(entry["modes"], len(sizes)))
        pairs = None if len(modes) == 1 else Pairs.from_document(entry["pairs"], *pair_shape(modes, sizes))
        if pairs is not None and pairs.size == 0:
            raise ValueError("a flattening has no cells")
        flattenings.append(Flattening(modes, pairs))
    quantities = {
        mode: _quantity_from_document(document["quantities"][mode], sizes[mode], columns[mode])
        for mode in _numbers(list(document["quantities"]), len(sizes))
    }
    term_weights = {
        mode: TermWeights.from_document(
            document["term_weights"][mode], columns[mode].width or most_labels[mode], columns[mode].width > 0
        )
        for mode in _numbers(list(document["term_weights"]), len(sizes))
    }
    return Space(counts, coordinates, flattenings, quantities, term_weights)


def _quantity_from_document(document: Document, n_codes: int, mode: Mode) -> Quantity:
    centre = read_value(document, "centre", float)
    if mode.is_binned:
        return Quantity(centre)
    by_code, ordinal = (
        read_array(document, "by_code", np.float32, [n_codes], finite=False),
        read_value(document, "ordinal", bool),
    )
    if mode.width or np.isnan(by_code).all():
        raise ValueError("a mode's labels are not numbers")
    return Quantity(centre, by_code, ordinal, read_value(document, "ranked", bool))


def _factor_from_document(document: Document, sizes: list[int]) -> Factor:
    if len(sizes) != 2:
        raise ValueError("a factor is not on a pair of modes")
    return Factor(
        [_floats(document["values"], i, size, FACTOR_RANK) for i, size in enumerate(sizes)],
        [_floats(document["variances"], i, size, FACTOR_RANK, positive=True) for i, size in enumerate(sizes)],
        _floats(document, "priors", 2, FACTOR_RANK, positive=True),
    )


def _state_from_document(
    document: Document, flattening: Flattening, keys: list[int], space: Space, leading: bool
) -> State:
    sizes, modes = space.sizes, flattening.modes
    shapes: dict[int, tuple[int, ...]] = {
        CELLS: (sizes[modes[0]] if flattening.pairs is None else flattening.pairs.size,)
    }
    for mode in modes if len(modes) <= 2 else ():
        if mode in keys:
            partner = flattening.partner(mode)
            shapes[mode] = 1 if partner is None else sizes[partner], space.coordinates[mode].table.shape[1]
    stored = document["factor"]
    return State(
        {key: _floats(document["values"], key, *shapes[key]) for key in keys},
        {key: _floats(document["masses"], key, *shape, positive=True) for key, shape in shapes.items()},
        None if stored is None else _factor_from_document(stored, [sizes[mode] for mode in modes]),
        _floats(document, "moments", 3, *shapes[CELLS]) if leading else None,
        _floats(document, "coefficients", space.term_weights[modes[0]].width)
        if len(modes) == 1 and modes[0] in space.term_weights
        else None,
    )


def _second_stage_from_document(document: Document, n_features: int, n_numbers: int) -> SecondStage:
    return SecondStage(
        read_array(document, "line", float, [2]),
        read_array(document, "adjusted_line", float, [2]),
        _floats(document, "centres", n_features, 1),
        _floats(document, "scales", n_features, 1),
        _floats(document, "coefficients", 3, n_features),
        None if (trees := document["trees"]) is None else Trees.from_document(trees, n_features + n_numbers),
    )


def score_from_document(document: Document, space: Space) -> Score:
    leading = _numbers(document["leading"], len(space.flattenings))
    numbered = _numbers(document["numbered"], len(space.flattenings))
    if any(space.flattenings[number].modes[0] not in space.quantities for number in numbered):
        raise ValueError("the trees read a mode that has no numbers")
    terms = [{int(key): read_value(own, key, float) for key in own} for own in document["variances"]["terms"]]
    variances = Variances(read_value(document["variances"], "noise", float), terms)
    spread = read_value(document, "spread", float)
    if not leading or min(spread, variances.noise, *(value for own in terms for value in own.values())) <= 0:
        raise ValueError("a variance is not positive")
    parts = enumerate(zip(document["states"], space.flattenings, terms, strict=True))
    return Score(
        read_value(document, "mean", float),
        spread,
        read_value(document, "logistic", bool),
        variances,
        [
            _state_from_document(state, flattening, list(own), space, i in leading)
            for i, (state, flattening, own) in parts
        ],
        read_value(document, "mean_square", float),
        leading,
        numbered,
        _second_stage_from_document(document["second_stage"], 1 + N_BLOCKS * len(leading), len(numbered)),
        _numbers(document["guarded"], len(space.counts)),
        read_array(document, "importances", float, [len(space.flattenings)], NOT_NEGATIVE),
    )
