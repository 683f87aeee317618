"""Fitting a network to lists of candidates, by Adam on each list's softmax cross-entropy."""
from libc.math cimport pow, sqrtf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from approximate cimport halve_all, signed_log2, where_above
from buffers cimport address
from perceptron cimport Network, add_scores, multiply
from scratch cimport Scratch, reserve
from simd cimport floats, lanes, prefetch

cdef float LOG2_E = 1.442695


def compress(float[:, ::1] values, const float[::1] scales):
    """Replace each value by sign(x) log2(1 + |x|), where x is the value times its column's scale."""
    cdef Py_ssize_t row, j, width = values.shape[1]
    cdef float* x
    with nogil:
        for row in range(values.shape[0] if width else 0):
            x = &values[row, 0]
            for j in range(width):
                x[j] = signed_log2(x[j] * (&scales[0])[j])


cdef inline void softmax_gradient(float* scores, const float* targets, Py_ssize_t n) noexcept nogil:
    """Replace a list's scores by the loss's gradient."""
    cdef Py_ssize_t i
    cdef float top = scores[0], total = 0, mass = 0
    for i in range(n):
        top = max(top, scores[i])
    for i in range(n):
        scores[i] = (top - scores[i]) * LOG2_E
    halve_all(scores, n)
    for i in range(n):
        total += scores[i]
        mass += targets[i]
    for i in range(n):
        scores[i] = scores[i] * (mass / total) - targets[i]


cdef inline void add_gradient(
    const Network* network, const float* inputs, Py_ssize_t stride, Py_ssize_t n, float* hidden, const float* gradients,
    float* gradient,
) noexcept nogil:
    cdef Py_ssize_t row, j, width = network.width, n_vectors = width // lanes(hidden)
    cdef floats* units = <floats*>hidden
    cdef floats* of_biases = <floats*>(gradient + network.n_inputs * width)
    cdef const floats* outputs = <const floats*>(network.weights + (network.n_inputs + 1) * width)
    cdef floats to_bias, to_output, floor, output, unit
    for j in range(n_vectors):
        to_bias, to_output = of_biases[j], of_biases[n_vectors + j]
        floor, output = (<const floats*>network.floors)[j], outputs[j]
        for row in range(n):
            unit = units[row * n_vectors + j]
            to_output += gradients[row] * unit
            units[row * n_vectors + j] = unit = where_above(unit, floor, gradients[row] * output)
            to_bias += unit
        of_biases[j], of_biases[n_vectors + j] = to_bias, to_output
    multiply(gradient, inputs, 1, stride, hidden, network.n_inputs, n, width, gradient, width)


def descend(lists, const int32_t[:, ::1] batches, const float[::1] rates, state, Py_ssize_t first_step):
    """A step for each row of `batches`, which holds numbers of lists.

    `state` has the `weights` and `floors` of a network, the `anchor` that `decay` pulls them to, and Adam's `moments`.
    """
    cdef const float* inputs = <float*>address(lists.inputs, 4)
    cdef const int64_t* starts = <int64_t*>address(lists.starts, 8)
    cdef const float* targets = <float*>address(lists.targets, 4)
    cdef const float* offsets = <float*>address(lists.offsets, 4)
    cdef float* weights = <float*>address(state.weights, 4)
    cdef const float* anchor = <float*>address(state.anchor, 4)
    cdef const float* decay = <float*>address(state.decay, 4)
    cdef Network network = Network(
        len(state.weights) - 2, state.weights.shape[1], weights, <float*>address(state.floors, 4),
    )
    cdef Py_ssize_t size = state.weights.size, stride = lists.inputs.shape[1], longest = lists.longest
    cdef float* firsts = <float*>address(state.moments, 4)
    cdef float* seconds = firsts + size
    cdef Scratch scratch
    _owner = reserve(&scratch, 1, 4 * (size + longest * (network.width + 1)))
    cdef float* gradient = <float*>scratch.start
    cdef float* hidden = gradient + size
    cdef float* scores = hidden + longest * network.width
    cdef Py_ssize_t step, i, j, at, n
    cdef float total, rate, share = 1.0 / batches.shape[1]
    with nogil:
        for step in range(batches.shape[0]):
            memset(gradient, 0, 4 * size)
            for i in range(batches.shape[1]):
                if i + 1 < batches.shape[1]:
                    at = batches[step, i + 1]
                    prefetch(targets + starts[at])
                    prefetch(offsets + starts[at])
                    for j in range(starts[at] * stride, starts[at + 1] * stride, 16):
                        prefetch(inputs + j)
                at = starts[batches[step, i]]
                n = starts[batches[step, i] + 1] - at
                memcpy(scores, offsets + at, 4 * n)
                add_scores(&network, inputs + at * stride, stride, n, hidden, scores)
                softmax_gradient(scores, targets + at, n)
                add_gradient(&network, inputs + at * stride, stride, n, hidden, scores, gradient)
            j = first_step + step + 1
            rate = rates[step] * sqrtf(1 - pow(0.99, j)) / (1 - pow(0.9, j))
            for j in range(size):
                total = gradient[j] * share + decay[j] * (weights[j] - anchor[j])
                # The small terms keep an idle weight's moments from becoming subnormal, which is slow.
                firsts[j] = <float>0.9 * firsts[j] + <float>0.1 * total + <float>1e-25
                seconds[j] = <float>0.99 * seconds[j] + <float>0.01 * (total * total + <float>1e-12)
                weights[j] -= rate * firsts[j] / sqrtf(seconds[j])
