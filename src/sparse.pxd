# A borrowed CSR matrix, and the search within one of its rows.
from libc.stdint cimport int32_t, int64_t

from simd cimport real


cdef struct Sparse:
    const int64_t* starts  # NULL where there is no matrix
    const int32_t* columns
    const void* values


cdef inline Sparse borrow(matrix, const real* _like) except *:
    """From anything with contiguous `starts`, `columns` and `values`, which must outlive the result."""
    cdef const int64_t[::1] starts = matrix.starts
    cdef const int32_t[::1] columns = matrix.columns
    cdef const real[::1] values = matrix.values
    if columns.shape[0] == 0:
        return Sparse(&starts[0], NULL, NULL)
    return Sparse(&starts[0], &columns[0], &values[0])


cdef inline int64_t find_column(const int32_t* columns, int64_t at, int64_t stop, int32_t wanted) noexcept nogil:
    """Where a column stands among the sorted columns[at:stop], or -1. It halves without branching."""
    cdef int64_t n = stop - at, half
    if n == 0:
        return -1
    while n > 1:
        half = n >> 1
        at += half & -<int64_t>(columns[at + half] <= wanted)
        n -= half
    return at | -<int64_t>(columns[at] != wanted)
