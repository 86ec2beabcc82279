// Bindings of cpp/linalg.
#include <pybind11/native_enum.h>

#include "backend/kernels/vector_kernels.hpp"
#include "linalg/array_operations.hpp"
#include "linalg/nonnegative_least_squares.hpp"
#include "linalg/svd_workspace.hpp"
#include "linalg/svt.hpp"
#include "runtime/array_conversion.hpp"
#include "runtime/matrix_conversion.hpp"

namespace schatten::python {
namespace {

/// Returns `function(executor, x)` for the view `x` of `array`. A tensor result, which must be in
/// the storage order of `x`, and a matrix result are converted to arrays.
template <class Function>
auto apply_to_array(py::handle array, int n_threads, Function function) {
  const StridedView x = make_strided_view(array);
  auto result =
      run_without_gil(n_threads, [&](Executor& executor) { return function(executor, x); });
  if constexpr (std::is_same_v<decltype(result), Tensor>) {
    return make_array(result, x.get_storage_order());
  } else if constexpr (std::is_same_v<decltype(result), Eigen::MatrixXd>) {
    return export_matrix(std::move(result), x.shape().field());
  } else {
    return result;
  }
}

/// Returns `Operation(executor, x, mode, matrix)`, with `matrix` converted to the field of `array`.
template <auto Operation>
py::object apply_matrix(py::handle array, py::handle matrix, int mode, int n_threads) {
  const Eigen::MatrixXd host_matrix =
      import_matrix(matrix, make_strided_view(array).shape().field());
  return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
    return Operation(executor, x, mode, host_matrix);
  });
}

void bind_array_operations(py::module_& module) {
  module.def("compute_mode_product", apply_matrix<linalg::compute_mode_product>);
  module.def("project_out_subspace", apply_matrix<linalg::project_out_subspace>);
  module.def("compute_gram_matrix", [](py::handle array, int mode, int n_threads) {
    return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
      return linalg::compute_gram_matrix(executor, x, mode);
    });
  });
  module.def("compute_inner_product", [](py::handle array, py::handle other_array, int n_threads) {
    const StridedView y = make_strided_view(other_array);
    return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
      return executor.vector().compute_inner_product(x, y);
    });
  });
  module.def("compute_frobenius_norm", [](py::handle array, int n_threads) {
    return apply_to_array(array, n_threads, linalg::compute_frobenius_norm);
  });
  module.def("create_random_signs", [](py::handle array, std::uint64_t seed, int n_threads) {
    return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
      return linalg::create_random_signs(executor, x, seed);
    });
  });
}

void bind_svd(py::module_& module) {
  module.def(
      "estimate_svd_bytes",
      [](const Shape& shape, int mode, bool is_complex) {
        return linalg::estimate_svd_bytes(shape, mode, is_complex ? Field::complex : Field::real);
      },
      py::arg("shape"), py::arg("mode"), py::arg("is_complex") = false);
  module.def("compute_leading_vectors", [](py::handle array, int mode, Index count, int n_threads) {
    return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
      return linalg::compute_leading_vectors(executor, x, mode, count);
    });
  });
  module.def("compute_singular_values",
             [](py::handle array, int mode, double tolerance, int n_threads) {
               return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
                 return linalg::compute_singular_values(executor, x, mode, tolerance);
               });
             });
  module.def("compute_singular_values_by_mode",
             [](py::handle array, const std::vector<int>& modes, double tolerance, int n_threads) {
               return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
                 return linalg::compute_singular_values(executor, x, modes, tolerance);
               });
             });
}

Eigen::VectorXd solve_nonnegative_least_squares(Eigen::MatrixXd hessian, Eigen::VectorXd rhs) {
  if (hessian.rows() != rhs.size() || hessian.cols() != rhs.size())
    throw py::value_error("hessian must be square, with a row for each element of rhs");
  Eigen::VectorXd x = Eigen::VectorXd::Zero(rhs.size());
  const bool is_solved = run_without_gil(1, [&](Executor& executor) {
    return linalg::solve_nonnegative_least_squares(make_map(hessian), make_map(rhs), make_map(x),
                                                   executor.create_scratch());
  });
  if (!is_solved) throw py::value_error("hessian must be positive definite");
  return x;
}

void bind_thresholder(py::module_& module) {
  using linalg::SingularValueThresholder, linalg::SvdMethod;
  py::native_enum<SvdMethod>(module, "SvdMethod", "enum.Enum")
      .value("auto", SvdMethod::automatic)
      .value("truncated", SvdMethod::truncated)
      .value("gram", SvdMethod::gram)
      .value("double_gram", SvdMethod::double_gram)
      .value("accurate", SvdMethod::accurate)
      .finalize();
  py::class_<SingularValueThresholder>(module, "SingularValueThresholder")
      .def(py::init<SvdMethod, double>())
      .def_property_readonly("rank", &SingularValueThresholder::rank)
      .def_property_readonly("method", &SingularValueThresholder::method)
      .def("__call__", [](SingularValueThresholder& self, const py::array& array, int mode,
                          double threshold, int n_threads) {
        return apply_to_array(array, n_threads, [&](Executor& executor, const auto& x) {
          return self(executor, x, mode, threshold);
        });
      });
}

}  // namespace

void bind_linalg(py::module_& module) {
  bind_array_operations(module);
  bind_svd(module);
  bind_thresholder(module);
  module.def("solve_nonnegative_least_squares", solve_nonnegative_least_squares);
}

}  // namespace schatten::python
