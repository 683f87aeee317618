# How many threads a parallel loop gets. Work is cut by `n_threads` alone, so a smaller team gives the same bits.
from cpython.pycapsule cimport PyCapsule_Import

cdef extern from *:
    "static volatile int *free_cores;"
    int* free_cores


cdef inline int join_team() except -1:
    """Each module calls this once, to read what `runtime.set_free_cores` was told."""
    global free_cores
    free_cores = <int*>PyCapsule_Import("_cmf_kernels.runtime.free_cores", 0)
    return 0


cdef inline int team(Py_ssize_t n_threads) noexcept nogil:
    return <int>min(n_threads, free_cores[0])
