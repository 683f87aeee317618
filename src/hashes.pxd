# Hashes that are the same in every process and on every platform. Stored models depend on them.
from libc.stdint cimport uint8_t, uint64_t


cdef inline uint64_t golden() noexcept nogil:
    return 0x9E3779B97F4A7C15ULL


cdef inline uint64_t mix(uint64_t z) noexcept nogil:
    """The finaliser of SplitMix64."""
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t stable_hash(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    """64-bit FNV-1a."""
    cdef uint64_t state = 0xCBF29CE484222325ULL
    cdef Py_ssize_t i
    for i in range(length):
        state = (state ^ data[i]) * 0x100000001B3ULL
    return state
