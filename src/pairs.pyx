"""Sparse flattenings: finding events' cells in them, copying their rows, and multiplying them by dense rows."""
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from parts cimport Run, run_of
from rows cimport ROWS_AHEAD, add_row, prefetch_row
from scratch cimport Scratch, reserve, share
from simd cimport floats, lanes, prefetch
from sparse cimport Sparse, borrow, find_column
from team cimport join_team, team

join_team()

cdef enum:
    HASH_BITS = 14
    HASH_MODULUS = 0x7FFFFFFF

# The cells of three modes or more are told apart by a 45-bit hash, split into a pair of codes.
HASHED_SHAPE = 1 << HASH_BITS, HASH_MODULUS


cdef struct Flattening:
    const int32_t* modes
    Py_ssize_t n_modes, n_rows
    Sparse pairs


cdef inline uint64_t scrambled(uint64_t number) noexcept nogil:
    number = (number + 2) * 0x9E3779B97F4A7C15ULL
    number = (number ^ (number >> 30)) * 0xBF58476D1CE4E5B9ULL
    return number ^ (number >> 27)


def scramble(uint64_t[::1] numbers):
    """Replace each number by a well-spread one."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(numbers.shape[0]):
            numbers[i] = scrambled(numbers[i])


cdef void hash_modes(
    const int32_t* codes, Py_ssize_t n, const int32_t* modes, Py_ssize_t n_modes, int32_t* first, int32_t* second,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef uint64_t key
    for i in range(n):
        key = 0
        for j in range(n_modes):
            key += <uint64_t>codes[modes[j] * n + i] * (scrambled(modes[j]) | 1)
        key = scrambled(key)
        first[i], second[i] = <int32_t>(key >> (64 - HASH_BITS)), <int32_t>(key % <uint64_t>HASH_MODULUS)


def hash_codes(const int32_t[:, ::1] codes, const int32_t[::1] modes, int32_t[:, ::1] out):
    """From (modes, events) to (2, events): the pair that stands for each event's codes in some of the modes."""
    with nogil:
        hash_modes(&codes[0, 0], codes.shape[1], &modes[0], modes.shape[0], &out[0, 0], &out[1, 0])


cdef Sparse borrow_pairs(const int64_t[::1] starts, const int32_t[::1] columns) except *:
    if columns.shape[0] == 0:
        return Sparse(&starts[0], NULL, NULL)
    return Sparse(&starts[0], &columns[0], NULL)


cdef void find_pairs(
    Sparse pairs, size_t n_rows, const int32_t* first, const int32_t* second, Py_ssize_t n, int32_t* out,
) noexcept nogil:
    cdef Py_ssize_t i, row
    cdef const int64_t* starts = pairs.starts
    cdef bint far = starts[n_rows] > 100000
    for i in range(n):
        if far and i + 16 < n and <size_t>first[i + 16] < n_rows and <size_t>first[i + 8] < n_rows:
            prefetch(starts + first[i + 16])
            prefetch(pairs.columns + (starts[first[i + 8]] + starts[first[i + 8] + 1]) // 2)
        row, out[i] = first[i], -1
        if <size_t>row < n_rows:
            out[i] = <int32_t>find_column(pairs.columns, starts[row], starts[row + 1], second[i])


def find(starts, columns, const int32_t[::1] first, const int32_t[::1] second, int32_t[::1] out):
    """The entry of each pair, or -1. Codes out of range are absent."""
    cdef Sparse pairs = borrow_pairs(starts, columns)
    cdef Py_ssize_t n_rows = len(starts) - 1
    if out.shape[0]:
        with nogil:
            find_pairs(pairs, n_rows, &first[0], &second[0], out.shape[0], &out[0])


cdef class Finder:
    """Finds events' cells in many flattenings at one call. Each is its modes, and its pairs unless it has one mode."""
    cdef object owners
    cdef Flattening* flattenings
    cdef Py_ssize_t size

    def __init__(self, list flattenings):
        cdef Scratch memory
        cdef const int32_t[::1] modes
        self.size = len(flattenings)
        self.owners = tuple(flattenings), reserve(&memory, 1, self.size * sizeof(Flattening))
        self.flattenings = <Flattening*>memory.start
        cdef Flattening* flattening = self.flattenings
        for modes, pairs in flattenings:
            flattening.modes, flattening.n_modes = &modes[0], modes.shape[0]
            if pairs is not None:
                flattening.pairs, flattening.n_rows = borrow_pairs(pairs[0], pairs[1]), len(pairs[0]) - 1
            flattening += 1

    def find(self, const int32_t[:, ::1] codes, int32_t[:, ::1] out):
        """From (modes, events) to (flattenings, events), with -1 for a cell that is absent."""
        cdef Py_ssize_t number, n = codes.shape[1]
        cdef Flattening own
        cdef Scratch memory
        _owner = reserve(&memory, 1, 2 * n * sizeof(int32_t))
        cdef int32_t* hashed = <int32_t*>memory.start
        with nogil:
            for number in range(self.size if n else 0):
                own = self.flattenings[number]
                if own.n_modes == 1:
                    memcpy(&out[number, 0], &codes[own.modes[0], 0], n * sizeof(int32_t))
                elif own.n_modes == 2:
                    find_pairs(
                        own.pairs, own.n_rows, &codes[own.modes[0], 0], &codes[own.modes[1], 0], n, &out[number, 0],
                    )
                else:
                    hash_modes(&codes[0, 0], n, own.modes, own.n_modes, hashed, hashed + n)
                    find_pairs(own.pairs, own.n_rows, hashed, hashed + n, n, &out[number, 0])


def find_gaps(
    const int64_t[::1] starts, const int32_t[::1] columns, const int32_t[::1] first, const int32_t[::1] second,
    int64_t[::1] out,
):
    """How many entries come before each pair."""
    cdef Py_ssize_t i, n_rows = starts.shape[0] - 1
    cdef int64_t low, high
    with nogil:
        for i in range(out.shape[0]):
            low, high = starts[min(first[i], n_rows)], starts[min(first[i] + 1, n_rows)]
            while low < high:
                if columns[(low + high) >> 1] < second[i]:
                    low = ((low + high) >> 1) + 1
                else:
                    high = (low + high) >> 1
            out[i] = low


def copy_rows(matrix, const int32_t[::1] rows, const int64_t[::1] starts, int32_t[::1] columns, float[::1] values):
    """Copy rows of a matrix to the places that `starts` gives them. One with no room there is not read."""
    cdef Sparse source = borrow(matrix, <float*>NULL)
    cdef Py_ssize_t i, n
    cdef int64_t at
    with nogil:
        for i in range(rows.shape[0]):
            n = starts[i + 1] - starts[i]
            if n:
                at = source.starts[rows[i]]
                memcpy(&columns[starts[i]], source.columns + at, n * sizeof(int32_t))
                memcpy(&values[starts[i]], <const float*>source.values + at, n * sizeof(float))


def count_spread(matrix, const int32_t[::1] rows, const int64_t[::1] place_starts, int64_t[::1] lengths):
    """How many entries `spread_rows` makes of each row."""
    cdef Sparse source = borrow(matrix, <float*>NULL)
    cdef Py_ssize_t i
    cdef int64_t at, total
    with nogil:
        for i in range(rows.shape[0]):
            total = 0
            for at in range(source.starts[rows[i]], source.starts[rows[i] + 1]):
                total += place_starts[source.columns[at] + 1] - place_starts[source.columns[at]]
            lengths[i] = total


def spread_rows(matrix, const int32_t[::1] rows, places, int32_t[::1] columns, float[::1] values):
    """Copy rows of a matrix, each entry to every column that `places` has in the row of the entry's own column."""
    cdef Sparse source = borrow(matrix, <float*>NULL), targets = borrow(places, <float*>NULL)
    cdef Py_ssize_t i, n = 0
    cdef int64_t at, place
    with nogil:
        for i in range(rows.shape[0]):
            for at in range(source.starts[rows[i]], source.starts[rows[i] + 1]):
                for place in range(targets.starts[source.columns[at]], targets.starts[source.columns[at] + 1]):
                    columns[n], values[n] = targets.columns[place], (<const float*>source.values)[at]
                    n += 1


cdef inline Run rows_of(Sparse matrix, Py_ssize_t n_rows, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil:
    """Parts of about equal entries."""
    cdef Run entries = run_of(matrix.starts[n_rows], part, n_parts), rows = Run(0, 0)
    while matrix.starts[rows.first] < entries.first:
        rows.first += 1
    rows.stop = rows.first
    while matrix.starts[rows.stop] < entries.stop:
        rows.stop += 1
    return rows


cdef void deal_rows(Sparse matrix, Run rows, int64_t* places, int32_t* columns, float* values) noexcept nogil:
    """Count the entries of each column or, given the arrays, put each at its column's next place."""
    cdef Py_ssize_t row
    cdef int64_t entry, at
    for row in range(rows.first, rows.stop):
        for entry in range(matrix.starts[row], matrix.starts[row + 1]):
            at = places[matrix.columns[entry]]
            places[matrix.columns[entry]] = at + 1
            if columns != NULL:
                columns[at], values[at] = row, (<const float*>matrix.values)[entry]


def transpose(matrix, int64_t[::1] starts, int32_t[::1] columns, float[::1] values, int n_threads):
    """Fill the arrays of a matrix's transpose, whose rows come out sorted. It must have entries."""
    cdef Sparse source = borrow(matrix, <float*>NULL)
    cdef Py_ssize_t part, column, n_rows = len(matrix.starts) - 1, n_columns = starts.shape[0] - 1
    cdef Scratch scratch
    cdef int64_t total = 0
    cdef int64_t* place
    _owner = reserve(&scratch, n_threads, 8 * n_columns)
    with nogil:
        for part in prange(n_threads, num_threads=team(n_threads)):
            deal_rows(source, rows_of(source, n_rows, part, n_threads), <int64_t*>share(&scratch, part), NULL, NULL)
        for column in range(n_columns):
            starts[column] = total
            for part in range(n_threads):
                place = <int64_t*>share(&scratch, part) + column
                place[0], total = total, total + place[0]
        starts[n_columns] = total
        for part in prange(n_threads, num_threads=team(n_threads)):
            deal_rows(
                source, rows_of(source, n_rows, part, n_threads), <int64_t*>share(&scratch, part), &columns[0],
                &values[0],
            )


def scale(matrix, const float[::1] by_row, const float[::1] by_column, float[::1] out, int n_threads):
    """Each entry, times its row's number and its column's."""
    cdef Sparse source = borrow(matrix, <float*>NULL)
    cdef Py_ssize_t row
    cdef int64_t entry
    for row in prange(by_row.shape[0], nogil=True, schedule="dynamic", chunksize=256, num_threads=team(n_threads)):
        for entry in range(source.starts[row], source.starts[row + 1]):
            out[entry] = (<const float*>source.values)[entry] * by_row[row] * by_column[source.columns[entry]]


cdef inline void combine_rows(
    float* out, const Sparse* matrix, int64_t at, int64_t stop, int64_t end, const float* dense, Py_ssize_t width,
    bint far,
) noexcept nogil:
    cdef float sums[256]
    cdef int64_t entry
    cdef Py_ssize_t j
    cdef const float* row
    memset(sums, 0, width * sizeof(float))
    for entry in range(at, stop):
        if far and entry + ROWS_AHEAD < end:
            prefetch_row(dense + matrix.columns[entry + ROWS_AHEAD] * width, width)
        row = dense + matrix.columns[entry] * width
        if width % 32:
            add_row(sums, row, (<const float*>matrix.values)[entry], width)
        else:
            for j in range(width // lanes(row)):
                (<floats*>sums)[j] += (<const float*>matrix.values)[entry] * (<const floats*>row)[j]
    for entry in range(width):
        out[entry] = sums[entry]


cdef void multiply_row(
    float* out, const Sparse* matrix, Py_ssize_t row, int64_t end, const float* dense, Py_ssize_t width, bint far,
) noexcept nogil:
    cdef int64_t at = matrix.starts[row], stop = matrix.starts[row + 1]
    # Constant widths, those that the models ask for, keep the sums in registers.
    if width == 256:
        combine_rows(out, matrix, at, stop, end, dense, 256, far)
    elif width == 128:
        combine_rows(out, matrix, at, stop, end, dense, 128, far)
    elif width == 64:
        combine_rows(out, matrix, at, stop, end, dense, 64, far)
    elif width == 40:
        combine_rows(out, matrix, at, stop, end, dense, 40, far)
    else:
        combine_rows(out, matrix, at, stop, end, dense, width, far)


def multiply(matrix, const float[:, ::1] dense, float[:, ::1] out, int n_threads):
    """out = matrix @ dense, for a width that is a multiple of 8 and at most 256."""
    cdef Sparse sparse = borrow(matrix, &out[0, 0])
    cdef Py_ssize_t row, n_rows = out.shape[0], width = out.shape[1]
    cdef bint far = dense.shape[0] * width > 250000
    if width % 8 or width > 256:
        raise ValueError(f"cannot multiply rows of width {width}")
    for row in prange(n_rows, nogil=True, schedule="dynamic", chunksize=64, num_threads=team(n_threads)):
        multiply_row(&out[row, 0], &sparse, row, sparse.starts[n_rows], &dense[0, 0], width, far)
