"""Fitting the estimators' terms.

A sweep accumulates the residual into a flattening's cells, shrinks, queries and subtracts. Events are passed over once
for each flattening. All else works on the cells that occur.
"""
from libc.stdint cimport int32_t
from libc.string cimport memset

from buffers cimport codes_of, floats_of
from rows cimport Entries, add_row, dot_octets, visit_rows
from scratch cimport Scratch, reserve
from simd cimport prefetch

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
    const float* stiffness  # added to the penalty, number by number, or NULL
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
    const float* stiffness
    float penalty
    Vector vectors[MAX_VECTORS]
    Py_ssize_t n_vectors
    bint has_factor
    Factor factor


cdef struct Work:
    double* sums
    float* residuals  # the next four are by cell
    float* weights
    float* changes
    float* images
    float* rows  # tables by label, as large as `work_sizes` says


cdef Vector read_vector(vector) except *:
    owners, others, values, coordinates, mass, stiffness, penalty = vector
    return Vector(
        Entries(codes_of(owners), codes_of(others), len(owners)), floats_of(values), floats_of(coordinates),
        floats_of(mass), floats_of(stiffness), penalty, values.shape[0], values.shape[1],
    )


cdef class Step:
    """What a sweep does in one flattening, read once for any number of sweeps. It borrows the arrays."""
    cdef object owners
    cdef Block block

    def __init__(self, cells, weights, values, stiffness, float penalty, list vectors, factor):
        cdef Block* block = &self.block
        cdef Py_ssize_t i
        if len(vectors) > MAX_VECTORS:
            raise ValueError("too many terms for one flattening")
        self.owners = cells, weights, values, stiffness, vectors, factor
        block.cells, block.weights, block.n_cells = codes_of(cells), floats_of(weights), len(weights)
        block.values, block.stiffness, block.penalty = floats_of(values), floats_of(stiffness), penalty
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


cdef void spread(float* table, Entries entries, const float* rows, const float* by, Py_ssize_t width) noexcept nogil:
    visit_rows(table, entries, rows, <float*>by, width, True)


cdef void read(float* out, Entries entries, const float* table, const float* rows, Py_ssize_t width) noexcept nogil:
    visit_rows(<float*>table, entries, rows, out, width, False)


cdef void step_vector(const Vector* shared, Work* work) noexcept nogil:
    """One preconditioned step for every row, each with its own exact line search."""
    cdef Vector vector = shared[0]
    cdef Py_ssize_t width = vector.width, size = vector.n_rows * width, row, at, i, j, octet
    cdef float* directions = work.rows
    cdef float* lengths = directions + size
    cdef float* curvatures = lengths + vector.n_rows
    cdef const int32_t* owners = vector.entries.owners
    cdef float penalties[8]
    cdef float slopes[8]
    cdef float moves[8]
    cdef float move
    memset(directions, 0, (size + 2 * vector.n_rows) * sizeof(float))
    spread(directions, vector.entries, vector.coordinates, work.residuals, width)
    for row in range(vector.n_rows):
        for octet in range(width >> 3):
            at = row * width + 8 * octet
            for j in range(8):
                penalties[j] = vector.penalty
            if vector.stiffness != NULL:
                add_row(penalties, vector.stiffness + at, 1, 8)
            for j in range(8):
                slopes[j] = directions[at + j] - penalties[j] * vector.values[at + j]
                moves[j] = slopes[j] / (vector.mass[at + j] + penalties[j])
                penalties[j] *= moves[j]
            for j in range(8):
                directions[at + j] = moves[j]
            lengths[row] += dot_octets(slopes, moves, 1)
            curvatures[row] += dot_octets(penalties, moves, 1)

    memset(work.images, 0, vector.entries.n * sizeof(float))
    read(work.images, vector.entries, directions, vector.coordinates, width)
    for i in range(vector.entries.n):
        curvatures[owners[i]] += work.weights[i] * work.images[i] * work.images[i]
    for row in range(vector.n_rows):
        lengths[row] /= curvatures[row] + <float>1e-20
        add_row(vector.values + row * width, directions + row * width, lengths[row], width)
    for i in range(vector.entries.n):
        move = lengths[owners[i]] * work.images[i]
        work.residuals[i] -= work.weights[i] * move
        work.changes[i] += move


cdef void step_factor(const Factor* factor, int side, Work* work) noexcept nogil:
    """A mean-field step for one side of a product of two learned tables, with a prior variance for each column."""
    cdef Vector vector = factor.sides[side]
    cdef Py_ssize_t n_others = factor.sides[1 - side].n_rows, row, j, at
    cdef Py_ssize_t size = max(vector.n_rows, n_others) * FACTOR_RANK
    cdef float* squares = work.rows
    cdef float* mass = work.rows + 2 * size
    cdef float* stiffness = mass + size
    cdef float* priors = <float*>factor.priors + side * FACTOR_RANK
    cdef float* variances = <float*>factor.variances[side]
    cdef double moments[FACTOR_RANK]
    for at in range(n_others * FACTOR_RANK):
        squares[at] = vector.coordinates[at] * vector.coordinates[at]
    memset(mass, 0, 2 * size * sizeof(float))
    spread(mass, vector.entries, squares, work.weights, FACTOR_RANK)
    spread(stiffness, vector.entries, factor.variances[1 - side], work.weights, FACTOR_RANK)
    for row in range(vector.n_rows):
        for j in range(FACTOR_RANK):
            stiffness[row * FACTOR_RANK + j] += factor.noise / priors[j]
    vector.mass, vector.stiffness = mass, stiffness
    step_vector(&vector, work)
    if not factor.settled:
        return
    memset(moments, 0, sizeof(moments))
    for row in range(vector.n_rows):
        for j in range(FACTOR_RANK):
            at = row * FACTOR_RANK + j
            variances[at] = factor.noise / (mass[at] + stiffness[at])
            moments[j] += vector.values[at] * vector.values[at] + variances[at]
    for j in range(FACTOR_RANK):
        priors[j] = <float>(moments[j] / vector.n_rows)


cdef void step_block(const Block* block, Work* work) noexcept nogil:
    """Move a flattening's terms, given each cell's weighted residual. Leaves each cell's change."""
    cdef Py_ssize_t i, n = block.n_cells
    cdef float penalty = block.penalty, kept
    for i in range(n):
        work.weights[i], work.changes[i] = block.weights[i], 0
    if block.values != NULL:
        # The cell term is integrated out while the other terms move.
        for i in range(n):
            if block.stiffness != NULL:
                penalty = block.penalty + block.stiffness[i]
            kept = penalty / (block.weights[i] + penalty)
            work.residuals[i] = (work.residuals[i] + block.weights[i] * block.values[i]) * kept
            work.weights[i] *= kept
    for i in range(block.n_vectors):
        step_vector(<Vector*>block.vectors + i, work)
    for i in range(4 * block.has_factor):
        step_factor(<Factor*>&block.factor, i & 1, work)
    if block.values != NULL:
        for i in range(n):
            if block.stiffness != NULL:
                penalty = block.penalty + block.stiffness[i]
            work.changes[i] += work.residuals[i] / penalty - block.values[i]
            block.values[i] = work.residuals[i] / penalty


cdef inline void pass_events(
    float* residuals, const float* weights, Py_ssize_t n, const Block* last, const Block* coming, Work* work,
    int shift, bint far,
) noexcept nogil:
    """Subtract the last flattening's changes and sum the coming one's cells, in one pass. Either may be NULL."""
    cdef Py_ssize_t i
    cdef const int32_t* done = last.cells if last != NULL else NULL
    cdef const int32_t* cells = coming.cells if coming != NULL else NULL
    cdef const float* changes = work.changes
    cdef double* sums = work.sums
    cdef float residual
    for i in range(n):
        residual = residuals[i]
        if last != NULL:
            if far and i + AHEAD < n:
                prefetch(changes + done[i + AHEAD])
            residual -= changes[done[i]]
            residuals[i] = residual
        if coming != NULL:
            if far and i + AHEAD < n:
                prefetch(sums + cells[i + AHEAD])
            sums[(<Py_ssize_t>cells[i] << shift) + (i & ((1 << shift) - 1))] += weights[i] * residual


cdef void gather(
    float* residuals, const float* weights, Py_ssize_t n, const Block* last, const Block* block, Work* work,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* sums = work.sums
    cdef bint far = block.n_cells > FAR_CELLS or (last != NULL and last.n_cells > FAR_CELLS)
    if not far and block.n_cells <= min(<Py_ssize_t>FEW_CELLS, n // 16):
        # Four sums for each cell, so that neighbouring events of one cell do not wait for each other.
        memset(sums, 0, 4 * block.n_cells * sizeof(double))
        pass_events(residuals, weights, n, last, block, work, 2, False)
        for i in range(block.n_cells):
            work.residuals[i] = <float>((sums[4 * i] + sums[4 * i + 1]) + (sums[4 * i + 2] + sums[4 * i + 3]))
        return
    memset(sums, 0, block.n_cells * sizeof(double))
    if far:
        pass_events(residuals, weights, n, last, block, work, 0, True)
    else:
        pass_events(residuals, weights, n, last, block, work, 0, False)
    for i in range(block.n_cells):
        work.residuals[i] = <float>sums[i]


def work_sizes(Py_ssize_t most_cells, Py_ssize_t most_rows, Py_ssize_t most_numbers):
    """The lengths of the float64 and float32 scratch, given the largest flattening and the largest table."""
    rows = max(most_numbers + 2 * most_rows, 4 * FACTOR_RANK * most_rows)
    return max(most_cells, 4 * FEW_CELLS), 4 * max(most_cells, 4 * FEW_CELLS) + rows


cdef Work lay_out(double[::1] sums, float[::1] numbers):
    cdef Py_ssize_t n = sums.shape[0]
    return Work(&sums[0], &numbers[0], &numbers[n], &numbers[2 * n], &numbers[3 * n], &numbers[4 * n])


def sweep(list steps, const float[::1] weights, float[::1] residuals, double[::1] sums, float[::1] numbers):
    """Take each step in turn, keeping the events' residuals up to date."""
    cdef Scratch memory
    _owner = read_blocks(&memory, steps)
    cdef Block* block = <Block*>memory.start
    cdef Work work = lay_out(sums, numbers)
    cdef Py_ssize_t i, n_blocks = len(steps), n = residuals.shape[0]
    with nogil:
        for i in range(n_blocks):
            gather(&residuals[0], &weights[0], n, block + i - 1 if i else NULL, block + i, &work)
            step_block(block + i, &work)
        if n_blocks:
            pass_events(&residuals[0], NULL, n, block + n_blocks - 1, NULL, &work, 0, True)


def subtract(list steps, float[::1] residuals, double[::1] sums, float[::1] numbers):
    """Subtract what the steps' terms give each event."""
    cdef Scratch memory
    _owner = read_blocks(&memory, steps)
    cdef Block* block = <Block*>memory.start
    cdef Work work = lay_out(sums, numbers)
    cdef Vector* vector
    cdef Py_ssize_t _, i, n_blocks = len(steps)
    with nogil:
        for _ in range(n_blocks):
            for i in range(block.n_cells):
                work.changes[i] = block.values[i] if block.values != NULL else 0
            for i in range(block.n_vectors):
                vector = block.vectors + i
                read(work.changes, vector.entries, vector.values, vector.coordinates, vector.width)
            pass_events(&residuals[0], NULL, residuals.shape[0], block, NULL, &work, 0, block.n_cells > FAR_CELLS)
            block += 1


def add_rows(
    float[:, ::1] table, const int32_t[::1] owners, const int32_t[::1] others, const float[:, ::1] rows,
    const float[::1] amounts,
):
    """table[owners] += amounts x rows[others]."""
    cdef Entries entries = Entries(&owners[0], &others[0], owners.shape[0])
    with nogil:
        spread(&table[0, 0], entries, &rows[0, 0], &amounts[0], table.shape[1])


def add_known_rows(float[:, ::1] out, const int32_t[::1] codes, const float[:, ::1] table):
    """out += table[codes], except where a code is out of range."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            if 0 <= codes[i] < table.shape[0]:
                add_row(&out[i, 0], &table[codes[i], 0], 1, table.shape[1])


def sum_cells(float[:, ::1] out, const int32_t[::1] cells, const float[:, ::1] amounts):
    """For each row of `amounts`, its total in each cell, summed in float64."""
    cdef Scratch memory
    _owner = reserve(&memory, 1, out.shape[1] * sizeof(double))
    cdef double* sums = <double*>memory.start
    cdef Py_ssize_t row, i, n = cells.shape[0]
    cdef bint far = out.shape[1] > FAR_CELLS
    with nogil:
        for row in range(out.shape[0]):
            for i in range(n):
                if far and i + AHEAD < n:
                    prefetch(sums + cells[i + AHEAD])
                sums[cells[i]] += amounts[row, i]
            for i in range(out.shape[1]):
                out[row, i], sums[i] = <float>sums[i], 0
