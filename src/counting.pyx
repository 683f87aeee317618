"""Sorting events into histories, and keeping items' decayed counts, for a whole log and as events arrive."""
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from approximate cimport publish_writes
from buffers cimport address
from counters cimport COUNTER_WIDTH, COUNTERS, count_event
from history cimport Events, borrow_events, sort_latest_first, time_of
from simd cimport prefetch
from team cimport join_team, team

join_team()

cdef enum:
    BATCH = 1024


cdef void sort_run(const Events* events, int32_t* rows, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i, n = stop - first
    rows += first
    for i in range(n):
        rows[i] = stop - 1 - i
    sort_latest_first(events, rows, n)
    for i in range(n // 2):
        rows[i], rows[n - 1 - i] = rows[n - 1 - i], rows[i]


def sort_runs(log, const int64_t[::1] starts, int32_t[::1] rows, int n_threads):
    """The rows that put each run of events in the order of time."""
    cdef Events events = borrow_events(log)
    cdef Py_ssize_t run
    for run in prange(starts.shape[0] - 1, nogil=True, schedule="dynamic", chunksize=64, num_threads=team(n_threads)):
        sort_run(&events, &rows[0], starts[run], starts[run + 1])


cdef inline void count(double* row, const Events* events, Py_ssize_t i, const float* rates) noexcept nogil:
    """`rates` is followed by each kind of event's weight in each counter."""
    cdef const float* by_counter = rates + COUNTERS * (1 + (events.kinds[i] if events.kinds else 0))
    count_event(row, time_of(events, i), events.weights[i] if events.weights else 1, rates, by_counter)


cdef void count_part(
    double* counts, const Events* events, Py_ssize_t n, const float* rates, uint64_t part, uint64_t n_parts,
) noexcept nogil:
    """A part has its own items, so that their events are added in one order, however many parts there are."""
    cdef Py_ssize_t i, _, n_own, first = 0
    cdef Py_ssize_t own[BATCH]
    for _ in range((n + BATCH - 1) // BATCH):
        n_own = 0
        for i in range(first, min(first + BATCH, n)):
            own[n_own] = i
            n_own += (<uint32_t>((events.items[i] >> 2) * 0x9E3779B9U) * n_parts) >> 32 == part
        for i in range(n_own):
            prefetch(counts + <Py_ssize_t>events.items[own[min(i + 8, n_own - 1)]] * COUNTER_WIDTH + 5)
            count(counts + <Py_ssize_t>events.items[own[i]] * COUNTER_WIDTH, events, own[i], rates)
        first += BATCH


def count_log(log, const float[:, ::1] rates, double[:, ::1] counts, int n_threads):
    """Add each event to its item's row."""
    cdef Events events = borrow_events(log)
    cdef Py_ssize_t part, n = len(log.items)
    for part in prange(n_threads, nogil=True, num_threads=team(n_threads)):
        count_part(&counts[0, 0], &events, n, &rates[0, 0], part, n_threads)


def link(recent, Py_ssize_t first, Py_ssize_t stop, const float[:, ::1] rates, learned_counts, double[::1] totals):
    """Chain some of the recent events to their users' and items' earlier ones, each with its item's counts after it."""
    cdef Events events = borrow_events(recent.events)
    cdef const int32_t* users = <int32_t*>address(recent.events.users, 4)
    cdef int32_t* user_heads = <int32_t*>address(recent.user_heads, 4)
    cdef int32_t* item_heads = <int32_t*>address(recent.item_heads, 4)
    cdef int32_t* of_user = <int32_t*>address(recent.earlier_of_user, 4)
    cdef int32_t* of_item = <int32_t*>address(recent.earlier_of_item, 4)
    cdef double* counts = <double*>address(recent.counts, 8)
    cdef const double* learned = <double*>address(learned_counts, 8)
    cdef Py_ssize_t i, item, n_learned = len(learned_counts), size = COUNTER_WIDTH * sizeof(double)
    for i in range(first, stop):
        item = events.items[i]
        of_user[i], of_item[i] = user_heads[users[i]], item_heads[item]
        if of_item[i] >= 0:
            memcpy(counts + i * COUNTER_WIDTH, counts + <Py_ssize_t>of_item[i] * COUNTER_WIDTH, size)
        elif item < n_learned:
            memcpy(counts + i * COUNTER_WIDTH, learned + item * COUNTER_WIDTH, size)
        else:
            memset(counts + i * COUNTER_WIDTH, 0, size)
        count(counts + i * COUNTER_WIDTH, &events, i, &rates[0, 0])
        count(&totals[0], &events, i, &rates[0, 0])
        publish_writes()
        user_heads[users[i]] = item_heads[item] = i
