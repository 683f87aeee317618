"""Loops over pairs of codes: finding them in a sparse flattening, and multiplying one by dense rows."""
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from rows cimport ROWS_AHEAD, add_row, prefetch_row
from simd cimport prefetch
from sparse cimport Sparse, borrow, find_column


def find(
    const int64_t[::1] starts, const int32_t[::1] columns, const int32_t[::1] first, const int32_t[::1] second,
    int32_t[::1] out,
):
    """The entry of each pair, or -1. Codes out of range are absent."""
    cdef Py_ssize_t i, n = out.shape[0], row
    cdef size_t n_rows = starts.shape[0] - 1
    cdef bint far = columns.shape[0] > 100000
    cdef const int32_t* entries = <int32_t*>&columns[0] if columns.shape[0] else NULL
    with nogil:
        for i in range(n):
            if far and i + 16 < n and <size_t>first[i + 16] < n_rows and <size_t>first[i + 8] < n_rows:
                prefetch(&starts[first[i + 16]])
                prefetch(entries + (starts[first[i + 8]] + starts[first[i + 8] + 1]) // 2)
            row, out[i] = first[i], -1
            if <size_t>row < n_rows:
                out[i] = <int32_t>find_column(entries, starts[row], starts[row + 1], second[i])


def count_departures(const int32_t[::1] first, const int32_t[::1] second, int32_t[::1] earliest, Py_ssize_t most):
    """How many rows have another second code than their first code's earliest row, up to just past `most`.

    `earliest` comes filled with -1.
    """
    cdef Py_ssize_t i, departures = 0
    with nogil:
        for i in range(first.shape[0]):
            if earliest[first[i]] < 0:
                earliest[first[i]] = second[i]
            departures += earliest[first[i]] != second[i]
            if departures > most:
                break
    return departures


cdef inline void combine_rows(
    float* out, const Sparse* matrix, int64_t at, int64_t stop, int64_t end, const float* dense, Py_ssize_t width,
    bint far,
) noexcept nogil:
    cdef float sums[256]
    cdef int64_t entry
    memset(sums, 0, width * sizeof(float))
    for entry in range(at, stop):
        if far and entry + ROWS_AHEAD < end:
            prefetch_row(dense + matrix.columns[entry + ROWS_AHEAD] * width, width)
        add_row(sums, dense + matrix.columns[entry] * width, (<const float*>matrix.values)[entry], width)
    for entry in range(width):
        out[entry] = sums[entry]


cdef void multiply_row(
    float* out, const Sparse* matrix, Py_ssize_t row, int64_t end, const float* dense, Py_ssize_t width, bint far,
) noexcept nogil:
    cdef int64_t at = matrix.starts[row], stop = matrix.starts[row + 1]
    # Constant widths, those that the models ask for, keep the sums in registers.
    if width == 72:
        combine_rows(out, matrix, at, stop, end, dense, 72, far)
    elif width == 64:
        combine_rows(out, matrix, at, stop, end, dense, 64, far)
    elif width == 40:
        combine_rows(out, matrix, at, stop, end, dense, 40, far)
    else:
        combine_rows(out, matrix, at, stop, end, dense, width, far)


def multiply(matrix, const float[:, ::1] dense, float[:, ::1] out, int n_threads):
    """out = matrix @ dense, for a width that is a multiple of 8 and at most 256."""
    cdef Sparse sparse = borrow(matrix, &out[0, 0])
    cdef Py_ssize_t row, n_rows = out.shape[0], width = out.shape[1]
    cdef bint far = dense.shape[0] * width > 250000
    if width % 8 or width > 256:
        raise ValueError(f"cannot multiply rows of width {width}")
    for row in prange(n_rows, nogil=True, schedule="dynamic", chunksize=64, num_threads=n_threads):
        multiply_row(&out[row, 0], &sparse, row, sparse.starts[n_rows], &dense[0, 0], width, far)
