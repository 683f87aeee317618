# Sums over events that are cut into parts. Each part adds into a table of its own, but clears and gives only the span
# of rows that its events reach, which is narrow where they are sorted.
from cython.parallel cimport prange
from libc.stdint cimport int32_t
from libc.string cimport memset

from team cimport team

ctypedef fused summand:
    float
    double


cdef struct Run:
    Py_ssize_t first, stop


cdef struct Parts:
    Py_ssize_t n, stride
    char* tables
    Run* spans


cdef inline Parts borrow_parts(unsigned char[:, ::1] tables, Py_ssize_t[:, ::1] spans) except *:
    return Parts(tables.shape[0], tables.shape[1], <char*>&tables[0, 0], <Run*>&spans[0, 0])


cdef inline Run run_of(Py_ssize_t size, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil:
    return Run(size * part // n_parts, size * (part + 1) // n_parts)


cdef inline void* open_table(
    const Parts* parts, Py_ssize_t part, const int32_t* rows, Run run, Py_ssize_t n_rows, Py_ssize_t row_bytes,
) noexcept nogil:
    """A part's table, cleared for the rows of its run."""
    cdef int32_t low = <int32_t>n_rows, high = -1
    cdef Py_ssize_t i
    cdef char* table = parts.tables + part * parts.stride
    if parts.n == 1 or 16 * n_rows < run.stop - run.first:
        low, high = 0, <int32_t>n_rows - 1
    else:
        for i in range(run.first, run.stop):
            low, high = min(low, rows[i]), max(high, rows[i])
    parts.spans[part] = Run(min(low, high + 1), high + 1)
    memset(table + parts.spans[part].first * row_bytes, 0, max(high + 1 - low, 0) * row_bytes)
    return table


cdef inline void _merge_run(float* out, const Parts* parts, summand* like, Run run, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t part, i
    cdef const summand* table
    for part in range(parts.n):
        table = <summand*>(parts.tables + part * parts.stride)
        for i in range(max(run.first, parts.spans[part].first) * width, min(run.stop, parts.spans[part].stop) * width):
            out[i] += <float>table[i]


cdef inline void merge_tables(
    float* out, const Parts* parts, summand* like, Py_ssize_t n_rows, Py_ssize_t width, bint adding,
) noexcept nogil:
    """Put the sum of the parts' tables in `out`, or add it. `like` gives their type."""
    cdef Py_ssize_t part
    cdef Run run
    for part in prange(parts.n, num_threads=team(parts.n), use_threads_if=parts.n > 1):
        run = run_of(n_rows, part, parts.n)
        if not adding:
            memset(out + run.first * width, 0, (run.stop - run.first) * width * sizeof(float))
        _merge_run(out, parts, like, run, width)
