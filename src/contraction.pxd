# The query of a plane whose modes all have dense rows, as a reduced model's do. Events are the lanes of a tile.
from simd cimport ceil_div, prefetch, real
from tile cimport MAX_PANEL, TILE_ROWS, panel_width, tile
from walk cimport Mode, Walk, is_dense


cdef inline Py_ssize_t contraction_cells(const Mode* modes, Py_ssize_t n_modes, Py_ssize_t width) noexcept nogil:
    """The working memory that `contract_events` needs, or 0 where a walk does better."""
    cdef Py_ssize_t i, n_fibres = 1, longest = 0
    for i in range(n_modes):
        if not is_dense(modes + i):
            return 0
        longest = max(longest, modes[i].dim)
        n_fibres *= modes[i].dim if i < n_modes - 1 else 1
    return (n_fibres + longest) * width if modes[n_modes - 1].dim >= 4 else 0


cdef inline void pack_rows_of(real* panel, const Walk* walk, const Mode* mode, Py_ssize_t first) noexcept nogil:
    """panel[k, j] is entry k of the row of event first + j. Lanes past the last event repeat it."""
    cdef Py_ssize_t j, k, width = panel_width(panel), last = walk.n_events - 1
    cdef const double* row
    for j in range(width):
        row = mode.values + walk.codes[min(first + j + width, last) * walk.code_stride + mode.column] * mode.dim
        for k in range(ceil_div(mode.dim, 8) + 1):
            prefetch(row + min(8 * k, mode.dim - 1))
        row = mode.values + walk.codes[min(first + j, last) * walk.code_stride + mode.column] * mode.dim
        for k in range(mode.dim):
            panel[k * width + j] = <real>row[k]


cdef inline void contract_mode(real* sums, const real* panel, Py_ssize_t n_fibres, Py_ssize_t dim) noexcept nogil:
    """In place, sums[i, j] = the sum over k of sums[i * dim + k, j] * panel[k, j]."""
    cdef real lanes[MAX_PANEL]
    cdef Py_ssize_t i, j, k, width = panel_width(panel)
    for i in range(n_fibres):
        for j in range(width):
            lanes[j] = 0
        for k in range(dim):
            for j in range(width):
                lanes[j] += sums[(i * dim + k) * width + j] * panel[k * width + j]
        for j in range(width):
            sums[i * width + j] = lanes[j]


cdef inline void contract_events(const real* plane, const Walk* walk, real* work) noexcept nogil:
    cdef const real* rows[TILE_ROWS]
    cdef const Mode* mode
    cdef Py_ssize_t width = panel_width(plane), depth = walk.modes[walk.n_modes - 1].dim
    cdef Py_ssize_t n_fibres = walk.own_size // depth, group, first, row, left, i
    cdef real* panel = work + n_fibres * width
    for group in range(ceil_div(walk.n_events, width)):
        first, row, left = group * width, 0, n_fibres
        pack_rows_of(panel, walk, walk.modes + walk.n_modes - 1, first)
        while row < n_fibres:
            for i in range(TILE_ROWS):
                rows[i] = plane + min(row + i, n_fibres - 1) * depth
            tile(work + row * width, width, rows, 1, panel, depth, n_fibres - row, width)
            row += TILE_ROWS
        for i in range(walk.n_modes - 2, -1, -1):
            mode = walk.modes + i
            left //= mode.dim
            pack_rows_of(panel, walk, mode, first)
            contract_mode(work, panel, left, mode.dim)
        for i in range(min(width, walk.n_events - first)):
            walk.scores[first + i] = walk.scale * work[i]
