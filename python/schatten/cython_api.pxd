# Thresholding, the convex solver and the factor models for Cython: `cimport schatten.cython_api`.
#
# The functions do not require the GIL. `shape` and the strides have `order` entries. Strides are in
# bytes, as in a memoryview, and NULL means C order. `out` may overlap the input. An invalid
# argument raises ValueError.

ctypedef fused scalar:
    float
    double
    float complex
    double complex

# The arguments of the same names in Python. Initialise the struct with default_options().
ctypedef struct Options:
    const char* norm       # "overlapped" or "latent"
    const char* loss       # "squared", "absolute", "huber", "logistic" or "poisson"
    const double* weights  # one for each mode, or NULL for all 1
    double p, q, delta, lower, upper, tol
    Py_ssize_t max_iter
    int n_threads          # unless it is 1, a call acquires the GIL briefly to limit BLAS threads
    double alpha
    const double* entry_weights  # of the data's shape, or NULL for all 1
    const Py_ssize_t* entry_weights_strides  # a stride of 0 broadcasts the weights along a mode
    int warm_start         # if nonzero, `out` holds the initial point, which must be finite

ctypedef struct Report:
    double objective, gap
    int converged
    Py_ssize_t n_iter

cdef Options default_options() noexcept nogil

# Replaces each singular value s of the unfolding along `mode` by max(s - threshold, 0), and writes
# the tensor to `out`. Returns the number of singular values above `threshold`.
cdef Py_ssize_t svt(
    const scalar* x, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    double threshold, int mode, scalar* out, const Py_ssize_t* out_strides, int n_threads
) except -1 nogil

# Writes the minimiser of loss + lam * norm to `out`. NaN marks a missing entry of `data`. `options`
# and `report` may be NULL. Returns 0 if the duality gap reached `tol`. Otherwise it returns 1, and
# `out` is the best iterate.
cdef int solve(
    const scalar* data, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    double lam, scalar* out, const Py_ssize_t* out_strides, const Options* options, Report* report
) except -1 nogil

# Sets `out` to a product with `x`. Both are double, or double complex for complex data.
ctypedef int (*Product)(void* context, const void* x, void* out) except -1 nogil

# A linear map from the entries of a tensor, in C order, to a vector of length `row_count`.
ctypedef struct Operator:
    Py_ssize_t row_count
    const void* matrix     # in C order, of the data's type; if it is NULL, the functions are used
    Product apply
    Product apply_adjoint  # the conjugate transpose
    void* context          # their first argument

# As `solve`, for the loss of the image of `out` under `linear_operator`, and lam > 0. `order` and
# `shape` are those of `out`. `data` is contiguous, and it and the entry weights are vectors.
cdef int solve_with_operator(
    const scalar* data, const Operator* linear_operator, int order, const Py_ssize_t* shape,
    double lam, scalar* out, const Py_ssize_t* out_strides, const Options* options, Report* report
) except -1 nogil

# The arguments of the same names in Python. Initialise the struct with default_cp_options().
ctypedef struct CpOptions:
    double tol
    Py_ssize_t max_iter
    int n_threads
    double ridge
    int nonnegative        # if nonzero, all factors are nonnegative; requires real data
    unsigned long long seed

# Initialise the struct with default_tucker_options().
ctypedef struct TuckerOptions:
    double tol
    Py_ssize_t max_iter
    int n_threads

ctypedef struct FitReport:
    double relative_error  # over the observed entries
    int converged
    Py_ssize_t n_iter

cdef CpOptions default_cp_options() noexcept nogil
cdef TuckerOptions default_tucker_options() noexcept nogil

# Fits a CP model. Writes `rank` descending weights, and to `factors[k]` a matrix of shape
# (shape[k], rank) in C order, with columns of norm 1. NaN marks a missing entry of `data`.
# `options` and `report` may be NULL. Returns 0 if the fit met `tol`, and otherwise 1.
cdef int cp(
    const scalar* data, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    Py_ssize_t rank, double* weights, scalar** factors, const CpOptions* options, FitReport* report
) except -1 nogil

# Fits a Tucker model. Writes the core, of shape `ranks`, and to `factors[k]` a matrix of shape
# (shape[k], ranks[k]) with orthonormal columns, all in C order. The rest is as for `cp`.
cdef int tucker(
    const scalar* data, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    const Py_ssize_t* ranks, scalar* core, scalar** factors, const TuckerOptions* options,
    FitReport* report
) except -1 nogil
