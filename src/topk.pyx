"""The best k candidates for each row of a score matrix that is never built.

A score is the sum of a dense product, of sparse rows times a dense table, and of sparse rows times a sparse table.
A block of rows meets one chunk of candidates at a time, in cache, and each row keeps a bounded heap.
"""
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from heap cimport replace_worst
from scratch cimport Scratch, reserve, share
from simd cimport ceil_div, real
from sparse cimport Sparse, borrow
from team cimport join_team, team
from tile cimport MAX_PANEL, TILE_ROWS, pack_rows, panel_width, tile

join_team()

cdef enum:
    BLOCK_ROWS = 48
    CHUNK = 512  # candidates; a multiple of every panel width
    PITCH = CHUNK + 16  # keeps the rows of a tile in different cache sets
    MAX_PRODUCTS = 160
    SCAN = 32

CHUNK_SIZE = CHUNK


cdef struct Problem:
    const void* left  # (n_rows, width)
    const void* panels
    Py_ssize_t width, n_candidates, k
    Sparse picks
    const void* table  # (any, n_candidates)
    Sparse selectors[MAX_PRODUCTS]
    Sparse additions[MAX_PRODUCTS]
    Py_ssize_t n_products


cdef struct Cursor:
    int64_t at, stop
    int32_t column  # of the entry at `at`, kept here so that an idle cursor touches nothing else


def packed_size(Py_ssize_t n_candidates, Py_ssize_t width):
    return (n_candidates + MAX_PANEL) * width


def pack(const real[:, ::1] right, real[::1] panels):
    """Lay out (n_candidates, width) factors for `select`. `panels` is `packed_size` zeros."""
    with nogil:
        pack_rows(&panels[0], &right[0, 0], right.shape[0], right.shape[1])


cdef inline void offer(
    real* scores, int32_t* best, Py_ssize_t k, const real* chunk, Py_ssize_t first, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t group, j
    cdef real bar = scores[0]
    cdef const real* run
    for group in range(ceil_div(n, SCAN)):
        run = chunk + group * SCAN
        if not any_above(run, bar):
            continue
        for j in range(min(<Py_ssize_t>SCAN, n - group * SCAN)):
            if run[j] > bar:
                replace_worst(scores, best, k, run[j], <int32_t>(first + group * SCAN + j))
                bar = scores[0]


cdef inline bint any_above(const real* run, real bar) noexcept nogil:
    cdef int32_t narrow = 0
    cdef int64_t wide = 0
    cdef Py_ssize_t j
    # A flag as wide as the scores, so that the comparisons vectorise without packing.
    for j in range(SCAN):
        if real is float:
            narrow |= -<int32_t>(run[j] > bar)
        else:
            wide |= -<int64_t>(run[j] > bar)
    return narrow != 0 or wide != 0


cdef void multiply_chunk(
    real* block, const Problem* problem, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first, Py_ssize_t n,
) noexcept nogil:
    cdef const real* rows[TILE_ROWS]
    cdef Py_ssize_t i, panel, depth = problem.width, width = panel_width(block)
    for i in range(TILE_ROWS):
        rows[i] = <const real*>problem.left + (first_row + min(i, n_rows - 1)) * depth
    for panel in range(ceil_div(n, width)):
        tile(
            block + panel * width, PITCH, rows, 1, <const real*>problem.panels + (first + panel * width) * depth,
            depth, n_rows, width,
        )


cdef inline void add_picks(
    real* chunk, const Problem* problem, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n,
) noexcept nogil:
    cdef const real* values = <const real*>problem.picks.values
    cdef const real* picked[4]
    cdef real weights[4]
    cdef Py_ssize_t i, j, entry, at = problem.picks.starts[row], stop = problem.picks.starts[row + 1]
    while at < stop:
        for i in range(4):
            entry = min(at + i, stop - 1)
            picked[i] = <const real*>problem.table + problem.picks.columns[entry] * problem.n_candidates + first
            weights[i] = values[entry] if at + i < stop else 0
        for j in range(n):
            chunk[j] += (
                weights[0] * picked[0][j] + weights[1] * picked[1][j]
                + weights[2] * picked[2][j] + weights[3] * picked[3][j]
            )
        at += 4


cdef inline Cursor* add_products(
    real* chunk, const Problem* problem, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n, Cursor* cursor,
) noexcept nogil:
    """Add the entries of this row's sparse products that fall in the chunk. Returns the next row's cursors."""
    cdef Py_ssize_t product, entry, at
    cdef const Sparse* selector
    cdef const Sparse* addition
    cdef real weight
    for product in range(problem.n_products):
        selector, addition = <Sparse*>problem.selectors + product, <Sparse*>problem.additions + product
        for entry in range(selector.starts[row], selector.starts[row + 1]):
            if first == 0:
                cursor.at = addition.starts[selector.columns[entry]]
                cursor.stop = addition.starts[selector.columns[entry] + 1]
                cursor.column = 0
            if cursor.column < first + n:
                weight, at = (<const real*>selector.values)[entry], cursor.at
                while at < cursor.stop and addition.columns[at] < first + n:
                    chunk[addition.columns[at] - first] += weight * (<const real*>addition.values)[at]
                    at += 1
                cursor.at = at
                cursor.column = addition.columns[at] if at < cursor.stop else <int32_t>problem.n_candidates
            cursor += 1
    return cursor


cdef void select_block(
    const Problem* problem, Py_ssize_t first_row, Py_ssize_t n_rows, real* scores, int32_t* best, real* block,
    Cursor* cursors,
) noexcept nogil:
    cdef Py_ssize_t k = problem.k, index, first, n, row, i, _
    cdef Cursor* cursor
    cdef real* chunk
    cdef real score
    cdef int32_t candidate
    for i in range(n_rows * k):
        scores[i], best[i] = -INFINITY, -1
    for index in range(ceil_div(problem.n_candidates, CHUNK)):
        first, cursor = index * CHUNK, cursors
        n = min(<Py_ssize_t>CHUNK, problem.n_candidates - first)
        for row in range(n_rows):
            chunk = block + row % TILE_ROWS * PITCH
            if problem.width == 0:
                memset(chunk, 0, n * sizeof(real))
            elif row % TILE_ROWS == 0:
                multiply_chunk(block, problem, first_row + row, min(<Py_ssize_t>TILE_ROWS, n_rows - row), first, n)
            if problem.picks.starts != NULL:
                add_picks(chunk, problem, first_row + row, first, n)
            cursor = add_products(chunk, problem, first_row + row, first, n, cursor)
            offer(scores + row * k, best + row * k, k, chunk, first, n)
    for _ in range(n_rows):
        for i in range(k - 1, 0, -1):
            score, candidate = scores[i], best[i]
            scores[i], best[i] = scores[0], best[0]
            replace_worst(scores, best, i, score, candidate)
        scores += k
        best += k


def select(
    real[:, ::1] scores, int32_t[:, ::1] best, const real[:, ::1] left, const real[::1] panels, picks,
    const real[:, ::1] table, list products, Py_ssize_t n_candidates, int n_threads,
):
    """Fill `scores` and `best`, each (n_rows, k): best first, ties by number.

    `left` and `panels`, or `picks` and `table`, may be None. `products` holds pairs of sparse matrices, the second
    with sorted columns unless the candidates fit in one chunk. A score of minus infinity excludes a candidate, and a
    place left empty holds -1.
    """
    cdef Problem problem
    cdef Py_ssize_t n_rows = scores.shape[0], i, index, start, stop, n_cursors, most_cursors = 0
    cdef Py_ssize_t block_rows = min(<Py_ssize_t>BLOCK_ROWS, ceil_div(n_rows, n_threads))
    cdef Scratch blocks, cursors
    if len(products) > MAX_PRODUCTS:
        raise ValueError(f"at most {MAX_PRODUCTS} sparse products are supported")
    memset(&problem, 0, sizeof(Problem))
    problem.n_candidates, problem.k, problem.n_products = n_candidates, scores.shape[1], len(products)
    if left is not None:
        problem.left, problem.panels, problem.width = &left[0, 0], &panels[0], left.shape[1]
    if picks is not None:
        problem.picks, problem.table = borrow(picks, &scores[0, 0]), &table[0, 0]
    for i in range(problem.n_products):
        problem.selectors[i] = borrow(products[i][0], &scores[0, 0])
        problem.additions[i] = borrow(products[i][1], &scores[0, 0])
    for start in range(0, n_rows, block_rows):
        stop, n_cursors = min(start + block_rows, n_rows), 0
        for i in range(problem.n_products):
            n_cursors += problem.selectors[i].starts[stop] - problem.selectors[i].starts[start]
        most_cursors = max(most_cursors, n_cursors)
    _owners = (
        reserve(&blocks, n_threads, TILE_ROWS * PITCH * sizeof(real)),
        reserve(&cursors, n_threads, most_cursors * sizeof(Cursor)),
    )

    for index in prange(ceil_div(n_rows, block_rows), nogil=True, schedule="dynamic", num_threads=team(n_threads)):
        start = index * block_rows
        select_block(
            &problem, start, min(block_rows, n_rows - start), &scores[start, 0], &best[start, 0],
            <real*>share(&blocks, threadid()), <Cursor*>share(&cursors, threadid()),
        )
