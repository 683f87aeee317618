# Working memory for each thread. A bytearray owns it, so it is checked, traced and freed like any other.
from cpython.bytearray cimport PyByteArray_AsString
from libc.stdint cimport uintptr_t


cdef struct Scratch:
    char* start
    Py_ssize_t stride


cdef inline bytearray reserve(Scratch* scratch, Py_ssize_t n_parts, Py_ssize_t n_bytes):
    """Give each part n_bytes of zeros on cache lines of its own. They last as long as the result."""
    scratch.stride = (n_bytes + 63) // 64 * 64
    cdef bytearray owner = bytearray(n_parts * scratch.stride + 64)
    cdef char* start = PyByteArray_AsString(owner)
    scratch.start = start + (64 - <uintptr_t>start % 64)
    return owner


cdef inline void* share(const Scratch* scratch, Py_ssize_t part) noexcept nogil:
    return scratch.start + part * scratch.stride
