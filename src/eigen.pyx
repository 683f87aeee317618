"""Leading eigenvectors of several symmetric matrices at once, one LAPACK call on each thread."""
from cython.parallel cimport prange
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dormtr, dstedc, dstemr, dsytrd

from scratch cimport Scratch, reserve
from team cimport join_team, team

join_team()

cdef enum:
    NO_MEMORY = -1000


cdef struct Problem:
    double* matrix
    double* vectors
    int dim, rank, status


cdef int solve_tridiagonal(Problem* problem, double* bands, double* work, int n_work, int* integers) noexcept nogil:
    """`bands` holds the diagonal, the subdiagonal and room for three more vectors."""
    cdef int n = problem.dim, rank = problem.rank, first = n - rank + 1, n_integers = 10 * n + 8, found, status
    cdef bint accurate = False
    cdef double unused = 0
    if 8 * rank <= n:
        # MRRR finds a few vectors fastest. It overwrites its input and can fail, so it gets a copy.
        memcpy(bands + 2 * n, bands, 2 * n * sizeof(double))
        dstemr(
            "V", "I", &n, bands + 2 * n, bands + 3 * n, &unused, &unused, &first, &n, &found, bands + 4 * n,
            problem.vectors, &n, &rank, integers + n_integers, &accurate, work, &n_work, integers, &n_integers, &status,
        )
        if status == 0:
            return 0
    cdef size_t square = <size_t>n * n
    cdef double* every = <double*>malloc((2 * square + 4 * n + 1) * sizeof(double))
    if every == NULL:
        return NO_MEMORY
    n_work = n * n + 4 * n + 1
    dstedc("I", &n, bands, bands + n, every, &n, every + square, &n_work, integers, &n_integers, &status)
    memcpy(problem.vectors, every + <size_t>(n - rank) * n, <size_t>rank * n * sizeof(double))
    free(every)
    return status


cdef int solve(Problem* problem) noexcept nogil:
    cdef int n = problem.dim, n_work = 64 * n + 4224, status = NO_MEMORY
    cdef double* scales = <double*>malloc((6 * n + n_work) * sizeof(double) + (12 * n + 8) * sizeof(int))
    if scales == NULL:
        return status
    cdef double* bands = scales + n
    cdef double* work = bands + 5 * n
    dsytrd("L", &n, problem.matrix, &n, bands, bands + n, scales, work, &n_work, &status)
    status = solve_tridiagonal(problem, bands, work, n_work, <int*>(work + n_work))
    if status == 0:
        dormtr(
            "L", "L", "N", &n, &problem.rank, problem.matrix, &n, scales, problem.vectors, &n, work, &n_work, &status,
        )
    free(scales)
    return status


def leading_eigenvectors(list matrices, list vectors, int n_threads):
    """Fill each (rank, dim) array of `vectors`, by rising eigenvalue. The matrices are overwritten."""
    cdef Py_ssize_t i, n = len(matrices)
    cdef double[:, ::1] matrix, result
    cdef Scratch memory
    _owner = reserve(&memory, 1, n * sizeof(Problem))
    cdef Problem* problems = <Problem*>memory.start
    for i in range(n):
        matrix, result = matrices[i], vectors[i]
        problems[i] = Problem(&matrix[0, 0], &result[0, 0], matrix.shape[0], result.shape[0], 0)
    for i in prange(n, nogil=True, schedule="dynamic", num_threads=team(n_threads)):
        problems[i].status = solve(&problems[i])
    for i in range(n):
        if problems[i].status == NO_MEMORY:
            raise MemoryError(f"no memory for the eigenvectors of a matrix of size {problems[i].dim}")
        if problems[i].status:
            raise ArithmeticError(f"LAPACK found no eigenvectors (status {problems[i].status})")
