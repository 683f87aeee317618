"""A log split in two, and the form in which models compete on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmf_core._types import Array
from cmf_core.tables.table import Table


class Trial:
    def __init__(self, whole: Table, training: Array, weights: Array | None, options: dict[str, Any]) -> None:
        self.whole, self.training, self.options = whole, training, options
        self.train, self.test = whole.take(np.flatnonzero(training)), whole.take(np.flatnonzero(~training))
        self.train_weights: Array | None = None if weights is None else weights[training]
        self.test_weights: Array | None = None if weights is None else weights[~training]


class Contest(NamedTuple):
    # Each entrant fits when it is called, and returns a function that predicts.
    entrants: dict[str, Callable[[], Callable[[], Any]]]
    measure: Callable[[Any], dict[str, float]]
