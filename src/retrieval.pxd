# A request's shortlist: its own items, what is popular or rising, and the best of the history's neighbours.
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from evidence cimport CUES, NEIGHBOURS, PEERS, retrieve_cues, retrieve_neighbours
from history cimport VIEWS
from request cimport BANNED, Learned, Recent, Requests, Workspace
from selection cimport keep_largest, threshold


cdef inline void mark_banned(const Requests* requests, Py_ssize_t row, Workspace* work, int mark) noexcept nogil:
    cdef int64_t entry
    cdef Py_ssize_t group = requests.ban_groups[row] if requests.ban_groups else -1
    if group >= 0:
        for entry in range(requests.banned.starts[group], requests.banned.starts[group + 1]):
            work.places[requests.banned.columns[entry]], work.sums[requests.banned.columns[entry]] = mark, 0
    for entry in range(work.history.size if requests.ban_own else 0):
        work.places[work.history.items[entry]] = mark


cdef inline bint is_open(const Requests* requests, const Workspace* work, int32_t item) noexcept nogil:
    return work.places[item] == 0 and requests.allowed[item]


cdef inline Py_ssize_t enlist(
    const Requests* requests, Workspace* work, Py_ssize_t n, Py_ssize_t most, const int32_t* items, Py_ssize_t n_items,
    bint with_own,
) noexcept nogil:
    """Add the first open items to a list of n, until it has `most`."""
    cdef Py_ssize_t i
    for i in range(n_items):
        if n >= most:
            break
        if is_open(requests, work, items[i]) and (with_own or not work.history.places[items[i]]):
            work.listed[n], work.places[items[i]], work.sums[items[i]] = items[i], BANNED, 0
            n += 1
    return n


cdef inline Py_ssize_t best_sums(
    const Learned* model, const Requests* requests, Workspace* work, Py_ssize_t k,
) noexcept nogil:
    """Put the k items of largest boosted sum in `labels`, and clear the sums.

    The items are dealt into groups. The kth largest of their maxima bounds the answer, so few groups are searched.
    """
    cdef Py_ssize_t n = model.n_items, n_groups = min(max((4 * k + 64) & ~63, n >> 6 & ~63), n)
    cdef Py_ssize_t start = 0, group, item, found = 0
    cdef float* sums = work.sums
    cdef float* maxima = work.sums + work.capacity
    cdef const float* boosts = model.boosts
    cdef const uint8_t* allowed = requests.allowed
    cdef float least, key
    memset(maxima, 0, n_groups * sizeof(float))
    for item in range(0 if requests.all_allowed else n):
        sums[item] *= allowed[item]
    while start < n:
        for group in range(min(n_groups, n - start)):
            maxima[group] = max(maxima[group], sums[start + group] * (boosts[start + group] if boosts else 1))
        start += n_groups
    least = threshold(maxima, n_groups, k, k >> 3)
    for group in range(n_groups):
        item = group if maxima[group] >= least else n
        while item < n:
            key = sums[item] * (boosts[item] if boosts else 1)
            work.keys[found], work.labels[found] = key, item
            found += key >= least
            item += n_groups
    memset(sums, 0, n * sizeof(float))
    return keep_largest(work.keys, work.labels, found, k)


cdef inline Py_ssize_t retrieve(
    const Learned* model, const Recent* recent, const Requests* requests, Py_ssize_t row, Workspace* work,
    Py_ssize_t depth,
) noexcept nogil:
    """Put a shortlist in `listed`, and return its length. It is under `depth` only if no item is left."""
    cdef Py_ssize_t s, h, v, n, n_own = work.history.size
    cdef int32_t item
    cdef float key
    for s in range(model.n_sources):
        if model.sources[s].kind in (NEIGHBOURS, PEERS):
            retrieve_neighbours(model.sources + s, work.mixes + s, work.sums)
        elif model.sources[s].kind == CUES:
            retrieve_cues(model.sources + s, work.cues[s], work.sums)
    mark_banned(requests, row, work, BANNED)
    for h in range(n_own):
        item, key = work.history.items[h], 1e-20
        for v in range(VIEWS if model.own_share else 0):
            key += model.own_retrieval[v] * work.history.rows[h * model.views.width + v]
        work.keys[h], work.labels[h] = (key + work.sums[item]) * is_open(requests, work, item), item
        work.sums[item] = 0
    n = keep_largest(work.keys, work.labels, n_own, (depth * model.own_share + 255) >> 8)
    n = enlist(requests, work, 0, depth, work.labels, n, True)
    h = depth * model.popular_share >> 8
    n = enlist(requests, work, n, min(n + h, depth), recent.rising, recent.n_rising, False)
    n = enlist(requests, work, n, min(n + h, depth), model.popular, model.n_items, False)
    n = enlist(requests, work, n, depth, work.labels, best_sums(model, requests, work, depth - n), False)
    n = enlist(requests, work, n, depth, model.popular, model.n_items, False)
    for item in range(model.n_items, requests.n_items if n < depth else 0):
        n = enlist(requests, work, n, depth, &item, 1, False)
    n = enlist(requests, work, n, depth, work.history.items, n_own, True)
    mark_banned(requests, row, work, 0)
    for h in range(n):
        work.places[work.listed[h]] = 0
    return n
