# The values of an Arrow array as keys of a hash table.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from hashes cimport golden, mix

cdef enum:
    SHORT = 16

cdef enum Layout:
    FIXED, OFFSETS_32, OFFSETS_64, VIEWS


cdef struct Key:
    const uint8_t* data  # NULL for the missing label
    Py_ssize_t length
    uint64_t digest, tail  # with the length, these settle a key of up to SHORT bytes


cdef struct Source:
    Layout layout
    const uint8_t* validity
    const uint8_t* entries
    const uint8_t** data
    Py_ssize_t first, width


cdef inline Key make_key(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    cdef uint64_t digest = 0, tail = 0, word
    cdef uint32_t low, high
    cdef Py_ssize_t i
    if length >= 8:
        memcpy(&tail, data + length - 8, 8)
        digest = tail
        for i in range((length - 1) // 8):
            memcpy(&word, data + 8 * i, 8)
            digest = mix(digest) ^ word
    elif length >= 4:
        memcpy(&low, data, 4)
        memcpy(&high, data + length - 4, 4)
        digest = <uint64_t>high << 32 | low
    elif length > 0:
        digest = data[0] | data[length // 2] << 8 | data[length - 1] << 16
    # Both steps can be undone, so the digest still settles a short key; and its top bits now pick a slot.
    digest *= golden()
    return Key(data, length, (digest ^ (digest >> 32)) * golden(), tail)


cdef inline bint is_present(const Source* source, Py_ssize_t row) noexcept nogil:
    return source.validity == NULL or source.validity[row >> 3] >> (row & 7) & 1


cdef inline Key key_at(const Source* source, Py_ssize_t row) noexcept nogil:
    cdef const int32_t* narrow
    cdef const int64_t* wide
    row += source.first
    if not is_present(source, row):
        return Key(NULL, source.width, 0, 0)
    if source.layout == FIXED:
        return make_key(source.entries + row * source.width, source.width)
    if source.layout == OFFSETS_64:
        wide = <const int64_t*>source.entries + row
        return make_key(source.data[0] + wide[0], wide[1] - wide[0])
    if source.layout == OFFSETS_32:
        narrow = <const int32_t*>source.entries + row
        return make_key(source.data[0] + narrow[0], narrow[1] - narrow[0])
    # An Arrow view: a length, then up to 12 bytes in place, or a prefix, a buffer and an offset.
    narrow = <const int32_t*>source.entries + 4 * row
    return make_key(<const uint8_t*>(narrow + 1) if narrow[0] <= 12 else source.data[narrow[2]] + narrow[3], narrow[0])


cdef inline uint64_t integer_at(const Source* source, Py_ssize_t row, int width) noexcept nogil:
    cdef uint64_t value = 0
    memcpy(&value, source.entries + (source.first + row) * width, width)
    return value
