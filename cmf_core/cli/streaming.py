"""`cmf-core fit --stream`: an estimator learns from a random part of the files, and then takes in the rest."""

import argparse
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cmf_core.arrays.types import Array
from cmf_core.cli.classes import read_targets
from cmf_core.cli.columns import read_weights
from cmf_core.cli.messages import UsageError
from cmf_core.cli.task import new_model
from cmf_core.cli.training import Training
from cmf_core.estimators.classifier import MOST_CLASSES
from cmf_core.estimators.updating import FIRST_EVENTS
from cmf_core.files.opening import expand
from cmf_core.files.rows import Rows, concatenate
from cmf_core.files.source import read_batches
from cmf_core.reporting.progress import progress_bar
from cmf_core.tables.arrays import to_numpy


def fit_in_two_passes(arguments: argparse.Namespace, training: Training) -> Any:
    if not all(map(os.path.isfile, expand(arguments.files))):
        raise UsageError("--stream reads its files twice, so they must exist, and none may be a pipe")
    sample, least_later = _first_rows(_with_lots(arguments, training, "sampling"))
    events, target = training.events(sample), arguments.target
    model, outcomes = new_model(arguments, training.roles, events)
    features = events.names[:-1]
    model.fit(events.select(features), outcomes, sample_weight=read_weights(sample, arguments.weight, training.options))
    del sample, events
    for rows, lots in _with_lots(arguments, training, "fitting") if least_later < 1 else ():
        if len(rows := rows.keep(lots >= least_later)):
            events, weights = training.events(rows), read_weights(rows, arguments.weight, training.options)
            model.partial_fit(events.select(features), read_targets(model, events, target), sample_weight=weights)
    return model


def _with_lots(arguments: argparse.Namespace, training: Training, title: str) -> Iterator[tuple[Rows, Array]]:
    """Each batch, and a random number for each row that is the same at every reading. Each class has a zero."""
    rng, batches = np.random.default_rng(arguments.seed), read_batches(arguments.files, training.options)
    with closing(batches), progress_bar(None, None, title, "events") as advance:
        for rows in batches:
            outcomes = training.events(rows).sourced(arguments.target).plain()
            lots = rng.random(len(rows))
            if len(distinct := pc.unique(outcomes)) <= MOST_CLASSES:
                lots[to_numpy(pc.index_in(distinct, outcomes), np.int32)] = 0
            yield rows, lots
            advance(len(rows))


def _first_rows(batches: Iterator[tuple[Rows, Array]]) -> tuple[Rows, float]:
    """Those with the lowest lots, and the lowest lot of the others."""
    (kept, lots), least_later = next(batches), 1.0
    for rows, own in batches:
        kept, lots = concatenate([kept, rows.keep(own < least_later)]), np.append(lots, own[own < least_later])
        if len(lots) > FIRST_EVENTS:
            least_later = float(np.partition(lots, FIRST_EVENTS)[FIRST_EVENTS])
            kept, lots = kept.keep(lots < least_later), lots[lots < least_later]
    return kept, least_later
