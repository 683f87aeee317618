# The largest of many positive floats, by bisecting their bits. Counting vectorises, where partitioning mispredicts.
from libc.stdint cimport int32_t, uint32_t

from approximate cimport bits_of, float_of


cdef inline int count_from(const float* keys, Py_ssize_t n, float least) noexcept nogil:
    cdef Py_ssize_t i
    cdef int count = 0
    for i in range(n):
        count += keys[i] >= least
    return count


cdef inline float threshold(const float* keys, Py_ssize_t n, Py_ssize_t k, Py_ssize_t slack) noexcept nogil:
    """A positive value that k keys reach, and at most `slack` more unless they tie; or all positive keys, if fewer."""
    cdef uint32_t low = bits_of(1e-30), high = bits_of(1e30), middle
    cdef int count = count_from(keys, n, float_of(low))
    while count > k + slack and high - low > 1:
        middle = low + (high - low) // 2
        count = count_from(keys, n, float_of(middle))
        if count >= k:
            low = middle
        else:
            high, count = middle, <int>(k + slack + 1)
    return float_of(low)


cdef inline Py_ssize_t keep_largest(float* keys, int32_t* labels, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Move the k largest positive keys to the front with their labels, in their order. Returns how many there are."""
    if k <= 0:
        return 0
    cdef Py_ssize_t i, kept = 0
    cdef float key, least = threshold(keys, n, k, 0)
    cdef Py_ssize_t ties = k - count_from(keys, n, float_of(bits_of(least) + 1))
    cdef bint tied
    for i in range(n):
        key = keys[i]
        keys[kept], labels[kept] = key, labels[i]
        tied = key == least
        kept += ((key > least) | (tied & (ties > 0))) & (kept < k)
        ties -= tied
    return kept
