// Implements the C function table through which cython_api.pyx calls the public C++ interface.
#include "function_table.h"

#include <schatten/schatten.hpp>

#include <stdexcept>

#include "base/scalar_type.hpp"
#include "runtime/gil.hpp"

namespace schatten::python {
namespace {

template <class T>
View<T> make_view(T* data, const schatten_arrays& arrays, const Py_ssize_t* strides) {
  if (!arrays.shape) throw std::invalid_argument("shape is NULL");
  if (arrays.order < 0) {
    throw std::invalid_argument("order=" + std::to_string(arrays.order) +
                                ": it must be at least 2");
  }
  constexpr Py_ssize_t itemsize = sizeof(T);
  View<T> view{data, {arrays.shape, arrays.shape + arrays.order}};
  for (int k = 0; strides && k < arrays.order; ++k) {
    if (strides[k] % itemsize != 0) {
      throw std::invalid_argument(
          "strides[" + std::to_string(k) + "]=" + std::to_string(strides[k]) +
          ": strides are in bytes, and must be multiples of the item size " +
          std::to_string(itemsize));
    }
    view.strides.push_back(strides[k] / itemsize);
  }
  return view;
}

Py_ssize_t set_python_error(PyObject* type, const std::exception& error) {
  const GilLock gil;
  PyErr_SetString(type, error.what());
  return -1;
}

/// Returns `function(x, out)`, or -1 with a Python exception set.
template <class Function>
Py_ssize_t call_with_views(const schatten_arrays& arrays, Function function) {
  const int part_size = arrays.is_complex ? arrays.itemsize / 2 : arrays.itemsize;
  const ScalarType scalar_type = part_size == 4 ? ScalarType::float32 : ScalarType::float64;
  const auto call = [&]<class T>(T) -> Py_ssize_t {
    return function(make_view(static_cast<const T*>(arrays.x), arrays, arrays.x_strides),
                    make_view(static_cast<T*>(arrays.out), arrays, arrays.out_strides));
  };
  try {
    return dispatch_scalar_type(scalar_type, [&]<class T>(T) {
      return arrays.is_complex ? call(std::complex<T>()) : call(T());
    });
  } catch (const std::invalid_argument& error) {
    return set_python_error(PyExc_ValueError, error);
  } catch (const std::length_error& error) {
    return set_python_error(PyExc_ValueError, error);
  } catch (py::error_already_set& error) {  // from an operator, or Ctrl-C in the BLAS thread hook
    const GilLock gil;
    error.restore();
    return -1;
  } catch (const std::bad_alloc& error) {
    return set_python_error(PyExc_MemoryError, error);
  } catch (const std::exception& error) {
    return set_python_error(PyExc_RuntimeError, error);
  }
}

schatten_options get_default_options() {
  static const SolveOptions options;
  return {.norm = options.norm.c_str(),
          .loss = options.loss.c_str(),
          .p = options.p,
          .q = options.q,
          .delta = options.delta,
          .lower = options.lower,
          .upper = options.upper,
          .tol = options.tol,
          .max_iter = options.max_iter,
          .n_threads = options.n_threads,
          .alpha = options.alpha};
}

/// `order` is that of the solution, and `data` describes the shape of the entry weights.
SolveOptions convert_options(const schatten_options& options, int order,
                             const schatten_arrays& data) {
  if (!options.norm || !options.loss)
    throw std::invalid_argument("options.norm or options.loss is NULL");
  return {.norm = options.norm,
          .p = options.p,
          .q = options.q,
          .weights = std::vector<double>(options.weights,
                                         options.weights ? options.weights + order : nullptr),
          .loss = options.loss,
          .delta = options.delta,
          .lower = options.lower,
          .upper = options.upper,
          .tol = options.tol,
          .max_iter = options.max_iter,
          .n_threads = options.n_threads,
          .alpha = options.alpha,
          .entry_weights = make_view(options.entry_weights, data, options.entry_weights_strides),
          .warm_start = options.warm_start != 0};
}

Py_ssize_t call_svt(const schatten_arrays* arrays, double threshold, int mode, int n_threads) {
  return call_with_views(*arrays, [&](const auto& x, const auto& out) {
    return svt(x, threshold, mode, out, n_threads);
  });
}

int write_solve_report(const SolveReport& result, schatten_report* report) {
  if (report) *report = {result.objective, result.gap, result.converged, result.n_iter};
  return result.converged ? 0 : 1;
}

int call_solve(const schatten_arrays* arrays, double lam, const schatten_options* given_options,
               schatten_report* report) {
  const schatten_options options = given_options ? *given_options : get_default_options();
  return static_cast<int>(call_with_views(*arrays, [&](const auto& data, const auto& out) {
    return write_solve_report(
        solve(data, lam, out, convert_options(options, arrays->order, *arrays)), report);
  }));
}

/// Returns a function that calls `product`, and throws its Python exception if it returns -1.
std::function<void(const void*, void*)> wrap_product(int (*product)(void*, const void*, void*),
                                                     void* context) {
  if (!product) return {};
  return [=](const void* x, void* out) {
    if (product(context, x, out) != -1) return;
    const GilLock gil;
    throw py::error_already_set();
  };
}

int call_solve_with_operator(const schatten_arrays* arrays, const schatten_operator* given_operator,
                             double lam, const schatten_options* given_options,
                             schatten_report* report) {
  const schatten_options options = given_options ? *given_options : get_default_options();
  return static_cast<int>(call_with_views(*arrays, [&]<class T>(const auto& x, const View<T>& out) {
    if (!given_operator) throw std::invalid_argument("linear_operator is NULL");
    const auto& [row_count, matrix, apply, apply_adjoint, context] = *given_operator;
    const schatten_arrays data{.order = 1, .shape = &row_count};
    const auto column_count = Index(std::accumulate(
        out.shape.begin(), out.shape.end(), std::size_t{1}, std::multiplies<std::size_t>()));
    const LinearOperator<T> linear_operator{
        {static_cast<const T*>(matrix), {row_count, column_count}},
        wrap_product(apply, context),
        wrap_product(apply_adjoint, context)};
    return write_solve_report(solve<T>({x.data, {row_count}}, linear_operator, lam, out,
                                       convert_options(options, arrays->order, data)),
                              report);
  }));
}

schatten_cp_options get_default_cp_options() {
  const CpOptions options;
  return {options.tol,   options.max_iter,    options.n_threads,
          options.ridge, options.nonnegative, options.seed};
}

schatten_tucker_options get_default_tucker_options() {
  const TuckerOptions options;
  return {options.tol, options.max_iter, options.n_threads};
}

/// Returns views of the C-ordered `factors` of `data`, with `ranks[k]` columns in mode k.
template <class T>
std::vector<View<T>> make_factor_views(const View<const T>& data, void* const* factors,
                                       const std::vector<Index>& ranks) {
  if (!factors) throw std::invalid_argument("factors is NULL");
  std::vector<View<T>> views;
  for (std::size_t k = 0; k < data.shape.size(); ++k) {
    views.push_back({static_cast<T*>(factors[k]), {data.shape[k], ranks[k]}});
  }
  return views;
}

int write_fit_report(const FitReport& result, schatten_fit_report* report) {
  if (report) *report = {result.relative_error, result.converged, result.n_iter};
  return result.converged ? 0 : 1;
}

int call_cp(const schatten_arrays* arrays, Py_ssize_t rank, double* weights, void* const* factors,
            const schatten_cp_options* given_options, schatten_fit_report* report) {
  const schatten_cp_options options = given_options ? *given_options : get_default_cp_options();
  return static_cast<int>(call_with_views(*arrays, [&](const auto& data, const auto&) {
    const auto views = make_factor_views(data, factors, std::vector<Index>(arrays->order, rank));
    return write_fit_report(cp(data, weights, views,
                               {options.ridge, options.nonnegative != 0, options.seed, options.tol,
                                options.max_iter, options.n_threads}),
                            report);
  }));
}

int call_tucker(const schatten_arrays* arrays, const Py_ssize_t* ranks, void* const* factors,
                const schatten_tucker_options* given_options, schatten_fit_report* report) {
  const schatten_tucker_options options =
      given_options ? *given_options : get_default_tucker_options();
  return static_cast<int>(call_with_views(*arrays, [&](const auto& data, auto core) {
    if (!ranks) throw std::invalid_argument("ranks is NULL");
    core.shape.assign(ranks, ranks + arrays->order);
    return write_fit_report(tucker(data, core, make_factor_views(data, factors, core.shape),
                                   {options.tol, options.max_iter, options.n_threads}),
                            report);
  }));
}

}  // namespace

void bind_function_table(py::module_& module) {
  static const schatten_table table{
      get_default_options,        call_svt, call_solve,  get_default_cp_options,
      get_default_tucker_options, call_cp,  call_tucker, call_solve_with_operator};
  module.attr("function_table") = py::capsule(&table, SCHATTEN_TABLE_NAME);
}

}  // namespace schatten::python
