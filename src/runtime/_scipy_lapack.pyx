"""The addresses of SciPy's BLAS and LAPACK routines, for lapack_forwarders.cpp."""

from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack

# The core passes every BLAS and LAPACK integer as a pointer to a 32-bit int.
cdef extern from *:
    """
    #define SCHATTEN_ASSERT_LP64(integer_size) \\
      do { \\
        _Static_assert((integer_size) == sizeof(int), \\
                       "schatten requires a SciPy with 32-bit BLAS integers (LP64), but " \\
                       "scipy.linalg.cython_blas.blas_int is 64-bit (ILP64). " \\
                       "Install an LP64 build of SciPy, such as the wheel from PyPI."); \\
      } while (0)
    """
    void SCHATTEN_ASSERT_LP64(size_t integer_size)

SCHATTEN_ASSERT_LP64(sizeof(blas.blas_int))


def get_routine_addresses():
    """Return the address of each routine that the core calls, by name."""
    # These names are function pointers. Applying & to them compiles, but gives the wrong address.
    return {
        "sgemm": <size_t><void*>blas.sgemm,
        "ssyrk": <size_t><void*>blas.ssyrk,
        "dgemm": <size_t><void*>blas.dgemm,
        "dgemv": <size_t><void*>blas.dgemv,
        "dsyrk": <size_t><void*>blas.dsyrk,
        "dtrsm": <size_t><void*>blas.dtrsm,
        "dgeqrf": <size_t><void*>lapack.dgeqrf,
        "dgeqrt": <size_t><void*>lapack.dgeqrt,
        "dgesdd": <size_t><void*>lapack.dgesdd,
        "dorgqr": <size_t><void*>lapack.dorgqr,
        "dpotrf": <size_t><void*>lapack.dpotrf,
        "dsyevd": <size_t><void*>lapack.dsyevd,
        "dtpqrt": <size_t><void*>lapack.dtpqrt,
        "zgeqrf": <size_t><void*>lapack.zgeqrf,
        "zgeqrt": <size_t><void*>lapack.zgeqrt,
        "zgesdd": <size_t><void*>lapack.zgesdd,
        "zheevd": <size_t><void*>lapack.zheevd,
        "zungqr": <size_t><void*>lapack.zungqr,
    }
