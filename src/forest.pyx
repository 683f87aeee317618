"""Reading boosted trees. `features`, `cuts` and `leaves` are each (trees, leaves of a tree)."""
from libc.stdint cimport int32_t, int64_t, uint8_t

from simd cimport ceil_div
from tree cimport RUN, Tree, child_of, descend

cdef enum:
    FEW = 48  # events, which are quicker to walk

RUN_EVENTS, FEW_EVENTS = RUN, FEW


def to_bins(const float[:, ::1] values, const int64_t[::1] starts, const float[::1] edges, uint8_t[:, ::1] bins):
    """How many of its feature's edges each value exceeds. NaN exceeds none."""
    cdef Py_ssize_t feature, run, first, n, i, at
    cdef int32_t counts[RUN]
    cdef const float* column
    cdef float edge
    with nogil:
        for feature in range(values.shape[0]):
            for run in range(ceil_div(values.shape[1], RUN)):
                first = run * RUN
                column, n = &values[feature, first], min(<Py_ssize_t>RUN, values.shape[1] - first)
                for i in range(n):
                    counts[i] = 0
                for at in range(starts[feature], starts[feature + 1]):
                    edge = edges[at]
                    for i in range(n):
                        counts[i] += column[i] > edge
                for i in range(n):
                    bins[feature, first + i] = <uint8_t>counts[i]


cdef void add_run(
    double* out, Py_ssize_t n, Tree tree, const float* leaves, const uint8_t* bins, Py_ssize_t stride,
) noexcept nogil:
    cdef uint8_t nodes[RUN]
    cdef Py_ssize_t i
    descend(tree, bins, stride, nodes)
    for i in range(n):
        out[i] += leaves[nodes[i] - tree.n_leaves]


def add_leaves(
    double[::1] out, const uint8_t[:, ::1] bins, const int32_t[:, ::1] features, const uint8_t[:, ::1] cuts,
    const float[:, ::1] leaves,
):
    """`bins` is padded to whole runs, unless the events are few."""
    cdef Py_ssize_t run, first, n, number, i, node, _, n_leaves = leaves.shape[1], stride = bins.shape[1], depth = 0
    cdef Tree tree
    while 1 << depth < n_leaves:
        depth += 1
    with nogil:
        for run in range(ceil_div(out.shape[0], RUN)):
            first = run * RUN
            n = min(<Py_ssize_t>RUN, out.shape[0] - first)
            for number in range(leaves.shape[0]):
                tree = Tree(<int32_t*>&features[number, 0], <uint8_t*>&cuts[number, 0], n_leaves)
                if n > FEW:
                    add_run(&out[first], n, tree, &leaves[number, 0], &bins[0, first], stride)
                    continue
                for i in range(first, first + n):
                    node = 1
                    for _ in range(depth):
                        node = child_of(tree, node, &bins[0, i], stride)
                    out[i] += leaves[number, node - n_leaves]


def attribute(
    double[:, ::1] out, const uint8_t[:, ::1] bins, const int32_t[:, ::1] features, const uint8_t[:, ::1] cuts,
    const double[:, ::1] values,
):
    """Credit each step of an event's paths to the feature that it split on. `values` has every node's."""
    cdef Py_ssize_t number, i, node, child
    cdef Tree tree
    with nogil:
        for i in range(out.shape[1]):
            for number in range(features.shape[0]):
                tree, node = Tree(<int32_t*>&features[number, 0], <uint8_t*>&cuts[number, 0], features.shape[1]), 1
                while node < tree.n_leaves:
                    child = child_of(tree, node, &bins[0, i], bins.shape[1])
                    out[tree.features[node], i] += values[number, child] - values[number, node]
                    node = child
