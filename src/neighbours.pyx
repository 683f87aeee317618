"""Item-kNN tables: sums over users, of which each row keeps its largest. Entries have four channels, in bfloat16."""
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memmove

from approximate cimport from_half, to_half
from buffers cimport address
from scratch cimport Scratch, reserve, share
from selection cimport keep_largest
from simd cimport prefetch
from sparse cimport Sparse, borrow
from team cimport join_team, team

join_team()

cdef enum:
    CHANNELS = 4


cdef struct Table:
    Py_ssize_t k, n_columns
    bint skip_diagonal
    const float* row_scales  # (rows, CHANNELS), as is the next by column
    const float* column_scales
    const float* key_scales  # the first channel's column scales, contiguous
    int32_t* lengths
    int32_t* columns  # (rows, k)
    uint16_t* values  # (rows, k, CHANNELS)
    float* peaks  # (rows, CHANNELS)


cdef struct Sums:
    float* by_column
    int32_t* touched
    int32_t* kept
    float* keys


cdef struct Steps:
    const int64_t* item_starts  # into `occurrences`
    const int32_t* occurrences  # each item's events
    const int32_t* items  # by event, in the order of users and time, as are the next
    const int32_t* steps  # further apart between two users than any lag
    const float* weights
    const float* by_lag  # (2 * reach + 1, CHANNELS)
    Py_ssize_t n_events, reach, most_events


cdef Table borrow_table(table) except *:
    return Table(
        table.columns.shape[1], len(table.key_scales), table.skip_diagonal,
        <float*>address(table.row_scales, 4), <float*>address(table.column_scales, 4),
        <float*>address(table.key_scales, 4), <int32_t*>address(table.lengths, 4),
        <int32_t*>address(table.columns, 4), <uint16_t*>address(table.values, 2), <float*>address(table.peaks, 4),
    )


cdef inline Sums sums_in(void* memory, Py_ssize_t n, Py_ssize_t width) noexcept nogil:
    cdef float* start = <float*>memory
    n += 1  # a list is written one past its end
    return Sums(start, <int32_t*>(start + width * n), <int32_t*>(start + (width + 1) * n), start + (width + 2) * n)


cdef inline void finish_row(const Table* table, Py_ssize_t row, Sums sums, Py_ssize_t n, int width) noexcept nogil:
    """Keep the largest of n touched sums, of one channel or of all, and clear them."""
    cdef Py_ssize_t i, c, column, length
    cdef float value
    cdef float peaks[CHANNELS]
    cdef uint16_t* values = table.values + row * table.k * CHANNELS
    if table.skip_diagonal:
        sums.by_column[row * width] = 0
    for i in range(n):
        column = sums.touched[i]
        sums.kept[i], sums.keys[i] = column, sums.by_column[column * width] * table.key_scales[column]
    table.lengths[row] = length = keep_largest(sums.keys, sums.kept, n, table.k)
    for c in range(CHANNELS):
        peaks[c] = 0
    for i in range(length):
        table.columns[row * table.k + i] = column = sums.kept[i]
        for c in range(CHANNELS):
            value = sums.by_column[column * width + c % width] * table.column_scales[column * CHANNELS + c]
            value = value * table.row_scales[row * CHANNELS + c]
            values[i * CHANNELS + c], peaks[c] = to_half(value), max(peaks[c], value)
    for c in range(CHANNELS):
        table.peaks[row * CHANNELS + c] = peaks[c]
    for i in range(n):
        for c in range(width):
            sums.by_column[sums.touched[i] * width + c] = 0


cdef void product_row(const Table* table, Py_ssize_t row, Sparse left, Sparse right, Sums sums) noexcept nogil:
    cdef Py_ssize_t n = 0, work = 0, column
    cdef int64_t at, entry, stop = left.starts[row + 1]
    cdef float weight, before
    cdef const float* values = <const float*>right.values
    for at in range(left.starts[row], stop):
        work += right.starts[left.columns[at] + 1] - right.starts[left.columns[at]]
    for at in range(left.starts[row], stop):
        if at + 4 < stop:
            prefetch(right.columns + right.starts[left.columns[at + 4]])
            prefetch(values + right.starts[left.columns[at + 4]])
        weight = (<const float*>left.values)[at]
        if work > 2 * table.n_columns:  # looking at every column afterwards costs less than listing them now
            for entry in range(right.starts[left.columns[at]], right.starts[left.columns[at] + 1]):
                sums.by_column[right.columns[entry]] += weight * values[entry]
            continue
        for entry in range(right.starts[left.columns[at]], right.starts[left.columns[at] + 1]):
            column = right.columns[entry]
            before, sums.touched[n] = sums.by_column[column], column
            sums.by_column[column] = before + max(weight * values[entry], <float>1e-20)
            n += before == 0
    for column in range(table.n_columns if work > 2 * table.n_columns else 0):
        sums.touched[n] = column
        n += sums.by_column[column] != 0
    finish_row(table, row, sums, n, 1)


def product(left, right, out, Py_ssize_t first, Py_ssize_t stop, int n_threads):
    """Some rows of the product of two sparse matrices that hold nothing negative."""
    cdef Table table = borrow_table(out)
    cdef Sparse a = borrow(left, <float*>NULL), b = borrow(right, <float*>NULL)
    cdef Scratch scratch
    cdef Py_ssize_t row
    _owner = reserve(&scratch, n_threads, 16 * (table.n_columns + 1))
    for row in prange(first, stop, nogil=True, schedule="dynamic", chunksize=8, num_threads=team(n_threads)):
        product_row(&table, row, a, b, sums_in(share(&scratch, threadid()), table.n_columns, 1))


cdef void lagged_row(const Table* table, Py_ssize_t row, const Steps* log, Sums sums) noexcept nogil:
    cdef Py_ssize_t n = 0, event, other, c, lag, low, high
    cdef int64_t at, stop = log.item_starts[row + 1]
    cdef float weight
    cdef float added[CHANNELS]
    cdef float* target
    for at in range(log.item_starts[row], stop):
        if at + 4 < stop:
            for c in range(-16, 17, 16):
                prefetch(log.items + log.occurrences[at + 4] + c)
                prefetch(log.steps + log.occurrences[at + 4] + c)
                prefetch(log.weights + log.occurrences[at + 4] + c)
        event = log.occurrences[at]
        low, high = max(event - log.most_events, 0), min(event + log.most_events + 1, log.n_events)
        other = event
        while other > low and log.steps[event] - log.steps[other - 1] <= log.reach:
            other -= 1
        for other in range(other, high):
            lag = log.steps[other] - log.steps[event]
            if lag > log.reach:
                break
            target, weight = sums.by_column + log.items[other] * CHANNELS, log.weights[event] * log.weights[other]
            sums.touched[n] = log.items[other]
            n += target[0] == 0
            weight = max(weight, <float>1e-20)
            for c in range(CHANNELS):
                added[c] = target[c] + weight * log.by_lag[(log.reach + lag) * CHANNELS + c]
            for c in range(CHANNELS):
                target[c] = added[c]
    finish_row(table, row, sums, n, CHANNELS)


def lagged(steps, out, Py_ssize_t first, Py_ssize_t stop, int n_threads):
    """Some items' sums over the events near theirs, each channel weighing the lags its way. The first weighs all."""
    cdef Table table = borrow_table(out)
    cdef Steps log = Steps(
        <int64_t*>address(steps.item_starts, 8), <int32_t*>address(steps.occurrences, 4),
        <int32_t*>address(steps.items, 4), <int32_t*>address(steps.steps, 4), <float*>address(steps.weights, 4),
        <float*>address(steps.by_lag, 4), len(steps.items), len(steps.by_lag) // 2, steps.most_events,
    )
    cdef Scratch scratch
    cdef Py_ssize_t row
    _owner = reserve(&scratch, n_threads, 4 * (CHANNELS + 3) * (table.n_columns + 1))
    for row in prange(first, stop, nogil=True, schedule="dynamic", chunksize=8, num_threads=team(n_threads)):
        lagged_row(&table, row, &log, sums_in(share(&scratch, threadid()), table.n_columns, CHANNELS))


cdef void summed_row(
    const Table* table, Py_ssize_t row, const Sparse* parts, Py_ssize_t n_parts, Sums sums,
) noexcept nogil:
    cdef Py_ssize_t n = 0, part, c
    cdef int64_t entry
    cdef float* target
    for part in range(n_parts):
        for entry in range(parts[part].starts[row], parts[part].starts[row + 1]):
            sums.touched[n] = parts[part].columns[entry]
            target = sums.by_column + <Py_ssize_t>sums.touched[n] * CHANNELS
            n += target[0] == 0
            for c in range(CHANNELS):
                target[c] += from_half((<const uint16_t*>parts[part].values)[entry * CHANNELS + c])
            target[0] = max(target[0], <float>1e-30)
    finish_row(table, row, sums, n, CHANNELS)


def summed(list tables, out, Py_ssize_t first, Py_ssize_t stop, int n_threads):
    """Some rows of the sum of tables that these kernels have made."""
    cdef Table table = borrow_table(out)
    cdef Scratch memory, scratch
    cdef Py_ssize_t row, n_parts = len(tables)
    _owners = (
        reserve(&memory, 1, n_parts * sizeof(Sparse)),
        reserve(&scratch, n_threads, 4 * (CHANNELS + 3) * (table.n_columns + 1)),
    )
    cdef Sparse* parts = <Sparse*>memory.start
    for row, own in enumerate(tables):
        parts[row] = Sparse(<int64_t*>address(own.starts, 8), <int32_t*>address(own.columns, 4), address(own.values, 2))
    for row in prange(first, stop, nogil=True, schedule="dynamic", chunksize=8, num_threads=team(n_threads)):
        summed_row(&table, row, parts, n_parts, sums_in(share(&scratch, threadid()), table.n_columns, CHANNELS))


def to_halves(const float[::1] values, uint16_t[::1] out):
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            out[i] = to_half(values[i])


def close_up(out):
    """Move each row's entries up to those of the row before."""
    cdef Table table = borrow_table(out)
    cdef Py_ssize_t row, n = 0, n_rows = len(out.lengths)
    with nogil:
        for row in range(n_rows):
            memmove(table.columns + n, table.columns + row * table.k, table.lengths[row] * 4)
            memmove(table.values + n * CHANNELS, table.values + row * table.k * CHANNELS, table.lengths[row] * 8)
            n += table.lengths[row]
