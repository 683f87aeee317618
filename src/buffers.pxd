# Borrowing the memory of the many small arrays that describe a model.
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t


cdef inline void* address(array, Py_ssize_t item_size) except? NULL:
    """Of a contiguous array, or NULL for None. A typed view would cost several times as much."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* start = view.buf
    cdef Py_ssize_t found = view.itemsize
    PyBuffer_Release(&view)
    if found != item_size:
        raise TypeError(f"expected items of {item_size} bytes, not {found}")
    return start


cdef inline float* floats_of(array) except? NULL:
    return <float*>address(array, 4)


cdef inline const int32_t* codes_of(array) except? NULL:
    return <const int32_t*>address(array, 4)
