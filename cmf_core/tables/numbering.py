"""Numbering the distinct values of Arrow arrays, in order of first appearance."""

import numpy as np
import pyarrow as pa

from cmf_core import native
from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.tables.arrays import bitmap, to_arrow, to_numpy, to_texts

PIECE = 1 << 22  # rows between looks at Ctrl-C

_TEXT_LAYOUTS = {
    pa.string().id: "offsets32",
    pa.binary().id: "offsets32",
    pa.large_string().id: "offsets64",
    pa.large_binary().id: "offsets64",
    pa.string_view().id: "views",
    pa.binary_view().id: "views",
}
_UNCHECKED = {pa.binary().id, pa.large_binary().id, pa.binary_view().id}


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_LAYOUTS


class Numbering:
    """Distinct values of one type: text, or anything of a fixed width in bytes. Null is a value too."""

    def __init__(self, kind: pa.DataType) -> None:
        self.table = native.labels.LabelTable()
        self.kind = kind

    def __len__(self) -> int:
        return self.table.size

    def number(self, arrays: list[ArrowArray], adding: bool = True) -> Array:
        """The number of every value; -1 for one that is absent and not added."""
        codes, done = np.empty(sum(map(len, arrays)), np.int32), 0
        for array in arrays:
            layout = _TEXT_LAYOUTS.get(array.type.id, "fixed")
            width = array.type.byte_width if layout == "fixed" else 0
            for start in range(0, len(array), PIECE):
                piece = array.slice(start, PIECE) if len(array) > PIECE else array
                native.labels.number_array(self.table, piece, layout, width, codes[done : done + len(piece)], adding)
                done += len(piece)
        return codes

    def values(self) -> ArrowArray:
        """The distinct values. Text of any layout comes as large_string, and bytes as large_binary."""
        offsets, data = native.labels.export(self.table)
        valid = None if self.table.missing < 0 else np.arange(len(self)) != self.table.missing
        if not is_text(self.kind):
            return pa.Array.from_buffers(self.kind, len(self), [bitmap(valid), pa.py_buffer(data)])
        texts = to_texts(np.frombuffer(offsets, np.int64), data, valid)
        return texts.view(pa.large_binary()) if self.kind.id in _UNCHECKED else texts


def numbering_of(values: ArrowArray) -> Numbering:
    numbering = Numbering(values.type)
    numbering.number([values])
    return numbering


def renumber(keys: Array) -> tuple[Array, Array]:
    """For integers: their numbers in order of first appearance, and the distinct ones."""
    array = to_arrow(keys)
    numbering = Numbering(array.type)
    return numbering.number([array]), to_numpy(numbering.values(), keys.dtype.type)
