/* The private C interface between the module _core and cython_api.pyx. */
#pragma once

#include <Python.h>

#define SCHATTEN_TABLE_NAME "schatten._core.function_table"

/* An input and an output array with the same shape. Strides are in bytes. */
typedef struct {
  int itemsize, is_complex, order;
  const Py_ssize_t* shape;
  const void* x;
  const Py_ssize_t* x_strides;
  void* out;
  const Py_ssize_t* out_strides;
} schatten_arrays;

typedef struct {
  const char *norm, *loss;
  const double* weights;
  double p, q, delta, lower, upper, tol;
  Py_ssize_t max_iter;
  int n_threads;
  double alpha;
  const double* entry_weights;
  const Py_ssize_t* entry_weights_strides;
  int warm_start;
} schatten_options;

typedef struct {
  double objective, gap;
  int converged;
  Py_ssize_t n_iter;
} schatten_report;

typedef struct {
  double tol;
  Py_ssize_t max_iter;
  int n_threads;
  double ridge;
  int nonnegative;
  unsigned long long seed;
} schatten_cp_options;

typedef struct {
  double tol;
  Py_ssize_t max_iter;
  int n_threads;
} schatten_tucker_options;

typedef struct {
  double relative_error;
  int converged;
  Py_ssize_t n_iter;
} schatten_fit_report;

typedef struct {
  Py_ssize_t row_count;
  const void* matrix;
  int (*apply)(void* context, const void* x, void* out);
  int (*apply_adjoint)(void* context, const void* x, void* out);
  void* context;
} schatten_operator;

/* The functions do not require the GIL. On failure they set a Python exception and return -1. */
typedef struct {
  schatten_options (*get_default_options)(void);
  Py_ssize_t (*svt)(const schatten_arrays*, double threshold, int mode, int n_threads);
  int (*solve)(const schatten_arrays*, double lam, const schatten_options*, schatten_report*);
  schatten_cp_options (*get_default_cp_options)(void);
  schatten_tucker_options (*get_default_tucker_options)(void);
  /* The factors are in C order. `out` is unused by `cp`, and is the core of `tucker`. */
  int (*cp)(const schatten_arrays*, Py_ssize_t rank, double* weights, void* const* factors,
            const schatten_cp_options*, schatten_fit_report*);
  int (*tucker)(const schatten_arrays*, const Py_ssize_t* ranks, void* const* factors,
                const schatten_tucker_options*, schatten_fit_report*);
  /* The shape is that of `out`, and `x` is a contiguous vector. */
  int (*solve_with_operator)(const schatten_arrays*, const schatten_operator*, double lam,
                             const schatten_options*, schatten_report*);
} schatten_table;
