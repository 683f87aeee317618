# The walk over the cells that an event touches. Accumulation and its adjoint, the query, are this one loop.
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from hashes cimport golden
from simd cimport prefetch

ctypedef fused cell:
    uint32_t
    float
    double

cdef enum:
    MAX_MODES = 32
    HOT_BITS = 14
    LOOK_AHEAD = 12
    # How the innermost mode is walked. A positive number is a fixed row length, without values.
    ANY_ROW = 0
    DENSE_ROW = -1


cdef struct Mode:
    const int32_t* positions  # NULL in an exact mode
    const int64_t* starts  # NULL where every row has `width` entries
    const double* values  # NULL where every value is 1
    Py_ssize_t width
    Py_ssize_t step  # between two labels' positions: `width`, or 0 where they all share one row
    Py_ssize_t dim
    Py_ssize_t stride  # between two positions in the array that is walked
    Py_ssize_t column  # where its code stands in an event


cdef struct Row:
    const int32_t* positions
    const double* values
    Py_ssize_t length


cdef struct HotCell:
    Py_ssize_t offset
    double pending


cdef struct Walk:
    const Mode* modes  # two or more, innermost last
    Py_ssize_t n_modes
    double scale
    const int32_t* codes
    Py_ssize_t code_stride
    Py_ssize_t n_events
    const Py_ssize_t* bases  # each event's offset from the modes that are not walked, or NULL
    const double* weights  # or NULL
    double* scores
    Py_ssize_t own_start, own_size  # this thread adds only to innermost fibres that start in this range
    HotCell* hot  # or NULL


cdef inline Row row_of(const Mode* mode, Py_ssize_t code) noexcept nogil:
    cdef Row row
    cdef Py_ssize_t start
    if mode.starts == NULL:
        start = code * mode.width
        row.positions = mode.positions + code * mode.step
        row.length = mode.width
    else:
        start = mode.starts[code]
        row.positions = mode.positions + start
        row.length = mode.starts[code + 1] - start
    row.values = mode.values + start if mode.values != NULL else NULL
    return row


cdef inline double value_of(Row row, Py_ssize_t i) noexcept nogil:
    return 1 if row.values == NULL else row.values[i]


cdef inline void add_to(cell* x, Py_ssize_t offset, double amount, HotCell* hot) noexcept nogil:
    if cell is uint32_t:
        x[offset] += 1
    elif cell is double:
        x[offset] += amount
    elif hot == NULL or fabs(x[offset]) <= 1024 * fabs(amount):
        x[offset] += <float>amount
    else:
        # A float32 cell this large would round small additions away, so they wait in a table of doubles.
        hot += <uint64_t>offset * golden() >> (64 - HOT_BITS)
        if hot.offset != offset:
            if hot.pending != 0:
                x[hot.offset] += <float>hot.pending
            hot.offset = offset
            hot.pending = 0
        hot.pending += amount


cdef inline double read_row(const cell* x, Row row, Py_ssize_t stride) noexcept nogil:
    cdef double terms[4]
    cdef double result = 0
    cdef Py_ssize_t j, first = 0
    while first + 4 <= row.length:
        for j in range(4):
            terms[j] = value_of(row, first + j) * x[row.positions[first + j] * stride]
        result += (terms[0] + terms[1]) + (terms[2] + terms[3])
        first += 4
    for j in range((row.length - first) & 3):
        result += value_of(row, first + j) * x[row.positions[first + j] * stride]
    return result


cdef inline double read_dense_pair(const cell* x, Row outer, Py_ssize_t stride, Row inner) noexcept nogil:
    cdef double sums[8]
    cdef double result = 0, value
    cdef const cell* fibre
    cdef Py_ssize_t i, j, first = 0
    while first + 8 <= inner.length:
        for j in range(8):
            sums[j] = 0
        for i in range(outer.length):
            fibre = x + outer.positions[i] * stride + first
            value = value_of(outer, i)
            for j in range(8):
                sums[j] += value * fibre[j]
        for j in range(8):
            sums[j] *= inner.values[first + j]
        result += ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
        first += 8
    for j in range(first, inner.length):
        value = 0
        for i in range(outer.length):
            value += value_of(outer, i) * x[outer.positions[i] * stride + j]
        result += value * inner.values[j]
    return result


cdef inline double visit_pair(
    cell* x, const Walk* walk, Py_ssize_t base, double weight, Row outer, Py_ssize_t outer_stride, Row inner,
    Py_ssize_t inner_stride, bint adding, int kind,
) noexcept nogil:
    """Add to, or read, the cells of the two innermost modes."""
    cdef Py_ssize_t offsets[8]
    cdef Py_ssize_t i, j, fibre
    cdef double result = 0, amount, partial
    if kind == DENSE_ROW and not adding:
        return weight * read_dense_pair(x + base, outer, outer_stride, inner)
    for j in range(kind):
        offsets[j] = inner.positions[j] * inner_stride
    for i in range(outer.length):
        fibre = base + outer.positions[i] * outer_stride
        if adding:
            if <size_t>(fibre - walk.own_start) >= <size_t>walk.own_size:
                continue
            amount = weight * value_of(outer, i)
            if kind == DENSE_ROW:
                for j in range(inner.length):
                    add_to(x, fibre + j, amount * inner.values[j], walk.hot)
            elif kind == ANY_ROW:
                for j in range(inner.length):
                    add_to(x, fibre + inner.positions[j] * inner_stride, amount * value_of(inner, j), walk.hot)
            else:
                for j in range(kind):
                    add_to(x, fibre + offsets[j], amount, walk.hot)
            continue
        if kind == ANY_ROW:
            partial = read_row(x + fibre, inner, inner_stride)
        else:
            partial = x[fibre + offsets[0]]
            for j in range(1, kind):
                partial += x[fibre + offsets[j]]
        result += partial if outer.values == NULL else partial * outer.values[i]
    return weight * result


cdef inline double visit_deep(
    cell* x, const Walk* walk, const int32_t* codes, Py_ssize_t base, double weight, Row outer,
    Py_ssize_t outer_stride, Row inner, Py_ssize_t inner_stride, bint adding, int kind,
) noexcept nogil:
    """Loop over the third mode from the inside, and run an odometer over any above it."""
    cdef Row rows[MAX_MODES]
    cdef Py_ssize_t digits[MAX_MODES]
    cdef Py_ssize_t bases[MAX_MODES]
    cdef double weights[MAX_MODES]
    cdef Py_ssize_t i, depth, n_levels = walk.n_modes - 3, stride = walk.modes[n_levels].stride
    cdef Row third = row_of(walk.modes + n_levels, codes[walk.modes[n_levels].column])
    cdef double result = 0
    for depth in range(n_levels):
        rows[depth] = row_of(walk.modes + depth, codes[walk.modes[depth].column])
        if rows[depth].length == 0:
            return 0
    depth, digits[0] = 0, 0
    while True:
        while depth < n_levels:
            bases[depth], weights[depth] = base, weight
            base += rows[depth].positions[digits[depth]] * walk.modes[depth].stride
            weight *= value_of(rows[depth], digits[depth])
            depth += 1
            digits[depth] = 0
        for i in range(third.length):
            result += visit_pair(
                x, walk, base + third.positions[i] * stride, weight * value_of(third, i), outer, outer_stride, inner,
                inner_stride, adding, kind,
            )
        while depth > 0 and digits[depth - 1] + 1 == rows[depth - 1].length:
            depth -= 1
        if depth == 0:
            return result
        depth -= 1
        digits[depth] += 1
        base, weight = bases[depth], weights[depth]


cdef inline void walk_as(cell* x, const Walk* shared, bint adding, int kind, bint deep, bint square) noexcept nogil:
    """`square` says that the outer mode's rows are of the same fixed length as the inner's, without values."""
    # Local copies, which no store to x can alias.
    cdef Walk walk = shared[0]
    cdef Mode outer = walk.modes[walk.n_modes - 2], inner = walk.modes[walk.n_modes - 1]
    cdef const int32_t* codes
    cdef const int32_t* ahead
    cdef Py_ssize_t event, base
    cdef double weight, score
    cdef Row outer_row, inner_row
    if kind > 0:
        inner.starts, inner.values, inner.width = NULL, NULL, kind
    if square:
        outer.starts, outer.values, outer.width = NULL, NULL, kind
    for event in range(walk.n_events):
        codes = walk.codes + event * walk.code_stride
        if event + LOOK_AHEAD < walk.n_events:
            ahead = codes + LOOK_AHEAD * walk.code_stride
            if outer.starts == NULL:
                prefetch(outer.positions + ahead[outer.column] * outer.step)
            if kind == DENSE_ROW:
                prefetch(inner.values + ahead[inner.column] * inner.width)
            elif inner.starts == NULL:
                prefetch(inner.positions + ahead[inner.column] * inner.step)
        base = walk.bases[event] if walk.bases != NULL else 0
        weight = walk.scale * walk.weights[event] if adding and walk.weights != NULL else walk.scale
        outer_row, inner_row = row_of(&outer, codes[outer.column]), row_of(&inner, codes[inner.column])
        if deep:
            score = visit_deep(
                x, &walk, codes, base, weight, outer_row, outer.stride, inner_row, inner.stride, adding, kind,
            )
        else:
            score = visit_pair(x, &walk, base, weight, outer_row, outer.stride, inner_row, inner.stride, adding, kind)
        if not adding:
            walk.scores[event] = score


cdef inline void walk_points(cell* x, const Walk* shared, bint adding) noexcept nogil:
    """Where every mode has one position, the walk is only padding, and an event's base is its cell."""
    cdef Walk walk = shared[0]
    cdef Py_ssize_t event, base
    for event in range(walk.n_events):
        base = walk.bases[event]
        if not adding:
            walk.scores[event] = walk.scale * x[base]
        elif <size_t>(base - walk.own_start) < <size_t>walk.own_size:
            add_to(x, base, walk.scale * walk.weights[event] if walk.weights != NULL else walk.scale, walk.hot)


cdef inline Py_ssize_t plain_width(const Mode* mode) noexcept nogil:
    return mode.width if mode.starts == NULL and mode.values == NULL else 0


cdef inline bint is_dense(const Mode* mode) noexcept nogil:
    return mode.step == 0 and mode.values != NULL and mode.starts == NULL


cdef inline void walk_kind(cell* x, const Walk* walk, bint adding, int kind) noexcept nogil:
    cdef bint square = 0 < kind <= 4 and plain_width(walk.modes + walk.n_modes - 2) == kind
    if walk.n_modes > 2:
        if square and kind == 4:
            walk_as(x, walk, adding, kind, True, True)
        else:
            walk_as(x, walk, adding, kind, True, False)
    elif square:
        walk_as(x, walk, adding, kind, False, True)
    else:
        walk_as(x, walk, adding, kind, False, False)


cdef inline void walk_events(cell* x, const Walk* walk, bint adding) noexcept nogil:
    """Add the events to x, or read their scores from it. Each branch is the same loop, with a constant unrolled."""
    cdef const Mode* inner = walk.modes + walk.n_modes - 1
    cdef Py_ssize_t width = plain_width(inner)
    if inner.stride == 0 and walk.bases != NULL:
        walk_points(x, walk, adding)
    elif width == 2:
        walk_kind(x, walk, adding, 2)
    elif width == 3:
        walk_kind(x, walk, adding, 3)
    elif width == 4:
        walk_kind(x, walk, adding, 4)
    elif width == 8:
        walk_kind(x, walk, adding, 8)
    elif is_dense(inner) and inner.stride == 1:
        walk_kind(x, walk, adding, DENSE_ROW)
    else:
        walk_kind(x, walk, adding, ANY_ROW)
