"""A ranker as a document, and back. The kernels trust what they are given, so every index is checked on the way in."""

from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.documents import read_array, read_optional, read_value
from cmf_core.arrays.types import Array, Document
from cmf_core.flattenings.histories import Events, Histories
from cmf_core.flattenings.neighbours import CHANNELS, from_halves
from cmf_core.flattenings.recent import COUNTER_WIDTH, N_COUNTERS
from cmf_core.flattenings.side_table import SideTable
from cmf_core.flattenings.sparse import Sparse
from cmf_core.learning.network import Network
from cmf_core.learning.term_weights import TermWeights
from cmf_core.ranker import tables as t
from cmf_core.ranker.clock import Clock
from cmf_core.ranker.corpus import LogSummary
from cmf_core.ranker.reader import Reader
from cmf_core.ranker.requests import Engine
from cmf_core.ranker.schema import Schema
from cmf_core.ranker.snapshot import Snapshot
from cmf_core.runtime.memory import aligned
from cmf_core.tables.encoder import Encoder

F4, I4 = np.float32, np.int32
POSITIVE, SANE = (0, 2e30), (-1e15, 1e15)


def plain(value: Any) -> Any:
    """Records as dicts."""
    if isinstance(value, Histories):
        return plain(value.events)
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {key: plain(own) for key, own in value.items()}
    return [plain(own) for own in value] if isinstance(value, list) else value


def snapshot_to_document(snapshot: Snapshot) -> Document:
    engine = snapshot.engine
    # An embedding that is the same on both sides is stored once.
    sources = [own._replace(right=None) if own.right is own.left else own for own in engine.tables.sources]
    return {
        "tables": plain(engine.tables._replace(sources=sources)),
        "clock": plain(snapshot.clock),
        "n_users": engine.tables.log.n_users,
        "layout": plain(engine.layout),
        "weights": plain(engine.weights),
        "recent": plain(engine.recent.visible()),
        "items": snapshot.items.to_document(),
        "users": snapshot.users.to_document(),
    }


def snapshot_from_document(document: Document, reader: Reader) -> Snapshot:
    items, users = (
        SideTable.from_document(document[name], size)
        for name, size in (("items", reader.n_items), ("users", reader.n_users))
    )
    n_users = check_integer(document["n_users"], "n_users", 1, reader.n_users)
    tables = _read_tables(document["tables"], reader, n_users, items, users)
    layout = _read_layout(document["layout"], tables)
    stored, width = document["weights"], layout.inputs.shape[1]
    weights = t.RankerWeights(
        read_array(stored, "scales", F4, [width]),
        read_array(stored, "reference", F4, [width]),
        _read_network(stored["network"], width),
        None if stored["context_network"] is None else _read_network(stored["context_network"], width),
        _read_retrieval(stored["retrieval"], len(tables.sources)),
    )
    if tables.user_descriptions and (
        users.batches[0][1].keys() < tables.user_descriptions.keys() or len(users.batches[0][0]) != n_users
    ):
        raise ValueError("the users' attributes do not fit the tables")
    recent = _read_events(document["recent"], reader, reader.n_users, reader.n_items)
    counted = Snapshot.of(Engine.of(tables, layout, weights), _read_clock(document["clock"]), items, users)
    return counted.updated(recent, items, users, reader.n_items)


def _read_clock(document: Document) -> Clock:
    silences = read_array(document, "silences", np.float64, [None, 2], SANE)
    clock = Clock(silences, read_value(document, "longest", float), read_value(document, "kept", float))
    in_order = (np.diff(silences.ravel()) > 0).all()
    if not (in_order and 0 < clock.kept <= clock.longest <= np.diff(silences).min(initial=SANE[1])):
        raise ValueError("the clock's silences are out of order, or too short")
    return clock


def schema_from_document(document: Document, encoder: Encoder) -> Schema:
    schema, parts = Schema(**document), dict(enumerate(mode.part for mode in encoder.modes))
    named = [(schema.item, "label"), (schema.user, "label"), (schema.time, "period"), (schema.order, "number")]
    positions = [*(mode for mode, _ in named if mode is not None), *schema.contexts]
    texts = [*schema.other_kinds, *(text for labels in schema.goal.values() for text in labels)]
    if not (
        schema.item is not None
        and all(type(mode) is int and mode in parts for mode in positions)
        and len(set(positions)) == len(positions)
        and all(mode is None or parts[mode] == part for mode, part in named)
        and all(parts[mode] != "words" for mode in schema.contexts)
        and all(
            mode in schema.contexts and parts[mode] == "label" and type(schema.goal[mode]) is list
            for mode in schema.goal
        )
        and all(type(own) is list for own in (schema.contexts, schema.attributes, schema.other_kinds))
        and all(name in encoder.columns for name in schema.attributes)
        and all(type(text) is str for text in texts)
        and len(schema.other_kinds) <= t.N_KINDS - 2
    ):
        raise ValueError("the schema does not fit the modes")
    return schema


def traits_from_document(document: Document, schema: Schema, snapshot: Snapshot) -> LogSummary:
    traits, tables = LogSummary(**document), snapshot.engine.tables
    numbers = [read_value(document, name, float) for name in ("span", "pause", "repeat_share")]
    check_integer(traits.n_pairs, "n_pairs")
    check_integer(traits.n_kinds, "n_kinds", 1, t.N_KINDS)
    if not (
        0 <= min(numbers) <= max(numbers) < SANE[1]
        and 0 < traits.repeat_share <= 1
        and (traits.span == 0 or (schema.time is not None and traits.pause > 0))
        and {type(traits.ordered), type(traits.baskets)} == {bool}
        and type(traits.may_repeat) in (bool, type(None))
        and [check_integer(column, "a context") for column in traits.contexts] == tables.contexts.tolist()
        and (traits.item_attributes, traits.user_attributes)
        == ([*tables.item_descriptions], [*tables.user_descriptions])
    ):
        raise ValueError("the traits do not fit the log")
    return traits


def _read_events(document: Document, reader: Reader, n_users: int, n_items: int) -> Events:
    schema, users = reader.schema, read_array(document, "users", I4, [None], (0, n_users))
    n, sizes = len(users), reader.context_sizes
    contexts = read_array(document, "contexts", I4, [n, len(sizes)], (-1, max(sizes))) if sizes else None
    if contexts is not None and (contexts >= sizes).any():
        raise ValueError("a context is out of range")
    return Events(
        users,
        read_array(document, "items", I4, [n], (0, n_items)),
        None if schema.time is None else read_array(document, "times", float, [n], SANE),
        None if schema.order is None else read_array(document, "orders", float, [n]),
        read_optional(document, "weights", F4, [n], (1e-10, 1e10)),
        read_array(document, "kinds", np.uint8, [n], (0, t.N_KINDS)) if schema.goal else None,
        contexts,
    )


def _read_descriptions(documents: Document, side: SideTable) -> dict[str, t.Description]:
    descriptions = {}
    for name, stored in documents.items():
        attribute, anchors = side.attributes[name], None
        weights = TermWeights.from_document(stored["weights"], attribute.n_terms, attribute.mode.width > 0)
        if weights.projection is not None:
            anchors = read_array(stored, "anchors", F4, [None, weights.width], SANE)
        descriptions[name] = t.Description(weights, anchors)
    return descriptions


class _Sizes(NamedTuple):
    n_items: int
    n_contexts: int
    item_terms: dict[str, int]
    n_user_terms: int


def _read_tables(document: Document, reader: Reader, n_users: int, items: SideTable, users: SideTable) -> t.ItemTables:
    counts = read_array(document, "counts", float, [None, COUNTER_WIDTH], SANE)
    n_items = check_integer(len(counts), "the number of items", 1, reader.n_items)
    events = _read_events(document["log"], reader, n_users, n_items)
    if not counts[:, 0].any() or (events.users[1:] < events.users[:-1]).any():
        raise ValueError("the log is empty or out of order")
    of_items, of_users = (
        _read_descriptions(document[f"{name}_descriptions"], side) for name, side in (("item", items), ("user", users))
    )
    n_user_terms = sum(own.weights.width if own.anchors is None else len(own.anchors) for own in of_users.values())
    sizes = _Sizes(
        n_items, len(reader.schema.contexts), {name: own.weights.width for name, own in of_items.items()}, n_user_terms
    )
    sources = [_read_source(stored, sizes) for stored in read_value(document, "sources", list)]
    embedding = check_integer(document["embedding"], "embedding", 0, len(sources) - 1)
    too_wide = any(own.kind == "band" and own.column + own.width > sources[embedding].width for own in sources)
    if sources[embedding].kind != "embedding" or too_wide or len(sources) > 256:
        raise ValueError("the sources do not fit the model")
    return t.ItemTables(
        Histories(events, np.searchsorted(events.users, np.arange(n_users + 1))),
        read_array(document, "views", F4, [5 + t.N_KINDS, t.N_VIEWS], POSITIVE),
        read_array(document, "contexts", I4, [None], (0, sizes.n_contexts))[: sizes.n_contexts],
        read_array(document, "counters", F4, [1 + t.N_KINDS, N_COUNTERS], POSITIVE),
        check_integer(document["trend"], "trend", 0, N_COUNTERS - 1),
        *(counts, read_array(document, "values", F4, [n_items, None], SANE), sources, embedding, of_items, of_users),
        read_optional(document, "boosts", F4, [n_items], POSITIVE),
        read_array(document, "popular", I4, [n_items], (0, n_items)),
        read_array(document, "own_retrieval", F4, [t.N_VIEWS], POSITIVE),
        *(check_integer(document[name], name, 0, 256) for name in ("popular_share", "own_share")),
    )


def _read_halves(document: Document, key: str, shape: list[int | None]) -> Array:
    halves = read_array(document, key, np.uint16, shape)
    if not from_halves((halves & 0x7FFF).max(initial=0, keepdims=True)).item() < SANE[1]:
        raise ValueError(f"{key} holds values out of range")
    return halves


def _read_source(document: Document, sizes: _Sizes) -> t.Source:
    kind, (n_rows, width) = document["kind"], (check_integer(document[name], name) for name in ("n_rows", "width"))
    source = t.Source(
        *(kind, n_rows, width, read_array(document, "views", I4, [None], (0, t.N_VIEWS))),
        read_array(document, "retrieval", F4, [t.SLOTS], POSITIVE),
        check_integer(document["reach"], "reach", 1, t.MOST_REACH),
    )
    fits = 1 <= len(source.views) <= t.SLOTS and (kind in ("cues", "peers") or n_rows == sizes.n_items)
    if fits and kind == "peers":
        source = source._replace(
            leading=Sparse.from_document(document["leading"], sizes.n_items, n_rows),
            peers=read_array(document, "peers", I4, [n_rows]),
            n_peers=check_integer(document["n_peers"], "n_peers", 1, t.MOST_REACH),
        )
    if fits and kind in ("neighbours", "peers"):
        values = _read_halves(document["table"], "values", [None, CHANNELS])
        table = Sparse.from_document(document["table"], n_rows, sizes.n_items, values)
        return source._replace(table=table, by_row=read_array(document, "by_row", F4, [n_rows, CHANNELS], POSITIVE))
    if fits and kind == "terms" and sizes.item_terms[document["attribute"]] == width:
        return source._replace(
            table=Sparse.from_document(document["table"], n_rows, width), attribute=document["attribute"]
        )
    if fits and kind == "embedding" and width % 32 == 0 and 0 < width <= 256:
        left = aligned(_read_halves(document, "left", [n_rows, width]))
        right = left if document["right"] is None else aligned(_read_halves(document, "right", [n_rows, width]))
        cold_start = read_optional(document, "cold_start", F4, [sum(sizes.item_terms.values()), width], SANE)
        return source._replace(left=left, right=right, cold_start=cold_start)
    if fits and kind == "band" and width % 32 == 0 and width > 0 and len(source.views) == 1:
        by_row, by_item = (read_array(document, name, F4, [n_rows], (0, SANE[1])) for name in ("by_row", "by_item"))
        by_column, first = _read_halves(document, "by_column", [width]), check_integer(document["column"], "column")
        return source._replace(by_row=by_row, by_item=by_item, by_column=by_column, column=first)
    column = check_integer(document["column"], "column", -1, sizes.n_contexts - 1)
    if fits and kind == "cues" and width == sizes.n_items and (column >= 0 or n_rows == sizes.n_user_terms):
        table, leading = (Sparse.from_document(document[name], n_rows, width) for name in ("table", "leading"))
        by_row, by_item = (
            read_array(document, name, F4, [size], POSITIVE) for name, size in (("by_row", n_rows), ("by_item", width))
        )
        return source._replace(table=table, leading=leading, by_row=by_row, by_item=by_item, column=column)
    raise ValueError("a source does not fit the model")


def _read_layout(document: Document, tables: t.ItemTables) -> t.Layout:
    read = [check_integer(at, "sources_at", -1) >= 0 for at in document["sources_at"]]
    layout = t.Layout.of(len(tables.contexts), tables.values.shape[1], tables.sources, read)
    n_asked = t.BY_SOURCE + len(tables.sources) * t.SLOTS**2
    inputs, names = (
        read_array(document, "inputs", I4, [3, None], (0, max(layout.stride, n_asked))),
        read_value(document, "names", list),
    )
    if not (
        inputs.shape[1] % 16 == 0
        and 0 < len(names) <= inputs.shape[1]
        and all(type(name) is str and name.encode() for name in names)
        and inputs[0].max() < layout.stride
        and inputs[1:].max() < n_asked
        and all(is_read or source.kind != "cues" for is_read, source in zip(read, tables.sources, strict=True))
    ):
        raise ValueError("the inputs do not fit the tables")
    return layout._replace(inputs=inputs, names=names)


def _read_network(document: Document, n_inputs: int) -> Network:
    weights = read_array(document, "weights", F4, [None, None], SANE)
    if not (2 < len(weights) <= n_inputs + 2 and weights.shape[1] > 0 and weights.shape[1] % 32 == 0):
        raise ValueError("a network does not fit the inputs")
    return Network(weights, read_array(document, "floors", F4, [weights.shape[1]]))


def _read_retrieval(document: Document, n_sources: int) -> t.Retrieval:
    return t.Retrieval(
        read_array(document, "weights", F4, [n_sources], (0, 1e6)),
        float(np.clip(read_value(document, "power", float), -2, 2)),
        check_integer(document["popular_share"], "popular_share", 0, 256),
        check_integer(document["own_share"], "own_share", 0, 256),
        check_integer(document["depth"], "depth", 1, 1 << 16),
    )
