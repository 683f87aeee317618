# One request's history: each distinct item's weight in every view of it, latest first.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from approximate cimport add_products, decays_at
from buffers cimport address

cdef enum:
    VIEWS = 16
    # An item's row goes on after its weights in the views.
    IS_OWN = 16
    STEPS_AGO = 17
    SINCE_LAST = 18
    SINCE_FIRST = 19
    N_STEPS = 20
    OVERDUE = 21
    LAST_STEP = 22
    ALL_MATCH = 23
    MATCHES = 24  # one for each context


cdef struct Events:
    const int32_t* items
    const double* times  # NULL where a log has none, as are the rest
    const double* orders
    const float* weights
    const uint8_t* kinds
    const int32_t* contexts
    Py_ssize_t n_contexts


cdef struct Views:
    # Four rows: a weight halves at the first's rates with steps from the second's, at the third's with time before now,
    # and at the fourth's with time before the latest.
    const float* step_rates
    const float* caps  # of an item's weight
    const float* by_kind  # (kinds, VIEWS)
    const int32_t* contexts  # the columns that are matched
    Py_ssize_t n_contexts, width


cdef struct History:
    int32_t* places  # by item: its place here plus one, or zero
    int32_t* items
    float* rows
    Py_ssize_t size, n_steps
    int32_t omitted
    double now, until, latest, time, order, gap
    const int32_t* contexts  # those asked about, or NULL
    float decay[VIEWS]


cdef inline Events borrow_events(events) except *:
    return Events(
        <int32_t*>address(events.items, 4), <double*>address(events.times, 8), <double*>address(events.orders, 8),
        <float*>address(events.weights, 4), <uint8_t*>address(events.kinds, 1), <int32_t*>address(events.contexts, 4),
        0 if events.contexts is None else events.contexts.shape[1],
    )


cdef inline double time_of(const Events* events, Py_ssize_t i) noexcept nogil:
    return events.times[i] if events.times else 0


cdef inline double order_of(const Events* events, Py_ssize_t i) noexcept nogil:
    return events.orders[i] if events.orders else 0


cdef inline bint is_later(const Events* a, Py_ssize_t i, const Events* b, Py_ssize_t j) noexcept nogil:
    if time_of(a, i) != time_of(b, j):
        return time_of(a, i) > time_of(b, j)
    if order_of(a, i) != order_of(b, j):
        return order_of(a, i) > order_of(b, j)
    if a.items[i] != b.items[j]:
        return a.items[i] > b.items[j]
    # What follows only keeps the order of the rows from mattering.
    cdef Py_ssize_t c
    for c in range(a.n_contexts):
        if a.contexts[i * a.n_contexts + c] != b.contexts[j * b.n_contexts + c]:
            return a.contexts[i * a.n_contexts + c] > b.contexts[j * b.n_contexts + c]
    return a.weights != NULL and b.weights != NULL and a.weights[i] > b.weights[j]


cdef inline void begin_step(History* history, const Views* views, double time, double order) noexcept nogil:
    if history.n_steps == 0:
        history.latest = time
    elif history.n_steps == 1:
        history.gap = max(history.latest - time, 0)
    cdef float steps = history.n_steps, age = max(history.now - time, 0), before = max(history.latest - time, 0)
    decays_at(history.decay, views.step_rates, steps, age, before, VIEWS)
    history.time, history.order = time, order
    history.n_steps += 1


cdef inline void visit(History* history, const Views* views, const Events* events, Py_ssize_t i) noexcept nogil:
    """Take in an event that is no later than those before it. An infinite time stands for now."""
    cdef double time = time_of(events, i), order = order_of(events, i)
    cdef int32_t item = events.items[i], wanted
    cdef Py_ssize_t v, c
    cdef float* row
    if time == INFINITY:
        time = history.now
    if time > history.until or item == history.omitted:
        return
    if history.n_steps == 0 or time != history.time or order != history.order:
        begin_step(history, views, time, order)
    if item < 0:
        return
    cdef float age = max(history.now - time, 0), weight = events.weights[i] if events.weights else 1, joint
    if history.places[item] == 0:
        row = history.rows + history.size * views.width
        memset(row, 0, views.width * sizeof(float))
        row[IS_OWN], row[STEPS_AGO], row[SINCE_LAST] = 1, history.n_steps, age
        history.items[history.size] = item
        history.size += 1
        history.places[item] = history.size
    row = history.rows + (history.places[item] - 1) * views.width
    cdef const float* by_kind = views.by_kind + (events.kinds[i] * VIEWS if events.kinds else 0)
    add_products(row, history.decay, by_kind, weight, VIEWS)
    if row[LAST_STEP] != history.n_steps:
        row[LAST_STEP], row[SINCE_FIRST], row[N_STEPS] = history.n_steps, age, row[N_STEPS] + 1
        if age > row[SINCE_LAST]:  # the time since the last, in the item's mean gaps
            row[OVERDUE] = min(row[SINCE_LAST] * (row[N_STEPS] - 1) / (age - row[SINCE_LAST]), 1000)
    if history.contexts and events.contexts:
        joint = weight
        for c in range(views.n_contexts):
            wanted = history.contexts[views.contexts[c]]
            if wanted >= 0:
                v = wanted == events.contexts[i * events.n_contexts + views.contexts[c]]
                row[MATCHES + c] += weight * v
                joint *= <float>0.25 + <float>0.75 * v
        row[ALL_MATCH] += joint


cdef inline void sort_latest_first(const Events* events, int32_t* rows, Py_ssize_t n) noexcept nogil:
    """Shell's sort: events mostly arrive in order."""
    cdef Py_ssize_t i, j, gap = 1
    cdef int32_t row
    while gap < n // 3:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, n):
            row, j = rows[i], i
            while j >= gap and is_later(events, row, events, rows[j - gap]):
                rows[j] = rows[j - gap]
                j -= gap
            rows[j] = row
        gap //= 3


cdef inline void visit_merged(
    History* history, const Views* views, const Events* log, int64_t first, int64_t stop, const Events* recent,
    const int32_t* rows, Py_ssize_t n_recent,
) noexcept nogil:
    """A sorted run of the log, and some recent events, latest first."""
    cdef Py_ssize_t taken = 0
    while stop > first or taken < n_recent:
        if taken < n_recent and (stop == first or not is_later(log, stop - 1, recent, rows[taken])):
            visit(history, views, recent, rows[taken])
            taken += 1
        else:
            stop -= 1
            visit(history, views, log, stop)
