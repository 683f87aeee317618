"""Mode products and Gram matrices of a tensor seen as (before, dim, after).

A column is one pair (before, after). Columns are packed straight from the tensor, so no unfolding is made.
"""
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.string cimport memcpy

from scratch cimport Scratch, reserve, share
from simd cimport ceil_div, dot, lanes, part_start, prefetch, real
from team cimport join_team, team
from tile cimport MAX_PANEL, TILE_ROWS, is_run, move_lanes, pack_panel, pack_rows, panel_width, tile

join_team()

cdef enum:
    CACHE_BYTES = 196608  # packed panels that stay in L2 beside the streamed operand
    MAX_COLUMNS = 512
    SMALL_MATRIX = 4096
    GRAM_DEPTH = 256
    FEW_ROWS = 12  # up to here, a Gram matrix would leave most of a tile empty

cdef double ROUND_WORK = 2e9  # multiply-adds for each thread between looks at Ctrl-C


cdef struct Layout:
    Py_ssize_t before, dim, after


cdef inline void column_offsets(Py_ssize_t* offsets, Layout layout, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j = 0, i, run, slab = first // layout.after, within = first % layout.after
    if layout.after == 1:
        for j in range(n):
            offsets[j] = (first + j) * layout.dim
        return
    while j < n:
        run = min(n - j, layout.after - within)
        for i in range(run):
            offsets[j + i] = slab * layout.dim * layout.after + within + i
        j += run
        slab += 1
        within = 0


cdef bytearray row_offsets(Scratch* offsets, Layout layout):
    cdef Py_ssize_t k
    owner = reserve(offsets, 1, layout.dim * sizeof(Py_ssize_t))
    for k in range(layout.dim):
        (<Py_ssize_t*>offsets.start)[k] = k * layout.after
    return owner


cdef void multiply_columns(
    real* out, const real* x, const real* matrix, Layout source, Layout target, const Py_ssize_t* depth_offsets,
    Py_ssize_t first, Py_ssize_t n_columns, real* packed,
) noexcept nogil:
    cdef Py_ssize_t offsets[MAX_COLUMNS]
    cdef Py_ssize_t row_steps[TILE_ROWS]
    cdef real spill[TILE_ROWS * MAX_PANEL]
    cdef const real* rows[TILE_ROWS]
    cdef Py_ssize_t width = panel_width(x), depth = source.dim, row = 0, column, panel, n_rows, n_lanes, i, j
    cdef real* corner
    cdef real* cell
    cdef bint direct

    column_offsets(offsets, source, first, n_columns)
    for panel in range(ceil_div(n_columns, width)):
        column = panel * width
        pack_panel(packed + column * depth, x, offsets + column, n_columns - column, depth_offsets, depth, source.after)
    if target.dim != source.dim:
        column_offsets(offsets, target, first, n_columns)
    for i in range(TILE_ROWS):
        row_steps[i] = i * target.after

    while row < target.dim:
        n_rows = min(<Py_ssize_t>TILE_ROWS, target.dim - row)
        for i in range(TILE_ROWS):
            rows[i] = matrix + (row + min(i, n_rows - 1)) * depth
        corner = out + row * target.after
        for panel in range(ceil_div(n_columns, width)):
            column = panel * width
            n_lanes = min(width, n_columns - column)
            direct = n_lanes == width and is_run(offsets + column, width)
            tile(
                corner + offsets[column] if direct else spill, target.after if direct else width,
                rows, 1, packed + column * depth, depth, n_rows, n_lanes,
            )
            if direct:
                continue
            if target.after >= lanes(x):
                move_lanes(spill, corner, offsets + column, n_lanes, row_steps, n_rows, False)
                continue
            for j in range(n_lanes):
                cell = corner + offsets[column + j]
                for i in range(TILE_ROWS):
                    if i < n_rows:
                        cell[i * target.after] = spill[i * width + j]
        row += n_rows


cdef void multiply_fibres(
    real* out, const real* x, const real* panels, Py_ssize_t depth, Py_ssize_t dim, Py_ssize_t n_fibres, real* block,
) noexcept nogil:
    """Contiguous fibres are a tile's rows as they lie, so here it is the matrix that comes packed."""
    cdef const real* rows[TILE_ROWS]
    cdef Py_ssize_t width = panel_width(x), n_panels = ceil_div(dim, width), first = 0, n_rows, i, column
    while first < n_fibres:
        n_rows = min(<Py_ssize_t>TILE_ROWS, n_fibres - first)
        for i in range(TILE_ROWS):
            rows[i] = x + (first + min(i, n_rows - 1)) * depth
        # Last panel first: its padding runs into the next row, which is written later.
        for i in range(n_panels):
            column = (n_panels - 1 - i) * width
            tile(block + first * dim + column, dim, rows, 1, panels + column * depth, depth, n_rows, dim - column)
        first += n_rows
    memcpy(out, block, n_fibres * dim * sizeof(real))


cdef last_mode_product(const real[:, :, ::1] x, const real[:, ::1] matrix, real[:, :, ::1] out, int n_threads):
    cdef Py_ssize_t n_fibres = x.shape[0], depth = x.shape[1], dim = matrix.shape[0], index, first
    cdef Py_ssize_t block = TILE_ROWS * max(128 // dim, 1)
    cdef Scratch panels, blocks
    _owners = (
        reserve(&panels, 1, (dim + MAX_PANEL) * depth * sizeof(real)),
        reserve(&blocks, n_threads, (block * dim + MAX_PANEL) * sizeof(real)),
    )
    pack_rows(<real*>panels.start, &matrix[0, 0], dim, depth)
    for index in prange(ceil_div(n_fibres, block), nogil=True, schedule="guided", num_threads=team(n_threads)):
        first = index * block
        multiply_fibres(
            &out[first, 0, 0], &x[first, 0, 0], <real*>panels.start, depth, dim, min(block, n_fibres - first),
            <real*>share(&blocks, threadid()),
        )


def mode_product(const real[:, :, ::1] x, const real[:, ::1] matrix, real[:, :, ::1] out, int n_threads):
    """out[a, :, b] = matrix @ x[a, :, b]. With a square matrix, out may be x."""
    cdef Layout source = Layout(x.shape[0], x.shape[1], x.shape[2])
    cdef Layout target = Layout(x.shape[0], matrix.shape[0], x.shape[2])
    cdef Py_ssize_t width = panel_width(&x[0, 0, 0]), n_columns = source.before * source.after
    if source.after == 1 and lanes(&x[0, 0, 0]) <= 4 * target.dim and target.dim * source.dim <= SMALL_MATRIX:
        return last_mode_product(x, matrix, out, n_threads)
    cdef Py_ssize_t panels = max(CACHE_BYTES // (source.dim * width * <Py_ssize_t>sizeof(real)), 4)
    panels = min(panels, max(512 // source.dim, 6), MAX_COLUMNS // width, ceil_div(n_columns, width * n_threads))
    cdef Py_ssize_t block = panels * width, n_blocks = ceil_div(n_columns, block), index, start, stop
    cdef Py_ssize_t per_round = n_threads * (1 + <Py_ssize_t>(ROUND_WORK / block / (source.dim + 8) / (target.dim + 8)))
    cdef Scratch packed, depth_offsets
    _owners = reserve(&packed, n_threads, block * source.dim * sizeof(real)), row_offsets(&depth_offsets, source)

    for start in range(0, n_blocks, per_round):
        stop = min(start + per_round, n_blocks)
        for index in prange(start, stop, nogil=True, schedule="guided", num_threads=team(n_threads)):
            multiply_columns(
                &out[0, 0, 0], &x[0, 0, 0], &matrix[0, 0], source, target, <Py_ssize_t*>depth_offsets.start,
                index * block, min(block, n_columns - index * block), <real*>share(&packed, threadid()),
            )
        PyErr_CheckSignals()


cdef void add_gram_block(
    double* sums, const real* packed, Py_ssize_t dim, Py_ssize_t depth, Py_ssize_t band, Py_ssize_t n_bands,
) noexcept nogil:
    """Add the lower triangle of packed @ packed.T, for every n_bands-th tile of rows."""
    cdef real spill[TILE_ROWS * MAX_PANEL]
    cdef const real* rows[TILE_ROWS]
    cdef Py_ssize_t width = panel_width(packed), left = 0, right, column, row, n_rows, n_lanes, i, j, row_tile
    cdef Py_ssize_t resident = max(CACHE_BYTES // (depth * width * <Py_ssize_t>sizeof(real)), 1) * width
    cdef double* target
    while left < dim:
        right = min(left + resident, dim)
        for row_tile in range(left // TILE_ROWS, ceil_div(dim, TILE_ROWS)):
            if n_bands > 1 and row_tile % n_bands != band:
                continue
            row = row_tile * TILE_ROWS
            n_rows = min(<Py_ssize_t>TILE_ROWS, dim - row)
            for i in range(TILE_ROWS):
                j = row + min(i, n_rows - 1)
                rows[i] = packed + j // width * width * depth + j % width
            column = left
            while column < min(right, row + n_rows):
                n_lanes = min(width, row + n_rows - column)
                target = sums + row * dim + column
                for i in range(n_rows):
                    prefetch(target + i * dim + n_lanes - 1)
                tile(spill, width, rows, width, packed + column * depth, depth, n_rows, n_lanes)
                for i in range(n_rows):
                    for j in range(n_lanes):
                        target[i * dim + j] += spill[i * width + j]
                column += width
        left = right


cdef void add_row_dots(
    double* sums, const real* x, Layout layout, const Py_ssize_t* offsets, Py_ssize_t depth, real* packed,
) noexcept nogil:
    cdef Py_ssize_t i, j, stride = layout.after
    if is_run(offsets, depth):
        x += offsets[0]
    else:
        for i in range(layout.dim):
            for j in range(depth):
                packed[i * depth + j] = x[i * stride + offsets[j]]
        x, stride = packed, depth
    for i in range(layout.dim):
        for j in range(i + 1):
            sums[i * layout.dim + j] += dot(x + i * stride, x + j * stride, depth)


cdef void add_gram_columns(
    double* sums, const real* x, Layout layout, const Py_ssize_t* lane_offsets, Py_ssize_t first, Py_ssize_t stop,
    Py_ssize_t band, Py_ssize_t n_bands, real* packed,
) noexcept nogil:
    cdef Py_ssize_t offsets[GRAM_DEPTH]
    cdef Py_ssize_t width = panel_width(x), depth, row, panel
    cdef double own[FEW_ROWS * FEW_ROWS]  # sums this small would share a cache line with another thread's
    cdef bint few = layout.dim <= FEW_ROWS and n_bands == 1
    for row in range(few * layout.dim * layout.dim):
        own[row] = 0
    while first < stop:
        depth = min(<Py_ssize_t>GRAM_DEPTH, stop - first)
        column_offsets(offsets, layout, first, depth)
        first += depth
        if few:
            add_row_dots(own, x, layout, offsets, depth, packed)
            continue
        for panel in range(ceil_div(layout.dim, width)):
            row = panel * width
            pack_panel(packed + row * depth, x, lane_offsets + row, layout.dim - row, offsets, depth, 1)
        add_gram_block(sums, packed, layout.dim, depth, band, n_bands)
    for row in range(few * layout.dim * layout.dim):
        sums[row] += own[row]


def gram(const real[:, :, ::1] x, double[:, :, ::1] sums, int n_threads):
    """Leave the Gram matrix of the middle axis in sums[0]. `sums` is zeros of shape (n_parts, dim, dim).

    Each part sums a range of columns; the threads that share a part own bands of its rows.
    """
    cdef Layout layout = Layout(x.shape[0], x.shape[1], x.shape[2])
    cdef Py_ssize_t dim = layout.dim, n_parts = sums.shape[0], n_bands = max(n_threads // n_parts, 1)
    cdef Py_ssize_t width = panel_width(&x[0, 0, 0]), n_columns = layout.before * layout.after
    cdef Py_ssize_t per_round = n_parts * GRAM_DEPTH * (1 + <Py_ssize_t>(ROUND_WORK / GRAM_DEPTH / (dim + 8) / dim))
    cdef Py_ssize_t start, n, task, part, i, j, row_block, column_block
    cdef double value
    cdef Scratch packed, lane_offsets
    _owners = (
        reserve(&packed, n_parts * n_bands, (dim + width) * min(n_columns, GRAM_DEPTH) * sizeof(real)),
        row_offsets(&lane_offsets, layout),
    )

    for start in range(0, n_columns, per_round):
        n = min(per_round, n_columns - start)
        for task in prange(n_parts * n_bands, nogil=True, schedule="static", num_threads=team(n_threads)):
            part = task // n_bands
            add_gram_columns(
                &sums[part, 0, 0], &x[0, 0, 0], layout, <Py_ssize_t*>lane_offsets.start,
                start + part_start(n, part, n_parts), start + part_start(n, part + 1, n_parts),
                task % n_bands, n_bands, <real*>share(&packed, task),
            )
        PyErr_CheckSignals()

    # Sum the parts and mirror the triangle, in squares that stay in cache.
    for row_block in prange(
        ceil_div(dim, 8), nogil=True, schedule="dynamic", num_threads=team(n_threads if dim > 99 else 1),
    ):
        for column_block in range(row_block + 1):
            for i in range(row_block * 8, min(row_block * 8 + 8, dim)):
                for j in range(column_block * 8, min(column_block * 8 + 8, i + 1)):
                    value = 0
                    for part in range(n_parts):
                        value = value + sums[part, i, j]
                    sums[0, i, j] = value
                    sums[0, j, i] = value
