"""The estimators' second stage: a polynomial in a few features, and shallow trees over the same features.

Features are (n_features, n_events). A tree is full, in heap order with its root at 1.
"""
from cython.parallel cimport prange
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from scratch cimport Scratch, reserve, share
from simd cimport ceil_div

cdef enum:
    DEPTH = 5
    LEAVES = 1 << DEPTH
    BINS = 32
    RUN = 256

TREE_LEAVES, N_BINS = LEAVES, BINS


cdef struct Slopes:
    float gradient, curvature


cdef struct Split:
    double gain
    int cut


cdef inline float standardised(float value, float centre, float scale, float limit) noexcept nogil:
    return min(max((value - centre) * scale, -limit), limit)


def polynomial(
    double[::1] out, const float[:, ::1] features, double intercept, double slope, const float[:, ::1] centres,
    const float[:, ::1] scales, float limit, const float[:, ::1] coefficients,
):
    """out = a line in the first feature + the sum of s x (c0 + c1 x the first s + c2 x s^2).

    Each s is a feature, standardised and clipped at `limit`.
    """
    cdef Py_ssize_t feature, i, n = features.shape[1]
    cdef float value, centre, scale, linear, crossed, cubic
    cdef Scratch memory
    _owner = reserve(&memory, 1, n * sizeof(float))
    cdef float* first = <float*>memory.start
    with nogil:
        for i in range(n):
            out[i] = intercept + slope * features[0, i]
            first[i] = standardised(features[0, i], centres[0, 0], scales[0, 0], limit)
        for feature in range(features.shape[0]):
            centre, scale = centres[feature, 0], scales[feature, 0]
            linear, crossed, cubic = coefficients[0, feature], coefficients[1, feature], coefficients[2, feature]
            for i in range(n):
                value = standardised(features[feature, i], centre, scale, limit)
                out[i] += value * (linear + <double>crossed * first[i] + <double>cubic * value * value)


def to_bins(const float[:, ::1] features, const float[:, ::1] edges, uint8_t[:, ::1] bins, int n_threads):
    """How many of its feature's BINS - 1 edges each value exceeds."""
    cdef Py_ssize_t feature, i, edge
    cdef int32_t count
    for feature in prange(features.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for i in range(features.shape[1]):
            count = 0
            for edge in range(BINS - 1):
                count = count + (features[feature, i] > edges[feature, edge])
            bins[feature, i] = <uint8_t>count


cdef void best_splits(
    Split* splits, Slopes* histogram, const uint8_t* bins, const int32_t* rows, const uint8_t* nodes,
    const Slopes* slopes, Py_ssize_t n, int first, const uint8_t* counted, double prior,
) noexcept nogil:
    """Each node's best cut of one feature. Only the smaller of two siblings is counted: the other is the rest."""
    cdef Py_ssize_t i, node, cut
    cdef Slopes* cell
    cdef Slopes* own
    cdef double total_g, total_h, g, h, gain
    memset(histogram + first * BINS, 0, first * BINS * sizeof(Slopes))
    for i in range(n):
        cell = histogram + nodes[i] * BINS + bins[rows[i]]
        cell[0] = Slopes(cell.gradient + slopes[i].gradient, cell.curvature + slopes[i].curvature)
    for node in range(first, 2 * first):
        own, total_g, total_h, g, h = histogram + node * BINS, 0, 0, 0, 0
        for cut in range(BINS):
            if not counted[node]:
                cell = histogram + (node ^ 1) * BINS + cut
                own[cut].gradient = histogram[node // 2 * BINS + cut].gradient - cell.gradient
                own[cut].curvature = max(histogram[node // 2 * BINS + cut].curvature - cell.curvature, 0)
            total_g += own[cut].gradient
            total_h += own[cut].curvature
        splits[node] = Split(0, BINS - 1)
        for cut in range(BINS - 1):
            g += own[cut].gradient
            h += own[cut].curvature
            gain = g * g / (h + prior) + (total_g - g) * (total_g - g) / (total_h - h + prior)
            gain -= total_g * total_g / (total_h + prior)
            if gain > splits[node].gain:
                splits[node] = Split(gain, <int>cut)


def grow_tree(
    const uint8_t[:, ::1] bins, const int32_t[::1] features, const float[:, ::1] slopes, double prior,
    int32_t[::1] splits_on, int32_t[::1] cuts, uint8_t[::1] nodes, float[::1] leaves, int n_threads,
):
    """Grow a tree on the first len(slopes) events, and leave every event's leaf in `nodes`.

    `slopes` is (n, 2): gradients and curvatures. An event goes right where its bin exceeds the cut.
    """
    cdef Py_ssize_t n = slopes.shape[0], i, chosen, n_counted, node, best, _
    cdef int first = 1
    cdef uint8_t counted[2 * LEAVES]
    cdef Py_ssize_t sizes[2 * LEAVES]
    cdef double totals[4][LEAVES][2]
    cdef double gradient, curvature
    cdef Scratch histograms, splits, lists
    _owners = (
        reserve(&histograms, features.shape[0], LEAVES * BINS * sizeof(Slopes)),
        reserve(&splits, features.shape[0], LEAVES * sizeof(Split)),
        reserve(&lists, 1, (n + 1) * (sizeof(Slopes) + sizeof(int32_t) + 1)),
    )
    cdef Slopes* listed_slopes = <Slopes*>lists.start
    cdef int32_t* listed_rows = <int32_t*>(listed_slopes + n + 1)
    cdef uint8_t* listed_nodes = <uint8_t*>(listed_rows + n + 1)
    with nogil:
        memset(&nodes[0], 1, nodes.shape[0])
        counted[1] = True
        for _ in range(DEPTH):
            n_counted = 0
            for i in range(n):
                listed_rows[n_counted], listed_nodes[n_counted] = <int32_t>i, nodes[i]
                listed_slopes[n_counted] = Slopes(slopes[i, 0], slopes[i, 1])
                n_counted = n_counted + counted[nodes[i]]
            for chosen in prange(features.shape[0], schedule="static", num_threads=n_threads):
                best_splits(
                    <Split*>share(&splits, chosen), <Slopes*>share(&histograms, chosen), &bins[features[chosen], 0],
                    listed_rows, listed_nodes, listed_slopes, n_counted, first, counted, prior,
                )
            for node in range(first, 2 * first):
                best = 0
                for i in range(1, features.shape[0]):
                    if (<Split*>share(&splits, i))[node].gain > (<Split*>share(&splits, best))[node].gain:
                        best = i
                splits_on[node], cuts[node] = features[best], (<Split*>share(&splits, best))[node].cut
            for i in prange(nodes.shape[0], schedule="static", num_threads=n_threads):
                nodes[i] = 2 * nodes[i] + (bins[splits_on[nodes[i]], i] > cuts[nodes[i]])
            first = 2 * first
            # Sizes from a sample are enough to tell the smaller sibling.
            memset(sizes, 0, sizeof(sizes))
            for i in range(ceil_div(n, 16)):
                sizes[nodes[16 * i]] += 1
            for node in range(first, 2 * first):
                counted[node] = sizes[node] + (node & 1) <= sizes[node ^ 1]
        memset(totals, 0, sizeof(totals))
        for i in range(nodes.shape[0]):
            nodes[i] = nodes[i] - LEAVES
        for i in range(n):
            totals[i & 3][nodes[i]][0] += slopes[i, 0]
            totals[i & 3][nodes[i]][1] += slopes[i, 1]
        for node in range(LEAVES):
            gradient, curvature = 0, prior
            for i in range(4):
                gradient = gradient + totals[i][node][0]
                curvature = curvature + totals[i][node][1]
            leaves[node] = <float>(gradient / curvature)


def add_trees(
    double[::1] out, const float[:, ::1] features, const int32_t[:, ::1] splits_on, const float[:, ::1] thresholds,
    const float[:, ::1] leaves,
):
    """Each of the last three is (n_trees, LEAVES)."""
    cdef int32_t nodes[RUN]
    cdef Py_ssize_t run, first, n, tree, i, _
    with nogil:
        for run in range(ceil_div(out.shape[0], RUN)):
            first = run * RUN
            n = min(<Py_ssize_t>RUN, out.shape[0] - first)
            for tree in range(leaves.shape[0]):
                for i in range(n):
                    nodes[i] = 1
                for _ in range(DEPTH):
                    for i in range(n):
                        nodes[i] = 2 * nodes[i] + (
                            features[splits_on[tree, nodes[i]], first + i] > thresholds[tree, nodes[i]]
                        )
                for i in range(n):
                    out[first + i] += leaves[tree, nodes[i] - LEAVES]
