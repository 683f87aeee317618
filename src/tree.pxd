# Sending events down a tree. A tree is full, in heap order with its root at 1. Bins are (features, events).
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from approximate cimport pass_node

cdef enum:
    RUN = 512  # events that go down together
    NEVER = 255  # the cut of a node that sends every event left


cdef struct Tree:
    int32_t* features
    uint8_t* cuts  # an event goes right where its bin exceeds this
    Py_ssize_t n_leaves  # at most 128


cdef inline Py_ssize_t child_of(Tree tree, Py_ssize_t node, const uint8_t* bins, Py_ssize_t stride) noexcept nogil:
    return 2 * node + (bins[tree.features[node] * stride] > tree.cuts[node])


cdef inline void descend(Tree tree, const uint8_t* bins, Py_ssize_t stride, uint8_t* out) noexcept nogil:
    """The last node of each of RUN events. Trying every node on all of them vectorises, where a walk does not."""
    cdef Py_ssize_t node
    memset(out, 1, RUN)
    for node in range(1, tree.n_leaves):
        pass_node(out, bins + tree.features[node] * stride, node, tree.cuts[node], RUN)
