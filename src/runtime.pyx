"""What the build and the CPU offer, and how much of the CPU is free."""
from cpython.pycapsule cimport PyCapsule_New

cdef extern from "platform.h" nogil:
    const int OPENMP_VERSION
    const bint CPU_HAS_AVX2
    const bint CPU_HAS_AVX512
    int omp_get_max_threads()

cdef int n_free = 1 << 20
free_cores = PyCapsule_New(&n_free, "_cmf_kernels.runtime.free_cores", NULL)  # see team.pxd


def set_free_cores(int n):
    global n_free
    n_free = n


def openmp_version():
    """The year and month of the OpenMP standard in use, or 0 in a build without it."""
    return OPENMP_VERSION


def max_threads():
    return omp_get_max_threads()


def cpu_paths():
    """The vector paths that this CPU can run, slowest first."""
    return [path for path, runs in (("baseline", True), ("avx2", CPU_HAS_AVX2), ("avx512", CPU_HAS_AVX512)) if runs]
