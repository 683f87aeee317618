"""The columns that describe a mode's labels, such as an item's genres, and each label's latest values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cmf_core.arrays.documents import read_array
from cmf_core.arrays.growing import extended
from cmf_core.arrays.types import Array, Document
from cmf_core.flattenings.coding import Coding
from cmf_core.tables.cells import Cells
from cmf_core.tables.dependence import determines
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.table import list_names

MOST_DESCRIBED = 16  # modes whose attributes are sought, so that the search is linear in the columns

# By (described mode, attribute's mode): the attribute's latest code for each code of the described mode, or -1.
Attributes = dict[tuple[int, int], Array]


def named_attributes(encoder: Encoder, attributes: Any) -> list[tuple[int, int]] | None:
    """The pairs of modes that the parameter names; None for "auto"."""
    if isinstance(attributes, str) and attributes == "auto":
        return None
    if attributes is not None and not isinstance(attributes, Mapping):
        raise TypeError(f"attributes must be 'auto', None or a dict such as {{'item': ['genres']}}, not {attributes!r}")
    pairs = []
    for name, columns in (attributes or {}).items():
        mode = encoder.position(name, "attributes")
        for column in [columns] if isinstance(columns, str | int) else columns:
            if column == name or column not in encoder.columns:
                others = [other for other in encoder.columns if other != name]
                raise ValueError(f"attributes[{name!r}] names {column!r}, which is not among {list_names(others)}")
            pairs += [(mode, i) for i, other in enumerate(encoder.modes) if other.column == column]
    return pairs


def find_attributes(codes: Array, counts: Sequence[Array], modes: Sequence[int]) -> list[tuple[int, int]]:
    """For those of `modes` that have most labels, the other modes in which nearly every label has one value."""
    return [
        (mode, other)
        for mode in sorted(sorted(modes, key=lambda mode: -len(counts[mode]))[:MOST_DESCRIBED])
        for other, theirs in enumerate(counts)
        if other != mode and len(theirs) <= len(counts[mode])
        if determines(codes[mode], codes[other], counts[mode], theirs)
    ]


def with_latest(attributes: Attributes, codes: Array | Mapping[int, Array], sizes: Sequence[int]) -> Attributes:
    """A copy that has taken in more events."""
    updated = {pair: extended(latest, sizes[pair[0]], -1) for pair, latest in attributes.items()}
    for (mode, other), latest in updated.items():
        latest[codes[mode]] = codes[other]  # of repeated indices, NumPy keeps the last
    return updated


def no_values(pairs: Sequence[tuple[int, int]]) -> Attributes:
    return {pair: np.empty(0, np.int32) for pair in pairs}


def attribute_cells(attributes: Attributes, codings: Sequence[Coding], mode: int, labels: Cells) -> dict[int, Cells]:
    """The stored attributes of a column of labels."""
    coding = codings[mode]
    codes = coding.find(labels, coding.vocabulary.find(labels.texts))[labels.codes]
    return {
        other: codings[other].cells_of(np.append(latest, np.int32(-1))[np.where(codes < len(latest), codes, -1)])
        for (described, other), latest in attributes.items()
        if described == mode
    }


def attributes_to_document(attributes: Attributes) -> list[Document]:
    return [{"mode": mode, "attribute": other, "latest": latest} for (mode, other), latest in attributes.items()]


def attributes_from_document(documents: list[Document], sizes: Sequence[int]) -> Attributes:
    modes = dict(enumerate(sizes))
    return {
        (int(entry["mode"]), int(entry["attribute"])): read_array(
            entry, "latest", np.int32, [modes[entry["mode"]]], (-1, modes[entry["attribute"]])
        )
        for entry in documents
    }
