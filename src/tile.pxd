# The one matrix-product kernel: a register tile, and the packing that feeds it from any strides.
from simd cimport TILE_VECTORS, clear, doubles, floats, lanes, prefetch, real, vector

cdef enum:
    TILE_ROWS = 6
    MAX_PANEL = 64  # the widest panel of any instruction set, in elements


cdef inline Py_ssize_t panel_width(const real* like) noexcept nogil:
    return TILE_VECTORS * lanes(like)


cdef inline bint is_run(const Py_ssize_t* offsets, Py_ssize_t n) noexcept nogil:
    """Whether n increasing offsets are adjacent."""
    return offsets[n - 1] - offsets[0] == n - 1


cdef inline void copy_vector(real* target, const real* source) noexcept nogil:
    if real is float:
        (<floats*>target)[0] = (<const floats*>source)[0]
    else:
        (<doubles*>target)[0] = (<const doubles*>source)[0]


cdef inline void move_lanes(
    real* panel, real* x, const Py_ssize_t* lane_offsets, Py_ssize_t n_lanes, const Py_ssize_t* depth_offsets,
    Py_ssize_t depth, bint packing,
) noexcept nogil:
    """Between panel[k, j] and x[depth_offsets[k] + lane_offsets[j]], in vectors where lanes are adjacent in x."""
    cdef Py_ssize_t j, k, first = 0, stop, size = lanes(x), width = panel_width(x)
    cdef real* place
    while first < n_lanes:
        stop = min(first + size, n_lanes)
        while not is_run(lane_offsets + first, stop - first):
            stop -= 1
        # The end of a run is moved as a whole vector, which overlaps the one before.
        if stop >= size and is_run(lane_offsets + stop - size, size):
            j, place = stop - size, x + lane_offsets[stop - size]
            for k in range(depth):
                if packing:
                    copy_vector(panel + k * width + j, place + depth_offsets[k])
                else:
                    copy_vector(place + depth_offsets[k], panel + k * width + j)
        else:
            for j in range(first, stop):
                place = x + lane_offsets[j]
                for k in range(depth):
                    if packing:
                        panel[k * width + j] = place[depth_offsets[k]]
                    else:
                        place[depth_offsets[k]] = panel[k * width + j]
        first = stop


cdef inline void pack_panel(
    real* panel, const real* x, const Py_ssize_t* lane_offsets, Py_ssize_t n_lanes,
    const Py_ssize_t* depth_offsets, Py_ssize_t depth, Py_ssize_t run,
) noexcept nogil:
    """panel[k, j] = x[depth_offsets[k] + lane_offsets[j]], for lanes that are adjacent in runs of `run`.

    Lanes past n_lanes are padding.
    """
    cdef Py_ssize_t j, k, size = lanes(x), width = panel_width(x), n = min(n_lanes, width)
    cdef Py_ssize_t offsets[MAX_PANEL]
    cdef const real* source
    if n >= size and is_run(lane_offsets, n):
        for k in range(depth):
            source = x + lane_offsets[0] + depth_offsets[k]
            for j in range(TILE_VECTORS):
                copy_vector(panel + k * width + min(j * size, n - size), source + min(j * size, n - size))
    elif run >= size or 2 * n <= width:
        move_lanes(panel, <real*>x, lane_offsets, n, depth_offsets, depth, True)
    else:
        for j in range(width):
            offsets[j] = lane_offsets[min(j, n_lanes - 1)]
        for k in range(depth):
            source = x + depth_offsets[k]
            prefetch(source + lane_offsets[min(width + k % width, n_lanes - 1)])  # the next panel, a line at a time
            for j in range(width):
                panel[k * width + j] = source[offsets[j]]


cdef inline void pack_rows(real* panels, const real* matrix, Py_ssize_t n_rows, Py_ssize_t depth) noexcept nogil:
    """Pack a contiguous matrix (n_rows, depth) so that its rows become lanes."""
    cdef Py_ssize_t row, k, width = panel_width(matrix)
    cdef real* lane
    for row in range(n_rows):
        lane = panels + row // width * width * depth + row % width
        for k in range(depth):
            lane[k * width] = matrix[row * depth + k]


cdef inline void _tile(
    real* out, Py_ssize_t out_stride, const real** rows, Py_ssize_t step, const vector* panel, Py_ssize_t depth,
    int n_rows, int n_vectors,
) noexcept nogil:
    cdef vector sums[TILE_ROWS * 4]
    cdef Py_ssize_t k
    cdef int i, j
    for i in range(n_rows):
        clear(sums + i * 4, n_vectors)
    for k in range(depth):
        for i in range(n_rows):
            for j in range(n_vectors):
                if real is float or vector is doubles:
                    sums[i * 4 + j] += panel[k * TILE_VECTORS + j] * rows[i][k * step]
    for i in range(n_rows):
        for j in range(n_vectors):
            (<vector*>(out + i * out_stride))[j] = sums[i * 4 + j]


cdef inline void _tile_of_width(
    real* out, Py_ssize_t out_stride, const real** rows, Py_ssize_t step, const vector* panel, Py_ssize_t depth,
    Py_ssize_t n_rows, int n_vectors,
) noexcept nogil:
    # Constant sizes let the compiler unroll the tile into registers.
    if n_rows >= 6:
        _tile(out, out_stride, rows, step, panel, depth, 6, n_vectors)
    elif n_rows == 5:
        _tile(out, out_stride, rows, step, panel, depth, 5, n_vectors)
    elif n_rows == 4:
        _tile(out, out_stride, rows, step, panel, depth, 4, n_vectors)
    elif n_rows == 3:
        _tile(out, out_stride, rows, step, panel, depth, 3, n_vectors)
    elif n_rows == 2:
        _tile(out, out_stride, rows, step, panel, depth, 2, n_vectors)
    else:
        _tile(out, out_stride, rows, step, panel, depth, 1, n_vectors)


cdef inline void _tile_of_type(
    real* out, Py_ssize_t out_stride, const real** rows, Py_ssize_t step, const vector* panel, Py_ssize_t depth,
    Py_ssize_t n_rows, Py_ssize_t n_lanes,
) noexcept nogil:
    if TILE_VECTORS > 3 and n_lanes > 3 * lanes(out):
        _tile_of_width(out, out_stride, rows, step, panel, depth, n_rows, 4)
    elif TILE_VECTORS > 2 and n_lanes > 2 * lanes(out):
        _tile_of_width(out, out_stride, rows, step, panel, depth, n_rows, 3)
    elif n_lanes > lanes(out):
        _tile_of_width(out, out_stride, rows, step, panel, depth, n_rows, 2)
    else:
        _tile_of_width(out, out_stride, rows, step, panel, depth, n_rows, 1)


cdef inline void tile(
    real* out, Py_ssize_t out_stride, const real** rows, Py_ssize_t step, const real* panel, Py_ssize_t depth,
    Py_ssize_t n_rows, Py_ssize_t n_lanes,
) noexcept nogil:
    """out[i, j] = sum over k of rows[i][k * step] * panel[k, j], for up to TILE_ROWS rows.

    Each row of `out` needs room for a whole panel, whatever n_lanes is.
    """
    if real is float:
        _tile_of_type[float, floats](out, out_stride, rows, step, <floats*>panel, depth, n_rows, n_lanes)
    else:
        _tile_of_type[double, doubles](out, out_stride, rows, step, <doubles*>panel, depth, n_rows, n_lanes)
