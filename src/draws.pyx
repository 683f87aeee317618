"""A label's random row, from its hash."""
from libc.stdint cimport int32_t, uint64_t

from hashes cimport golden, mix, stable_hash


def draw_positions(const uint64_t[::1] hashes, uint64_t seed, bytes name, uint64_t dim, int32_t[:, ::1] out):
    """Sorted distinct positions below dim for each hash, by Floyd's sampling. Stored models depend on them."""
    cdef uint64_t salt = mix(mix(seed + golden()) ^ stable_hash(name, len(name))), state, top
    cdef Py_ssize_t row, i, j, at, nnz = out.shape[1]
    cdef int32_t drawn
    with nogil:
        for row in range(hashes.shape[0]):
            state = mix(hashes[row] ^ salt)
            for i in range(nnz):
                state += golden()
                top = dim - nnz + i
                drawn = <int32_t>((mix(state) >> 32) * (top + 1) >> 32)
                at = 0
                for j in range(i):
                    at += out[row, j] < drawn
                if at < i and out[row, at] == drawn:
                    drawn, at = <int32_t>top, i
                for j in range(i, at, -1):
                    out[row, j] = out[row, j - 1]
                out[row, at] = drawn
