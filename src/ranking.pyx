"""The ranker's answers: shortlists, the network's inputs, scores, and the best k. See request.pxd for the arguments."""
import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memchr, memcpy

from buffers cimport address
from evidence cimport CUES, EMBEDDING, NEIGHBOURS, PEERS, SLOTS, TERMS, Cues, Extra, Mix, Source
from features cimport begin_request, end_request, gather_inputs, score_inputs
from heap cimport replace_worst, worse
from history cimport Views, VIEWS, borrow_events
from perceptron cimport Network
from request cimport BANNED, BY_SOURCE, CHUNK, Learned, Recent, Requests, Workspace
from retrieval cimport mark_banned, retrieve
from scratch cimport Scratch, reserve, share
from sparse cimport Sparse
from team cimport join_team, team

join_team()

KINDS = {
    "neighbours": NEIGHBOURS, "peers": PEERS, "terms": TERMS, "embedding": EMBEDDING, "band": EMBEDDING, "cues": CUES,
}


cdef struct Job:
    const int64_t* starts  # of each request's candidates; NULL where all have the same
    const int32_t* candidates  # NULL where they are retrieved
    Py_ssize_t n_candidates, k
    float* inputs  # whichever of these are wanted
    float* scores
    int32_t* best


cdef Sparse borrow_table(table, Py_ssize_t value_size) except *:
    if table is None:
        return Sparse(NULL, NULL, NULL)
    return Sparse(
        <int64_t*>address(table.starts, 8), <int32_t*>address(table.columns, 4), address(table.values, value_size),
    )


cdef Network borrow_network(network) except *:
    if network is None:
        return Network(0, 0, NULL, NULL)
    return Network(
        len(network.weights) - 2, network.weights.shape[1], <float*>address(network.weights, 4),
        <float*>address(network.floors, 4),
    )


cdef void borrow_source(Source* out, source, embedding) except *:
    out.kind, out.n_rows, out.width, out.reach = KINDS[source.kind], source.n_rows, source.width, source.reach
    out.views, out.n_views, out.column = <int32_t*>address(source.views, 4), len(source.views), source.column
    out.retrieval = <float*>address(source.retrieval, 4)
    out.table = borrow_table(source.table, 2 if out.kind in (NEIGHBOURS, PEERS) else 4)
    out.leading = borrow_table(source.leading, 4)
    out.peers, out.n_peers = <int32_t*>address(source.peers, 4), source.n_peers
    out.by_row, out.by_item = <float*>address(source.by_row, 4), <float*>address(source.by_item, 4)
    out.left, out.right = <uint16_t*>address(source.left, 2), <uint16_t*>address(source.right, 2)
    out.by_column, out.stride = <uint16_t*>address(source.by_column, 2), source.width
    if out.by_column:
        out.left = out.right = <uint16_t*>address(embedding.left, 2) + out.column
        out.stride = embedding.width


cdef Recent borrow_recent(recent) except *:
    return Recent(
        borrow_events(recent.events), recent.size, len(recent.user_heads), len(recent.item_heads),
        <int32_t*>address(recent.user_heads, 4), <int32_t*>address(recent.item_heads, 4),
        <int32_t*>address(recent.earlier_of_user, 4), <int32_t*>address(recent.earlier_of_item, 4),
        <double*>address(recent.counts, 8), <double*>address(recent.totals, 8), <int32_t*>address(recent.rising, 4),
        len(recent.rising), recent.end,
    )


cdef Requests borrow_requests(requests, catalogue, bans, Extra* extras) except *:
    cdef Requests out
    out.users, out.times = <int32_t*>address(requests.users, 4), <double*>address(requests.times, 8)
    out.contexts = <int32_t*>address(requests.contexts, 4)
    out.n_contexts = requests.contexts.shape[1] if out.contexts else 0
    out.histories, out.omitted = <int32_t*>address(requests.histories, 4), <int32_t*>address(requests.omitted, 4)
    out.given_starts, out.given.times = NULL, NULL
    if out.histories:
        out.given_starts, out.given = <int64_t*>address(requests.given.starts, 8), borrow_events(requests.given.events)
    out.traits, out.extras, out.n_items = borrow_table(requests.traits, 4), extras, catalogue.n_items
    out.allowed, out.ban_own = <uint8_t*>address(bans.allowed, 1), bans.own
    out.all_allowed = out.allowed and not memchr(out.allowed, 0, out.n_items)
    out.ban_groups, out.banned = <int32_t*>address(bans.groups, 4), borrow_table(bans.items, 4)
    for rows in catalogue.extras:
        if hasattr(rows, "starts"):
            extras.n_rows, extras.table = len(rows.starts) - 1, borrow_table(rows, 4)
        elif rows is not None:
            extras.n_rows, extras.rows = len(rows), <uint16_t*>address(rows, 2)
        extras += 1
    return out


cdef inline void* carve(size_t* memory, Py_ssize_t n_bytes) noexcept nogil:
    cdef void* start = <void*>memory[0]
    memory[0] += (n_bytes + 127) & ~63  # lists are written one past their end
    return start


cdef size_t lay_out(
    Workspace* work, size_t memory, const Learned* model, Py_ssize_t n_states, Py_ssize_t n_items, Py_ssize_t n_recent,
) noexcept nogil:
    """Returns the end of the memory. What is kept by item must come as zeros, and is left so."""
    work.capacity = n_items
    work.history.places, work.places = <int32_t*>carve(&memory, 4 * n_items), <int16_t*>carve(&memory, 2 * n_items)
    work.sums, work.states = <float*>carve(&memory, 8 * n_items), <float*>carve(&memory, 4 * n_states)
    work.keys, work.labels = <float*>carve(&memory, 4 * n_items), <int32_t*>carve(&memory, 4 * n_items)
    work.listed, work.recent_rows = <int32_t*>carve(&memory, 4 * n_items), <int32_t*>carve(&memory, 4 * n_recent)
    work.mixes = <Mix*>carve(&memory, model.n_sources * sizeof(Mix))
    work.cues = <Cues*>carve(&memory, model.n_sources * sizeof(Cues))
    work.asked = <float*>carve(&memory, 4 * (BY_SOURCE + model.n_sources * SLOTS * SLOTS))
    work.factors = <float*>carve(&memory, 4 * model.n_inputs)
    work.rows = <float*>carve(&memory, 4 * CHUNK * model.stride)
    work.inputs = <float*>carve(&memory, 4 * CHUNK * model.n_inputs)
    work.hidden = <float*>carve(&memory, 4 * CHUNK * max(model.network.width, model.context_network.width))
    work.history.items = <int32_t*>carve(&memory, 4 * n_items)
    work.history.rows = <float*>carve(&memory, 4 * n_items * model.views.width)
    return memory


cdef inline void keep_best(
    float* scores, int32_t* best, Py_ssize_t k, const float* found, const int32_t* numbers, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if worse(scores[0], best[0], found[i], numbers[i]):
            replace_worst(scores, best, k, found[i], numbers[i])


cdef inline void sort_best(float* scores, int32_t* best, Py_ssize_t k) noexcept nogil:
    cdef float score
    cdef int32_t number
    while k > 1:
        k -= 1
        score, number, scores[k], best[k] = scores[k], best[k], scores[0], best[0]
        replace_worst(scores, best, k, score, number)


cdef void answer(
    const Learned* model, const Recent* recent, const Requests* requests, const Job* job, Py_ssize_t row,
    Workspace* work,
) noexcept nogil:
    cdef Py_ssize_t i, size, n = 0, done = 0, at = 0
    cdef const int32_t* items = work.listed
    cdef const int32_t* numbers = work.listed
    cdef float found[CHUNK]
    begin_request(model, recent, requests, row, work, job.scores != NULL or job.inputs != NULL)
    if job.starts:
        at = job.starts[row]
        items, n = job.candidates + at, job.starts[row + 1] - at
    elif job.candidates:
        mark_banned(requests, row, work, BANNED)
        for i in range(job.n_candidates):
            work.listed[n], work.labels[n] = job.candidates[i], i
            n += work.places[job.candidates[i]] == 0
        mark_banned(requests, row, work, 0)
        numbers = work.labels
    elif job.n_candidates:
        n = retrieve(model, recent, requests, row, work, job.n_candidates)
    else:
        items, n = work.history.items, min(work.history.size, job.k)
    for i in range(row * job.k, (row + 1) * job.k):
        job.best[i] = -1
        if job.scores:
            job.scores[i] = -INFINITY
    if not (job.scores or job.inputs):
        memcpy(job.best + row * job.k, items, n * sizeof(int32_t))
        n = 0
    while done < n:
        size = min(n - done, CHUNK)
        gather_inputs(
            model, recent, requests, work, items + done, size,
            job.inputs + (at + done) * model.n_inputs if job.inputs else work.inputs,
        )
        if job.scores:
            score_inputs(model, work, size, &found[0] if job.best else job.scores + at + done)
        if job.best:
            keep_best(job.scores + row * job.k, job.best + row * job.k, job.k, found, numbers + done, size)
        done += size
    if job.best and job.scores:
        sort_best(job.scores + row * job.k, job.best + row * job.k, job.k)
    end_request(model, requests, work)


cdef class Scorer:
    """Borrows a ranker's learned tables. Any number of threads may call it."""
    cdef Learned model
    cdef object owners
    cdef list spare
    cdef Py_ssize_t n_states

    def __init__(self, tables, layout, weights):
        cdef Learned* model = &self.model
        cdef Scratch memory
        self.owners = tables, layout, weights, reserve(&memory, 1, len(tables.sources) * sizeof(Source))
        self.spare, self.n_states = [], 0
        model.log, model.user_starts = borrow_events(tables.log.events), <int64_t*>address(tables.log.starts, 8)
        model.n_users, model.n_items = len(tables.log.starts) - 1, len(tables.counts)
        cdef const float* views = <float*>address(tables.views, 4)
        model.views = Views(
            views, views + 4 * VIEWS, views + 5 * VIEWS,
            <int32_t*>address(tables.contexts, 4), len(tables.contexts), layout.counts_at,
        )
        model.counts, model.counter_rates = <double*>address(tables.counts, 8), <float*>address(tables.counters, 4)
        model.values, model.n_values = <float*>address(tables.values, 4), tables.values.shape[1]
        cdef Source* source = <Source*>memory.start
        model.sources, model.n_sources = source, len(tables.sources)
        for own, at in zip(tables.sources, layout.sources_at):
            borrow_source(source, own, tables.sources[tables.embedding])
            source.at, source.state_at = at, self.n_states
            self.n_states += SLOTS * source.width if source.kind in (TERMS, EMBEDDING) else 0
            self.n_states += 3 * (source.n_rows + 1) if source.kind == PEERS else 0
            self.n_states = (self.n_states + 15) & ~15
            source += 1
        model.stride, model.counts_at, model.values_at = layout.stride, layout.counts_at, layout.values_at
        model.features, model.n_inputs = <int32_t*>address(layout.inputs, 4), layout.inputs.shape[1]
        model.multipliers, model.divisors = model.features + model.n_inputs, model.features + 2 * model.n_inputs
        model.boosts, model.popular = <float*>address(tables.boosts, 4), <int32_t*>address(tables.popular, 4)
        model.own_retrieval = <float*>address(tables.own_retrieval, 4)
        model.popular_share, model.own_share = tables.popular_share, tables.own_share
        if weights is not None:
            model.scales, model.network = <float*>address(weights.scales, 4), borrow_network(weights.network)
            model.context_network = borrow_network(weights.context_network)

    def run(
        self, recent, catalogue, requests, bans, starts, candidates, Py_ssize_t depth, inputs, scores, best,
        Py_ssize_t first, Py_ssize_t stop, int n_threads,
    ):
        """Answer some of the requests.

        Candidates are each request's own, with `starts`; the same distinct ones for all; or else retrieved to `depth`.
        Their own get `inputs` or `scores`. For the others, `best` gets the top items, or positions among `candidates`,
        and -1 beyond them; without `scores`, it gets the whole shortlist, or at no depth the history.
        """
        cdef Scratch extras, workspaces
        cdef Py_ssize_t row
        _extras_owner = reserve(&extras, 1, self.model.n_sources * sizeof(Extra))
        _workspaces_owner = reserve(&workspaces, n_threads, sizeof(Workspace))
        cdef Recent since = borrow_recent(recent)
        cdef Requests asked = borrow_requests(requests, catalogue, bans, <Extra*>extras.start)
        cdef Job job = Job(
            <int64_t*>address(starts, 8), <int32_t*>address(candidates, 4),
            depth if candidates is None else len(candidates), 0 if best is None else best.shape[1],
            <float*>address(inputs, 4), <float*>address(scores, 4), <int32_t*>address(best, 4),
        )
        memories = [self.lend(<Workspace*>share(&workspaces, i), asked.n_items, since.size) for i in range(n_threads)]
        if n_threads == 1:
            with nogil:
                for row in range(first, stop):
                    answer(&self.model, &since, &asked, &job, row, <Workspace*>workspaces.start)
        else:
            for row in prange(first, stop, nogil=True, schedule="dynamic", chunksize=4, num_threads=team(n_threads)):
                answer(&self.model, &since, &asked, &job, row, <Workspace*>share(&workspaces, threadid()))
        self.spare += memories

    cdef tuple lend(self, Workspace* work, Py_ssize_t n_items, Py_ssize_t n_recent):
        """Memory from an earlier call if it is large enough: clearing it would take longer than a list does."""
        try:
            memory, most_items, most_recent = self.spare.pop()
        except IndexError:
            memory, most_items, most_recent = None, -1, -1
        if most_items < n_items or most_recent < n_recent:
            most_items, most_recent = n_items + n_items // 8 + 64, 2 * n_recent + 1024
            size = lay_out(work, 0, &self.model, self.n_states, most_items, most_recent)
            memory = np.zeros(size + 64, np.uint8)  # whose pages are not touched until they are used
        cdef size_t start = <size_t>address(memory, 1)
        lay_out(work, start + 64 - start % 64, &self.model, self.n_states, most_items, most_recent)
        return memory, most_items, most_recent
