"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A SciPy sparse array, an Arrow array, and a user's table. Their libraries' own types are too many to name.
SparseArray: TypeAlias = Any
ArrowArray: TypeAlias = Any
TableLike: TypeAlias = Any

# A column's name, or its position in a table without names.
Name: TypeAlias = str | int

# Nested dicts and lists of JSON values and arrays: what a model file holds.
Document: TypeAlias = dict[str, Any]
