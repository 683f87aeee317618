"""The loop over a column of Python objects, which Arrow cannot take when their types are mixed."""
from cpython.tuple cimport PyTuple_GetItem, PyTuple_Size
from libc.stdint cimport int32_t, int64_t


def number_objects(list values, int32_t[::1] out):
    """Number values by type and equality, so that True and 1 stay apart. Returns the distinct values."""
    cdef dict plain = {}, others = {}, seen
    cdef list distinct = []
    cdef Py_ssize_t row
    for row in range(len(values)):
        value = values[row]
        if type(value) is str or type(value) is int or value is None:
            seen, key = plain, value
        elif isinstance(value, float) and value != value:
            seen, key = plain, None
        else:
            seen, key = others, (type(value), value)
        number = seen.get(key)
        if number is None:
            number = seen[key] = len(distinct)
            distinct.append(value)
        out[row] = number
    return distinct


def holds_any(list values, tuple kinds):
    for value in values:
        if type(value) is not str and type(value) is not int and isinstance(value, kinds):
            return True
    return False


def flatten_cells(list values, tuple containers, int64_t[::1] starts):
    """The members of every cell in one list; a cell that is no container is its own only member."""
    cdef list members = []
    cdef Py_ssize_t row
    starts[0] = 0
    for row in range(len(values)):
        value = values[row]
        if isinstance(value, containers):
            members.extend(value)
        else:
            members.append(value)
        starts[row + 1] = len(members)
    return members


def transpose(list rows, Py_ssize_t width):
    """Rows as columns. Raises ValueError with the number of the first row of another width."""
    cdef list columns = [[None] * len(rows) for _ in range(width)]
    cdef Py_ssize_t row, i
    for row in range(len(rows)):
        values = rows[row]
        if not isinstance(values, (tuple, str, bytes, dict)) and hasattr(values, "__len__"):
            values = tuple(values)
        if not isinstance(values, tuple) or PyTuple_Size(values) != width:
            raise ValueError(f"row {row} is not a tuple of {width} values, as row 0 is")
        for i in range(width):
            (<list>columns[i])[row] = <object>PyTuple_GetItem(values, i)
    return columns
