"""Reading an estimator's fitted terms at any events."""
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from buffers cimport codes_of, floats_of
from rows cimport Entries, visit_rows
from scratch cimport Scratch, reserve


cdef struct Lookup:
    Py_ssize_t flattening
    const float* values


cdef struct Product:
    Py_ssize_t flattening, owner, other  # the last two are modes; an owner of -1 has one row
    const float* values
    const float* coordinates
    bint filtered  # whether the coordinates are the other mode's own, so that its new labels have some too
    Py_ssize_t width


cdef struct Summary:
    Py_ssize_t flattening
    const float* masses
    const float* moments  # (3, n_cells)
    Py_ssize_t n_cells


cdef struct NewPoints:
    const int32_t* rows
    const float* table


cdef void take(float* out, const float* values, const int32_t* cells, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = values[max(cells[i], 0)] * (cells[i] >= 0)


cdef void add_product(float* out, Product product, Entries entries, const float* coordinates) noexcept nogil:
    visit_rows(<float*>product.values, entries, coordinates, out, product.width, False)


cdef void summarise(
    float* out, Py_ssize_t stride, Summary own, const int32_t* cells, Py_ssize_t n, float mean_prior, float error_prior,
) noexcept nogil:
    cdef Py_ssize_t i, cell
    cdef float present
    for i in range(n):
        cell, present = max(cells[i], 0), cells[i] >= 0
        out[i] = own.moments[cell] * present + 1
        out[stride + i] = own.moments[own.n_cells + cell] * present / (own.masses[cell] + mean_prior)
        out[2 * stride + i] = own.moments[2 * own.n_cells + cell] * present / (own.masses[cell] + error_prior)


cdef class Reader:
    """Reads all of a score's terms at one call. It borrows the arrays, given as tuples in the structs' order.

    Codes are (modes, events) and cells (flattenings, events). A negative one contributes nothing.
    """
    cdef object owners
    cdef Lookup* lookups
    cdef Product* products
    cdef Summary* summaries
    cdef Py_ssize_t n_lookups, n_products, n_summaries

    def __init__(self, list lookups, list products, list summaries):
        cdef Scratch memory[3]
        cdef Py_ssize_t i
        self.n_lookups, self.n_products, self.n_summaries = len(lookups), len(products), len(summaries)
        self.owners = (
            lookups + products + summaries,
            reserve(&memory[0], 1, self.n_lookups * sizeof(Lookup)),
            reserve(&memory[1], 1, self.n_products * sizeof(Product)),
            reserve(&memory[2], 1, self.n_summaries * sizeof(Summary)),
        )
        self.lookups = <Lookup*>memory[0].start
        self.products = <Product*>memory[1].start
        self.summaries = <Summary*>memory[2].start
        for i, (number, values) in enumerate(lookups):
            self.lookups[i] = Lookup(number, floats_of(values))
        for i, (number, owner, other, values, coordinates, filtered) in enumerate(products):
            self.products[i] = Product(
                number, owner, other, floats_of(values), floats_of(coordinates), filtered, values.shape[1],
            )
        for i, (number, masses, moments) in enumerate(summaries):
            self.summaries[i] = Summary(number, floats_of(masses), floats_of(moments), len(masses))

    def contributions(
        self, float[:, ::1] parts, const int32_t[:, ::1] codes, const int32_t[:, ::1] cells, dict new_points,
    ):
        """`parts` comes as zeros, shaped as `cells`. `new_points` has, by mode, each event's row and their table."""
        cdef Py_ssize_t i, n = parts.shape[1]
        cdef Scratch zeros, memory
        _owners = reserve(&zeros, 1, n * sizeof(int32_t)), reserve(&memory, 1, codes.shape[0] * sizeof(NewPoints))
        cdef NewPoints* new = <NewPoints*>memory.start
        cdef Product product
        cdef const int32_t* owners
        cdef float* part
        for i, (rows, table) in new_points.items():
            new[i] = NewPoints(codes_of(rows), floats_of(table))
        with nogil:
            for i in range(self.n_lookups if n else 0):
                part = &parts[self.lookups[i].flattening, 0]
                take(part, self.lookups[i].values, &cells[self.lookups[i].flattening, 0], n)
            for i in range(self.n_products if n else 0):
                product = self.products[i]
                part = &parts[product.flattening, 0]
                owners = <const int32_t*>zeros.start if product.owner < 0 else &codes[product.owner, 0]
                add_product(part, product, Entries(owners, &codes[product.other, 0], n), product.coordinates)
                if product.filtered and new[product.other].rows != NULL:
                    add_product(part, product, Entries(owners, new[product.other].rows, n), new[product.other].table)

    def features(
        self, float[:, ::1] out, double[::1] totals, const float[:, ::1] parts, const int32_t[:, ::1] cells,
        float mean_prior, float error_prior,
    ):
        """The parts' sum, then a block each of the summaries' parts, counts plus one, mean outcomes and errors.

        `totals` comes as zeros. It is summed in one order, so that an event's score does not depend on its batch.
        """
        cdef Py_ssize_t number, i, n = parts.shape[1], size = self.n_summaries
        cdef Summary own
        with nogil:
            for number in range(parts.shape[0]):
                for i in range(n):
                    totals[i] += parts[number, i]
            for i in range(n):
                out[0, i] = <float>totals[i]
            for number in range(size):
                own = self.summaries[number]
                memcpy(&out[1 + number, 0], &parts[own.flattening, 0], n * sizeof(float))
                summarise(
                    &out[1 + size + number, 0], size * n, own, &cells[own.flattening, 0], n, mean_prior, error_prior,
                )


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
            for i in range(n if linear or crossed or cubic else 0):
                value = standardised(features[feature, i], centre, scale, limit)
                out[i] += value * (linear + <double>crossed * first[i] + <double>cubic * value * value)
