"""Fitting a ranker: on all the events in this process, or with the users' histories left on the workers."""

import pickle
from functools import partial

import dask
import numpy as np

from cmf_core.arrays.types import Array, Name, TableLike
from cmf_core.dask.packing import PackedEvents, pack
from cmf_core.dask.partitions import Partitions
from cmf_core.dask.shards import WorkerShards, user_keys
from cmf_core.dask.tasks import Partition, freeze
from cmf_core.ranker.fitted import FittedRanker
from cmf_core.ranker.intake import Batch, BatchReader
from cmf_core.ranker.model import CMFRanker, start_fit
from cmf_core.ranker.reader import Reader
from cmf_core.ranker.shard import Shard
from cmf_core.tables.roles import given_roles
from cmf_core.tables.table import as_table

MOST_GATHERED = 20_000_000  # rows; learning from so many takes about 5 GB in one process
# The events of the sampled users, from whom the networks learn. They are enough for the most peers that a model keeps.
SAMPLED_EVENTS = 3_000_000
GLANCED_ROWS = 2_000_000  # in which the users' column is sought


def fit_gathered(model: CMFRanker, partitions: Partitions, items: TableLike | None) -> FittedRanker:
    events = partitions.reduce_all(pack, PackedEvents.summed_with)
    if events.n_events > len(events.columns) and model.repeats == "auto":
        model.repeats = True  # so that the sums of its rows are read as counts
    fitted, stock = start_fit(model, events.table, items, None, events.weights)
    fitted.learn(stock, model.n_threads, model.progress)
    fitted.n_events += events.n_events - len(events.columns)
    return fitted


def find_user(model: CMFRanker, partitions: Partitions, n_rows: int) -> Name | None:
    """As a fit of the first rows would."""
    if model.user is not None:
        return model.user
    numbers = range(len(partitions.parts))[: len(partitions.parts) * GLANCED_ROWS // n_rows + 1]
    first = partitions.reduce(pack, PackedEvents.joined, numbers) or partitions.reduce_all(pack, PackedEvents.joined)
    reader = start_fit(model, first.table, None, None, None)[0].reader
    return None if reader.schema.user is None else reader.name(reader.schema.user)


def fit_in_shards(model: CMFRanker, partitions: Partitions, items: TableLike | None, n_rows: int) -> FittedRanker:
    """The model names its user."""
    assert model.user is not None
    least_key = int(min(SAMPLED_EVENTS / n_rows, 0.5) * 2**64)
    sample = partitions.reduce(partial(_sampled, model.user, least_key), PackedEvents.joined)
    if sample is None:
        raise ValueError(f"{model.user!r} has too few users to draw a sample of them; fit with keep_histories=True")
    try:
        fitted, stock = start_fit(model, sample.table, items, None, None)
    except ValueError as error:
        error.add_note(f"in the {sample.n_events:,} rows of a sample of the users; keep_histories=True reads them all")
        raise
    times = stock.events.times
    intake = BatchReader(fitted.reader, fitted.weighing, given_roles(model.roles), None, {})
    if rest := partitions.reduce(partial(_with_new_labels, freeze(fitted.reader)), PackedEvents.joined):
        stock = intake.read(Batch(_as_one_user(rest, sample, model.user).table, None, None, None), stock)._replace(
            events=stock.events
        )
    intake = intake._replace(undated=None if times is None else float(times.min()))
    # The graphs hold the embedding of the items, which is large by design.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        shards = WorkerShards.of(
            partitions.parts, n_rows, intake, stock.events, least_key, fitted.seed, model.n_threads
        )
        fitted.n_events += shards.total(_n_events, (), int.__add__) or 0
        fitted.learn(stock, model.n_threads, model.progress, shards)
    return fitted


def _n_events(shard: Shard) -> int:
    return shard.log.events.size


def _sampled(
    user: Name, least_key: int, events: Partition, weights: Array | None, number: int, n_threads: int
) -> PackedEvents | None:
    if user not in as_table(events).with_index().columns:
        raise ValueError(f"user names {user!r}, which is not among the frame's columns")
    kept = user_keys(events, user, number) < least_key
    return PackedEvents.of(events[kept], None) if kept.any() else None


def _with_new_labels(
    frozen: bytes, events: Partition, weights: Array | None, number: int, n_threads: int
) -> PackedEvents | None:
    """A row for each item and each context that the sample lacks."""
    reader: Reader = pickle.loads(frozen)
    table, rows = as_table(events).with_index(), [np.empty(0, np.intp)]
    for position in reader.schema.item, *reader.schema.contexts:
        if reader.encoder.modes[position].part == "label":
            column = reader.labels(table, position)
            owners = np.arange(table.n_rows)[column.exploded() if position == reader.schema.item else slice(None)]
            new = np.flatnonzero(column.find() < 0)
            rows.append(owners[new[np.unique(column.cells.codes[new], return_index=True)[1]]])
    kept = np.unique(np.concatenate(rows))
    return PackedEvents.of(events.iloc[kept], None) if len(kept) else None


def _as_one_user(rows: PackedEvents, sample: PackedEvents, user: Name) -> PackedEvents:
    """So that the model learns no more users' labels."""
    place = rows.names.index(user)
    column = sample.columns.column(place).take(np.zeros(len(rows.columns), int))
    return rows._replace(columns=rows.columns.set_column(place, str(place), column))
