"""Passes over a tensor that are bound by memory: sums over modes, and the two centring sweeps."""
from cython.parallel cimport prange, threadid
from libc.string cimport memcpy

from scratch cimport Scratch, reserve, share
from simd cimport ceil_div, part_start, real, total
from team cimport join_team, team

join_team()

cdef enum:
    STRIP = 1024  # columns whose running sums stay in L1
    TILE_BYTES = 131072  # a tile that stays in L2 while each of its modes is swept


cdef inline void add_rows(
    double* sums, const real* x, Py_ssize_t n_rows, Py_ssize_t stride, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t j, _
    for _ in range(n_rows // 4):
        for j in range(n):
            sums[j] += (x[j] + x[stride + j]) + (x[2 * stride + j] + x[3 * stride + j])
        x += 4 * stride
    if n_rows & 2:
        for j in range(n):
            sums[j] += x[j] + x[stride + j]
        x += 2 * stride
    if n_rows & 1:
        for j in range(n):
            sums[j] += x[j]


cdef inline void sum_strip(
    real* out, const real* x, Py_ssize_t n_rows, Py_ssize_t stride, Py_ssize_t n, double factor,
) noexcept nogil:
    cdef double sums[STRIP]
    cdef Py_ssize_t j
    for j in range(n):
        sums[j] = 0
    add_rows(sums, x, n_rows, stride, n)
    for j in range(n):
        out[j] = <real>(factor * sums[j])


def sum_middle(const real[:, :, ::1] x, real[:, ::1] out, int n_threads):
    """out = x.sum(axis=1)."""
    cdef Py_ssize_t dim = x.shape[1], after = x.shape[2], slab, task, first
    cdef Py_ssize_t n_strips = max(ceil_div(after, STRIP), min(ceil_div(n_threads, x.shape[0]), after // 64))
    if after == 1:
        for slab in prange(x.shape[0], nogil=True, schedule="static", num_threads=team(n_threads)):
            out[slab, 0] = <real>total(&x[slab, 0, 0], dim)
        return
    for task in prange(x.shape[0] * n_strips, nogil=True, schedule="static", num_threads=team(n_threads)):
        slab = task // n_strips
        first = part_start(after, task % n_strips, n_strips)
        sum_strip(
            &out[slab, first], &x[slab, 0, first], dim, after,
            part_start(after, task % n_strips + 1, n_strips) - first, 1,
        )


cdef void add_margins(
    const real* x, Py_ssize_t n_rows, Py_ssize_t n_columns, double* row_sums, double* column_sums,
) noexcept nogil:
    cdef Py_ssize_t row = 0, strip, first, n, rows, i
    while row < n_rows:
        rows = min(4, n_rows - row)
        for strip in range(ceil_div(n_columns, STRIP)):
            first = strip * STRIP
            n = min(<Py_ssize_t>STRIP, n_columns - first)
            add_rows(column_sums + first, x + row * n_columns + first, rows, n_columns, n)
            for i in range(row, row + rows):
                row_sums[i] += total(x + i * n_columns + first, n)
        row += rows


def margins(const real[:, ::1] x, double[::1] row_sums, double[:, ::1] column_sums):
    """Add both sums of x in one read. `column_sums` has a row for each thread, and no more rows than x."""
    cdef Py_ssize_t part, first, n_parts = column_sums.shape[0]
    for part in prange(n_parts, nogil=True, schedule="static", num_threads=team(n_parts)):
        first = part_start(x.shape[0], part, n_parts)
        add_margins(
            &x[first, 0], part_start(x.shape[0], part + 1, n_parts) - first, x.shape[1],
            &row_sums[first], &column_sums[part, 0],
        )


cdef inline void add_column_means(
    real* out, const real* x, Py_ssize_t n_rows, Py_ssize_t stride, Py_ssize_t n_columns, double factor,
) noexcept nogil:
    cdef real means[STRIP]
    cdef Py_ssize_t strip, n, j, at, _
    for strip in range(ceil_div(n_columns, STRIP)):
        at = strip * STRIP
        n = min(<Py_ssize_t>STRIP, n_columns - at)
        sum_strip(means, x + at, n_rows, stride, n, factor)
        for _ in range(n_rows):
            for j in range(n):
                out[at + j] = x[at + j] + means[j]
            at += stride


cdef void add_means(
    real* out, const real* x, Py_ssize_t before, Py_ssize_t dim, Py_ssize_t after, double gain,
) noexcept nogil:
    """out = x + gain * x.mean(axis=1), for contiguous blocks of shape (before, dim, after). out may be x."""
    cdef real means[32]
    cdef Py_ssize_t slab, strip, first, n, i, j, at
    cdef double factor = gain / dim
    if after == 1:
        # Means first, for a run of fibres, so that no update waits on its own sum.
        for strip in range(ceil_div(before, 32)):
            first = strip * 32
            n = min(32, before - first)
            for i in range(n):
                means[i] = <real>(factor * total(x + (first + i) * dim, dim))
            for i in range(n):
                at = (first + i) * dim
                for j in range(dim):
                    out[at + j] = x[at + j] + means[i]
        return
    for slab in range(before):
        add_column_means(out + slab * dim * after, x + slab * dim * after, dim, after, after, factor)


cdef inline void sweep_block(
    real* out, const real* x, Py_ssize_t size, Py_ssize_t after, const Py_ssize_t* dims, const double* gains,
    Py_ssize_t n_modes,
) noexcept nogil:
    """Add the fibre means of each mode in turn to a block of shape (..., *dims, after)."""
    cdef Py_ssize_t mode
    for mode in range(n_modes - 1, -1, -1):
        if gains[mode] != 0:
            add_means(out, x, size // (dims[mode] * after), dims[mode], after, gains[mode])
            x = out
        after *= dims[mode]
    if x != out:
        memcpy(out, x, size * sizeof(real))


cdef void shift_rows(
    real[:, ::1] out, const real[:, ::1] x, const real* row_shifts, const real[:, :, ::1] column_shifts,
    Py_ssize_t first, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t row, j, n_inner = column_shifts.shape[1], slab = x.shape[0] // column_shifts.shape[0]
    cdef Py_ssize_t outer = first // slab, inner = first % n_inner, next_slab = (outer + 1) * slab
    cdef const real* shifts
    cdef const real* source
    cdef real* target
    cdef real shift
    for row in range(first, first + n):
        if row == next_slab:
            outer, next_slab = outer + 1, next_slab + slab
        shift, shifts, source, target = row_shifts[row], &column_shifts[outer, inner, 0], &x[row, 0], &out[row, 0]
        for j in range(x.shape[1]):
            target[j] = source[j] + (shift + shifts[j])
        inner = inner + 1 if inner + 1 < n_inner else 0


def sweep_rows(
    const real[:, ::1] x, real[:, ::1] out, const real[::1] row_shifts, const real[:, :, ::1] column_shifts,
    const Py_ssize_t[::1] dims, const double[::1] gains, int n_threads,
):
    """Copy x to out, adding the shifts (or None), then gains[i] x the fibre means of each mode that spans a row.

    With the rows seen as (a, b, c), `column_shifts` has the shape (a, c, n_columns).
    """
    cdef Py_ssize_t n_rows = x.shape[0], n_columns = x.shape[1], run, first, n
    cdef Py_ssize_t rows = max(TILE_BYTES // 8 // (n_columns * <Py_ssize_t>sizeof(real)), 1)
    cdef bint shifted = row_shifts is not None
    for run in prange(ceil_div(n_rows, rows), nogil=True, schedule="static", num_threads=team(n_threads)):
        first = run * rows
        n = min(rows, n_rows - first)
        if shifted:
            shift_rows(out, x, &row_shifts[0], column_shifts, first, n)
        sweep_block(
            &out[first, 0], &out[first, 0] if shifted else <real*>&x[first, 0], n * n_columns, 1,
            &dims[0], &gains[0], dims.shape[0],
        )


cdef void sweep_strip(
    real* x, Py_ssize_t n_rows, Py_ssize_t stride, Py_ssize_t n, const Py_ssize_t* dims, const double* gains,
    Py_ssize_t n_modes, real* block,
) noexcept nogil:
    cdef Py_ssize_t i, j
    if n_modes == 1:
        add_column_means(x, x, n_rows, stride, n, gains[0] / n_rows)
        return
    for i in range(n_rows):
        for j in range(n):
            block[i * n + j] = x[i * stride + j]
    sweep_block(block, block, n_rows * n, n, dims, gains, n_modes)
    for i in range(n_rows):
        for j in range(n):
            x[i * stride + j] = block[i * n + j]


def sweep_columns(real[:, :, ::1] x, const Py_ssize_t[::1] dims, const double[::1] gains, int n_threads):
    """In place, add gains[i] x the fibre means of each mode that spans the middle axis."""
    cdef Py_ssize_t n_rows = x.shape[1], after = x.shape[2], task, first
    cdef Py_ssize_t line = 64 // sizeof(real)
    cdef Py_ssize_t width = min(max(TILE_BYTES // 64 // n_rows, 4) * line, after), n_strips = ceil_div(after, width)
    n_threads = min(n_threads, x.shape[0] * n_strips)
    cdef Scratch blocks
    _owner = reserve(&blocks, n_threads, n_rows * width * sizeof(real))
    for task in prange(x.shape[0] * n_strips, nogil=True, schedule="static", num_threads=team(n_threads)):
        first = task % n_strips * width
        sweep_strip(
            &x[task // n_strips, 0, first], n_rows, after, min(width, after - first),
            &dims[0], &gains[0], dims.shape[0], <real*>share(&blocks, threadid()),
        )
