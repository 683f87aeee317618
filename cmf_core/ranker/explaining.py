"""Why an event has its score."""

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.ranker.requests import Engine, Requests

MOST_TRIED = 50  # of a history's latest items
MOST_REASONS = 3
EVENTS_AT_ONCE = 4096


def shares_by_block(engine: Engine, requests: Requests, items: Array, n_threads: int | None) -> dict[str, Array]:
    """For an item to each request: a usual candidate's score, and what each block of features adds to that."""
    weights, blocks = engine.weights, [name.partition(":")[0] for name in engine.layout.names]
    assert weights is not None
    inputs = engine.raw_inputs(requests, np.arange(len(items) + 1), items, n_threads)
    native.listwise.compress(inputs, weights.scales)
    shares = weights.network.attributions(inputs, weights.reference)
    intercept = np.repeat(weights.network.scores(weights.reference[None]), len(items))
    if weights.context_network is not None:
        given = _gives_context(engine, requests)
        shares += given[:, None] * weights.context_network.attributions(inputs, weights.reference)
        intercept += given * weights.context_network.scores(weights.reference[None])
    columns = {block: [i for i, own in enumerate(blocks) if own == block] for block in sorted(set(blocks))}
    return {"intercept": intercept, **{block: shares[:, own].sum(axis=1) for block, own in columns.items()}}


def _gives_context(engine: Engine, requests: Requests) -> Array:
    given = np.zeros(len(requests.users), bool) if requests.times is None else np.isfinite(requests.times)
    for source in engine.tables.sources if requests.contexts is not None else ():
        if source.kind == "cues" and source.column >= 0:
            assert requests.contexts is not None
            given |= (requests.contexts[:, source.column] >= 0) & (requests.contexts[:, source.column] < source.n_rows)
    return given


def reasons(engine: Engine, requests: Requests, items: Array, n_threads: int | None) -> tuple[Array, Array]:
    """The items of each request's history without which its score would fall most: the lists' starts, and those."""
    lengths, found = [np.zeros(1, int)], [np.empty(0, np.int32)]
    for start in range(0, len(items), EVENTS_AT_ONCE):
        rows = np.arange(start, min(start + EVENTS_AT_ONCE, len(items)))
        part = requests.take(rows)
        tried = engine.histories(part, MOST_TRIED, n_threads)
        owners, places = np.nonzero(tried >= 0)
        without = part.take(owners)._replace(omitted=tried[owners, places])
        falls = np.zeros(tried.shape, np.float32)
        falls[owners, places] = engine.scores(part, np.arange(len(rows) + 1), items[rows], n_threads)[owners]
        falls[owners, places] -= engine.scores(without, np.arange(len(owners) + 1), items[rows][owners], n_threads)
        order = np.argsort(-falls, axis=1, kind="stable")[:, :MOST_REASONS]
        counts = np.take_along_axis(falls, order, 1) > 0
        lengths.append(counts.sum(axis=1))
        found.append(np.take_along_axis(tried, order, 1)[counts])
    return np.concatenate(lengths).cumsum(), np.concatenate(found)
