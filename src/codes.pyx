"""Single passes over columns of codes that NumPy would need several for."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset


def open_gaps(const unsigned char[::1] source, const int64_t[::1] gaps, Py_ssize_t width, unsigned char[::1] out):
    """Copy items of `width` bytes, with an item of zeros before each of the rising positions `gaps`."""
    cdef Py_ssize_t i, start = 0, stop, n = gaps.shape[0]
    with nogil:
        for i in range(n + 1):
            stop = gaps[i] * width if i < n else source.shape[0]
            if stop > start:
                memcpy(&out[start + i * width], &source[start], stop - start)
            if i < n:
                memset(&out[stop + i * width], 0, width)
            start = stop


def sort_positions(const int32_t[::1] codes, Py_ssize_t[::1] starts, Py_ssize_t[::1] out):
    """Where each code stands after a stable sort. `starts` comes as zeros, one for each code."""
    cdef Py_ssize_t i, total = 0
    with nogil:
        for i in range(codes.shape[0]):
            starts[codes[i]] += 1
        for i in range(starts.shape[0]):
            starts[i], total = total, total + starts[i]
        for i in range(codes.shape[0]):
            out[i] = starts[codes[i]]
            starts[codes[i]] += 1


def drop_unseen(int32_t[::1] codes, const double[::1] counts):
    """Put -1 for each code that has no count, and tell whether there is any."""
    cdef Py_ssize_t i
    cdef bint lacking = False
    with nogil:
        for i in range(codes.shape[0]):
            if <size_t>codes[i] >= <size_t>counts.shape[0] or counts[codes[i]] <= 0:
                codes[i], lacking = -1, True
    return lacking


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
