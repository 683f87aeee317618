"""Fitting the estimators' terms.

A sweep accumulates the residual into a flattening's cells, shrinks, queries and subtracts. Events are passed over once
for each flattening. All else works on the cells that occur. Every pass is cut into the parts of parts.pxd.
"""
from cython.parallel cimport prange
from libc.stdint cimport int32_t
from libc.string cimport memset

from buffers cimport codes_of, floats_of
from parts cimport Parts, Run, borrow_parts, merge_tables, open_table, run_of
from rows cimport Entries, add_row, dot_octets, visit_rows
from scratch cimport Scratch, reserve
from simd cimport prefetch
from team cimport join_team, team

join_team()

cdef enum:
    MAX_VECTORS = 4
    FACTOR_RANK = 8
    FEW_CELLS = 2048
    FAR_CELLS = 100000
    AHEAD = 32


cdef struct Vector:
    Entries entries
    float* values
    const float* coordinates
    const float* mass  # the diagonal of each row's normal equations
    const float* prior_precision  # added to the penalty, number by number, or NULL
    float penalty
    Py_ssize_t n_rows, width


cdef struct Factor:
    Vector sides[2]  # each is the other's coordinates
    float* variances[2]
    float* priors  # (2, FACTOR_RANK)
    float noise
    bint settled  # whether the directions have formed, so that their variances can be learned


cdef struct Block:
    const int32_t* cells
    const float* weights
    Py_ssize_t n_cells
    float* values  # of the cell term, or NULL
    const float* prior_precision
    float penalty
    Vector vectors[MAX_VECTORS]
    Py_ssize_t n_vectors
    bint has_factor
    Factor factor


cdef struct Work:
    Parts parts
    float* residuals  # the next four are by cell
    float* weights
    float* changes
    float* images
    float* rows  # tables by label, as large as `work_sizes` says


cdef Vector read_vector(vector) except *:
    owners, others, values, coordinates, mass, prior_precision, penalty = vector
    return Vector(
        Entries(codes_of(owners), codes_of(others), len(owners)), floats_of(values), floats_of(coordinates),
        floats_of(mass), floats_of(prior_precision), penalty, values.shape[0], values.shape[1],
    )


cdef class Step:
    """What a sweep does in one flattening, read once for any number of sweeps. It borrows the arrays."""
    cdef object owners
    cdef Block block

    def __init__(self, cells, weights, values, prior_precision, float penalty, list vectors, factor):
        cdef Block* block = &self.block
        cdef Py_ssize_t i
        if len(vectors) > MAX_VECTORS:
            raise ValueError("too many terms for one flattening")
        self.owners = cells, weights, values, prior_precision, vectors, factor
        block.cells, block.weights, block.n_cells = codes_of(cells), floats_of(weights), len(weights)
        block.values, block.prior_precision, block.penalty = floats_of(values), floats_of(prior_precision), penalty
        block.n_vectors, block.has_factor = len(vectors), factor is not None
        for i in range(block.n_vectors):
            block.vectors[i] = read_vector(vectors[i])
        if block.has_factor:
            sides, variances, priors, block.factor.noise, block.factor.settled = factor
            block.factor.priors = floats_of(priors)
            for i in range(2):
                block.factor.sides[i], block.factor.variances[i] = read_vector(sides[i]), floats_of(variances[i])


cdef bytearray read_blocks(Scratch* memory, list steps):
    owner = reserve(memory, 1, len(steps) * sizeof(Block))
    cdef Py_ssize_t i
    for i in range(len(steps)):
        (<Block*>memory.start)[i] = (<Step?>steps[i]).block
    return owner


cdef inline Entries entries_in(Entries entries, Run run) noexcept nogil:
    return Entries(entries.owners + run.first, entries.others + run.first, run.stop - run.first)


cdef void spread_run(
    float* table, Entries entries, Run run, const float* rows, const float* by, Py_ssize_t width,
) noexcept nogil:
    visit_rows(table, entries_in(entries, run), rows, <float*>by + run.first, width, True)


cdef void spread(
    float* table, Py_ssize_t n_rows, Entries entries, const float* rows, const float* by, Py_ssize_t width,
    const Parts* parts,
) noexcept nogil:
    """Fill the table with each owner's sum of its entries' rows."""
    cdef Py_ssize_t part
    cdef Run run
    cdef float* own
    if parts.n == 1:
        memset(table, 0, n_rows * width * sizeof(float))
        spread_run(table, entries, Run(0, entries.n), rows, by, width)
        return
    for part in prange(parts.n, num_threads=team(parts.n)):
        run = run_of(entries.n, part, parts.n)
        own = <float*>open_table(parts, part, entries.owners, run, n_rows, 4 * width)
        spread_run(own, entries, run, rows, by, width)
    merge_tables(table, parts, <float*>NULL, n_rows, width, False)


cdef void read_run(float* out, const Vector* vector, const float* table, Run run) noexcept nogil:
    visit_rows(<float*>table, entries_in(vector.entries, run), vector.coordinates, out + run.first, vector.width, False)


cdef void precondition(
    const Vector* shared, Run rows, float* directions, float* lengths, float* curvatures,
) noexcept nogil:
    """Turn some rows' gradients into directions, and begin their line searches."""
    cdef Vector vector = shared[0]
    cdef Py_ssize_t row, at, j, octet
    cdef float penalties[8]
    cdef float gradient[8]
    cdef float moves[8]
    for row in range(rows.first, rows.stop):
        lengths[row] = curvatures[row] = 0
        for octet in range(vector.width >> 3):
            at = row * vector.width + 8 * octet
            for j in range(8):
                penalties[j] = vector.penalty
            if vector.prior_precision != NULL:
                add_row(penalties, vector.prior_precision + at, 1, 8)
            for j in range(8):
                gradient[j] = directions[at + j] - penalties[j] * vector.values[at + j]
                moves[j] = gradient[j] / (vector.mass[at + j] + penalties[j])
                penalties[j] *= moves[j]
            for j in range(8):
                directions[at + j] = moves[j]
            lengths[row] += dot_octets(gradient, moves, 1)
            curvatures[row] += dot_octets(penalties, moves, 1)


cdef void sum_curvatures(const Vector* vector, const float* directions, Work* work, Py_ssize_t part) noexcept nogil:
    cdef Run run = run_of(vector.entries.n, part, work.parts.n)
    cdef const int32_t* owners = vector.entries.owners
    cdef float* sums = <float*>open_table(&work.parts, part, owners, run, vector.n_rows, 4)
    cdef Py_ssize_t i
    memset(work.images + run.first, 0, (run.stop - run.first) * sizeof(float))
    read_run(work.images, vector, directions, run)
    for i in range(run.first, run.stop):
        sums[owners[i]] += work.weights[i] * work.images[i] * work.images[i]


cdef void move_vector(
    const Vector* vector, const float* directions, const float* lengths, Work* work, Py_ssize_t part,
) noexcept nogil:
    cdef Run rows = run_of(vector.n_rows, part, work.parts.n), run = run_of(vector.entries.n, part, work.parts.n)
    cdef Py_ssize_t i, width = vector.width
    cdef float move
    for i in range(rows.first, rows.stop):
        add_row(vector.values + i * width, directions + i * width, lengths[i], width)
    for i in range(run.first, run.stop):
        move = lengths[vector.entries.owners[i]] * work.images[i]
        work.residuals[i] -= work.weights[i] * move
        work.changes[i] += move


cdef void step_vector(const Vector* vector, Work* work) noexcept nogil:
    """One preconditioned step for every row, each with its own exact line search."""
    cdef Py_ssize_t part, row, n = work.parts.n, n_rows = vector.n_rows
    cdef float* directions = work.rows
    cdef float* lengths = directions + n_rows * vector.width
    cdef float* curvatures = lengths + n_rows
    spread(directions, n_rows, vector.entries, vector.coordinates, work.residuals, vector.width, &work.parts)
    for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
        precondition(vector, run_of(n_rows, part, n), directions, lengths, curvatures)
    for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
        sum_curvatures(vector, directions, work, part)
    merge_tables(curvatures, &work.parts, <float*>NULL, n_rows, 1, True)
    for row in range(n_rows):
        lengths[row] /= curvatures[row] + <float>1e-20
    for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
        move_vector(vector, directions, lengths, work, part)


cdef void step_factor(const Factor* factor, int side, Work* work) noexcept nogil:
    """A mean-field step for one side of a product of two learned tables, with a prior variance for each column."""
    cdef Vector vector = factor.sides[side]
    cdef Py_ssize_t n_others = factor.sides[1 - side].n_rows, row, j, at
    cdef Py_ssize_t size = max(vector.n_rows, n_others) * FACTOR_RANK
    cdef float* squares = work.rows
    cdef float* mass = work.rows + 2 * size
    cdef float* prior_precision = mass + size
    cdef float* priors = <float*>factor.priors + side * FACTOR_RANK
    cdef float* variances = <float*>factor.variances[side]
    cdef double moments[FACTOR_RANK]
    for at in range(n_others * FACTOR_RANK):
        squares[at] = vector.coordinates[at] * vector.coordinates[at]
    spread(mass, vector.n_rows, vector.entries, squares, work.weights, FACTOR_RANK, &work.parts)
    spread(
        prior_precision, vector.n_rows, vector.entries, factor.variances[1 - side], work.weights, FACTOR_RANK,
        &work.parts,
    )
    for row in range(vector.n_rows):
        for j in range(FACTOR_RANK):
            prior_precision[row * FACTOR_RANK + j] += factor.noise / priors[j]
    vector.mass, vector.prior_precision = mass, prior_precision
    step_vector(&vector, work)
    if not factor.settled:
        return
    memset(moments, 0, sizeof(moments))
    for row in range(vector.n_rows):
        for j in range(FACTOR_RANK):
            at = row * FACTOR_RANK + j
            variances[at] = factor.noise / (mass[at] + prior_precision[at])
            moments[j] += vector.values[at] * vector.values[at] + variances[at]
    for j in range(FACTOR_RANK):
        priors[j] = <float>(moments[j] / vector.n_rows)


cdef void begin_block(const Block* block, Work* work, Run cells) noexcept nogil:
    """The cell term is integrated out while the other terms move."""
    cdef Py_ssize_t i
    cdef float penalty = block.penalty, kept
    for i in range(cells.first, cells.stop):
        work.weights[i], work.changes[i] = block.weights[i], 0
    for i in range(cells.first, cells.stop if block.values != NULL else 0):
        if block.prior_precision != NULL:
            penalty = block.penalty + block.prior_precision[i]
        kept = penalty / (block.weights[i] + penalty)
        work.residuals[i] = (work.residuals[i] + block.weights[i] * block.values[i]) * kept
        work.weights[i] *= kept


cdef void end_block(const Block* block, Work* work, Run cells) noexcept nogil:
    cdef Py_ssize_t i
    cdef float penalty = block.penalty
    for i in range(cells.first, cells.stop if block.values != NULL else 0):
        if block.prior_precision != NULL:
            penalty = block.penalty + block.prior_precision[i]
        work.changes[i] += work.residuals[i] / penalty - block.values[i]
        block.values[i] = work.residuals[i] / penalty


cdef void step_block(const Block* block, Work* work) noexcept nogil:
    """Move a flattening's terms, given each cell's weighted residual. Leaves each cell's change."""
    cdef Py_ssize_t i, part, n = work.parts.n
    for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
        begin_block(block, work, run_of(block.n_cells, part, n))
    for i in range(block.n_vectors):
        step_vector(<Vector*>block.vectors + i, work)
    for i in range(4 * block.has_factor):
        step_factor(<Factor*>&block.factor, i & 1, work)
    for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
        end_block(block, work, run_of(block.n_cells, part, n))


cdef inline void pass_events(
    float* residuals, const float* weights, Run run, const Block* last, const float* changes, const Block* coming,
    double* sums, int shift, bint far,
) noexcept nogil:
    """Subtract the last flattening's changes and sum the coming one's cells, in one pass. Either may be NULL."""
    cdef Py_ssize_t i
    cdef const int32_t* done = last.cells if last != NULL else NULL
    cdef const int32_t* cells = coming.cells if coming != NULL else NULL
    cdef float residual
    for i in range(run.first, run.stop):
        residual = residuals[i]
        if last != NULL:
            if far and i + AHEAD < run.stop:
                prefetch(changes + done[i + AHEAD])
            residual -= changes[done[i]]
            residuals[i] = residual
        if coming != NULL:
            if far and i + AHEAD < run.stop:
                prefetch(sums + cells[i + AHEAD])
            sums[(<Py_ssize_t>cells[i] << shift) + (i & ((1 << shift) - 1))] += weights[i] * residual


cdef void gather_part(
    float* residuals, const float* weights, Py_ssize_t n, const Block* last, const Block* block, Work* work,
    Py_ssize_t part,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef Run run = run_of(n, part, work.parts.n)
    cdef double* sums = <double*>open_table(&work.parts, part, block.cells, run, block.n_cells, 8)
    if block.n_cells > FAR_CELLS or (last != NULL and last.n_cells > FAR_CELLS):
        pass_events(residuals, weights, run, last, work.changes, block, sums, 0, True)
    elif block.n_cells > min(<Py_ssize_t>FEW_CELLS, n // 16):
        pass_events(residuals, weights, run, last, work.changes, block, sums, 0, False)
    else:
        # Four sums for each cell, so that neighbouring events of one cell do not wait for each other.
        memset(sums, 0, 4 * block.n_cells * sizeof(double))
        pass_events(residuals, weights, run, last, work.changes, block, sums, 2, False)
        for i in range(block.n_cells):
            sums[i] = (sums[4 * i] + sums[4 * i + 1]) + (sums[4 * i + 2] + sums[4 * i + 3])


cdef void subtract_changes(float* residuals, Py_ssize_t n_events, const Block* block, Work* work) noexcept nogil:
    cdef Py_ssize_t part, n = work.parts.n
    for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
        pass_events(
            residuals, NULL, run_of(n_events, part, n), block, work.changes, NULL, NULL, 0, block.n_cells > FAR_CELLS,
        )


def work_sizes(Py_ssize_t most_cells, Py_ssize_t most_rows, Py_ssize_t most_numbers):
    """The bytes of each part's table, and the floats by cell and by row, for the largest flattening and table."""
    table = max(8 * most_cells, 32 * FEW_CELLS, 4 * most_numbers, 4 * FACTOR_RANK * most_rows)
    return table, most_cells, max(most_numbers + 2 * most_rows, 4 * FACTOR_RANK * most_rows)


cdef Work lay_out(scratch):
    tables, spans, cells, rows = scratch
    cdef float* start = floats_of(cells)
    cdef Py_ssize_t n = cells.shape[1]
    return Work(borrow_parts(tables, spans), start, start + n, start + 2 * n, start + 3 * n, floats_of(rows))


def sweep(list steps, const float[::1] weights, float[::1] residuals, scratch):
    """Take each step in turn, keeping the events' residuals up to date."""
    cdef Scratch memory
    _owner = read_blocks(&memory, steps)
    cdef Block* block = <Block*>memory.start
    cdef Work work = lay_out(scratch)
    cdef Py_ssize_t i, part, n = work.parts.n, n_blocks = len(steps), n_events = residuals.shape[0]
    with nogil:
        for i in range(n_blocks):
            for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
                gather_part(&residuals[0], &weights[0], n_events, block + i - 1 if i else NULL, block + i, &work, part)
            merge_tables(work.residuals, &work.parts, <double*>NULL, block[i].n_cells, 1, False)
            step_block(block + i, &work)
        if n_blocks:
            subtract_changes(&residuals[0], n_events, block + n_blocks - 1, &work)


cdef void read_terms(const Block* block, float* out, Run cells) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(cells.first, cells.stop):
        out[i] = block.values[i] if block.values != NULL else 0
    for i in range(block.n_vectors):
        read_run(out, <Vector*>block.vectors + i, block.vectors[i].values, cells)


def subtract(list steps, float[::1] residuals, scratch):
    """Subtract what the steps' terms give each event."""
    cdef Scratch memory
    _owner = read_blocks(&memory, steps)
    cdef Block* block = <Block*>memory.start
    cdef Work work = lay_out(scratch)
    cdef Py_ssize_t i, part, n = work.parts.n, n_blocks = len(steps)
    with nogil:
        for i in range(n_blocks):
            for part in prange(n, num_threads=team(n), use_threads_if=n > 1):
                read_terms(block + i, work.changes, run_of(block[i].n_cells, part, n))
            subtract_changes(&residuals[0], residuals.shape[0], block + i, &work)


def sum_rows(
    float[:, ::1] out, const int32_t[::1] owners, const int32_t[::1] others, const float[:, ::1] rows,
    const float[::1] amounts, tables, spans,
):
    """For each owner, the sum of amounts x rows[others]."""
    cdef Entries entries = Entries(&owners[0], &others[0], owners.shape[0])
    cdef Parts parts = borrow_parts(tables, spans)
    with nogil:
        spread(&out[0, 0], out.shape[0], entries, &rows[0, 0], &amounts[0], out.shape[1], &parts)


def add_known_rows(float[:, ::1] out, const int32_t[::1] codes, const float[:, ::1] table):
    """out += table[codes], except where a code is out of range."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            if 0 <= codes[i] < table.shape[0]:
                add_row(&out[i, 0], &table[codes[i], 0], 1, table.shape[1])


cdef void sum_part(
    const int32_t* cells, const float* amounts, Py_ssize_t n, Py_ssize_t n_cells, const Parts* parts, Py_ssize_t part,
) noexcept nogil:
    cdef Run run = run_of(n, part, parts.n)
    cdef double* sums = <double*>open_table(parts, part, cells, run, n_cells, 8)
    cdef Py_ssize_t i
    for i in range(run.first, run.stop):
        if n_cells > FAR_CELLS and i + AHEAD < run.stop:
            prefetch(sums + cells[i + AHEAD])
        sums[cells[i]] += amounts[i]


def sum_cells(float[:, ::1] out, const int32_t[::1] cells, const float[:, ::1] amounts, tables, spans):
    """For each row of `amounts`, its total in each cell, summed in float64."""
    cdef Parts parts = borrow_parts(tables, spans)
    cdef Py_ssize_t row, part
    with nogil:
        for row in range(out.shape[0]):
            for part in prange(parts.n, num_threads=team(parts.n), use_threads_if=parts.n > 1):
                sum_part(&cells[0], &amounts[row, 0], cells.shape[0], out.shape[1], &parts, part)
            merge_tables(&out[row, 0], &parts, <double*>NULL, out.shape[1], 1, False)
