# A network with one hidden layer, on rows of float32.
from approximate cimport sum_lanes
from simd cimport ZERO_FLOATS, floats, lanes

cdef enum:
    TILE = 6  # rows, each with two vectors of sums


cdef struct Network:
    Py_ssize_t n_inputs, width  # the latter a multiple of 32
    const float* weights  # (n_inputs + 2, width): by input, then the biases, then the output's weights
    const float* floors  # of each unit: zero for a rectifier, and very low for a linear one


cdef inline void multiply(
    float* out, const float* a, Py_ssize_t row_stride, Py_ssize_t depth_stride, const float* b, Py_ssize_t n_rows,
    Py_ssize_t depth, Py_ssize_t width, const float* start, Py_ssize_t start_stride,
) noexcept nogil:
    """out = start + a @ b, for `a` of any strides."""
    cdef floats sums[TILE][2]
    cdef const float* rows[TILE]
    cdef floats low, high
    cdef Py_ssize_t tile, block, r, k, row, size = lanes(out)
    for tile in range((n_rows + TILE - 1) // TILE):
        for block in range(width // (2 * size)):
            for r in range(TILE):
                row = min(tile * TILE + r, n_rows - 1)
                rows[r] = a + row * row_stride
                sums[r][0] = (<const floats*>(start + row * start_stride))[2 * block]
                sums[r][1] = (<const floats*>(start + row * start_stride))[2 * block + 1]
            for k in range(depth):
                low, high = (<const floats*>(b + k * width))[2 * block], (<const floats*>(b + k * width))[2 * block + 1]
                for r in range(TILE):
                    sums[r][0] += rows[r][k * depth_stride] * low
                    sums[r][1] += rows[r][k * depth_stride] * high
            for r in range(TILE):
                row = min(tile * TILE + r, n_rows - 1)
                (<floats*>(out + row * width))[2 * block] = sums[r][0]
                (<floats*>(out + row * width))[2 * block + 1] = sums[r][1]


cdef inline void add_scores(
    const Network* network, const float* inputs, Py_ssize_t stride, Py_ssize_t n, float* hidden, float* scores,
) noexcept nogil:
    """Add the outputs for n rows to their scores, and leave the units' activations in `hidden`."""
    cdef Py_ssize_t row, j, width = network.width
    cdef const float* biases = network.weights + network.n_inputs * width
    cdef const float* floors = network.floors
    cdef float* units
    cdef floats total
    multiply(hidden, inputs, stride, 1, network.weights, n, network.n_inputs, width, biases, 0)
    for row in range(n):
        units, total = hidden + row * width, ZERO_FLOATS
        for j in range(width & ~31):
            units[j] = max(units[j], floors[j])
        for j in range(width // lanes(units)):
            total += (<floats*>units)[j] * (<const floats*>(biases + width))[j]
        scores[row] += sum_lanes(total)
