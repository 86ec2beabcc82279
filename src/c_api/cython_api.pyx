"""The functions of cython_api.pxd, which call the module _core through its function table."""

from cpython.pycapsule cimport PyCapsule_Import
from libc.string cimport memcpy

# The .pxd repeats the structs of options and reports, so that its users need no C header.
cdef extern from "function_table.h" nogil:
    const char* SCHATTEN_TABLE_NAME
    ctypedef struct schatten_arrays:
        int itemsize, is_complex, order
        const Py_ssize_t* shape
        const void* x
        const Py_ssize_t* x_strides
        void* out
        const Py_ssize_t* out_strides
    ctypedef struct schatten_options:
        pass
    ctypedef struct schatten_report:
        pass
    ctypedef struct schatten_cp_options:
        pass
    ctypedef struct schatten_tucker_options:
        pass
    ctypedef struct schatten_fit_report:
        pass
    ctypedef struct schatten_operator:
        pass
    ctypedef struct schatten_table:
        schatten_options (*get_default_options)() noexcept nogil
        Py_ssize_t (*svt)(const schatten_arrays*, double, int, int) except -1 nogil
        int (*solve)(
            const schatten_arrays*, double, const schatten_options*, schatten_report*
        ) except -1 nogil
        schatten_cp_options (*get_default_cp_options)() noexcept nogil
        schatten_tucker_options (*get_default_tucker_options)() noexcept nogil
        int (*cp)(
            const schatten_arrays*, Py_ssize_t, double*, void**, const schatten_cp_options*,
            schatten_fit_report*
        ) except -1 nogil
        int (*tucker)(
            const schatten_arrays*, const Py_ssize_t*, void**, const schatten_tucker_options*,
            schatten_fit_report*
        ) except -1 nogil
        int (*solve_with_operator)(
            const schatten_arrays*, const schatten_operator*, double, const schatten_options*,
            schatten_report*
        ) except -1 nogil

cdef const schatten_table* table = <const schatten_table*>PyCapsule_Import(SCHATTEN_TABLE_NAME, 0)


cdef Options default_options() noexcept nogil:
    cdef schatten_options defaults = table.get_default_options()
    cdef Options options
    memcpy(&options, &defaults, sizeof(options))
    return options


cdef schatten_arrays describe_arrays(
    const scalar* x, int order, const Py_ssize_t* shape, const Py_ssize_t* strides, void* out,
    const Py_ssize_t* out_strides
) noexcept nogil:
    cdef bint is_complex = not (scalar is float or scalar is double)
    return schatten_arrays(sizeof(scalar), is_complex, order, shape, x, strides, out, out_strides)


cdef Py_ssize_t svt(
    const scalar* x, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    double threshold, int mode, scalar* out, const Py_ssize_t* out_strides, int n_threads
) except -1 nogil:
    cdef schatten_arrays arrays = describe_arrays(x, order, shape, strides, out, out_strides)
    return table.svt(&arrays, threshold, mode, n_threads)


cdef int solve(
    const scalar* data, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    double lam, scalar* out, const Py_ssize_t* out_strides, const Options* options, Report* report
) except -1 nogil:
    cdef schatten_arrays arrays = describe_arrays(data, order, shape, strides, out, out_strides)
    return table.solve(&arrays, lam, <const schatten_options*>options, <schatten_report*>report)


cdef int solve_with_operator(
    const scalar* data, const Operator* linear_operator, int order, const Py_ssize_t* shape,
    double lam, scalar* out, const Py_ssize_t* out_strides, const Options* options, Report* report
) except -1 nogil:
    cdef schatten_arrays arrays = describe_arrays(data, order, shape, NULL, out, out_strides)
    return table.solve_with_operator(
        &arrays, <const schatten_operator*>linear_operator, lam, <const schatten_options*>options,
        <schatten_report*>report
    )


cdef CpOptions default_cp_options() noexcept nogil:
    cdef schatten_cp_options defaults = table.get_default_cp_options()
    cdef CpOptions options
    memcpy(&options, &defaults, sizeof(options))
    return options


cdef TuckerOptions default_tucker_options() noexcept nogil:
    cdef schatten_tucker_options defaults = table.get_default_tucker_options()
    cdef TuckerOptions options
    memcpy(&options, &defaults, sizeof(options))
    return options


cdef int cp(
    const scalar* data, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    Py_ssize_t rank, double* weights, scalar** factors, const CpOptions* options, FitReport* report
) except -1 nogil:
    cdef schatten_arrays arrays = describe_arrays(data, order, shape, strides, NULL, NULL)
    return table.cp(
        &arrays, rank, weights, <void**>factors, <const schatten_cp_options*>options,
        <schatten_fit_report*>report
    )


cdef int tucker(
    const scalar* data, int order, const Py_ssize_t* shape, const Py_ssize_t* strides,
    const Py_ssize_t* ranks, scalar* core, scalar** factors, const TuckerOptions* options,
    FitReport* report
) except -1 nogil:
    cdef schatten_arrays arrays = describe_arrays(data, order, shape, strides, core, NULL)
    return table.tucker(
        &arrays, ranks, <void**>factors, <const schatten_tucker_options*>options,
        <schatten_fit_report*>report
    )
