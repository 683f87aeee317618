# An item's counts, each of which decays at a rate of its own. They are kept as of the item's last event.
from libc.stdint cimport int32_t

from approximate cimport decays_after

cdef enum:
    COUNTERS = 8
    FIRST_SEEN = 8
    LAST_SEEN = 9
    COUNTER_WIDTH = 10


cdef inline void count_event(
    double* row, double time, float weight, const float* rates, const float* by_counter,
) noexcept nogil:
    """A row with no first count has had no events."""
    cdef Py_ssize_t c
    if row[0] == 0:
        row[FIRST_SEEN] = row[LAST_SEEN] = time
    cdef float forward = max(time - row[LAST_SEEN], 0), back = max(row[LAST_SEEN] - time, 0)
    cdef float decays[COUNTERS]
    if forward or back:
        decays_after(decays, rates, forward + back, COUNTERS)
        for c in range(COUNTERS):
            row[c] = row[c] * (decays[c] if forward else 1) + weight * by_counter[c] * (decays[c] if back else 1)
    else:
        for c in range(COUNTERS):
            row[c] += weight * by_counter[c]
    row[FIRST_SEEN], row[LAST_SEEN] = min(row[FIRST_SEEN], time), max(row[LAST_SEEN], time)


cdef inline void read_counters(const double* row, double now, const float* rates, float* out) noexcept nogil:
    """The counts as of now, and the times since the first and the last event."""
    cdef Py_ssize_t c
    cdef float age = max(now - row[LAST_SEEN], 0) if row[0] else 0
    cdef float kept[COUNTERS]
    for c in range(COUNTERS):
        out[c] = <float>row[c]
    if age:
        decays_after(kept, rates, age, COUNTERS)
        for c in range(COUNTERS):
            out[c] *= kept[c]
    out[FIRST_SEEN], out[LAST_SEEN] = max(now - row[FIRST_SEEN], 0) if row[0] else 0, age


cdef inline int32_t visible(const int32_t* previous, int32_t event, Py_ssize_t n_visible) noexcept nogil:
    """The latest of a chain of recent events that a reader may see, or -1. A writer may be adding others."""
    while event >= n_visible:
        event = previous[event]
    return event
