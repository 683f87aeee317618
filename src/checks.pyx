"""Range checks at memory speed, for what the other kernels use as addresses."""
from cython.parallel cimport prange
from libc.stdint cimport uint32_t, uint64_t

from simd cimport ceil_div

ctypedef fused word:
    uint32_t
    uint64_t

cdef enum:
    RUN = 64  # rows checked as one flat run


cdef inline word excess(word code, word last) noexcept nogil:
    """The top bit is set unless 0 <= code <= last. Plain arithmetic, so that any instruction set vectorises it."""
    return code | (last - code)


cdef bint run_exceeds(const word[:, :] codes, Py_ssize_t first, Py_ssize_t n, const word* lasts) noexcept nogil:
    cdef Py_ssize_t i, mode, n_modes = codes.shape[1]
    cdef const word* flat = &codes[first, 0]
    cdef word seen = 0
    if codes.strides[1] == sizeof(word) and codes.strides[0] == n_modes * <Py_ssize_t>sizeof(word):
        while n > 0:
            for i in range(min(n, <Py_ssize_t>RUN) * n_modes):
                seen |= excess(flat[i], lasts[i])
            flat += RUN * n_modes
            n -= RUN
    else:
        for mode in range(n_modes):
            for i in range(first, first + n):
                seen |= excess(codes[i, mode], lasts[mode])
    return seen >> (8 * sizeof(word) - 1)


def codes_in_range(const word[:, :] codes, sizes, int n_threads):
    """Whether 0 <= codes[:, i] < sizes[i] for every mode. Signed codes come as unsigned views."""
    cdef word lasts[RUN * 32]
    cdef Py_ssize_t i, n = codes.shape[0], n_modes = codes.shape[1], failures = 0
    if n_modes > 32:
        raise ValueError("at most 32 modes are supported")
    for i in range(n_modes):
        if sizes[i] == 0:
            return n == 0
        lasts[i] = sizes[i] - 1
    for i in range(n_modes, RUN * n_modes):
        lasts[i] = lasts[i - n_modes]
    for i in prange(ceil_div(n, 4096), nogil=True, schedule="static", num_threads=n_threads):
        failures += run_exceeds(codes, i * 4096, min(4096, n - i * 4096), lasts)
    return failures == 0


def longest_row(const word[::1] starts, const word[::1] columns, Py_ssize_t n_columns):
    """The most entries in a row of a compressed matrix, or -1 if its rows or columns are out of order or range."""
    cdef Py_ssize_t i, n_rows = starts.shape[0] - 1
    cdef word seen = starts[0] != 0, length, longest = 0, last = <word>(n_columns - 1)
    if seen or starts[n_rows] > <uint64_t>columns.shape[0] or (n_columns == 0 and starts[n_rows]):
        return -1
    with nogil:
        for i in range(n_rows):
            length = starts[i + 1] - starts[i]
            seen |= length | starts[i + 1]
            longest = max(longest, length)
        for i in range(<Py_ssize_t>starts[n_rows]):
            seen |= excess(columns[i], last)
    return -1 if seen >> (8 * sizeof(word) - 1) else longest


def all_equal(const double[::1] values):
    cdef Py_ssize_t i = 1
    with nogil:
        while i < values.shape[0] and values[i] == values[0]:
            i += 1
    return i >= values.shape[0]
