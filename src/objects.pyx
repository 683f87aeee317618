"""The loops over columns of Python objects. Arrow's own are slower, import pandas, and cannot take mixed types."""
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from scratch cimport Scratch, reserve

ctypedef fused number:
    int64_t
    double


cdef inline bint is_missing(value):
    return value is None or (isinstance(value, float) and <double>value != <double>value)


def common_type(list values, uint8_t[::1] valid):
    """The exact type of all the values that are not missing: None if they all are, and `object` if they differ."""
    cdef Py_ssize_t row
    kind = None
    for row in range(len(values)):
        value = values[row]
        valid[row] = not is_missing(value)
        if valid[row] and type(value) is not kind:
            if kind is not None:
                return object
            kind = type(value)
    return kind


def pack_numbers(list values, const uint8_t[::1] valid, number[::1] out):
    cdef Py_ssize_t row
    for row in range(len(values)):
        out[row] = values[row] if valid[row] else 0


def pack_texts(list values, const uint8_t[::1] valid, int64_t[::1] offsets):
    """The UTF-8 of every valid text in turn."""
    cdef Py_ssize_t row, length
    cdef Scratch memory
    _owner = reserve(&memory, 1, len(values) * sizeof(char*))
    cdef const char** texts = <const char**>memory.start
    offsets[0] = 0
    for row in range(len(values)):
        length = 0
        if valid[row]:
            texts[row] = PyUnicode_AsUTF8AndSize(values[row], &length)
        offsets[row + 1] = offsets[row] + length
    packed = PyBytes_FromStringAndSize(NULL, offsets[len(values)])
    cdef char* data = PyBytes_AsString(packed)
    for row in range(len(values)):
        if valid[row]:
            memcpy(data + offsets[row], texts[row], offsets[row + 1] - offsets[row])
    return packed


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
        code = seen.get(key)
        if code is None:
            code = seen[key] = len(distinct)
            distinct.append(value)
        out[row] = code
    return distinct


def holds_any(list values, tuple kinds):
    for value in values:
        if type(value) is not str and type(value) is not int and isinstance(value, kinds):
            return True
    return False


def flatten_cells(list values, tuple containers, type array, int64_t[::1] starts):
    """The members of every cell in one list; a cell that is no container is its own only member."""
    cdef list members = []
    cdef Py_ssize_t row
    starts[0] = 0
    for row in range(len(values)):
        value = values[row]
        if type(value) is array and value.ndim == 1 and value.dtype.kind in "iuUO":
            members.extend(value.tolist())  # far quicker than to make NumPy's scalars
        elif isinstance(value, containers):
            members.extend(value)
        else:
            members.append(value)
        starts[row + 1] = len(members)
    return members


def check_rows(list rows, Py_ssize_t width):
    """Make each row a tuple or a list, in place. Raises ValueError at the first row of another width."""
    cdef Py_ssize_t row
    for row in range(len(rows)):
        values = rows[row]
        if not isinstance(values, (tuple, list, str, bytes, dict)) and hasattr(values, "__len__"):
            values = rows[row] = tuple(values)
        if not isinstance(values, (tuple, list)) or len(values) != width:
            raise ValueError(f"row {row} is not a tuple of {width} values, as row 0 is")


def field(list rows, key):
    return [values[key] for values in rows]
