"""Migrating a ranker of format 1, which kept counts and not events: a log that has just those counts."""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.documents import read_array
from cmf_core.arrays.types import Array, Document
from cmf_core.flattenings.attributes import attributes_from_document
from cmf_core.flattenings.coding import Codings
from cmf_core.flattenings.histories import Events
from cmf_core.flattenings.pairs import Pairs
from cmf_core.flattenings.side_table import Attribute, SideTable, binned_terms
from cmf_core.flattenings.sparse import one_hot
from cmf_core.ranker.reader import Reader
from cmf_core.ranker.schema import Schema
from cmf_core.tables.arrays import is_valid, to_floats
from cmf_core.tables.encoder import Encoder

GRID = 1 << 24  # shares of a pair's weight are rounded to this many parts


class Rebuilt(NamedTuple):
    reader: Reader
    events: Events  # with weights in float64, as they were given
    items: SideTable
    n_events: int


def rebuild_log(document: Document) -> Rebuilt:
    encoder, layout = Encoder.from_document(document["encoder"]), document["layout"]
    codings = Codings.from_document(document["sets"], encoder.vocabularies)
    item, user, described, contexts = (layout[name] for name in ("item", "user", "attributes", "contexts"))
    if sorted([item, user, *described, *contexts]) != list(range(len(encoder.modes))) or codings[item].has_sets:
        raise ValueError("the layout does not fit the modes")
    codes, weights = _coupled(document["tallies"], user, item, contexts, codings.sizes)
    latest = {mode: own for (_, mode), own in attributes_from_document(document["attributes"], codings.sizes).items()}
    codes |= {mode: latest[mode][codes[item]] for mode in described}
    kept = is_valid(encoder.vocabularies[item].texts())[codes[item]]

    modes = encoder.modes
    attributes = [
        name for name in encoder.columns if all(i in described for i, own in enumerate(modes) if own.column == name)
    ]
    others = [i for i, mode in enumerate(modes) if i != item and mode.column not in attributes]
    time = next((i for i in others if modes[i].part == "period"), None)
    person = user if modes[user].part == "label" else None
    schema = Schema(item, person, time, None, [i for i in others if i not in (person, time)], attributes, {}, [])

    def bins(mode: int, own: Array) -> Array:
        """Format 1 numbered the bins that occurred as labels."""
        values = np.append(to_floats(encoder.vocabularies[mode].texts()), np.nan)[own]
        return np.asarray(np.where((values >= 0) & (values < modes[mode].n_bins), values, modes[mode].n_bins), np.int32)

    columns = [codes[i] if modes[i].part == "label" else bins(i, codes[i]) for i in schema.contexts]
    times = None if time is None else _middles(modes[time].edges)[bins(time, codes[time])]
    users = np.zeros_like(codes[item]) if person is None else codes[person]
    events = Events(users, codes[item], times, None, weights, None, np.column_stack(columns) if columns else None)
    readings, terms = {}, {}
    for i in (i for i in described if modes[i].column in attributes and modes[i].part in ("label", "number", "period")):
        name, labelled = str(modes[i].column), modes[i].part == "label"
        readings[name] = Attribute(modes[i], encoder.vocabularies[i].copy(), encoder.separators.get(modes[i].column))
        if labelled:
            members = codings[i].members() * is_valid(encoder.vocabularies[i].texts())
            terms[name] = (one_hot(latest[i], len(codings[i])) @ members).tocsr().astype(np.float32)
        else:
            terms[name] = binned_terms(bins(i, latest[i]), modes[i].n_bins)
    side = SideTable(readings).added(np.arange(len(codings[item]), dtype=np.int32), terms)
    n_events = check_integer(document["n_events"], "n_events", 1)
    return Rebuilt(Reader(encoder, codings, schema), events.take(np.flatnonzero(kept)), side, n_events)


def _cells(tally: Document, sizes: list[int]) -> tuple[list[Array], Array]:
    """The codes and the weight of each cell of a flattening of two or three modes."""
    keys = Pairs.from_document(tally["keys"], *sizes[:2]) if len(sizes) == 3 else None
    cells = Pairs.from_document(tally["cells"], sizes[0] if keys is None else keys.size, sizes[-1])
    rows = cells.firsts()
    leading = [rows] if keys is None else [keys.firsts()[rows], keys.seconds[rows]]
    return [*leading, cells.seconds], read_array(tally, "weights", float, [cells.size], (5e-324, 1e200))


def _coupled(
    tallies: list[Document], user: int, item: int, contexts: list[int], sizes: list[int]
) -> tuple[dict[int, Array], Array]:
    """Each pair of user and item is cut wherever one of its contexts changes label: the north-west corner rule."""
    (users, items), weights = _cells(tallies[0], [sizes[user], sizes[item]])
    keys, whole = users.astype(np.int64) * sizes[item] + items, (np.arange(len(users)) + 1) * GRID
    ends, labels = [], []
    for mode, tally in zip(contexts, tallies[len(tallies) - len(contexts) :], strict=True):
        (owners, codes, own), shares = _cells(tally, [sizes[user], sizes[mode], sizes[item]])
        pairs = np.searchsorted(keys, owners.astype(np.int64) * sizes[item] + own)
        order = np.argsort(pairs, kind="stable")
        pairs, shares = pairs[order], (shares / weights[pairs])[order]
        within = np.cumsum(shares) - np.append(0, np.cumsum(np.bincount(pairs, shares)))[pairs]
        ends.append(pairs * GRID + np.round(np.clip(within, 0, 1) * GRID).astype(np.int64))
        labels.append(codes[order])
    cuts = np.unique(np.concatenate([whole, *ends]))
    cuts = cuts[np.diff(cuts, prepend=0) > 0]
    pairs = (cuts - 1) // GRID
    found = {
        mode: own.take(np.searchsorted(stops, cuts), mode="clip")
        for mode, stops, own in zip(contexts, ends, labels, strict=True)
    }
    return {user: users[pairs], item: items[pairs], **found}, weights[pairs] * np.diff(cuts, prepend=0) / GRID


def _middles(edges: Array | None) -> Array:
    """A time within each period, and then one for events that had none."""
    if edges is None or not len(edges):
        return np.zeros(2)
    half = np.ptp(edges) / max(len(edges) - 1, 1) / 2 + 0.5
    return np.concatenate([[edges[0] - half], (edges[1:] + edges[:-1]) / 2, [edges[-1] + half, edges[0] - half]])
