# Accumulate and query where one mode is exact and the other has dense float32 rows, a multiple of eight wide.
# Every term with coordinates is built from these two loops.
from libc.stdint cimport int32_t

from simd cimport prefetch

cdef extern from "octet.h" nogil:
    void add_octet(float* target, const float* source, float weight)
    float dot_octets(const float* a, const float* b, Py_ssize_t n_octets)

cdef enum:
    ROWS_AHEAD = 16


cdef struct Entries:
    const int32_t* owners  # rows of the table that is added to or read
    const int32_t* others  # rows of the coordinates
    Py_ssize_t n


cdef inline void add_row(float* target, const float* row, float weight, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t octet
    for octet in range(width >> 3):
        add_octet(target + 8 * octet, row + 8 * octet, weight)


cdef inline void prefetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((width + 15) >> 4):
        prefetch(row + 16 * line)


cdef inline void _visit(
    float* table, Entries entries, const float* coordinates, float* numbers, Py_ssize_t width, bint adding, bint far,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(entries.n):
        if far and i + ROWS_AHEAD < entries.n:
            prefetch_row(table + entries.owners[i + ROWS_AHEAD] * width, width)
            prefetch_row(coordinates + entries.others[i + ROWS_AHEAD] * width, width)
        if adding:
            add_row(table + entries.owners[i] * width, coordinates + entries.others[i] * width, numbers[i], width)
        elif entries.owners[i] | entries.others[i] >= 0:
            numbers[i] += dot_octets(
                table + entries.owners[i] * width, coordinates + entries.others[i] * width, width >> 3,
            )


cdef inline void visit_rows(
    float* table, Entries entries, const float* coordinates, float* numbers, Py_ssize_t width, bint adding,
) noexcept nogil:
    """table[owner] += number x coordinates[other], or its adjoint, which skips an entry with a negative row."""
    cdef bint far = entries.n > 200000
    if width == 8:
        _visit(table, entries, coordinates, numbers, 8, adding, far)
    elif width == 32:
        _visit(table, entries, coordinates, numbers, 32, adding, far)
    else:
        _visit(table, entries, coordinates, numbers, width, adding, far)
