"""A table that numbers byte strings in order of arrival."""
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, qsort, realloc
from libc.string cimport memcmp, memcpy, memset

from hashes cimport stable_hash
from keys cimport (
    FIXED, OFFSETS_32, OFFSETS_64, SHORT, VIEWS, Key, Layout, Source, integer_at, is_present, key_at, make_key,
)
from scratch cimport Scratch, reserve
from simd cimport prefetch

cdef enum:
    BATCH = 64
    MEMO = 1 << 22
    ABSENT = -1
    FULL = -2


cdef struct Slot:
    uint64_t digest
    uint64_t tail  # or where a longer key starts in the arena
    uint32_t length
    int32_t taken  # the key's number plus one, or 0 in a free slot


cdef const uint8_t* address_of(buffer) except NULL:
    cdef size_t address = 0 if buffer is None else buffer.address
    return <const uint8_t*>address if address else <const uint8_t*>""  # an empty buffer is never read


cdef int compare_numbers(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef class LabelTable:
    """Not safe for one thread to read while another adds."""

    cdef Slot* slots
    cdef int shift
    cdef uint8_t* arena
    cdef int64_t* offsets
    cdef Py_ssize_t arena_capacity, capacity
    cdef readonly Py_ssize_t size
    cdef readonly int32_t missing

    def __cinit__(self):
        self.missing, self.shift = ABSENT, 64 - 5
        self.capacity, self.arena_capacity = 16, 256
        self.slots = <Slot*>calloc(2 * self.capacity, sizeof(Slot))
        self.offsets = <int64_t*>calloc(self.capacity + 1, sizeof(int64_t))
        self.arena = <uint8_t*>calloc(self.arena_capacity, 1)
        if self.slots == NULL or self.offsets == NULL or self.arena == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.slots)
        free(self.offsets)
        free(self.arena)


cdef inline size_t home(LabelTable table, uint64_t digest) noexcept nogil:
    return digest >> table.shift


cdef bint grow(LabelTable table) noexcept nogil:
    cdef Py_ssize_t i, n_slots = 2 * table.capacity
    cdef size_t at
    cdef int64_t* offsets = <int64_t*>realloc(table.offsets, (2 * table.capacity + 1) * sizeof(int64_t))
    if offsets == NULL:
        return False
    table.offsets = offsets
    cdef Slot* slots = <Slot*>calloc(2 * n_slots, sizeof(Slot))
    if slots == NULL:
        return False
    table.shift -= 1
    table.capacity *= 2
    for i in range(n_slots):
        if table.slots[i].taken:
            at = home(table, table.slots[i].digest)
            while slots[at].taken:
                at = (at + 1) & (2 * n_slots - 1)
            slots[at] = table.slots[i]
    free(table.slots)
    table.slots = slots
    return True


cdef int32_t append(LabelTable table, Key key) noexcept nogil:
    cdef int64_t end = table.offsets[table.size] + key.length
    cdef uint8_t* arena
    cdef size_t at
    # Small tables stay sparse: a probe that misses its home slot costs a mispredicted branch.
    cdef Py_ssize_t limit = table.capacity // 4 if table.capacity < 8192 else table.capacity
    if table.size == INT32_MAX - 1 or key.length > INT32_MAX or (table.size >= limit and not grow(table)):
        return FULL
    if end > table.arena_capacity:
        arena = <uint8_t*>realloc(table.arena, 2 * end)
        if arena == NULL:
            return FULL
        table.arena, table.arena_capacity = arena, 2 * end
    if key.data == NULL:
        memset(table.arena + end - key.length, 0, key.length)
        table.missing = <int32_t>table.size
    else:
        memcpy(table.arena + end - key.length, key.data, key.length)
        at = home(table, key.digest)
        while table.slots[at].taken:
            at = (at + 1) & (2 * table.capacity - 1)
        if key.length > SHORT:
            key.tail = end - key.length
        table.slots[at] = Slot(key.digest, key.tail, <uint32_t>key.length, <int32_t>table.size + 1)
    table.size += 1
    table.offsets[table.size] = end
    return <int32_t>table.size - 1


cdef inline int32_t number_of(LabelTable table, Key key, bint adding) noexcept nogil:
    cdef size_t at = home(table, key.digest)
    cdef const Slot* slot = table.slots + at
    if key.data == NULL:
        return append(table, key) if adding and table.missing == ABSENT else table.missing
    while slot.taken:
        if slot.digest == key.digest and slot.length == key.length and (
            slot.tail == key.tail if key.length <= SHORT else memcmp(table.arena + slot.tail, key.data, key.length) == 0
        ):
            return slot.taken - 1
        at = (at + 1) & (2 * table.capacity - 1)
        slot = table.slots + at
    return append(table, key) if adding else ABSENT


cdef inline bint number_rows(
    LabelTable table, const Source* shared, int32_t* out, Py_ssize_t n, bint adding, Layout layout,
) noexcept nogil:
    cdef Source source = shared[0]
    cdef Key keys[BATCH]
    cdef const Slot* slot
    cdef Py_ssize_t first = 0, i, count
    source.layout = layout  # a constant, for the compiler
    while first < n:
        count = min(<Py_ssize_t>BATCH, n - first)
        for i in range(count):
            keys[i] = key_at(&source, first + i)
            prefetch(table.slots + home(table, keys[i].digest))
        for i in range(count if keys[0].length > SHORT else 0):
            slot = table.slots + home(table, keys[i].digest)
            if slot.length > SHORT:
                prefetch(table.arena + slot.tail)
        for i in range(count):
            out[first + i] = number_of(table, keys[i], adding)
            if out[first + i] == FULL:
                return False
        first += count
    return True


cdef inline Py_ssize_t number_small(
    LabelTable table, const Source* shared, int32_t* out, Py_ssize_t n, bint adding, int32_t* memo, size_t size,
    int width,
) noexcept nogil:
    """Number rows through `memo`, which has a place for each value below `size`. Returns how many rows it could do."""
    cdef Source source = shared[0]
    cdef Py_ssize_t row
    cdef uint64_t value
    for row in range(n):
        value = integer_at(&source, row, width) if is_present(&source, source.first + row) else size
        if value >= size and is_present(&source, source.first + row):
            return row
        if memo[value] == 0:
            memo[value] = number_of(table, key_at(&source, row), adding) + 1
            if memo[value] == FULL + 1:
                return row
        out[row] = memo[value] - 1
    return n


cdef bint number_column(LabelTable table, Source source, int32_t* out, Py_ssize_t n, bint adding) noexcept nogil:
    """Ids and dictionary indices are mostly small integers, which need hashing only when they are first met."""
    cdef Py_ssize_t done = 0, size = min(max(n, <Py_ssize_t>256), <Py_ssize_t>MEMO)
    cdef int32_t* memo = <int32_t*>calloc(size + 1, sizeof(int32_t)) if source.layout == FIXED else NULL
    if memo != NULL:
        if source.width == 1:
            done = number_small(table, &source, out, n, adding, memo, size, 1)
        elif source.width == 2:
            done = number_small(table, &source, out, n, adding, memo, size, 2)
        elif source.width == 4:
            done = number_small(table, &source, out, n, adding, memo, size, 4)
        elif source.width == 8:
            done = number_small(table, &source, out, n, adding, memo, size, 8)
        free(memo)
    source.first += done
    if source.layout == FIXED:
        return number_rows(table, &source, out + done, n - done, adding, FIXED)
    if source.layout == OFFSETS_32:
        return number_rows(table, &source, out + done, n - done, adding, OFFSETS_32)
    if source.layout == OFFSETS_64:
        return number_rows(table, &source, out + done, n - done, adding, OFFSETS_64)
    return number_rows(table, &source, out + done, n - done, adding, VIEWS)


def number_array(LabelTable table not None, array, str layout, Py_ssize_t width, int32_t[::1] out, bint adding):
    """Write the number of each value of an Arrow array to out; -1 where it is absent and not added.

    `layout` is "fixed" (values of `width` bytes), "offsets32", "offsets64" or "views".
    """
    cdef list buffers = array.buffers()
    cdef Py_ssize_t i, n = len(array)
    cdef Scratch data
    cdef Source source
    cdef bint done
    if n == 0:
        return
    _owner = reserve(&data, 1, len(buffers) * sizeof(void*))
    source.layout = <Layout><int>("fixed", "offsets32", "offsets64", "views").index(layout)
    source.validity = address_of(buffers[0]) if array.null_count else NULL
    source.entries, source.data = address_of(buffers[1]), <const uint8_t**>data.start
    source.first, source.width = array.offset, width
    for i in range(2, len(buffers)):
        source.data[i - 2] = address_of(buffers[i])
    with nogil:
        done = number_column(table, source, &out[0], n, adding)
    if not done:
        raise MemoryError("no room for more labels")


def number_sets(LabelTable table not None, const int64_t[::1] starts, int32_t[::1] members, int32_t[::1] out):
    """Number each run of `members` as a set, keyed by its sorted distinct members. The runs are overwritten."""
    cdef Py_ssize_t row, i, j, n, kept
    cdef int32_t* run
    cdef int32_t member, number = 0
    with nogil:
        for row in range(out.shape[0]):
            n = starts[row + 1] - starts[row]
            run = &members[starts[row]] if n else &member
            if n > 16:
                qsort(run, n, sizeof(int32_t), compare_numbers)
            for i in range(1, n):
                member, j = run[i], i
                while j > 0 and run[j - 1] > member:
                    run[j] = run[j - 1]
                    j -= 1
                run[j] = member
            kept = min(n, 1)
            for i in range(1, n):
                if run[i] != run[kept - 1]:
                    run[kept] = run[i]
                    kept += 1
            number = out[row] = number_of(table, make_key(<const uint8_t*>run, kept * sizeof(int32_t)), True)
            if number == FULL:
                break
    if number == FULL:
        raise MemoryError("no room for more labels")


cdef void* duplicate(void* old, const void* source, size_t n_bytes) except NULL:
    cdef void* target = realloc(old, n_bytes)
    if target == NULL:
        raise MemoryError("no room for more labels")
    return memcpy(target, source, n_bytes)


def copy(LabelTable table not None):
    cdef LabelTable twin = LabelTable()
    twin.slots = <Slot*>duplicate(twin.slots, table.slots, 2 * table.capacity * sizeof(Slot))
    twin.offsets = <int64_t*>duplicate(twin.offsets, table.offsets, (table.capacity + 1) * sizeof(int64_t))
    twin.arena = <uint8_t*>duplicate(twin.arena, table.arena, table.arena_capacity)
    twin.shift, twin.capacity, twin.arena_capacity = table.shift, table.capacity, table.arena_capacity
    twin.size, twin.missing = table.size, table.missing
    return twin


def find(LabelTable table not None, bytes text):
    """The number of one key (None is the missing label), or -1."""
    return table.missing if text is None else number_of(table, make_key(text, len(text)), False)


def export(LabelTable table not None):
    """Copies of the keys' int64 offsets and of their bytes."""
    return (
        PyBytes_FromStringAndSize(<char*>table.offsets, (table.size + 1) * sizeof(int64_t)),
        PyBytes_FromStringAndSize(<char*>table.arena, table.offsets[table.size]),
    )


def hash_labels(LabelTable table not None, Py_ssize_t first, uint64_t[::1] out):
    """The stable hashes of the keys from number `first` on. The missing label is the byte 0xFF, which no text holds."""
    cdef Py_ssize_t i
    cdef uint8_t not_text = 0xFF
    if first < 0 or first + out.shape[0] > table.size:
        raise IndexError("the table has no such labels")
    for i in range(first, first + out.shape[0]):
        if i == table.missing:
            out[i - first] = stable_hash(&not_text, 1)
        else:
            out[i - first] = stable_hash(table.arena + table.offsets[i], table.offsets[i + 1] - table.offsets[i])
