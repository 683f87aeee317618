# What a history says of some candidates, through each kind of table: neighbours, peers, terms, embeddings and cues.
from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from approximate cimport add_quartet, even_halves, from_four_halves, from_half, odd_halves, signed_log2, sum_lanes
from history cimport History, Views
from selection cimport keep_largest
from simd cimport ZERO_FLOATS, floats, lanes, prefetch
from sparse cimport Sparse, find_column

cdef enum:
    SLOTS = 4  # the views that one table reads, and the channels of a neighbour
    MOST_REACH = 512
    RUN = 256  # neighbours that are matched at a time

cdef extern from *:
    const float FAINT "0.004f"  # a share of a decaying view, below which an item is not worth reading
    const float SLIGHT "0.03f"  # the same for a shortlist, as a share of the heaviest item

cdef enum Kind:
    NEIGHBOURS, PEERS, TERMS, EMBEDDING, CUES  # a band of an embedding is read as one


cdef struct Source:
    Kind kind
    Py_ssize_t at  # where its features begin in a candidate's row
    Py_ssize_t n_rows, width, n_views, reach
    const int32_t* views
    const float* retrieval  # each view's weight in the shortlist; for cues, one weight
    Sparse table  # with SLOTS halves to a neighbour, and otherwise floats
    const float* by_row  # the neighbours' peaks, the cues' shares of the events, or a band's scales in a history
    const float* by_item  # the cues' counts of the items, or a band's scales of the candidates
    const uint16_t* left
    const uint16_t* right
    const uint16_t* by_column  # for a band: each coordinate's weight
    Py_ssize_t stride  # of `left` and `right`
    Sparse leading  # for cues: the items to retrieve; for peers: those who had each item
    const int32_t* peers  # which user each row is
    Py_ssize_t n_peers  # the most that are read
    Py_ssize_t column  # for cues: which context gives them, or -1 for the user's attributes
    Py_ssize_t state_at  # where a request's state for it begins, in floats


cdef struct Extra:
    # A source's rows for the items that came after it was learned.
    Py_ssize_t n_rows
    Sparse table
    const uint16_t* rows


cdef struct Mix:
    # The history's items that a source reads, with weights that sum to one in each of its views.
    Py_ssize_t size
    int32_t items[MOST_REACH]
    float weights[MOST_REACH][SLOTS]


cdef struct Cues:
    const int32_t* rows
    const float* weights
    Py_ssize_t size


cdef inline void mix_views(
    Mix* mix, const Source* source, Py_ssize_t n_rows, const History* history, const Views* views,
) noexcept nogil:
    cdef Py_ssize_t h, v, size = 0
    cdef float totals[SLOTS]
    cdef float weights[SLOTS]
    cdef float caps[SLOTS]
    cdef float least[SLOTS]
    cdef Py_ssize_t columns[SLOTS]
    cdef bint counts
    for v in range(SLOTS):
        columns[v] = source.views[min(v, source.n_views - 1)]
        totals[v], caps[v] = 0, views.caps[columns[v]] if v < source.n_views else 0
        least[v] = FAINT if views.step_rates[columns[v]] else 0
    for h in range(history.size):
        if size == source.reach:
            break
        counts = False
        for v in range(SLOTS):
            weights[v] = min(history.rows[h * views.width + columns[v]], caps[v])
            weights[v] = weights[v] if weights[v] > least[v] * totals[v] else 0
            counts |= weights[v] > 0
        if counts and history.items[h] < n_rows:
            for v in range(SLOTS):
                totals[v] += weights[v]
                mix.weights[size][v] = weights[v]
            mix.items[size] = history.items[h]
            size += 1
    for v in range(SLOTS):
        totals[v] = 1 / totals[v] if totals[v] > 0 else 0
    for h in range(size):
        for v in range(SLOTS):
            mix.weights[h][v] *= totals[v]
    mix.size = size


cdef inline void find_peers(Mix* mix, const Source* source, int32_t user, float* memory) noexcept nogil:
    """Replace a history's items by the other users who share most with it, weighed by rising powers of that."""
    cdef Py_ssize_t h, v, n = 0
    cdef int64_t entry
    cdef int32_t peer
    cdef float before
    cdef float totals[SLOTS]
    cdef float* keys = memory + source.n_rows + 1
    cdef int32_t* touched = <int32_t*>(keys + source.n_rows + 1)
    cdef Sparse postings = source.leading
    for h in range(mix.size):
        if h + 2 < mix.size:
            prefetch_bytes(postings.columns + postings.starts[mix.items[h + 2]], 128)
            prefetch_bytes(<const float*>postings.values + postings.starts[mix.items[h + 2]], 128)
        for entry in range(postings.starts[mix.items[h]], postings.starts[mix.items[h] + 1]):
            touched[n] = peer = postings.columns[entry]
            before = memory[peer]
            memory[peer] = before + max(mix.weights[h][0] * (<const float*>postings.values)[entry], <float>1e-20)
            n += before == 0
    for h in range(n):
        keys[h], memory[touched[h]] = memory[touched[h]] * (source.peers[touched[h]] != user), 0
    mix.size = keep_largest(keys, touched, n, source.n_peers)
    memset(totals, 0, sizeof(totals))
    for h in range(mix.size):
        mix.items[h], mix.weights[h][0] = touched[h], keys[h]
        prefetch(source.table.starts + touched[h])
        prefetch(source.by_row + <Py_ssize_t>touched[h] * SLOTS)
        mix.weights[h][1], mix.weights[h][3] = keys[h] * keys[h], keys[h]
        mix.weights[h][2] = mix.weights[h][1] * mix.weights[h][1]
        add_quartet(totals, mix.weights[h], 1)
    for h in range(mix.size):
        for v in range(SLOTS - 1):  # the last keeps its size, which says how alike the peers are
            mix.weights[h][v] /= totals[v] + <float>1e-30


cdef inline void prefetch_bytes(const void* start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((n + 63) >> 6):
        prefetch(<const char*>start + 64 * line)


cdef inline void prefetch_neighbours(const Source* source, const Mix* mix, Py_ssize_t h, bint values) noexcept nogil:
    cdef int64_t at, n
    if h < mix.size:
        at = source.table.starts[mix.items[h]]
        n = source.table.starts[mix.items[h] + 1] - at
        prefetch_bytes(source.table.columns + at, 4 * n)
        prefetch_bytes(<const uint16_t*>source.table.values + SLOTS * at, 2 * SLOTS * n * values)


cdef inline void retrieve_neighbours(const Source* source, const Mix* mix, float* sums) noexcept nogil:
    cdef Py_ssize_t h, v
    cdef int64_t entry
    cdef float weight, heaviest = 0
    cdef const uint16_t* values = <const uint16_t*>source.table.values
    cdef const int32_t* columns = source.table.columns
    for h in range(mix.size):
        prefetch_neighbours(source, mix, h + 2, True)
        weight = 0
        for v in range(source.n_views):
            weight += source.retrieval[v] * mix.weights[h][v]
        heaviest = max(heaviest, weight)
        if weight < SLIGHT * heaviest:
            continue
        if source.kind == PEERS and mix.weights[h][1] * mix.size < <float>0.7:
            continue  # the further half add little to a shortlist, and much to its time
        for entry in range(source.table.starts[mix.items[h]], source.table.starts[mix.items[h] + 1] if weight else 0):
            sums[columns[entry]] += weight * from_half(values[SLOTS * entry])


cdef inline void add_peaks(const Source* source, const Mix* mix, float* out) noexcept nogil:
    """The most that each view and channel could give one candidate."""
    cdef Py_ssize_t h, v
    cdef float sums[SLOTS * SLOTS]  # which stay in registers, as `out` could not
    memset(sums, 0, sizeof(sums))
    for h in range(mix.size):
        for v in range(SLOTS):
            add_quartet(sums + v * SLOTS, source.by_row + <Py_ssize_t>mix.items[h] * SLOTS, mix.weights[h][v])
    memcpy(out, sums, sizeof(sums))


cdef inline void gather_neighbours(
    const Source* source, const Mix* mix, const int16_t* places, float* rows, Py_ssize_t stride,
) noexcept nogil:
    """`places` holds each candidate's row plus one."""
    cdef Py_ssize_t h, v, i, n, n_hits = 0, n_read = 0
    cdef bint others
    cdef const uint16_t* values = <const uint16_t*>source.table.values
    cdef int64_t at, stop
    cdef int32_t hits[RUN]
    cdef float channels[SLOTS]
    cdef float weights[SLOTS]
    cdef float* out
    cdef const int32_t* columns = source.table.columns
    for h in range(mix.size):
        prefetch_neighbours(source, mix, h + 3, 16 * n_hits > n_read)  # chance candidates are seldom met
        at, stop, weights = source.table.starts[mix.items[h]], source.table.starts[mix.items[h] + 1], mix.weights[h]
        others = source.n_views > 1 and max(weights[1], weights[2], weights[3]) > 0
        while at < stop:
            n = 0
            for i in range(min(stop - at, RUN)):  # few are candidates, and a branch would guess wrong
                hits[n] = i
                n += places[columns[at + i]] > 0
            n_hits, n_read = n_hits + n, n_read + min(stop - at, RUN)
            for i in range(n):
                out = rows + (places[columns[at + hits[i]]] - 1) * stride
                from_four_halves(channels, values + SLOTS * (at + hits[i]))
                add_quartet(out, channels, weights[0])
                for v in range(1, SLOTS if others else 1):
                    add_quartet(out + v * SLOTS, channels, weights[v])
            at += RUN


cdef inline Sparse terms_of(const Source* source, const Extra* extra, Py_ssize_t item) noexcept nogil:
    """A matrix whose first row is the item's."""
    cdef Sparse table = source.table if item < source.n_rows else extra.table
    table.starts += item if item < source.n_rows else item - source.n_rows
    return table


cdef inline void spread_terms(
    const Source* source, const Extra* extra, const Mix* mix, float* profile, bint clearing,
) noexcept nogil:
    """Add the history's terms to a (terms, SLOTS) profile, or clear them from it."""
    cdef Py_ssize_t h, v
    cdef int64_t entry
    cdef Sparse terms
    cdef float* out
    for h in range(mix.size):
        terms = terms_of(source, extra, mix.items[h])
        for entry in range(terms.starts[0], terms.starts[1]):
            out = profile + <Py_ssize_t>terms.columns[entry] * SLOTS
            for v in range(SLOTS):
                out[v] = 0 if clearing else out[v] + mix.weights[h][v] * (<const float*>terms.values)[entry]


cdef inline void match_terms(Sparse terms, const float* profile, float* out) noexcept nogil:
    cdef Py_ssize_t v
    cdef int64_t entry
    cdef float sums[SLOTS]
    memset(sums, 0, sizeof(sums))
    for entry in range(terms.starts[0], terms.starts[1]):
        add_quartet(sums, profile + <Py_ssize_t>terms.columns[entry] * SLOTS, (<const float*>terms.values)[entry])
    for v in range(SLOTS):
        out[v] = sums[v]


cdef inline const uint16_t* vector_of(
    const Source* source, const uint16_t* side, const Extra* extra, Py_ssize_t item,
) noexcept nogil:
    return side + item * source.stride if item < source.n_rows else extra.rows + (item - source.n_rows) * source.width


cdef inline void embed_history(const Source* source, const Extra* extra, const Mix* mix, float* out) noexcept nogil:
    """(views, width): the weighted means of the items' vectors."""
    cdef Py_ssize_t h, v, j, size = lanes(out)
    cdef const uint16_t* vector
    cdef floats* sums = <floats*>out
    cdef float weight
    memset(out, 0, source.n_views * source.width * sizeof(float))
    for h in range(mix.size):
        if h + 4 < mix.size:
            prefetch_bytes(vector_of(source, source.left, extra, mix.items[h + 4]), 2 * source.width)
        vector = vector_of(source, source.left, extra, mix.items[h])
        for v in range(source.n_views):
            sums = <floats*>(out + v * source.width)
            weight = mix.weights[h][v] * (source.by_row[mix.items[h]] if source.by_column else 1)
            for j in range(source.width // (2 * size) if weight > 0 else 0):
                sums[2 * j] += weight * even_halves(vector + 2 * size * j)
                sums[2 * j + 1] += weight * odd_halves(vector + 2 * size * j)
    for j in range(source.width // (2 * size) if source.by_column else 0):  # a band has one view
        sums[2 * j] *= even_halves(source.by_column + 2 * size * j)
        sums[2 * j + 1] *= odd_halves(source.by_column + 2 * size * j)


cdef inline void match_vector(
    const uint16_t* vector, const float* profile, Py_ssize_t width, Py_ssize_t n_views, float* out,
) noexcept nogil:
    cdef Py_ssize_t v, j, size = lanes(out)
    cdef floats sums[SLOTS]
    cdef floats even, odd
    for v in range(n_views):
        sums[v] = ZERO_FLOATS
    for j in range(width // (2 * size)):
        even, odd = even_halves(vector + 2 * size * j), odd_halves(vector + 2 * size * j)
        for v in range(n_views):
            sums[v] += even * (<const floats*>(profile + v * width))[2 * j]
            sums[v] += odd * (<const floats*>(profile + v * width))[2 * j + 1]
    for v in range(n_views):
        out[v] = sum_lanes(sums[v])


cdef inline void match_vectors(
    const Source* source, const Extra* extra, const float* profile, const int32_t* items, Py_ssize_t n, float* rows,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i, n_rows = source.n_rows + extra.n_rows
    cdef const uint16_t* vector
    for i in range(n):
        if i + 8 < n and <size_t>items[i + 8] < <size_t>n_rows and not source.by_column:  # a band's have just been read
            prefetch_bytes(vector_of(source, source.right, extra, items[i + 8]), 2 * source.width)
        if <size_t>items[i] < <size_t>n_rows:
            vector = vector_of(source, source.right, extra, items[i])
            if source.n_views == 1:  # a constant keeps the sums in registers
                match_vector(vector, profile, source.width, 1, rows + i * stride)
            elif source.n_views == 2:
                match_vector(vector, profile, source.width, 2, rows + i * stride)
            elif source.n_views == 3:
                match_vector(vector, profile, source.width, 3, rows + i * stride)
            else:
                match_vector(vector, profile, source.width, 4, rows + i * stride)
            if source.by_column:
                rows[i * stride] *= source.by_item[items[i]]


cdef inline void retrieve_cues(const Source* source, Cues cues, float* sums) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t entry
    cdef float weight
    for i in range(cues.size):
        weight = source.retrieval[0] * (cues.weights[i] if cues.weights else 1)
        for entry in range(source.leading.starts[cues.rows[i]], source.leading.starts[cues.rows[i] + 1]):
            sums[source.leading.columns[entry]] += weight * (<const float*>source.leading.values)[entry]


cdef inline void match_cues(const Source* source, Cues cues, int32_t item, float* out) noexcept nogil:
    """The item's count under the cues, and the log of its lift: that count against the one expected."""
    cdef Py_ssize_t i, row
    cdef int64_t entry
    cdef float count, weight
    for i in range(cues.size if <size_t>item < <size_t>source.width else 0):
        row, weight = cues.rows[i], cues.weights[i] if cues.weights else 1
        entry = find_column(source.table.columns, source.table.starts[row], source.table.starts[row + 1], item)
        count = (<const float*>source.table.values)[entry] if entry >= 0 else 0
        out[0] += weight * count
        out[1] += weight * (signed_log2(count) - signed_log2(source.by_row[row] * source.by_item[item]))
