// Bindings of cpp/factor.
#include <pybind11/native_enum.h>

#include "factor/cp/fit.hpp"
#include "factor/cp/initialization.hpp"
#include "factor/cp/learned_prior.hpp"
#include "factor/cp/row_update.hpp"
#include "factor/cp/variational.hpp"
#include "factor/mixture/fit.hpp"
#include "factor/tucker/decomposition.hpp"
#include "runtime/array_conversion.hpp"
#include "runtime/matrix_conversion.hpp"
#include "runtime/record_type.hpp"

namespace schatten::python {
namespace {

namespace cp = factor::cp;
namespace mixture = factor::mixture;
namespace tucker = factor::tucker;
using namespace py::literals;
using factor::FactorData, factor::StoppingCriteria;
using Matrices = std::vector<Eigen::MatrixXd>;

RecordType sweep_record_type("SweepRecord", "iteration", "relative_error");
RecordType als_result_type("AlsResult", "factors", "squared_errors", "objective", "relative_error",
                           "ridge", "n_iter", "converged");
RecordType tucker_result_type("TuckerResult", "core", "factors", "relative_error", "n_iter",
                              "converged");
RecordType mixture_result_type("MixtureResult", "tensor", "bases");

FactorData create_dense_data(py::handle array, py::handle mask, int n_threads) {
  const StridedView values = make_strided_view(array), observed_mask = make_strided_view(mask);
  return run_without_gil(n_threads, [&](Executor& executor) {
    return FactorData::from_array(executor, values, observed_mask);
  });
}

FactorData create_sparse_data(const Shape& shape, const ContiguousArray<factor::Coordinate>& coords,
                              const ContiguousArray<double>& values, bool absent_is_zero,
                              int n_threads) {
  return run_without_gil(n_threads, [&](Executor& executor) {
    return FactorData::from_entries(executor, shape, coords.data(),
                                    {values.data(), values.data() + values.size()}, absent_is_zero);
  });
}

void set_dense_weights(FactorData& data, py::handle weights, int n_threads) {
  const StridedView view = make_strided_view(weights);
  run_without_gil(n_threads, [&](Executor& executor) { data.set_entry_weights(executor, view); });
}

void set_sparse_weights(FactorData& data, const ContiguousArray<factor::Coordinate>& coords,
                        const ContiguousArray<double>& weights, int n_threads) {
  run_without_gil(n_threads, [&](Executor& executor) {
    data.set_entry_weights(executor, coords.data(),
                           {weights.data(), weights.data() + weights.size()});
  });
}

void bind_data(py::module_& module) {
  py::class_<FactorData>(module, "FactorData")
      .def_static("from_array", create_dense_data, py::keep_alive<0, 1>())
      .def_static("from_entries", create_sparse_data)
      .def_readonly("scale_factor", &FactorData::scale_factor)
      .def("set_dense_weights", set_dense_weights)
      .def("set_sparse_weights", set_sparse_weights)
      .def_readonly("weight_scale", &FactorData::weight_scale)
      .def_readonly("squared_norm", &FactorData::squared_norm)
      .def_readonly("observed_count", &FactorData::n_observed)
      .def_property_readonly("has_missing", &FactorData::has_missing)
      .def("find_empty_slices", [](const FactorData& self) {
        return run_without_gil(
            1, [&](Executor& executor) { return self.find_empty_slices(executor); });
      });
}

py::object create_sweep_record(Index iteration, double relative_error) {
  return sweep_record_type.create_record(iteration, relative_error);
}

void bind_stopping_criteria(py::module_& module) {
  sweep_record_type.bind_type(module);
  py::class_<StoppingCriteria>(module, "StoppingCriteria")
      .def(py::init([](Index max_iter, double tol, py::handle on_sweep, double min_interval) {
             return StoppingCriteria{
                 max_iter, tol,
                 make_throttled_callback(on_sweep, min_interval, create_sweep_record)};
           }),
           "max_iter"_a, "tol"_a, "on_sweep"_a = py::none(), "min_interval"_a = 0.0,
           py::keep_alive<1, 4>());
}

py::object fit_cp(const std::vector<cp::TensorFitSpec>& fit_terms,
                  const std::vector<cp::GroupMeanSpec>& group_mean_terms, cp::Factors factors,
                  const StoppingCriteria& stopping, bool is_cold_start,
                  const cp::RidgeRule& ridge_rule, int n_threads) {
  cp::AlsResult result = run_without_gil(n_threads, [&](Executor& executor) {
    return cp::fit_cp(executor, fit_terms, group_mean_terms, std::move(factors), stopping,
                      is_cold_start, ridge_rule);
  });
  return als_result_type.create_record(std::move(result.factors), result.squared_errors,
                                       result.objective, result.relative_error, result.ridge,
                                       result.n_iter, result.converged);
}

void bind_cp(py::module_& module) {
  py::class_<cp::Factor>(module, "Factor")
      .def(py::init<Eigen::MatrixXd, Eigen::VectorXd, bool, bool>(), "rows"_a, "ridge"_a,
           "is_nonnegative"_a, "is_fixed"_a);
  py::native_enum<cp::CpLoss>(module, "CpLoss", "enum.Enum")
      .value("squared", cp::CpLoss::squared)
      .value("poisson", cp::CpLoss::poisson)
      .value("logistic", cp::CpLoss::logistic)
      .finalize();
  py::class_<cp::RidgeRule>(module, "RidgeRule")
      .def(py::init<double, double>(), "error_ratio"_a, "max_ridge"_a);
  py::class_<cp::TensorFitSpec>(module, "TensorFitSpec")
      .def(py::init<FactorData*, std::vector<int>, double, double, cp::CpLoss>(),
           "data"_a.none(false), "factor_indices"_a, "weight"_a, "scale_factor"_a, "loss"_a,
           py::keep_alive<1, 2>());
  py::class_<cp::GroupMeanSpec>(module, "GroupMeanSpec")
      .def(py::init<int, int, std::vector<Index>, double>(), "mean_factor_index"_a,
           "grouped_factor_index"_a, "groups"_a, "weight"_a);
  als_result_type.bind_type(module);
  module.def("fit_cp", fit_cp);
  module.def("compute_mttkrp", [](FactorData& data, Matrices factors, int mode, int n_threads) {
    return run_without_gil(n_threads, [&](Executor& executor) {
      return cp::compute_mttkrp(executor, data, std::move(factors), mode);
    });
  });
  module.def("solve_nonnegative_rows",
             [](const Eigen::MatrixXd& hessian, const Eigen::MatrixXd& right_hand_side,
                const Eigen::MatrixXd& rows, int n_threads) {
               return run_without_gil(n_threads, [&](Executor& executor) {
                 return cp::solve_nonnegative_rows(executor, hessian, right_hand_side, rows);
               });
             });
  module.def("compute_spectral_initialization",
             [](FactorData& data, Index rank, std::uint64_t seed, int n_threads) {
               return run_without_gil(n_threads, [&](Executor& executor) {
                 return cp::compute_spectral_initialization(executor, data, rank, seed);
               });
             });
}

void bind_learned_prior_cp(py::module_& module) {
  py::class_<cp::PriorSweepSpec>(module, "PriorSweepSpec")
      .def(py::init<double, Index>(), "sigma"_a, "sweep_count"_a);
  module.def("run_prior_sweeps",
             [](FactorData& data, Matrices factors, const cp::PriorSweepSpec& spec, int n_threads) {
               return run_without_gil(n_threads, [&](Executor& executor) {
                 return cp::run_prior_sweeps(executor, data, std::move(factors), spec);
               });
             });
}

void bind_variational_cp(py::module_& module) {
  // The matrices are returned as copies, because `def_readonly` gives arrays that are read-only.
  py::class_<cp::Posterior>(module, "Posterior")
      .def(py::init<Matrices, Matrices, double>(), "means"_a, "variances"_a, "noise_variance"_a)
      .def_property_readonly("means", [](const cp::Posterior& self) { return self.means; })
      .def_property_readonly("variances", [](const cp::Posterior& self) { return self.variances; })
      .def_readonly("noise_variance", &cp::Posterior::noise);
  module.def("refine_posterior", [](const FactorData& data, cp::Posterior posterior,
                                    const std::vector<double>& variance_weights, int n_threads) {
    run_without_gil(n_threads, [&](Executor& executor) {
      cp::refine_posterior(executor, data, posterior, variance_weights);
    });
    return posterior;
  });
}

/// Returns the result of `decompose(executor)`, whose core is stored in the order of `data`.
template <class Decompose>
py::object run_decomposition(const FactorData& data, int n_threads, Decompose decompose) {
  tucker::Decomposition result = run_without_gil(n_threads, decompose);
  py::list factors;
  for (Eigen::MatrixXd& factor : result.factors)
    factors.append(export_matrix(std::move(factor), data.field()));
  return tucker_result_type.create_record(make_array(result.core, data.order), factors,
                                          result.relative_error, result.n_iter, result.converged);
}

void bind_tucker(py::module_& module) {
  tucker_result_type.bind_type(module);
  module.def("decompose_tucker_at_ranks", [](const FactorData& data, const Shape& ranks,
                                             const StoppingCriteria& stopping, int n_threads) {
    return run_decomposition(data, n_threads, [&](Executor& executor) {
      return tucker::decompose_at_ranks(executor, data, ranks, stopping);
    });
  });
  module.def("decompose_tucker_to_error", [](const FactorData& data, double max_relative_error,
                                             const StoppingCriteria& stopping, int n_threads) {
    return run_decomposition(data, n_threads, [&](Executor& executor) {
      return tucker::decompose_to_error(executor, data, max_relative_error, stopping);
    });
  });
  module.def("decompose_tucker_from_model",
             [](FactorData& data, py::handle core, const std::vector<py::object>& arrays,
                const StoppingCriteria& stopping, int n_threads) {
               Matrices factors;
               for (py::handle array : arrays)
                 factors.push_back(import_matrix(array, data.field()));
               const StridedView core_view = make_strided_view(core);
               return run_decomposition(data, n_threads, [&](Executor& executor) {
                 return tucker::decompose_from_model(executor, data, core_view, factors, stopping);
               });
             });
}

void bind_ridge_tucker(py::module_& module) {
  py::class_<tucker::RidgeRoundSpec>(module, "RidgeRoundSpec")
      .def(py::init<Index, Index, std::optional<double>, double, double>(), "max_rounds"_a,
           "sweeps_per_round"_a, "sigma"_a = py::none(), "tol"_a = 0.0, "min_sigma"_a = 0.0);
  module.def("decompose_tucker_with_ridge",
             [](FactorData& data, py::handle core, const Matrices& factors,
                const tucker::RidgeRoundSpec& spec, int n_threads) {
               const StridedView core_view = make_strided_view(core);
               return run_decomposition(data, n_threads, [&](Executor& executor) {
                 return tucker::decompose_with_ridge(executor, data, core_view, factors, spec);
               });
             });
  module.def(
      "estimate_tucker_imputation_error",
      [](FactorData& data, py::handle core, const Matrices& factors, double sigma, int n_threads) {
        const StridedView core_view = make_strided_view(core);
        return run_without_gil(n_threads, [&](Executor& executor) {
          return tucker::estimate_imputation_error(executor, data, core_view, factors, sigma);
        });
      });
}

py::object fit_mixture(FactorData& data, py::handle start, mixture::Bases bases,
                       const mixture::MixtureSpec& spec, int n_threads) {
  const StridedView start_view = make_strided_view(start);
  mixture::MixtureResult result = run_without_gil(n_threads, [&](Executor& executor) {
    return mixture::fit_mixture(executor, data, start_view, std::move(bases), spec);
  });
  return mixture_result_type.create_record(make_array(result.tensor, data.order),
                                           std::move(result.bases));
}

void bind_mixture(py::module_& module) {
  py::class_<mixture::MixtureSpec>(module, "MixtureSpec")
      .def(py::init<Shape, Index, double>(), "ranks"_a, "max_sweeps"_a, "tol"_a);
  mixture_result_type.bind_type(module);
  module.def("fit_mixture", fit_mixture);
}

}  // namespace

void bind_factor(py::module_& module) {
  bind_data(module);
  bind_stopping_criteria(module);
  bind_cp(module);
  bind_learned_prior_cp(module);
  bind_variational_cp(module);
  bind_tucker(module);
  bind_ridge_tucker(module);
  bind_mixture(module);
}

}  // namespace schatten::python
