"""The evidence for a flattening: how far residuals that share one of its cells agree.

It is the score test for a variance component, studentised in each cell and made normal by Wilson and Hilferty's root.
"""
from cython.parallel cimport prange, threadid
from libc.math cimport cbrt, sqrt, sqrtf
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from approximate cimport add_quartet
from scratch cimport Scratch, reserve, share
from simd cimport ceil_div
from team cimport join_team, team

join_team()

cdef enum:
    RUN = 256


cdef inline Py_ssize_t sum_cells(
    float* cells, int bits, const int32_t* codes, Py_ssize_t stride, const int32_t* sizes, const int32_t* modes,
    Py_ssize_t order, const float* powers, Py_ssize_t n,
) noexcept nogil:
    """Returns the number of cells. More than 2 ** bits are hashed, and those that collide only add noise."""
    cdef uint32_t keys[RUN]
    cdef uint64_t n_cells = 1
    cdef Py_ssize_t run, first, length, i, j
    cdef const int32_t* column
    cdef uint32_t size
    for j in range(order):
        n_cells = min(n_cells * sizes[modes[j]], <uint64_t>1 << 31)
    cdef bint hashed = n_cells > <uint64_t>1 << bits
    n_cells = min(n_cells, <uint64_t>1 << bits)
    memset(cells, 0, n_cells * 4 * sizeof(float))
    for run in range(ceil_div(n, RUN)):
        first = run * RUN
        length = min(<Py_ssize_t>RUN, n - first)
        memset(keys, 0, sizeof(keys))
        for j in range(order):
            column, size = codes + modes[j] * stride + first, sizes[modes[j]]
            for i in range(length):
                keys[i] = keys[i] * size + <uint32_t>column[i]
        for i in range(length if hashed else 0):
            keys[i] = keys[i] * <uint32_t>0x9E3779B1U >> (32 - bits)
        for i in range(length):
            add_quartet(cells + 4 * <Py_ssize_t>keys[i], powers + 4 * (first + i), 1)
    return n_cells


cdef inline float normal_score(const float* cells, Py_ssize_t n_cells, float prior) noexcept nogil:
    cdef float agreements[16]
    cdef float variances[16]
    cdef float skews[16]
    cdef Py_ssize_t run, i
    cdef const float* cell
    cdef float scale, variance
    cdef double agreement = 0, spread = 1e-6, skew = 1e-9
    for i in range(16):
        agreements[i] = variances[i] = skews[i] = 0
    for run in range(ceil_div(n_cells, 16)):
        for i in range(min(n_cells - 16 * run, 16)):
            cell = cells + 4 * (16 * run + i)
            scale = 1 / (cell[1] + prior)
            variance = max(cell[1] * cell[1] - cell[2], <float>0) * scale * scale
            agreements[i] += (cell[0] * cell[0] - cell[1]) * scale
            variances[i] += variance
            skews[i] += variance * sqrtf(variance)
    for i in range(16):
        agreement, spread, skew = agreement + agreements[i], spread + variances[i], skew + skews[i]
    cdef double width = 2 * skew * skew / (9 * spread * spread * spread)  # 2 / 9 over the degrees of freedom
    return <float>((cbrt(max(1 + agreement * skew / (spread * spread), 0)) - 1 + width) / sqrt(width))


def evidence(
    float[::1] out, const int32_t[:, ::1] candidates, const int32_t[:, ::1] codes, const int32_t[::1] sizes,
    const float[:, ::1] powers, float prior, int n_threads,
):
    """A standard normal score for each row of modes, from the first len(powers) events.

    `powers` is (events, 4): each residual, its square, its fourth power and a zero.
    """
    cdef Py_ssize_t number, n = powers.shape[0], n_cells
    cdef int bits = 6
    cdef float* cells
    cdef Scratch memory
    while 1 << bits < 2 * n:
        bits += 1
    _owner = reserve(&memory, n_threads, 4 * sizeof(float) << bits)
    for number in prange(candidates.shape[0], nogil=True, schedule="guided", num_threads=team(n_threads)):
        cells = <float*>share(&memory, threadid())
        n_cells = sum_cells(
            cells, bits, &codes[0, 0], codes.shape[1], &sizes[0], &candidates[number, 0], candidates.shape[1],
            &powers[0, 0], n,
        )
        out[number] = normal_score(cells, n_cells, prior)
