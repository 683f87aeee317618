# One thread's part in a counting sort of events by plane, and in bringing their scores back into order.
from libc.stdint cimport int32_t

from plan cimport BATCH, Plan, locate
from simd cimport prefetch, real
from walk cimport MAX_MODES, Mode


cdef struct Sorted:
    Mode modes[MAX_MODES]  # the walked modes, as laid out in a plane and in `codes`
    int32_t* codes
    double* numbers  # each visit's weight or score
    int32_t* slots  # where each event's first visit went, then each one's second, and so on
    Py_ssize_t* ends  # of each plane's events
    Py_ssize_t n_planes


cdef inline void count_planes(const Plan* plan, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t* counts) noexcept nogil:
    cdef Py_ssize_t planes[BATCH]
    cdef Py_ssize_t n, event, visit
    while first < stop:
        n = min(<Py_ssize_t>BATCH, stop - first)
        for visit in range(plan.n_visits):
            locate(planes, plan, first, n, visit, True)
            for event in range(n):
                counts[planes[event]] += 1
        first += n


cdef inline void place_batch(
    const Plan* plan, Sorted* order, const double* weights, Py_ssize_t first, Py_ssize_t n, Py_ssize_t visit,
    Py_ssize_t* cursors,
) noexcept nogil:
    cdef Py_ssize_t slots[BATCH]
    cdef Py_ssize_t event, i, slot, step = plan.code_stride, width = plan.n_walked
    cdef const int32_t* codes = plan.codes + first * step
    cdef const int32_t* outer = codes + plan.walked[0].column
    cdef const int32_t* inner = codes + plan.walked[width - 1].column
    cdef int32_t* target = order.codes
    locate(slots, plan, first, n, visit, True)
    for event in range(n):
        slot = cursors[slots[event]]
        cursors[slots[event]], slots[event] = slot + 1, slot
        prefetch(target + slot * width + 32)
        target[slot * width], target[slot * width + width - 1] = outer[event * step], inner[event * step]
    for i in range(1, width - 1):
        for event in range(n):
            target[slots[event] * width + i] = codes[event * step + plan.walked[i].column]
    if weights != NULL:
        for event in range(n):
            order.numbers[slots[event]] = weights[first + event]
    if order.slots != NULL:
        target = order.slots + visit * plan.n_events + first
        for event in range(n):
            target[event] = <int32_t>slots[event]


cdef inline void place_events(
    const Plan* plan, Sorted* order, const double* weights, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t* cursors,
) noexcept nogil:
    cdef Py_ssize_t visit
    while first < stop:
        for visit in range(plan.n_visits):
            place_batch(plan, order, weights, first, min(<Py_ssize_t>BATCH, stop - first), visit, cursors)
        first += BATCH


cdef inline void gather_scores(real* out, const Plan* plan, const Sorted* order, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t event, visit
    cdef double score
    for event in range(first, min(first + BATCH, plan.n_events)):
        prefetch(order.numbers + order.slots[event] + 16)  # there are more planes than the processor follows streams
        score = order.numbers[order.slots[event]]
        for visit in range(1, plan.n_visits):
            score += order.numbers[order.slots[visit * plan.n_events + event]]
        out[event] = <real>score
