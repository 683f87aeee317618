# Where an array lies, for kernels that borrow too many to take a memoryview of each.
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer


cdef inline void* address(array, Py_ssize_t item_size) except? NULL:
    """NULL for None. The array must outlive the result."""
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
