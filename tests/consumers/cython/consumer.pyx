"""A Cython module that calls schatten without the GIL."""

from cython cimport floating

cimport schatten.cython_api as st


def threshold_mode(floating[:, :, :] x, double threshold, int mode, floating[:, :, :] out):
    cdef Py_ssize_t rank
    with nogil:
        rank = st.svt(
            &x[0, 0, 0], 3, x.shape, x.strides, threshold, mode, &out[0, 0, 0], out.strides, 1
        )
    return rank


def solve(double[:, :, :] data, bytes norm, double lam, double[:, :, ::1] out, int n_threads):
    cdef st.Options options = st.default_options()
    cdef st.Report report
    options.norm = norm
    options.n_threads = n_threads
    with nogil:
        st.solve(
            &data[0, 0, 0], 3, data.shape, data.strides, lam, &out[0, 0, 0], NULL, &options, &report
        )
    return report


def solve_from_start(floating[:, :, ::1] data, double lam, const double[:, :, :] entry_weights,
                     double alpha, floating[:, :, ::1] out):
    cdef st.Options options = st.default_options()
    cdef st.Report report
    options.norm = "latent"
    options.alpha = alpha
    options.entry_weights = &entry_weights[0, 0, 0]
    options.entry_weights_strides = entry_weights.strides
    options.warm_start = True
    st.solve(&data[0, 0, 0], 3, data.shape, NULL, lam, &out[0, 0, 0], NULL, &options, &report)
    return report


def threshold_complex(double complex[:, :, :] x, double threshold, double complex[:, :, ::1] out):
    return st.svt(&x[0, 0, 0], 3, x.shape, x.strides, threshold, 0, &out[0, 0, 0], NULL, 1)


def fit_cp(st.scalar[:, :, :] data, double[::1] weights, st.scalar[:, ::1] a, st.scalar[:, ::1] b,
           st.scalar[:, ::1] c, double ridge):
    cdef st.CpOptions options = st.default_cp_options()
    cdef st.FitReport report
    cdef st.scalar* factors[3]
    factors[:] = [&a[0, 0], &b[0, 0], &c[0, 0]]
    options.ridge = ridge
    with nogil:
        st.cp(
            &data[0, 0, 0], 3, data.shape, data.strides, weights.shape[0], &weights[0], factors,
            &options, &report
        )
    return report


def fit_tucker(st.scalar[:, :, :] data, st.scalar[:, :, ::1] core, st.scalar[:, ::1] a,
               st.scalar[:, ::1] b, st.scalar[:, ::1] c):
    cdef st.scalar* factors[3]
    factors[:] = [&a[0, 0], &b[0, 0], &c[0, 0]]
    return st.tucker(
        &data[0, 0, 0], 3, data.shape, data.strides, core.shape, &core[0, 0, 0], factors, NULL, NULL
    )


def solve_regression(st.scalar[::1] data, st.scalar[:, ::1] matrix, double lam,
                     st.scalar[:, :, ::1] out):
    cdef st.Operator design = st.Operator(data.shape[0], &matrix[0, 0], NULL, NULL, NULL)
    return st.solve_with_operator(
        &data[0], &design, 3, out.shape, lam, &out[0, 0, 0], NULL, NULL, NULL
    )


def solve_complex(double complex[:, :, ::1] data, double lam, double complex[:, :, ::1] out):
    return st.solve(&data[0, 0, 0], 3, data.shape, NULL, lam, &out[0, 0, 0], NULL, NULL, NULL)


cdef int reverse_vector(void* context, const void* x, void* out) except -1 nogil:
    cdef Py_ssize_t i, length = (<Py_ssize_t*>context)[0]
    if length < 0:
        raise KeyError("negative length")
    for i in range(length):
        (<double*>out)[i] = (<const double*>x)[length - 1 - i]
    return 0


def solve_reversed(double[::1] data, Py_ssize_t length, double lam, double[:, :, ::1] out):
    cdef st.Operator reversal = st.Operator(
        data.shape[0], NULL, reverse_vector, reverse_vector, &length
    )
    with nogil:
        st.solve_with_operator(
            &data[0], &reversal, 3, out.shape, lam, &out[0, 0, 0], NULL, NULL, NULL
        )
