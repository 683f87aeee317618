"""Random-index accumulation and the batch query, by two routes.

The direct route walks the tensor itself. The plane route first sorts events by their positions in some modes, then
walks a contiguous copy of one plane (all the other modes) at a time, which stays in cache. An event with several
positions in the sorted modes visits several planes.
"""
from cython.parallel cimport prange
from libc.stdint cimport int32_t

from contraction cimport contract_events, contraction_cells
from plan cimport BATCH, Plan, locate, read_plan
from scratch cimport Scratch, reserve, share
from simd cimport ceil_div, part_start, prefetch, real
from sorting cimport Sorted, count_planes, gather_scores, place_events
from team cimport join_team, team
from tile cimport panel_width
from walk cimport HOT_BITS, HotCell, Mode, Walk, cell, walk_events

join_team()


cdef void add_walk(cell* x, const Walk* walk) noexcept nogil:
    walk_events(x, walk, True)


cdef void read_walk(const real* x, const Walk* walk) noexcept nogil:
    if real is float:
        walk_events[float](<float*>x, walk, False)
    else:
        walk_events[double](<double*>x, walk, False)


cdef inline Walk direct_walk(const Plan* plan, Py_ssize_t first, Py_ssize_t* bases) noexcept nogil:
    cdef Py_ssize_t n = min(<Py_ssize_t>BATCH, plan.n_events - first)
    locate(bases, plan, first, n, 0, False)
    return Walk(
        <Mode*>plan.walked, plan.n_walked, plan.scale, plan.codes + first * plan.code_stride, plan.code_stride, n,
        bases, NULL, NULL, 0, plan.size, NULL,
    )


cdef void add_owned(
    real* x, const Plan* plan, const double* weights, Py_ssize_t part, Py_ssize_t n_parts, bint apart, HotCell* hot,
) noexcept nogil:
    """Add one part of the events to all of x if `apart`, and otherwise all the events to one part of x."""
    cdef Py_ssize_t n_batches = ceil_div(plan.n_events, BATCH), first = 0, start = 0, stop = plan.size
    cdef Py_ssize_t bases[BATCH]
    cdef Py_ssize_t batch, i
    cdef Walk walk
    if apart:
        first, n_batches = part_start(n_batches, part, n_parts), part_start(n_batches, part + 1, n_parts)
    else:
        start, stop = part_start(plan.size, part, n_parts), part_start(plan.size, part + 1, n_parts)
    for batch in range(first, n_batches):
        walk = direct_walk(plan, batch * BATCH, bases)
        walk.weights = weights + batch * BATCH if weights != NULL else NULL
        walk.own_start, walk.own_size, walk.hot = start, stop - start, hot
        add_walk(x, &walk)
    if hot != NULL:
        for i in range(1 << HOT_BITS):
            if hot[i].pending != 0:
                x[hot[i].offset] += <real>hot[i].pending


def add_direct(
    real[:, ::1] x, list indexes, list walk_order, const int32_t[:, :] codes, const double[::1] weights,
    int n_threads,
):
    """Add events to flat tensors: to one, of which each thread owns a slab, or to one for each thread."""
    cdef bint apart = x.shape[0] > 1
    cdef Plan plan
    cdef Scratch hot
    cdef Py_ssize_t part
    cdef bint guarded = real is float and codes.shape[0] > 1024
    cdef const double* weight = NULL if weights is None else <double*>&weights[0]
    read_plan(&plan, indexes, walk_order, codes)
    _owner = reserve(&hot, n_threads, guarded * (sizeof(HotCell) << HOT_BITS))
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=team(n_threads)):
        add_owned(
            &x[part * apart, 0], &plan, weight, part, n_threads, apart,
            <HotCell*>share(&hot, part) if guarded else NULL,
        )


cdef void read_batch(const real* x, const Plan* plan, Py_ssize_t first, real* out) noexcept nogil:
    cdef Py_ssize_t bases[BATCH]
    cdef double scores[BATCH]
    cdef Py_ssize_t event
    cdef Walk walk = direct_walk(plan, first, bases)
    walk.scores = scores
    read_walk(x, &walk)
    for event in range(walk.n_events):
        out[first + event] = <real>scores[event]


def read_direct(
    const real[::1] x, list indexes, list walk_order, const int32_t[:, :] codes, real[::1] out, int n_threads,
):
    """Write each event's score in the flat tensor x to out."""
    cdef Plan plan
    cdef Py_ssize_t batch
    read_plan(&plan, indexes, walk_order, codes)
    for batch in prange(ceil_div(plan.n_events, BATCH), nogil=True, schedule="guided", num_threads=team(n_threads)):
        read_batch(&x[0], &plan, batch * BATCH, &out[0])


cdef bytearray sort_events(const Plan* plan, Sorted* order, const double* weights, int n_threads):
    """A stable counting sort by plane. The result owns `order.ends`."""
    cdef Py_ssize_t part, plane, i, count, placed = 0, stride = 1, n = plan.n_events
    cdef Scratch cursors
    for i in range(plan.n_walked - 1, -1, -1):
        order.modes[i] = plan.walked[i]
        order.modes[i].stride, order.modes[i].column = stride, i
        stride *= plan.walked[i].dim
    order.n_planes = plan.size // plan.plane_size
    owner = reserve(&cursors, n_threads, order.n_planes * sizeof(Py_ssize_t))
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=team(n_threads)):
        count_planes(
            plan, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
            <Py_ssize_t*>share(&cursors, part),
        )
    for plane in range(order.n_planes):
        for part in range(n_threads):
            count = (<Py_ssize_t*>share(&cursors, part))[plane]
            (<Py_ssize_t*>share(&cursors, part))[plane] = placed
            placed += count
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=team(n_threads)):
        place_events(
            plan, order, weights, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
            <Py_ssize_t*>share(&cursors, part),
        )
    order.ends = <Py_ssize_t*>share(&cursors, n_threads - 1)
    return owner


cdef void exchange_plane(real* x, cell* plane, const Plan* plan, Py_ssize_t number, bint flushing) noexcept nogil:
    """Add a plane to its place in x and clear it, or copy it from there."""
    cdef Py_ssize_t i, j, fibre, rest, last = plan.n_walked - 1
    cdef Py_ssize_t dim = plan.walked[last].dim, stride = plan.walked[last].stride
    cdef real* place
    for i in range(plan.n_placing):
        x += number % plan.placing[i].dim * plan.placing[i].stride
        number //= plan.placing[i].dim
    for fibre in range(plan.plane_size // dim):
        place, rest = x, fibre
        for i in range(last - 1, 0, -1):
            place += rest % plan.walked[i].dim * plan.walked[i].stride
            rest //= plan.walked[i].dim
        place += rest * plan.walked[0].stride
        if flushing:
            for j in range(dim):
                prefetch(place + (j + 32) * stride)
                place[j * stride] += <real>(plan.scale * plane[j])
                plane[j] = 0
        else:
            for j in range(dim):
                prefetch(place + (j + 32) * stride)
                plane[j] = <cell>place[j * stride]
        plane += dim


cdef inline Walk plane_walk(const Plan* plan, const Sorted* order, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    return Walk(
        <Mode*>order.modes, plan.n_walked, 1, order.codes + first * plan.n_walked, plan.n_walked, stop - first,
        NULL, NULL, NULL, 0, plan.plane_size, NULL,
    )


cdef Py_ssize_t add_sorted(
    real* x, cell* plane, const Plan* plan, const Sorted* order, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Add a range of sorted events, last plane first.

    The first plane may be the previous thread's too, so it stays in `plane`; its number is returned, or -1.
    """
    cdef Py_ssize_t number, first
    cdef Walk walk
    for number in range(order.n_planes - 1, -1, -1):
        first = max(order.ends[number - 1] if number else 0, start)
        if first >= stop:
            continue
        walk = plane_walk(plan, order, first, stop)
        walk.weights = order.numbers + first if order.numbers != NULL else NULL
        add_walk(plane, &walk)
        if first == start:
            return number
        exchange_plane(x, plane, plan, number, True)
        stop = first
    return -1


def add_by_plane(
    real[::1] x, list indexes, list walk_order, const int32_t[:, :] codes, const double[::1] weights,
    cell[:, ::1] planes, int32_t[::1] sorted_codes, double[::1] numbers,
):
    """Add events to the flat tensor x. `planes` has a row of zeros for each thread, and is left so.

    Integer planes count events, so they serve only where there are neither weights nor values.
    """
    cdef Plan plan
    cdef Sorted order
    cdef Scratch held
    cdef int n_threads = planes.shape[0]
    cdef Py_ssize_t part, n
    cdef const double* weight = NULL if weights is None else <double*>&weights[0]
    order.codes, order.numbers, order.slots = &sorted_codes[0], NULL if weights is None else &numbers[0], NULL
    read_plan(&plan, indexes, walk_order, codes)
    n = plan.n_events * plan.n_visits
    _owners = sort_events(&plan, &order, weight, n_threads), reserve(&held, 1, n_threads * sizeof(Py_ssize_t))
    cdef Py_ssize_t* unflushed = <Py_ssize_t*>held.start
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=team(n_threads)):
        unflushed[part] = add_sorted(
            &x[0], &planes[part, 0], &plan, &order, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
        )
    with nogil:
        for part in range(n_threads):
            if unflushed[part] >= 0:
                exchange_plane(&x[0], &planes[part, 0], &plan, unflushed[part], True)


cdef void read_sorted(
    const real* x, real* plane, const Plan* plan, const Sorted* order, Py_ssize_t first, Py_ssize_t stop, real* work,
) noexcept nogil:
    cdef Py_ssize_t number, end
    cdef Walk walk
    for number in range(order.n_planes):
        end = min(order.ends[number], stop)
        if end <= first:
            continue
        if real is float:
            exchange_plane[float, float](<float*>x, plane, plan, number, False)
        else:
            exchange_plane[double, double](<double*>x, plane, plan, number, False)
        walk = plane_walk(plan, order, first, end)
        walk.scale, walk.scores = plan.scale, order.numbers + first
        if work != NULL:
            contract_events(plane, &walk, work)
        else:
            read_walk(plane, &walk)
        first = end


def read_by_plane(
    const real[::1] x, list indexes, list walk_order, const int32_t[:, :] codes, real[::1] out,
    real[:, ::1] planes, int32_t[::1] sorted_codes, double[::1] numbers, int32_t[::1] slots,
):
    """Write each event's score in the flat tensor x to out. `planes` has a row for each thread."""
    cdef Plan plan
    cdef Sorted order
    cdef int n_threads = planes.shape[0]
    cdef Py_ssize_t part, batch, n
    order.codes, order.numbers, order.slots = &sorted_codes[0], &numbers[0], &slots[0]
    read_plan(&plan, indexes, walk_order, codes)
    n = plan.n_events * plan.n_visits
    cdef Scratch work
    cdef Py_ssize_t n_cells = contraction_cells(plan.walked, plan.n_walked, panel_width(&x[0]))
    _owners = sort_events(&plan, &order, NULL, n_threads), reserve(&work, n_threads, n_cells * sizeof(real))
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=team(n_threads)):
        read_sorted(
            &x[0], &planes[part, 0], &plan, &order, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
            <real*>share(&work, part) if n_cells else <real*>NULL,
        )
    for batch in prange(ceil_div(plan.n_events, BATCH), nogil=True, schedule="static", num_threads=team(n_threads)):
        gather_scores(&out[0], &plan, &order, batch * BATCH)
