"""Random-index accumulation and the batch query, by two routes.

The direct route walks the tensor itself. The plane route first sorts events by their one-position modes, then
walks a contiguous copy of one plane (all the other modes) at a time, which stays in cache.
"""
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from scratch cimport Scratch, reserve, share
from simd cimport ceil_div, part_start, prefetch, real
from walk cimport HOT_BITS, MAX_MODES, HotCell, Mode, Walk, cell, walk_events

cdef enum:
    BATCH = 512

cdef int32_t ORIGIN = 0


cdef struct Plan:
    Mode singles[MAX_MODES]  # modes in which a label has one position
    Mode spreads[MAX_MODES]  # the others, padded in front to at least two
    Py_ssize_t n_singles, n_spreads
    Py_ssize_t size, plane_size
    double scale
    const int32_t* codes
    Py_ssize_t code_stride, n_events


cdef struct Sorted:
    Mode modes[MAX_MODES]  # the spread modes, as laid out in a plane and in `codes`
    int32_t* codes
    double* numbers  # each event's weight or score
    int32_t* slots  # where each event went
    Py_ssize_t* ends  # of each plane's events
    Py_ssize_t n_planes


cdef void add_walk(cell* x, const Walk* walk) noexcept nogil:
    walk_events(x, walk, True)


cdef void read_walk(const real* x, const Walk* walk) noexcept nogil:
    if real is float:
        walk_events[float](<float*>x, walk, False)
    else:
        walk_events[double](<double*>x, walk, False)


cdef int read_plan(Plan* plan, list indexes, list spread_order, const int32_t[:, :] codes) except -1:
    """Describe checked `Rows` for the walk. The plan borrows their buffers."""
    cdef Mode modes[MAX_MODES]
    cdef const int32_t[::1] positions
    cdef const int64_t[::1] starts
    cdef const double[::1] values
    cdef Mode* mode
    cdef Py_ssize_t i
    plan.size, plan.plane_size, plan.scale, plan.n_singles, plan.n_spreads = 1, 1, 1, 0, 0
    plan.codes, plan.code_stride, plan.n_events = &codes[0, 0], codes.strides[0] // 4, codes.shape[0]
    for i in range(len(indexes) - 1, -1, -1):
        rows, mode = indexes[i], modes + i
        mode[0] = Mode(NULL, NULL, NULL, rows.width, rows.step, rows.dim, plan.size, i * (codes.strides[1] // 4))
        if rows.positions is not None:
            positions = rows.positions
            mode.positions = &positions[0]
        if rows.starts is not None:
            starts = rows.starts
            mode.starts = &starts[0]
        if rows.values is not None:
            values = rows.values
            mode.values = &values[0]
        plan.size *= mode.dim
        plan.scale *= rows.scale
        if i not in spread_order:
            plan.singles[plan.n_singles] = mode[0]
            plan.n_singles += 1
    while plan.n_spreads + len(spread_order) < 2:
        plan.spreads[plan.n_spreads] = Mode(&ORIGIN, NULL, NULL, 1, 0, 1, 0, 0)
        plan.n_spreads += 1
    for i in spread_order:
        plan.spreads[plan.n_spreads] = modes[i]
        plan.plane_size *= modes[i].dim
        plan.n_spreads += 1
    return 0


cdef void locate(Py_ssize_t* out, const Plan* plan, Py_ssize_t first, Py_ssize_t n, bint as_plane) noexcept nogil:
    """Each event's offset in the tensor from its one-position modes, or the number of its plane."""
    cdef Py_ssize_t i, event, stride, n_planes = 1, step = plan.code_stride
    cdef const int32_t* codes
    cdef const int32_t* positions
    memset(out, 0, n * sizeof(Py_ssize_t))
    for i in range(plan.n_singles):
        codes, positions = plan.codes + first * step + plan.singles[i].column, plan.singles[i].positions
        stride = n_planes if as_plane else plan.singles[i].stride
        n_planes *= plan.singles[i].dim
        if positions == NULL:
            for event in range(n):
                prefetch(codes + (event + BATCH) * step)
                out[event] += codes[event * step] * stride
        else:
            for event in range(n):
                out[event] += positions[codes[event * step]] * stride


cdef inline Walk direct_walk(const Plan* plan, Py_ssize_t first, Py_ssize_t* bases) noexcept nogil:
    cdef Py_ssize_t n = min(<Py_ssize_t>BATCH, plan.n_events - first)
    locate(bases, plan, first, n, False)
    return Walk(
        <Mode*>plan.spreads, plan.n_spreads, plan.scale, plan.codes + first * plan.code_stride, plan.code_stride, n,
        bases, NULL, NULL, 0, plan.size, NULL,
    )


cdef void add_owned(
    real* x, const Plan* plan, const double* weights, Py_ssize_t start, Py_ssize_t stop, HotCell* hot,
) noexcept nogil:
    cdef Py_ssize_t bases[BATCH]
    cdef Py_ssize_t batch, i
    cdef Walk walk
    for batch in range(ceil_div(plan.n_events, BATCH)):
        walk = direct_walk(plan, batch * BATCH, bases)
        walk.weights = weights + batch * BATCH if weights != NULL else NULL
        walk.own_start, walk.own_size, walk.hot = start, stop - start, hot
        add_walk(x, &walk)
    if hot != NULL:
        for i in range(1 << HOT_BITS):
            if hot[i].pending != 0:
                x[hot[i].offset] += <real>hot[i].pending


def add_direct(
    real[::1] x, list indexes, list spread_order, const int32_t[:, :] codes, const double[::1] weights, int n_threads,
):
    """Add events to the flat tensor x. Every thread reads all the events and owns one slab."""
    cdef Plan plan
    cdef Scratch hot
    cdef Py_ssize_t part
    cdef bint guarded = real is float and codes.shape[0] > 1024
    cdef const double* weight = NULL if weights is None else <double*>&weights[0]
    read_plan(&plan, indexes, spread_order, codes)
    _owner = reserve(&hot, n_threads, guarded * (sizeof(HotCell) << HOT_BITS))
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        add_owned(
            &x[0], &plan, weight, part_start(plan.size, part, n_threads), part_start(plan.size, part + 1, n_threads),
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
    const real[::1] x, list indexes, list spread_order, const int32_t[:, :] codes, real[::1] out, int n_threads,
):
    """Write each event's score in the flat tensor x to out."""
    cdef Plan plan
    cdef Py_ssize_t batch
    read_plan(&plan, indexes, spread_order, codes)
    for batch in prange(ceil_div(plan.n_events, BATCH), nogil=True, schedule="guided", num_threads=n_threads):
        read_batch(&x[0], &plan, batch * BATCH, &out[0])


cdef void count_planes(const Plan* plan, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t* counts) noexcept nogil:
    cdef Py_ssize_t planes[BATCH]
    cdef Py_ssize_t n, event
    while first < stop:
        n = min(<Py_ssize_t>BATCH, stop - first)
        locate(planes, plan, first, n, True)
        for event in range(n):
            counts[planes[event]] += 1
        first += n


cdef void place_events(
    const Plan* plan, Sorted* order, const double* weights, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t* cursors,
) noexcept nogil:
    cdef Py_ssize_t slots[BATCH]
    cdef Py_ssize_t n, event, i, plane, step = plan.code_stride, width = plan.n_spreads
    cdef const int32_t* codes
    cdef int32_t* target
    while first < stop:
        n = min(<Py_ssize_t>BATCH, stop - first)
        locate(slots, plan, first, n, True)
        for event in range(n):
            plane = slots[event]
            slots[event] = cursors[plane]
            cursors[plane] += 1
        for i in range(width):
            codes, target = plan.codes + first * step + plan.spreads[i].column, order.codes + i
            for event in range(n):
                target[slots[event] * width] = codes[event * step]
        if weights != NULL:
            for event in range(n):
                order.numbers[slots[event]] = weights[first + event]
        if order.slots != NULL:
            for event in range(n):
                order.slots[first + event] = <int32_t>slots[event]
        first += n


cdef bytearray sort_events(const Plan* plan, Sorted* order, const double* weights, int n_threads):
    """A stable counting sort by plane. The result owns `order.ends`."""
    cdef Py_ssize_t part, plane, i, count, placed = 0, stride = 1, n = plan.n_events
    cdef Scratch cursors
    for i in range(plan.n_spreads - 1, -1, -1):
        order.modes[i] = plan.spreads[i]
        order.modes[i].stride, order.modes[i].column = stride, i
        stride *= plan.spreads[i].dim
    order.n_planes = plan.size // plan.plane_size
    owner = reserve(&cursors, n_threads, order.n_planes * sizeof(Py_ssize_t))
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        count_planes(
            plan, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
            <Py_ssize_t*>share(&cursors, part),
        )
    for plane in range(order.n_planes):
        for part in range(n_threads):
            count = (<Py_ssize_t*>share(&cursors, part))[plane]
            (<Py_ssize_t*>share(&cursors, part))[plane] = placed
            placed += count
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        place_events(
            plan, order, weights, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
            <Py_ssize_t*>share(&cursors, part),
        )
    order.ends = <Py_ssize_t*>share(&cursors, n_threads - 1)
    return owner


cdef void exchange_plane(real* x, cell* plane, const Plan* plan, Py_ssize_t number, bint flushing) noexcept nogil:
    """Add a plane to its place in x and clear it, or copy it from there."""
    cdef Py_ssize_t i, j, fibre, rest, last = plan.n_spreads - 1
    cdef Py_ssize_t dim = plan.spreads[last].dim, stride = plan.spreads[last].stride
    cdef real* place
    for i in range(plan.n_singles):
        x += number % plan.singles[i].dim * plan.singles[i].stride
        number //= plan.singles[i].dim
    for fibre in range(plan.plane_size // dim):
        place, rest = x, fibre
        for i in range(last - 1, 0, -1):
            place += rest % plan.spreads[i].dim * plan.spreads[i].stride
            rest //= plan.spreads[i].dim
        place += rest * plan.spreads[0].stride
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
        <Mode*>order.modes, plan.n_spreads, 1, order.codes + first * plan.n_spreads, plan.n_spreads, stop - first,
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
    real[::1] x, list indexes, list spread_order, const int32_t[:, :] codes, const double[::1] weights,
    cell[:, ::1] planes, int32_t[::1] sorted_codes, double[::1] numbers,
):
    """Add events to the flat tensor x. `planes` has a row of zeros for each thread, and is left so.

    Integer planes count events, so they serve only where there are neither weights nor values.
    """
    cdef Plan plan
    cdef Sorted order
    cdef Scratch held
    cdef int n_threads = planes.shape[0]
    cdef Py_ssize_t part, n = codes.shape[0]
    cdef const double* weight = NULL if weights is None else <double*>&weights[0]
    order.codes, order.numbers, order.slots = &sorted_codes[0], NULL if weights is None else &numbers[0], NULL
    read_plan(&plan, indexes, spread_order, codes)
    _owners = sort_events(&plan, &order, weight, n_threads), reserve(&held, 1, n_threads * sizeof(Py_ssize_t))
    cdef Py_ssize_t* unflushed = <Py_ssize_t*>held.start
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        unflushed[part] = add_sorted(
            &x[0], &planes[part, 0], &plan, &order, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
        )
    with nogil:
        for part in range(n_threads):
            if unflushed[part] >= 0:
                exchange_plane(&x[0], &planes[part, 0], &plan, unflushed[part], True)


cdef void read_sorted(
    const real* x, real* plane, const Plan* plan, const Sorted* order, Py_ssize_t first, Py_ssize_t stop,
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
        read_walk(plane, &walk)
        first = end


def read_by_plane(
    const real[::1] x, list indexes, list spread_order, const int32_t[:, :] codes, real[::1] out,
    real[:, ::1] planes, int32_t[::1] sorted_codes, double[::1] numbers, int32_t[::1] slots,
):
    """Write each event's score in the flat tensor x to out. `planes` has a row for each thread."""
    cdef Plan plan
    cdef Sorted order
    cdef int n_threads = planes.shape[0]
    cdef Py_ssize_t part, event, n = codes.shape[0]
    order.codes, order.numbers, order.slots = &sorted_codes[0], &numbers[0], &slots[0]
    read_plan(&plan, indexes, spread_order, codes)
    _owner = sort_events(&plan, &order, NULL, n_threads)
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        read_sorted(
            &x[0], &planes[part, 0], &plan, &order, part_start(n, part, n_threads), part_start(n, part + 1, n_threads),
        )
    for event in prange(n, nogil=True, schedule="static", num_threads=n_threads):
        out[event] = <real>numbers[slots[event]]
