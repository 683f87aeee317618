# From a request and some candidates to the network's inputs, and to scores.
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from approximate cimport signed_log2
from counters cimport COUNTER_WIDTH, read_counters, visible
from evidence cimport (
    CUES, EMBEDDING, NEIGHBOURS, PEERS, SLOTS, TERMS, Cues, Source, add_peaks, embed_history, find_peers,
    gather_neighbours, match_cues, match_terms, match_vectors, mix_views, spread_terms, terms_of,
)
from history cimport VIEWS, History, sort_latest_first, visit, visit_merged
from perceptron cimport add_scores
from request cimport (
    BY_SOURCE, HAS_TIME, HISTORY_STEPS, IDLE, LAST_GAP, MEAN_VALUE, N_ITEMS, TOTAL_COUNTS, UNIT, Learned, Recent,
    Requests, Workspace,
)
from simd cimport prefetch


cdef inline void read_history(
    const Learned* model, const Recent* recent, const Requests* requests, Py_ssize_t row, Workspace* work,
) noexcept nogil:
    cdef History* history = &work.history
    cdef Py_ssize_t user = requests.users[row], run = requests.histories[row] if requests.histories else -1, n = 0
    cdef int64_t at, first = 0, stop = 0
    cdef int32_t event = -1
    cdef double asked = requests.times[row] if requests.times else INFINITY
    history.size = history.n_steps = 0
    history.now, history.until, history.gap = recent.end, INFINITY, 0
    history.omitted = requests.omitted[row] if requests.omitted else -2
    history.contexts = requests.contexts + row * requests.n_contexts if requests.contexts else NULL
    if run >= 0:
        first, stop = requests.given_starts[run], requests.given_starts[run + 1]
    if asked < INFINITY:
        history.now = asked
    elif requests.given.times:
        for at in range(first, stop):
            if history.now < requests.given.times[at] < INFINITY:
                history.now = requests.given.times[at]
    for at in range(stop - 1, first - 1, -1):
        visit(history, &model.views, &requests.given, at)
    history.until, first, stop = INFINITY if isnan(asked) else asked, 0, 0
    if 0 <= user < model.n_users:
        first, stop = model.user_starts[user], model.user_starts[user + 1]
    if 0 <= user < recent.n_users:
        event = visible(recent.earlier_of_user, recent.user_heads[user], recent.size)
    while event >= 0:
        work.recent_rows[n], event, n = event, recent.earlier_of_user[event], n + 1
    sort_latest_first(&recent.events, work.recent_rows, n)
    visit_merged(history, &model.views, &model.log, first, stop, &recent.events, work.recent_rows, n)


cdef inline Cues cues_of(const Source* source, const Requests* requests, Py_ssize_t row) noexcept nogil:
    cdef const int32_t* code
    cdef int64_t at
    if source.column >= 0 and requests.contexts:
        code = requests.contexts + row * requests.n_contexts + source.column
        return Cues(code, NULL, <size_t>code[0] < <size_t>source.n_rows)
    if source.column >= 0 or not requests.traits.columns:
        return Cues(NULL, NULL, 0)
    at = requests.traits.starts[row]
    return Cues(
        requests.traits.columns + at, <const float*>requests.traits.values + at, requests.traits.starts[row + 1] - at,
    )


cdef inline void begin_request(
    const Learned* model, const Recent* recent, const Requests* requests, Py_ssize_t row, Workspace* work, bint scoring,
) noexcept nogil:
    """Read the history, and all that does not depend on the candidates. `end_request` must follow."""
    cdef const History* history = &work.history
    cdef const Source* source
    cdef Py_ssize_t h, v, s
    cdef float* asked = work.asked
    read_history(model, recent, requests, row, work)
    memset(asked, 0, (BY_SOURCE + model.n_sources * SLOTS * SLOTS) * sizeof(float))
    for h in range(history.size):
        for v in range(VIEWS):
            asked[v] += history.rows[h * model.views.width + v]
        if history.items[h] < model.n_items and model.n_values:
            asked[MEAN_VALUE] += model.values[history.items[h] * model.n_values] / history.size
    asked[UNIT], asked[N_ITEMS], asked[HISTORY_STEPS], asked[LAST_GAP] = 1, history.size, history.n_steps, history.gap
    asked[IDLE] = max(history.now - history.latest, 0) if history.n_steps else 0
    work.has_context = asked[HAS_TIME] = history.until < INFINITY
    read_counters(recent.totals, recent.end, model.counter_rates, asked + TOTAL_COUNTS)
    for s in range(model.n_sources):
        source = model.sources + s
        if source.kind == CUES:
            work.cues[s] = cues_of(source, requests, row)
            asked[BY_SOURCE + s * SLOTS * SLOTS] = work.cues[s].size > 0
            work.has_context |= source.column >= 0 and work.cues[s].size > 0
            continue
        if not scoring and source.kind in (TERMS, EMBEDDING):  # these do not retrieve
            work.mixes[s].size = 0
            continue
        mix_views(work.mixes + s, source, model.n_items + requests.extras[s].n_rows, history, &model.views)
        if source.kind == PEERS:
            find_peers(work.mixes + s, source, requests.users[row], work.states + source.state_at)
        if source.kind in (NEIGHBOURS, PEERS):
            add_peaks(source, work.mixes + s, asked + BY_SOURCE + s * SLOTS * SLOTS)
        elif source.kind == TERMS:
            spread_terms(source, requests.extras + s, work.mixes + s, work.states + source.state_at, False)
        else:
            embed_history(source, requests.extras + s, work.mixes + s, work.states + source.state_at)
    for v in range(model.n_inputs):
        work.factors[v] = asked[model.multipliers[v]] / (asked[model.divisors[v]] + <float>1e-12)


cdef inline void end_request(const Learned* model, const Requests* requests, Workspace* work) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(work.history.size):
        work.history.places[work.history.items[i]] = 0
    for i in range(model.n_sources):
        if model.sources[i].kind == TERMS:
            spread_terms(
                model.sources + i, requests.extras + i, work.mixes + i, work.states + model.sources[i].state_at, True,
            )


cdef inline void describe_item(
    const Learned* model, const Recent* recent, const History* history, Py_ssize_t item, float* row,
) noexcept nogil:
    cdef Py_ssize_t j, event = -1, place = history.places[item]
    for j in range(model.views.width if place else 0):
        row[j] = history.rows[(place - 1) * model.views.width + j]
    if recent.size and item < recent.n_items:
        event = visible(recent.earlier_of_item, recent.item_heads[item], recent.size)
    if event >= 0:
        read_counters(recent.counts + event * COUNTER_WIDTH, recent.end, model.counter_rates, row + model.counts_at)
    elif item < model.n_items:
        read_counters(model.counts + item * COUNTER_WIDTH, recent.end, model.counter_rates, row + model.counts_at)
    for j in range(model.n_values if item < model.n_items else 0):
        row[model.values_at + j] = model.values[item * model.n_values + j]


cdef inline void gather_inputs(
    const Learned* model, const Recent* recent, const Requests* requests, Workspace* work, const int32_t* items,
    Py_ssize_t n, float* inputs,
) noexcept nogil:
    """For at most CHUNK candidates, before compression. They may repeat, and an unknown one is -1."""
    cdef Py_ssize_t i, j, s, stride = model.stride, n_inputs = model.n_inputs
    cdef const Source* source
    cdef float* rows
    cdef const float* row
    memset(work.rows, 0, n * stride * sizeof(float))
    for i in range(n):
        if i + 8 < n and <size_t>items[i + 8] < <size_t>model.n_items:
            prefetch(model.counts + <Py_ssize_t>items[i + 8] * COUNTER_WIDTH)
            prefetch(model.counts + <Py_ssize_t>items[i + 8] * COUNTER_WIDTH + COUNTER_WIDTH - 1)
            prefetch(model.values + items[i + 8] * model.n_values)
        work.rows[i * stride + stride - 1] = 1
        if items[i] >= 0:
            work.places[items[i]] = i + 1
            describe_item(model, recent, &work.history, items[i], work.rows + i * stride)
    for s in range(model.n_sources):
        source = model.sources + s
        rows = work.rows + source.at
        if source.kind == CUES:
            for i in range(n if work.cues[s].size else 0):
                match_cues(source, work.cues[s], items[i], rows + i * stride)
        elif work.mixes[s].size == 0 or source.at < 0:
            continue
        elif source.kind in (NEIGHBOURS, PEERS):
            gather_neighbours(source, work.mixes + s, work.places, rows, stride)
        elif source.kind == EMBEDDING:
            match_vectors(source, requests.extras + s, work.states + source.state_at, items, n, rows, stride)
        else:
            for i in range(n):
                if <size_t>items[i] < <size_t>(source.n_rows + requests.extras[s].n_rows):
                    match_terms(
                        terms_of(source, requests.extras + s, items[i]), work.states + source.state_at,
                        rows + i * stride,
                    )
    for i in range(n):
        row = work.rows + (work.places[items[i]] - 1 if items[i] >= 0 else i) * stride
        for j in range(n_inputs):
            inputs[i * n_inputs + j] = row[model.features[j]] * work.factors[j]
    for i in range(n):
        if items[i] >= 0:
            work.places[items[i]] = 0


cdef inline void score_inputs(const Learned* model, Workspace* work, Py_ssize_t n, float* scores) noexcept nogil:
    cdef Py_ssize_t i, j, n_inputs = model.n_inputs
    cdef float* inputs
    cdef const float* scales = model.scales
    for i in range(n):
        inputs, scores[i] = work.inputs + i * n_inputs, 0
        for j in range(n_inputs & ~15):
            inputs[j] = signed_log2(inputs[j] * scales[j])
    add_scores(&model.network, work.inputs, n_inputs, n, work.hidden, scores)
    if work.has_context and model.context_network.weights:
        add_scores(&model.context_network, work.inputs, n_inputs, n, work.hidden, scores)
