"""Range checks at memory speed, for what the other kernels use as addresses."""
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from simd cimport ceil_div
from team cimport join_team, team

join_team()

ctypedef fused word:
    uint32_t
    uint64_t

ctypedef fused signed_word:
    int32_t
    int64_t

cdef enum:
    RUN = 64  # rows checked as one flat run

RAGGED, MALFORMED = -1, -2


cdef inline signed_word minus(signed_word a, signed_word b) noexcept nogil:
    """Wraps, where a signed difference that overflows would be undefined."""
    return <signed_word>(<uint64_t>a - <uint64_t>b)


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
    for i in prange(ceil_div(n, 4096), nogil=True, schedule="static", num_threads=team(n_threads)):
        failures += run_exceeds(codes, i * 4096, min(4096, n - i * 4096), lasts)
    return failures == 0


def row_length(const signed_word[::1] starts, const signed_word[::1] columns, Py_ssize_t n_columns):
    """The length that all rows of a compressed matrix share, or RAGGED, or MALFORMED if one is out of range."""
    cdef Py_ssize_t i, n_rows = starts.shape[0] - 1
    cdef signed_word seen = 0, differences = 0, last = <signed_word>(n_columns - 1)
    cdef signed_word length = starts[1] if n_rows else 0
    if starts[0] != 0 or starts[n_rows] > columns.shape[0]:
        return MALFORMED
    with nogil:
        for i in range(n_rows):
            seen |= minus(starts[i + 1], starts[i]) | starts[i + 1]
            differences |= minus(starts[i + 1], starts[i]) ^ length
        for i in range(<Py_ssize_t>starts[n_rows]):
            seen |= columns[i] | minus(last, columns[i])
    return MALFORMED if seen < 0 else RAGGED if differences else length


def all_equal(const double[::1] values):
    """Whether all have the same bits."""
    cdef const uint64_t* bits = <const uint64_t*>&values[0]
    cdef uint64_t differences = 0
    cdef Py_ssize_t i, first = 0
    with nogil:
        while first < values.shape[0] and not differences:
            for i in range(first, min(first + 256, values.shape[0])):
                differences |= bits[i] ^ bits[0]
            first += 256
    return not differences
