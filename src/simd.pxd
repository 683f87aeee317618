# Vector types and the small loops built on them. Their width follows the compiler's flags.

cdef extern from "platform.h" nogil:
    ctypedef float floats
    ctypedef double doubles
    const floats ZERO_FLOATS
    const doubles ZERO_DOUBLES
    enum: TILE_VECTORS
    void prefetch(const void* address)

ctypedef fused real:
    float
    double

ctypedef fused vector:
    floats
    doubles


cdef inline Py_ssize_t lanes(const real* _like) noexcept nogil:
    if real is float:
        return sizeof(floats) // sizeof(float)
    else:
        return sizeof(doubles) // sizeof(double)


cdef inline void clear(vector* sums, int n) noexcept nogil:
    cdef int i
    for i in range(n):
        if vector is floats:
            sums[i] = ZERO_FLOATS
        else:
            sums[i] = ZERO_DOUBLES


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t part_start(Py_ssize_t n, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil:
    """Where a part begins when n things are cut into nearly equal parts."""
    return n // n_parts * part + min(part, n % n_parts)


cdef inline double _total(const real* x, Py_ssize_t n, vector* sums) noexcept nogil:
    cdef Py_ssize_t i = 0, j, stop, width = lanes(x)
    cdef double result = 0
    cdef real partial
    while i + 2 * width <= n:
        # Short runs, gathered in double, keep a long float32 sum from drifting.
        stop = min(n, i + 1024)
        clear(sums, 2)
        while i + 2 * width <= stop:
            sums[0] += (<const vector*>(x + i))[0]
            sums[1] += (<const vector*>(x + i))[1]
            i += 2 * width
        sums[0] += sums[1]
        partial = 0
        for j in range(width):
            partial += (<real*>sums)[j]
        result += partial
    partial = 0
    for j in range((n - i) & (2 * width - 1)):
        partial += x[i + j]
    return result + partial


cdef inline real _dot(const real* x, const real* y, Py_ssize_t n, vector* sums) noexcept nogil:
    cdef Py_ssize_t i = 0, j, width = lanes(x)
    cdef real result = 0
    clear(sums, 4)
    while i + 4 * width <= n:
        for j in range(4):
            sums[j] += (<const vector*>(x + i))[j] * (<const vector*>(y + i))[j]
        i += 4 * width
    while i + width <= n:
        sums[0] += (<const vector*>(x + i))[0] * (<const vector*>(y + i))[0]
        i += width
    sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3])
    for j in range(width):
        result += (<real*>sums)[j]
    for j in range((n - i) & (width - 1)):
        result += x[i + j] * y[i + j]
    return result


cdef inline real dot(const real* x, const real* y, Py_ssize_t n) noexcept nogil:
    cdef floats float_sums[4]
    cdef doubles double_sums[4]
    if real is float:
        return _dot[float, floats](x, y, n, float_sums)
    else:
        return _dot[double, doubles](x, y, n, double_sums)


cdef inline double total(const real* x, Py_ssize_t n) noexcept nogil:
    cdef floats float_sums[2]
    cdef doubles double_sums[2]
    if real is float:
        return _total[float, floats](x, n, float_sums)
    else:
        return _total[double, doubles](x, n, double_sums)
