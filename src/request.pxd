# What the ranker's kernels borrow: the learned tables, what has come since, a call's requests, and a thread's memory.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from evidence cimport Cues, Extra, Mix, Source
from history cimport Events, History, Views
from perceptron cimport Network
from sparse cimport Sparse

cdef enum:
    CHUNK = 576  # candidates that are scored at a time
    BANNED = -1
    # A request's own features, after its total weight in each view.
    UNIT = 16
    N_ITEMS = 17
    HISTORY_STEPS = 18
    IDLE = 19
    LAST_GAP = 20
    MEAN_VALUE = 21  # of the history's items, in their first learned value
    HAS_TIME = 22
    TOTAL_COUNTS = 24  # as many as an item has, and then SLOTS x SLOTS for each source
    BY_SOURCE = 40


cdef struct Learned:
    Events log
    const int64_t* user_starts
    Py_ssize_t n_users, n_items
    Views views
    const double* counts
    const float* counter_rates
    const float* values  # (items, n_values)
    Py_ssize_t n_values
    const Source* sources
    Py_ssize_t n_sources
    # A candidate's row: a one, the history's row for it, its counts, its values, and the sources' features.
    Py_ssize_t stride, counts_at, values_at
    # An input is a feature of the row, times one of the request's, over another, and scaled.
    const int32_t* features
    const int32_t* multipliers
    const int32_t* divisors
    const float* scales
    Py_ssize_t n_inputs
    Network network, context_network
    const float* boosts  # by item: multiplies its retrieval score; NULL for none
    const int32_t* popular  # every item, best first
    const float* own_retrieval  # by view
    Py_ssize_t popular_share, own_share  # of a shortlist, in 256ths


cdef struct Recent:
    Events events
    Py_ssize_t size, n_users, n_items
    const int32_t* user_heads
    const int32_t* item_heads
    const int32_t* earlier_of_user
    const int32_t* earlier_of_item
    const double* counts
    const double* totals
    const int32_t* rising
    Py_ssize_t n_rising
    double end


cdef struct Requests:
    const int32_t* users
    const double* times  # NULL where none is given, as are the rest
    const int32_t* contexts
    Py_ssize_t n_contexts
    const int32_t* histories  # which run of `given` each request has
    const int64_t* given_starts
    Events given
    Sparse traits  # each request's terms of the user's attributes
    const int32_t* omitted
    const Extra* extras
    Py_ssize_t n_items
    const int32_t* ban_groups
    Sparse banned
    const uint8_t* allowed
    bint all_allowed, ban_own


cdef struct Workspace:
    History history
    Py_ssize_t capacity  # of items
    int16_t* places  # by item: its row plus one, BANNED, or zero
    float* sums  # by item
    float* keys  # by item too, as are the next two
    int32_t* labels
    int32_t* listed
    int32_t* recent_rows
    Mix* mixes
    Cues* cues
    float* states
    float* asked  # the request's own features
    float* factors  # by input
    float* rows
    float* inputs
    float* hidden
    bint has_context
