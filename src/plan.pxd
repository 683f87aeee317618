# Where events meet a tensor: the modes whose positions pick a plane, and the modes that are walked within it.
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from simd cimport prefetch
from walk cimport MAX_MODES, Mode

cdef enum:
    BATCH = 512


cdef struct Plan:
    Mode placing[MAX_MODES]  # modes that pick a plane; their rows are plain, and on the direct route of length one
    Mode walked[MAX_MODES]  # the others, padded in front to at least two
    Py_ssize_t n_placing, n_walked
    Py_ssize_t size, plane_size
    Py_ssize_t n_visits  # the planes that each event has cells in
    int32_t origin  # the one position of a mode that is only padding
    double scale
    const int32_t* codes
    Py_ssize_t code_stride, n_events


cdef struct Placer:
    const int32_t* codes
    const int32_t* positions  # NULL in an exact mode
    Py_ssize_t step, stride


cdef inline int read_plan(Plan* plan, list indexes, list walk_order, const int32_t[:, :] codes) except -1:
    """Describe checked `Rows` for the walk. The plan borrows their buffers."""
    cdef Mode modes[MAX_MODES]
    cdef const int32_t[::1] positions
    cdef const int64_t[::1] starts
    cdef const double[::1] values
    cdef Mode* mode
    cdef Py_ssize_t i
    plan.size, plan.plane_size, plan.scale, plan.n_placing, plan.n_walked = 1, 1, 1, 0, 0
    plan.n_visits, plan.origin = 1, 0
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
        if i not in walk_order:
            plan.placing[plan.n_placing] = mode[0]
            plan.n_placing += 1
            plan.n_visits *= mode.width
    while plan.n_walked + len(walk_order) < 2:
        plan.walked[plan.n_walked] = Mode(&plan.origin, NULL, NULL, 1, 0, 1, 0, 0)
        plan.n_walked += 1
    for i in walk_order:
        plan.walked[plan.n_walked] = modes[i]
        plan.plane_size *= modes[i].dim
        plan.n_walked += 1
    return 0


cdef inline Py_ssize_t offset_of(Placer placer, Py_ssize_t at, bint exact) noexcept nogil:
    return (placer.codes[at] if exact else placer.positions[placer.codes[at] * placer.step]) * placer.stride


cdef inline void add_offsets(
    Py_ssize_t* out, Placer a, Placer b, Py_ssize_t n, Py_ssize_t step, bint exact_a, bint exact_b,
) noexcept nogil:
    cdef Py_ssize_t event
    for event in range(n):
        prefetch(a.codes + (event + BATCH) * step)
        out[event] += offset_of(a, event * step, exact_a) + offset_of(b, event * step, exact_b)


cdef inline void locate(
    Py_ssize_t* out, const Plan* plan, Py_ssize_t first, Py_ssize_t n, Py_ssize_t visit, bint as_plane,
) noexcept nogil:
    """For one of each event's visits, the offset of its plane in the tensor, or that plane's number."""
    cdef Placer placers[MAX_MODES + 1]
    cdef Placer a, b
    cdef Py_ssize_t i, n_planes = 1, step = plan.code_stride
    cdef const Mode* mode
    for i in range(plan.n_placing):
        mode = <Mode*>plan.placing + i
        placers[i] = Placer(
            plan.codes + first * step + mode.column, mode.positions, mode.step, n_planes if as_plane else mode.stride,
        )
        n_planes *= mode.dim
        if mode.positions != NULL:
            placers[i].positions += visit % mode.width
            visit //= mode.width
    placers[plan.n_placing] = Placer(plan.codes + first * step, NULL, 0, 0)
    memset(out, 0, n * sizeof(Py_ssize_t))
    # Two modes in a pass, which halves the loads and stores of `out`.
    for i in range(0, plan.n_placing, 2):
        a, b = placers[i], placers[i + 1]
        if a.positions == NULL:
            a, b = b, a
        if a.positions == NULL:
            add_offsets(out, b, a, n, step, True, True)
        elif b.positions == NULL:
            add_offsets(out, a, b, n, step, False, True)
        else:
            add_offsets(out, a, b, n, step, False, False)
