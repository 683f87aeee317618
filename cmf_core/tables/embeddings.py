"""A column of embeddings that the user made elsewhere: lists of floats of one length."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array
from cmf_core.tables.arrays import combined, is_valid, to_floats, to_numpy
from cmf_core.tables.cells import is_list
from cmf_core.tables.source import Column
from cmf_core.tables.text import has_fractions

MOST_WIDTH = 8192


def vector_width(column: Column) -> int:
    """The length of the first lists, in a column of floats with fractions or of one length. Otherwise zero."""
    if not (is_list(column.kind) and pa.types.is_floating(column.kind.value_type)):
        return 0
    lists = combined(column.values).drop_null()
    lengths = set(pc.list_value_length(lists[:100]).to_pylist()) - {0}
    regular = len(lengths) == 1 and max(lengths) > 1
    return max(lengths, default=0) if regular or has_fractions(to_floats(lists.flatten())) else 0


def read_vectors(column: Column, width: int) -> Array:
    """(rows, width) in float32, with zeros for a missing cell."""
    lists = combined(column.values)
    vectors = np.zeros((len(lists), width), np.float32)
    if lists.null_count == len(lists):
        return vectors
    if not is_list(lists.type):
        raise column.error(None, f"must hold lists of {width} numbers, as it did in training")
    sizes = pc.list_value_length(lists).cast(pa.int64())
    lengths, values = to_numpy(sizes, np.int64) * is_valid(sizes), to_floats(lists.flatten())
    missing = (lengths == 0) | ((lengths == 1) & (width > 1))  # a frame may hold a lone NaN for a missing list
    if (wrong := ~missing & (lengths != width)).any() or not np.isnan(values[missing.repeat(lengths)]).all():
        raise column.error(int((wrong if wrong.any() else lengths == 1).argmax()), f"but needs {width} numbers")
    vectors[~missing] = values[~missing.repeat(lengths)].reshape(-1, width)
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise column.error(int(finite.argmin()), "which is not finite")
    return vectors


def embedding_width(column: Column) -> int:
    """Of a column that has the role."""
    if not (width := vector_width(column)):
        raise column.error(None, "has the role 'embedding', so it must hold lists of floats")
    if width > MOST_WIDTH:
        raise column.error(None, f"holds embeddings of {width} numbers, and the limit is {MOST_WIDTH}")
    return width


def digests(vectors: Array) -> Array:
    """An int64 that tells each float32 row from the others. Stored estimators depend on it."""
    multipliers = np.cumprod(np.full(vectors.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    return np.asarray(np.einsum("ij,j->i", vectors.view(np.uint32), multipliers).view(np.int64))
