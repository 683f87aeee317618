"""The ranker's loops: each label's strongest covariances, the features of listed candidates, and a smooth rank."""
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from heap cimport replace_worst
from rows cimport dot_octets, prefetch_row
from scratch cimport Scratch, reserve, share
from simd cimport dot, prefetch
from sparse cimport Sparse, borrow, find_column


cdef struct Covariance:
    Sparse by_item, by_user
    const float* user_scales
    const float* target_scales
    const float* chances
    Py_ssize_t n_items, k, most_history


cdef void strongest_of(
    const Covariance* shared, int32_t item, float* values, int32_t* labels, float* totals, int32_t* touched,
) noexcept nogil:
    cdef Covariance c = shared[0]
    cdef const float* item_values = <const float*>c.by_item.values
    cdef const float* user_values = <const float*>c.by_user.values
    cdef int64_t entry, at, stop, step, last = c.by_item.starts[item + 1]
    cdef Py_ssize_t i, n_touched = 0
    cdef int32_t user, other
    cdef float weight, value
    # Where an item meets a good share of all the others, scanning them all is cheaper than listing those it met.
    cdef bint listing = (last - c.by_item.starts[item]) * c.most_history < c.n_items
    for entry in range(c.by_item.starts[item], last):
        if entry + 4 < last:
            prefetch(c.by_user.starts + c.by_item.columns[entry + 4])
            prefetch(c.by_user.columns + c.by_user.starts[c.by_item.columns[entry + 2]])
            prefetch(user_values + c.by_user.starts[c.by_item.columns[entry + 2]])
        user = c.by_item.columns[entry]
        at, stop = c.by_user.starts[user], c.by_user.starts[user + 1]
        step = (stop - at - 1) // c.most_history + 1  # a long history is thinned
        weight = item_values[entry] * c.user_scales[user] * step
        at += entry % step
        while at < stop:
            other = c.by_user.columns[at]
            if listing:
                touched[n_touched] = other
                n_touched += totals[other] == 0
            totals[other] += weight * user_values[at] + <float>1e-30
            at += step
    for i in range(n_touched if listing else c.n_items):
        other = touched[i] if listing else <int32_t>i
        value = (totals[other] - c.chances[item] * c.chances[other]) * c.target_scales[other]
        totals[other] = 0
        if value > values[0] and other != item:
            replace_worst(values, labels, c.k, value, other)


def strongest_pairs(
    by_item, by_user, const float[::1] user_scales, const float[::1] target_scales, const float[::1] chances,
    Py_ssize_t most_history, Py_ssize_t first, float[:, ::1] values, int32_t[:, ::1] labels, int n_threads,
):
    """For rows `first` on, the largest positive entries off the diagonal of (X' U X - chances chances') T.

    `values` and `labels` come as zeros.
    """
    cdef Py_ssize_t n_items = chances.shape[0], row
    cdef Covariance covariance = Covariance(
        borrow(by_item, &values[0, 0]), borrow(by_user, &values[0, 0]), <float*>&user_scales[0],
        <float*>&target_scales[0], <float*>&chances[0], n_items, values.shape[1], most_history,
    )
    cdef Scratch totals, touched
    _owners = reserve(&totals, n_threads, n_items * sizeof(float)), reserve(&touched, n_threads, 4 * (n_items + 1))
    for row in prange(values.shape[0], nogil=True, schedule="dynamic", chunksize=16, num_threads=n_threads):
        strongest_of(
            &covariance, <int32_t>(first + row), &values[row, 0], &labels[row, 0],
            <float*>share(&totals, threadid()), <int32_t*>share(&touched, threadid()),
        )


cdef void gather_row(
    float* out, const int32_t* listed, Py_ssize_t n, const Sparse* selector, Py_ssize_t row, const Sparse* table,
    float* line,
) noexcept nogil:
    cdef const float* values = <const float*>table.values
    cdef int64_t entry, at, start, stop
    cdef Py_ssize_t i
    cdef float weight
    for i in range(n):
        line[listed[i]] = 0  # the line's other places hold stale sums that nothing reads
    for entry in range(selector.starts[row], selector.starts[row + 1]):
        weight = (<const float*>selector.values)[entry]
        start, stop = table.starts[selector.columns[entry]], table.starts[selector.columns[entry] + 1]
        if stop - start <= 16 * n:
            for at in range(start, stop):
                line[table.columns[at]] += weight * values[at]
            continue
        # The same sums, by search. An item may stand twice.
        for i in range(n):
            at, out[i] = find_column(table.columns, start, stop, listed[i]), line[listed[i]]
            if at >= 0:
                out[i] += weight * values[at]
        for i in range(n):
            line[listed[i]] = out[i]
    for i in range(n):
        out[i] = line[listed[i]]


cdef void gather_by_columns(
    float* out, const int32_t* listed, Py_ssize_t n, const Sparse* selector, Py_ssize_t row, const Sparse* transposed,
    float* zeros,
) noexcept nogil:
    """`gather_row`'s sums, at the cost of the listed items' columns."""
    cdef int64_t entry, at
    cdef Py_ssize_t i
    cdef float total
    for entry in range(selector.starts[row], selector.starts[row + 1]):
        zeros[selector.columns[entry]] = (<const float*>selector.values)[entry]
    for i in range(n):
        total = 0
        for at in range(transposed.starts[listed[i]], transposed.starts[listed[i] + 1]):
            total += zeros[transposed.columns[at]] * (<const float*>transposed.values)[at]
        out[i] = total
    for entry in range(selector.starts[row], selector.starts[row + 1]):
        zeros[selector.columns[entry]] = 0


cdef inline bint hold_less(const Sparse* matrix, const int32_t* rows, Py_ssize_t n, double most) noexcept nogil:
    """Whether these rows have fewer than `most` entries."""
    cdef Py_ssize_t i
    for i in range(n):
        most -= matrix.starts[rows[i] + 1] - matrix.starts[rows[i]]
        if most <= 0:
            return False
    return True


def gather_product(
    float[::1] out, const int64_t[::1] starts, const int32_t[::1] listed, selector, table, transposed,
    Py_ssize_t n_items, int n_threads,
):
    """(selector @ table)[row, item] for each row's listed items. Every matrix has sorted, distinct columns.

    Given the table `transposed` too, a row with a short list and a long selector reads that instead.
    """
    cdef Sparse left = borrow(selector, &out[0]), right = borrow(table, &out[0])
    cdef Sparse columns = Sparse(NULL, NULL, NULL) if transposed is None else borrow(transposed, &out[0])
    cdef Py_ssize_t row, first, n, depth = len(table.starts) - 1
    cdef double mean_length = right.starts[depth] / <double>max(depth, 1)
    cdef Scratch lines, zeros
    _owners = (
        reserve(&lines, n_threads, n_items * sizeof(float)),
        reserve(&zeros, n_threads, (columns.starts != NULL) * depth * sizeof(float)),
    )
    for row in prange(starts.shape[0] - 1, nogil=True, schedule="dynamic", chunksize=32, num_threads=n_threads):
        first, n = starts[row], starts[row + 1] - starts[row]
        if columns.starts != NULL and hold_less(
            &columns, &listed[first], n, mean_length * (left.starts[row + 1] - left.starts[row])
        ):
            gather_by_columns(&out[first], &listed[first], n, &left, row, &columns, <float*>share(&zeros, threadid()))
        else:
            gather_row(&out[first], &listed[first], n, &left, row, &right, <float*>share(&lines, threadid()))


cdef inline void band_dots(
    float* out, Py_ssize_t stride, const float* a, const float* b, const Py_ssize_t* edges, Py_ssize_t n_bands,
) noexcept nogil:
    cdef Py_ssize_t band, j
    cdef float total
    for band in range(n_bands):
        if (edges[band + 1] - edges[band]) & 7 == 0:
            total = dot_octets(a + edges[band], b + edges[band], (edges[band + 1] - edges[band]) >> 3)
        else:
            total = 0
            for j in range(edges[band], edges[band + 1]):
                total += a[j] * b[j]
        out[band * stride] = total


def gather_bands(
    float[:, ::1] out, const int64_t[::1] starts, const int32_t[::1] listed, const float[:, ::1] left,
    const float[:, ::1] right, const Py_ssize_t[::1] edges, int n_threads,
):
    """out[band] = left[row] . right[item] over the band's columns, for each row's listed items."""
    cdef Py_ssize_t row, i
    for row in prange(left.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for i in range(starts[row], starts[row + 1]):
            if i + 8 < listed.shape[0]:
                prefetch_row(&right[listed[i + 8], 0], right.shape[1])
            band_dots(&out[0, i], out.shape[1], &left[row, 0], &right[listed[i], 0], &edges[0], out.shape[0])


def list_candidates(
    wanted, barred, const int32_t[:, ::1] head, const int32_t[:, ::1] tail, const float[::1] tail_masses,
    int64_t[::1] starts, int32_t[::1] items, float[::1] targets, float[::1] masses,
):
    """Each row's wanted items, then its head, then its tail's draws, each of which stands for many items.

    No item stands twice in a row, and none that `barred` has. `targets` comes as zeros, and `masses` as ones.
    """
    cdef Sparse want = borrow(wanted, &targets[0]), bar = borrow(barred, &targets[0])
    cdef Py_ssize_t row, n = 0, first, drawn, i, beyond = items.shape[0]
    cdef int32_t item
    cdef Scratch memory
    _owner = reserve(&memory, 1, tail_masses.shape[0] * sizeof(Py_ssize_t))
    cdef Py_ssize_t* places = <Py_ssize_t*>memory.start  # a place from `first` on says that this row has the item
    with nogil:
        memset(places, -1, tail_masses.shape[0] * sizeof(Py_ssize_t))
        starts[0] = 0
        for row in range(head.shape[0]):
            first = n
            for i in range(bar.starts[row], bar.starts[row + 1]):
                places[bar.columns[i]] = beyond
            for i in range(want.starts[row], want.starts[row + 1]):
                items[n], targets[n], places[want.columns[i]] = want.columns[i], (<const float*>want.values)[i], n
                n += 1
            for i in range(head.shape[1]):
                item = head[row, i]
                if item >= 0 and places[item] < first:
                    items[n], places[item] = item, n
                    n += 1
            drawn = n
            for i in range(tail.shape[1]):
                item = tail[row, i]
                if places[item] < first:
                    items[n], masses[n], places[item] = item, tail_masses[item], n
                    n += 1
                elif drawn <= places[item] < beyond:
                    masses[places[item]] += tail_masses[item]
            for i in range(bar.starts[row], bar.starts[row + 1]):
                places[bar.columns[i]] = -1
            starts[row + 1] = n


cdef double list_gain(
    float* slopes, const float* odds, const float* targets, const float* masses, Py_ssize_t n, float scale,
    float* ahead,
) noexcept nogil:
    cdef Py_ssize_t hit = 0, i
    cdef double gain = 0
    cdef float own, value, force
    memset(slopes, 0, n * sizeof(float))
    while hit < n and targets[hit] != 0:
        own = odds[hit]
        for i in range(n):
            ahead[i] = odds[i] / (odds[i] + own)
        value = 1 / (1 + dot(ahead, masses, n) / scale)
        gain += targets[hit] * value
        force = targets[hit] * value * value / scale
        for i in range(n):
            ahead[i] *= 1 - ahead[i]
            slopes[i] -= force * masses[i] * ahead[i]
        slopes[hit] += force * dot(ahead, masses, n)
        hit += 1
    return gain


def soft_gains(
    double[::1] gains, float[::1] slopes, const float[::1] odds, const float[::1] targets, const float[::1] masses,
    const int64_t[::1] starts, Py_ssize_t longest, float scale, int n_threads,
):
    """For each list, the sum of target / (1 + soft rank / scale), and its slope by each score.

    `odds` is exp(score). Wanted items come first in a list, and have no mass.
    """
    cdef Py_ssize_t row, at
    cdef Scratch ahead
    _owner = reserve(&ahead, n_threads, longest * sizeof(float))
    for row in prange(gains.shape[0], nogil=True, schedule="dynamic", chunksize=32, num_threads=n_threads):
        at = starts[row]
        gains[row] = list_gain(
            &slopes[at], &odds[at], &targets[at], &masses[at], starts[row + 1] - at, scale,
            <float*>share(&ahead, threadid()),
        )
