"""Growing gradient-boosted trees from histograms, on events sampled by the size of their gradients."""
from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from approximate cimport bits_of, halve_all, signed_log2
from buffers cimport address
from scratch cimport Scratch, reserve
from simd cimport ceil_div, prefetch, total
from tree cimport NEVER, RUN, Tree, descend

cdef enum:
    BLOCK = 16  # features whose bins lie together for each event
    PLACE_BITS = 12  # of a cell's place in a block's histogram
    MOST_NODES = 256

BLOCK_FEATURES = BLOCK


cdef struct Sums:
    float gradient, hessian


cdef struct Drawn:
    Sums sums
    int32_t event


cdef struct Problem:
    const uint8_t* bins  # (features, stride)
    const uint8_t* blocks  # (blocks, events, BLOCK)
    const int32_t* block_features  # (blocks, BLOCK)
    const float* outcomes  # these two are padded to the stride
    const float* weights
    const float* jitter  # multiplies the gains; twice as long as a histogram
    Py_ssize_t n_events, stride, n_bins
    bint logistic
    float rate, prior, share


cdef struct Grower:
    Tree tree
    const int32_t* chosen  # blocks
    Py_ssize_t n_chosen
    Drawn* drawn
    Drawn* spare
    float* values  # by node
    uint32_t seed


cdef inline uint32_t mixed(uint32_t number) noexcept nogil:
    number = (number ^ (number >> 16)) * <uint32_t>0x7FEB352DU
    number = (number ^ (number >> 15)) * <uint32_t>0x846CA68BU
    return number ^ (number >> 16)


cdef inline void differentiate(
    const float* raw, const float* outcomes, const float* weights, bint logistic, float* gradients, float* hessians,
    float* losses,
) noexcept nogil:
    """For RUN events. The gradient is the negative one."""
    cdef Py_ssize_t i
    cdef float odds, rare, chance
    if not logistic:
        for i in range(RUN):
            gradients[i], hessians[i] = weights[i] * (outcomes[i] - raw[i]), weights[i]
            losses[i] = gradients[i] * (outcomes[i] - raw[i]) * <float>0.5
        return
    for i in range(RUN):
        losses[i] = min(fabsf(raw[i]) * <float>1.442695, <float>30)
    halve_all(losses, RUN)
    for i in range(RUN):
        odds = losses[i]
        rare = odds / (<float>1 + odds)
        chance = <float>1 - rare if raw[i] > <float>0 else rare
        gradients[i], hessians[i] = weights[i] * (outcomes[i] - chance), weights[i] * rare * (<float>1 - rare)
        losses[i] = weights[i] * (signed_log2(odds) * <float>0.6931472 + max(raw[i], <float>0) - outcomes[i] * raw[i])


cdef Py_ssize_t draw(
    const Problem* problem, const float* raw, Py_ssize_t held, Py_ssize_t held_stop, uint32_t seed, float* usual,
    Drawn* drawn, float* held_losses,
) noexcept nogil:
    """Minimal-variance sampling of the events outside a held-out range, whose own losses are noted.

    `usual` is the mean size of a gradient, which is read and then brought up to date.
    """
    cdef float gradients[RUN]
    cdef float hessians[RUN]
    cdef float losses[RUN]
    cdef float sizes[RUN]
    cdef float factors[RUN]
    cdef int32_t taken[RUN + 1]
    cdef Py_ssize_t run, first, i, j, low, high, n_taken, n = 0
    cdef float chance, luck, scale = problem.share / (usual[0] + <float>1e-20)
    cdef double size = 0
    for run in range(problem.stride // RUN):
        first = run * RUN
        differentiate(
            raw + first, problem.outcomes + first, problem.weights + first, problem.logistic,
            gradients, hessians, losses,
        )
        for i in range(RUN):
            sizes[i] = fabsf(gradients[i]) + <float>0.5 * hessians[i]
            chance = min(sizes[i] * scale, <float>1)
            luck = <int32_t>(mixed(seed + <uint32_t>first + <uint32_t>i) >> 8) * <float>5.9604645e-8
            factors[i] = (luck < chance) / (chance + <float>1e-20)
        size += total(&sizes[0], RUN)
        low, high = max(held - first, 0), min(held_stop - first, <Py_ssize_t>RUN)
        for i in range(low, high):
            factors[i], held_losses[first + i - held] = 0, losses[i]
        n_taken = 0
        for i in range(RUN):
            taken[n_taken] = <int32_t>i
            n_taken += bits_of(factors[i]) != 0
        for j in range(n_taken):
            i = taken[j]
            drawn[n + j] = Drawn(Sums(gradients[i] * factors[i], hessians[i] * factors[i]), <int32_t>(first + i))
        n += n_taken
    usual[0] = <float>(size / problem.n_events)
    return n


cdef void count(
    const Problem* problem, const Grower* grower, Py_ssize_t start, Py_ssize_t stop, Sums* histogram,
) noexcept nogil:
    """A histogram is (chosen blocks, bins, BLOCK), and cumulative over the bins."""
    cdef Py_ssize_t number, i, j, size = problem.n_bins * BLOCK
    cdef const uint8_t* block
    cdef const uint8_t* row
    cdef const Drawn* drawn = grower.drawn
    cdef Sums own
    cdef Sums* cell
    memset(histogram, 0, grower.n_chosen * size * sizeof(Sums))
    for number in range(grower.n_chosen):
        block = problem.blocks + grower.chosen[number] * problem.n_events * BLOCK
        for i in range(start, stop):
            prefetch(block + <Py_ssize_t>drawn[min(i + 12, stop - 1)].event * BLOCK)
            own, row = drawn[i].sums, block + <Py_ssize_t>drawn[i].event * BLOCK
            for j in range(BLOCK):
                cell = histogram + <Py_ssize_t>row[j] * BLOCK + j
                cell[0] = Sums(cell.gradient + own.gradient, cell.hessian + own.hessian)
        for i in range(2 * BLOCK, 2 * size):
            (<float*>histogram)[i] += (<float*>histogram)[i - 2 * BLOCK]
        histogram += size


cdef inline uint32_t best_cut(const Sums* below, int size, Sums whole, float prior, const float* jitter) noexcept nogil:
    """The largest gain's bits, with its place in the lowest of them. Zero where nothing is gained."""
    cdef int i
    cdef uint32_t best = 0
    cdef float g, h, left, right, gain
    cdef float unsplit = whole.gradient * whole.gradient / (whole.hessian + prior) * <float>1.0001
    for i in range(size):
        g, h = whole.gradient - below[i].gradient, max(whole.hessian - below[i].hessian, <float>0)
        left, right = below[i].gradient / (fabsf(below[i].hessian) + prior), g / (h + prior)
        gain = (g * right + below[i].gradient * left - unsplit) * jitter[i]
        best = max(best, bits_of(gain if gain > 0 else <float>0) >> PLACE_BITS << PLACE_BITS | <uint32_t>i)
    return best if best >> PLACE_BITS else 0


cdef Py_ssize_t partition(
    Grower* grower, const uint8_t* column, uint8_t cut, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Stably, and with no branch. Returns where the right side begins."""
    cdef Py_ssize_t i, left = start, right = 0, goes_right
    cdef Drawn own
    cdef Drawn* drawn = grower.drawn
    cdef Drawn* spare = grower.spare
    for i in range(start, stop):
        own = drawn[i]
        drawn[left], spare[right], goes_right = own, own, column[own.event] > cut
        left, right = left + 1 - goes_right, right + goes_right
    memcpy(drawn + left, spare, right * sizeof(Drawn))
    return left


cdef void split(
    const Problem* problem, Grower* grower, Py_ssize_t node, Py_ssize_t start, Py_ssize_t stop, Sums* histogram,
    Sums* free,
) noexcept nogil:
    """Grow a node's subtree. Only the smaller child is counted: the other is the rest."""
    cdef Py_ssize_t number, i, at = 0, size = problem.n_bins * BLOCK, whole_size = grower.n_chosen * size, middle
    cdef Sums whole = histogram[size - BLOCK], left
    cdef uint32_t best = 0, found
    cdef float prior = problem.prior, value = grower.values[node]
    for number in range(grower.n_chosen):
        grower.seed = mixed(grower.seed + 1)
        found = best_cut(histogram + number * size, size - BLOCK, whole, prior, problem.jitter + grower.seed % size)
        if found > best:
            best, at = found, number * size + (found & ((1 << PLACE_BITS) - 1))
    if best == 0:
        middle = 1
        while node < grower.tree.n_leaves:
            node, middle = 2 * node, 2 * middle
            for i in range(middle):
                grower.values[node + i] = value
        return
    grower.tree.features[node] = problem.block_features[grower.chosen[at // size] * BLOCK + at % BLOCK]
    grower.tree.cuts[node], left = at % size // BLOCK, histogram[at]
    # A child is shrunk towards its parent, and not towards zero.
    grower.values[2 * node] = (left.gradient + prior * value) / (fabsf(left.hessian) + prior)
    grower.values[2 * node + 1] = (
        (whole.gradient - left.gradient + prior * value) / (fabsf(whole.hessian - left.hessian) + prior)
    )
    if 2 * node >= grower.tree.n_leaves:
        return
    middle = partition(
        grower, problem.bins + grower.tree.features[node] * problem.stride, grower.tree.cuts[node], start, stop,
    )
    cdef bint left_smaller = middle - start < stop - middle
    count(problem, grower, start if left_smaller else middle, middle if left_smaller else stop, free)
    for i in range(2 * whole_size):
        (<float*>histogram)[i] -= (<float*>free)[i]
    split(problem, grower, 2 * node, start, middle, free if left_smaller else histogram, free + whole_size)
    split(problem, grower, 2 * node + 1, middle, stop, histogram if left_smaller else free, free + whole_size)


def interleave(const uint8_t[:, ::1] bins, const int32_t[::1] features, uint8_t[:, ::1] block):
    """From some features' rows of bins to a block's (events, BLOCK)."""
    cdef Py_ssize_t i, j
    cdef const uint8_t* columns[BLOCK]
    with nogil:
        for j in range(BLOCK):
            columns[j] = &bins[features[j], 0]
        for i in range(block.shape[0]):
            for j in range(BLOCK):
                block[i, j] = columns[j][i]


cdef Problem borrow_problem(problem) except *:
    return Problem(
        <uint8_t*>address(problem.bins, 1), <uint8_t*>address(problem.blocks, 1),
        <int32_t*>address(problem.block_features, 4), <float*>address(problem.outcomes, 4),
        <float*>address(problem.weights, 4), <float*>address(problem.jitter, 4),
        problem.blocks.shape[1], problem.bins.shape[1], problem.n_bins, problem.logistic,
        problem.rate, problem.prior, problem.share,
    )


def grow(
    arrays, float[::1] raw, Py_ssize_t held, Py_ssize_t held_stop, const int32_t[:, ::1] chosen, uint32_t seed,
    int32_t[:, ::1] features, uint8_t[:, ::1] cuts, float[:, ::1] leaves, double[::1] losses,
):
    """Add a tree to `raw` for each row of `chosen`, which holds the blocks that it may split on.

    Events in the held-out range teach nothing. `losses` gets their total after each tree.
    """
    cdef Problem problem = borrow_problem(arrays)
    cdef Py_ssize_t number, run, i, n, n_leaves = leaves.shape[1], size = chosen.shape[1] * problem.n_bins * BLOCK
    cdef Scratch lists, histograms
    cdef float values[MOST_NODES]
    cdef uint8_t nodes[RUN]
    cdef float usual = 1
    _owners = reserve(&lists, 3, problem.stride * sizeof(Drawn)), reserve(&histograms, 1, 8 * size * sizeof(Sums))
    cdef Grower grower
    grower.n_chosen, grower.values, grower.seed = chosen.shape[1], values, seed
    grower.drawn, grower.spare = <Drawn*>lists.start, <Drawn*>(lists.start + lists.stride)
    cdef Sums* root = <Sums*>histograms.start
    cdef float* held_losses = <float*>(lists.start + 2 * lists.stride)
    cdef Sums whole
    with nogil:
        draw(&problem, &raw[0], held, held_stop, seed, &usual, grower.drawn, held_losses)  # which sets `usual`
        n = draw(&problem, &raw[0], held, held_stop, seed, &usual, grower.drawn, held_losses)
        for number in range(chosen.shape[0]):
            grower.tree, grower.chosen = Tree(&features[number, 0], &cuts[number, 0], n_leaves), &chosen[number, 0]
            memset(grower.tree.features, 0, n_leaves * sizeof(int32_t))
            memset(grower.tree.cuts, NEVER, n_leaves)
            count(&problem, &grower, 0, n, root)
            whole = root[(problem.n_bins - 1) * BLOCK]
            values[1] = whole.gradient / (whole.hessian + problem.prior)
            split(&problem, &grower, 1, 0, n, root, root + size)
            for i in range(n_leaves):
                leaves[number, i] = values[n_leaves + i] = problem.rate * values[n_leaves + i]
            for run in range(ceil_div(problem.n_events, RUN)):
                descend(grower.tree, problem.bins + run * RUN, problem.stride, nodes)
                for i in range(RUN):
                    raw[run * RUN + i] += values[nodes[i]]
            n = draw(&problem, &raw[0], held, held_stop, mixed(grower.seed), &usual, grower.drawn, held_losses)
            losses[number] = total(held_losses, held_stop - held)
