# A bounded heap whose root is the worst kept: the lowest score, and among equals the highest number.
from libc.stdint cimport int32_t

from simd cimport real


cdef inline bint worse(real score, int32_t candidate, real other_score, int32_t other) noexcept nogil:
    return score < other_score or (score == other_score and candidate > other)


cdef inline void replace_worst(real* scores, int32_t* best, Py_ssize_t k, real score, int32_t candidate) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < k:
        if child + 1 < k:
            child += worse(scores[child + 1], best[child + 1], scores[child], best[child])
        if not worse(scores[child], best[child], score, candidate):
            break
        scores[at], best[at] = scores[child], best[child]
        at, child = child, 2 * child + 1
    scores[at], best[at] = score, candidate
