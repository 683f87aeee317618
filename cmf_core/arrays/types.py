"""Type aliases shared by every layer."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]

# A SciPy sparse array, an Arrow array, and a user's table. Their libraries' own types are too many to name.
type SparseArray = Any
type ArrowArray = Any
type TableLike = Any

# A column's name, or its position in a table without names.
type Name = str | int

# Nested dicts and lists of JSON values and arrays: what a model file holds.
type Document = dict[str, Any]
