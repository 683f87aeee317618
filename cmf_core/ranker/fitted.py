"""What a ranker holds, and the writer's side of it: taking in events, counting again, and learning again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.documents import read_value
from cmf_core.arrays.types import Array, Document, Name
from cmf_core.flattenings.coding import Codings
from cmf_core.flattenings.histories import Events, Histories
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.flattenings.side_table import SideTable
from cmf_core.ranker import storage
from cmf_core.ranker.clock import Clock, active_days
from cmf_core.ranker.corpus import UNMEASURED, Corpus, Described, LogSummary
from cmf_core.ranker.format_1 import Rebuilt, rebuild_log
from cmf_core.ranker.intake import Batch, BatchReader, TrainingSet, WeightScale
from cmf_core.ranker.reader import Reader
from cmf_core.ranker.schema import Settings, plan_encoder, plan_schema
from cmf_core.ranker.shard import RemoteShards, Shard
from cmf_core.ranker.snapshot import Snapshot
from cmf_core.ranker.summary import summarise_log
from cmf_core.ranker.training import build_engine, learn, with_weights
from cmf_core.reporting.progress import progress_bar
from cmf_core.runtime.atomic import uninterrupted
from cmf_core.runtime.threads import map_in_threads, serial_blas, thread_count
from cmf_core.storage.fitted import Fitted
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.roles import given_roles

# Shares of growth after which the tables are counted again, and after which the networks are learned again too.
RECOUNT_GROWTH, RELEARN_GROWTH = 0.02, 0.25
# Where items come and go, as news does, this much growth is enough once so many of its events are of new items.
TURNOVER_GROWTH, TURNOVER = 0.004, 0.1


class FittedRanker(Fitted):
    current: Snapshot
    traits: LogSummary
    n_learned: int  # the events that the networks were learned from

    def __init__(self, reader: Reader, weighing: WeightScale, repeats: bool | None, seed: int) -> None:
        super().__init__(reader.encoder)
        self.reader, self.weighing, self.repeats, self.seed = reader, weighing, repeats, seed

    @classmethod
    def start(
        cls, batch: Batch, settings: Settings, repeats: bool | None, seed: int, n_threads: int | None
    ) -> tuple[Self, TrainingSet]:
        """Settle what each column is. The ranker answers nothing until it has learned from the stock."""
        table = batch.events
        assert table is not None
        elsewhere = [name for side in (batch.items, batch.users) if side is not None for name in side.names]
        encoder = plan_encoder(table, settings, elsewhere)
        labelled = [i for i, mode in enumerate(encoder.modes) if mode.part == "label"]
        read = map_in_threads(lambda i: encoder.modes[i].read(table), labelled, thread_count(n_threads, table.n_rows))
        cells = dict(zip(labelled, read, strict=True))
        reader = Reader(encoder, Codings.of(encoder.vocabularies), plan_schema(table, encoder, settings, cells))
        fitted = cls(reader, WeightScale.of(batch.weights, repeats), repeats, seed)
        intake = BatchReader(
            reader, fitted.weighing, given_roles(settings.roles), None, cells, settings.attributes == "auto"
        )
        stock = intake.read(batch, TrainingSet(None, SideTable(), SideTable()))  # type: ignore[arg-type]
        if not stock.events.size:
            raise ValueError(f"no event has a label in {settings.mode!r}: there are no events to learn from")
        for position in labelled:
            if encoder.modes[position].column in reader.schema.attributes:
                encoder.vocabularies[position].add_sorted(cells[position])  # for `labels_`
        fitted.n_events = stock.events.size
        return fitted, stock

    @property
    def has_histories(self) -> bool:
        return self.current.engine.tables.log.events.size > 0

    def require_histories(self, purpose: str, remedy: str = "fit it with keep_histories=True") -> None:
        if not self.has_histories:
            raise ValueError(f"{purpose} needs the users' events, which this ranker left in its Dask frame; {remedy}")

    def add(self, batch: Batch, roles: Mapping[Name, str]) -> None:
        with self.lock, uninterrupted():
            current = self.current
            before = TrainingSet(current.engine.recent.events.take(slice(0)), current.items, current.users)
            end = float(current.clock.real(np.array(current.engine.recent.end)))
            stock = BatchReader(self.reader, self.weighing, roles, end, {}).read(batch, before)
            if (clock := current.clock.continued(end, stock.events)) is not current.clock:
                current = replace(current, clock=clock)
            if (
                batch.items is not None
                and stock.items.batches
                and current.differs_from(stock.items, stock.items.batches[-1][0])
            ):
                current = replace(current, outdated=True)
            self.current = current.updated(clock.timed(stock.events), stock.items, stock.users, self.reader.n_items)
            self.n_events += stock.events.size

    def stock(self) -> TrainingSet:
        current = self.current
        engine = current.engine
        events = Events.joined([engine.tables.log.events, engine.recent.visible()])
        events = events if events.times is None else events._replace(times=current.clock.real(events.times))
        unweighted = events.weights is not None and (events.weights == 1).all()
        return TrainingSet(events._replace(weights=None) if unweighted else events, current.items, current.users)

    def keep_up(self, n_threads: int | None, progress: bool | None) -> None:
        """Count or learn again if it is due. Either costs the whole log, and so a constant for each event taken in."""
        with self.lock:
            current = self.current
            tables, n_recent = current.engine.tables, current.engine.recent.size
            described = [(current.items, len(tables.counts)), (current.users, tables.log.n_users)]
            unread = any(side.batches and side.attributes.keys() - side.batches[0][1].keys() for side, _ in described)
            if unread or tables.log.events.size + n_recent > (1 + RELEARN_GROWTH) * self.n_learned:
                self.learn(self.stock(), n_threads, progress)
            elif _is_stale(current):
                self._recount(n_threads, progress)

    def _corpus(
        self, stock: TrainingSet, traits: LogSummary | None, n_threads: int | None, remote: RemoteShards | None = None
    ) -> tuple[Corpus, Clock, SideTable, SideTable]:
        reader, days = self.reader, active_days(stock.events)
        if remote is not None and (elsewhere := remote.total(_active_days, (), np.union1d)) is not None:
            days = np.union1d(days, elsewhere)
        clock = Clock.of(days)
        sides = stock.items.merged(reader.n_items), stock.users.merged(reader.n_users)
        items, users = (
            {name: Described(side.batches[0][1][name], own.mode.width > 0) for name, own in side.attributes.items()}
            for side in sides
        )
        log = Histories.of(clock.timed(stock.events), reader.n_users, n_threads)
        shard = log, reader.n_items, reader.guest, self.seed, n_threads
        corpus = Corpus(*shard, reader.context_sizes, items, users, traits or UNMEASURED)
        if traits is None:
            asked = [place for place, mode in enumerate(reader.schema.contexts) if mode not in reader.schema.goal]
            corpus.traits = summarise_log(corpus, self.weighing.counted, asked)._replace(may_repeat=self.repeats)
        corpus.remote = remote and remote.timed(clock)
        return corpus, clock, *sides

    def learn(
        self, stock: TrainingSet, n_threads: int | None, progress: bool | None, remote: RemoteShards | None = None
    ) -> None:
        """With `remote` shards, the stock is of a sample of the users, and the ranker keeps nobody's history."""
        with self.lock, serial_blas(), progress_bar(progress, None, "learning", "folds") as advance:
            corpus, clock, items, users = self._corpus(stock, None, n_threads, remote)
            snapshot = Snapshot.of(learn(corpus, self.weighing.counted, advance), clock, items, users)
            with uninterrupted():
                self.current, self.traits, self.n_learned = snapshot, corpus.traits, stock.events.size

    def _recount(self, n_threads: int | None, progress: bool | None) -> None:
        before, stock = self.current.engine, self.stock()
        with serial_blas():
            corpus, clock, items, users = self._corpus(stock, self.traits, n_threads)
            engine = build_engine(corpus)[0]
        if before.weights and (engine.layout.names, engine.layout.sources_at) == (
            before.layout.names,
            before.layout.sources_at,
        ):
            self.current = Snapshot.of(with_weights(engine, before.weights), clock, items, users)
        else:  # the networks were learned by a release with other features
            self.learn(stock, n_threads, progress)

    def to_document(self) -> Document:
        return {
            "encoder": self.encoder.to_document(),
            "sets": self.reader.codings.to_document(),
            **storage.plain({"schema": self.reader.schema, "weighing": self.weighing, "traits": self.traits}),
            **{"seed": self.seed, "n_events": self.n_events, "n_learned": self.n_learned},
            **storage.snapshot_to_document(self.current),
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        seed = check_integer(document["seed"], "seed")
        if "tallies" in document:
            return cls._from_counts(rebuild_log(document), seed)
        encoder = Encoder.from_document(document["encoder"])
        schema = storage.schema_from_document(document["schema"], encoder)
        reader = Reader(encoder, Codings.from_document(document["sets"], encoder.vocabularies), schema)
        weighing = WeightScale(
            read_value(document["weighing"], "unit", float), read_value(document["weighing"], "counted", bool)
        )
        if weighing.unit <= 0 or reader.codings[schema.item].has_sets:
            raise ValueError("the weights or the items do not fit a ranker")
        snapshot = storage.snapshot_from_document(document, reader)
        traits = storage.traits_from_document(document["traits"], schema, snapshot)
        fitted = cls(reader, weighing, traits.may_repeat, seed)
        fitted.current, fitted.traits = snapshot, traits
        fitted.n_events, fitted.n_learned = (
            check_integer(document[name], name, 1) for name in ("n_events", "n_learned")
        )
        return fitted

    @classmethod
    def _from_counts(cls, log: Rebuilt, seed: int) -> Self:
        weights = log.events.all_weights()
        n_pairs = len(distinct_rows([log.events.users, log.events.items])[1])
        weighing = WeightScale(float(weights.sum() / log.n_events), log.n_events > n_pairs)
        fitted = cls(log.reader, weighing, None, seed)
        fitted.learn(
            TrainingSet(log.events._replace(weights=weighing.scaled(weights)), log.items, SideTable()), None, False
        )
        fitted.n_events = log.n_events
        return fitted


def _active_days(shard: Shard) -> Array:
    return active_days(shard.log.events)


def _is_stale(current: Snapshot) -> bool:
    tables, n_recent = current.engine.tables, current.engine.recent.size
    growth = n_recent / tables.log.events.size
    turning = growth > TURNOVER_GROWTH and current.n_unlearned > max(TURNOVER * n_recent, 10)
    return (
        growth > RECOUNT_GROWTH
        or turning
        or current.outdated
        or current.n_items > (1 + RELEARN_GROWTH) * len(tables.counts)
    )
