// Bindings of cpp/convex/sparse.
#include <pybind11/eigen.h>
#include <pybind11/functional.h>

#include "bindings/iteration_record.hpp"
#include "convex/sparse/latent_solver.hpp"
#include "runtime/array_conversion.hpp"

namespace schatten::python {
namespace {

namespace sparse = convex::sparse;
using namespace py::literals;
using Indices = ContiguousArray<std::uint32_t>;
using Values = ContiguousArray<double>;

RecordType components_type("LatentComponents", "factors", "sources");
RecordType solution_type("LatentSolution", "components", "summary", "gap_is_estimate",
                         "dual_values");

/// Owns the arrays of a `sparse::FibreIndex`.
struct FibreIndex {
  Index length;
  Indices starts, rows, entry_indices;

  sparse::FibreIndex make_view() const {
    return {length, {starts.data(), std::size_t(starts.size())}, rows.data(), entry_indices.data()};
  }
};

/// Owns the arrays of a `sparse::LatentProblem`.
struct LatentProblem {
  std::vector<FibreIndex> modes;
  Values values;
  std::vector<double> thresholds;
  double objective_scale_factor;

  sparse::LatentProblem make_view() const {
    sparse::LatentProblem view{.data = {values.data(), std::size_t(values.size())},
                               .thresholds = thresholds,
                               .scale_factor = objective_scale_factor};
    for (const FibreIndex& mode : modes) view.modes.push_back(mode.make_view());
    return view;
  }
};

py::object create_components_record(sparse::LatentComponents components) {
  return components_type.create_record(std::move(components.factors),
                                       std::move(components.sources));
}

py::object solve_latent(const LatentProblem& problem, sparse::Factors initial_factors,
                        convex::SolverOptions options,
                        const sparse::RankGrowthCallback& allow_ranks, py::handle on_iteration,
                        double min_interval, int n_threads) {
  options.on_iteration =
      make_throttled_callback(on_iteration, min_interval, create_iteration_record);
  const sparse::LatentProblem view = problem.make_view();
  sparse::LatentSolution solution = run_without_gil(n_threads, [&](Executor& executor) {
    return sparse::solve_latent(executor, view, std::move(initial_factors), options, allow_ranks);
  });
  return solution_type.create_record(create_components_record(std::move(solution.components)),
                                     std::move(solution.summary), solution.is_estimate,
                                     std::move(solution.dual_point));
}

py::object refit_latent(const LatentProblem& problem, sparse::Factors initial_factors, double tol,
                        Index max_iter, int n_threads) {
  const sparse::LatentProblem view = problem.make_view();
  return create_components_record(run_without_gil(n_threads, [&](Executor& executor) {
    return sparse::refit_latent(executor, view, std::move(initial_factors), tol, max_iter);
  }));
}

double compute_spectral_norm(const FibreIndex& fibres, const Values& values, double tolerance,
                             int n_threads) {
  const sparse::FibreIndex view = fibres.make_view();
  return run_without_gil(n_threads, [&, x = values.data()](Executor& executor) {
    return sparse::compute_spectral_norm(executor, view, x, tolerance);
  });
}

Eigen::MatrixXd compute_leading_vectors(const FibreIndex& fibres, const Values& values, Index count,
                                        int n_threads) {
  const sparse::FibreIndex view = fibres.make_view();
  return run_without_gil(n_threads, [&, x = values.data()](Executor& executor) {
    return sparse::compute_leading_vectors(executor, view, x, count);
  });
}

}  // namespace

void bind_sparse(py::module_& module) {
  py::class_<FibreIndex>(module, "FibreIndex")
      .def(py::init<Index, Indices, Indices, Indices>(), "length"_a, "starts"_a, "rows"_a,
           "entry_indices"_a);
  py::class_<LatentProblem>(module, "LatentProblem")
      .def(py::init<std::vector<FibreIndex>, Values, std::vector<double>, double>(), "modes"_a,
           "values"_a, "thresholds"_a, "objective_scale_factor"_a);
  components_type.bind_type(module);
  solution_type.bind_type(module);
  module.def("solve_sparse_latent", solve_latent, "problem"_a, "initial_factors"_a, "options"_a,
             py::kw_only(), "allow_ranks"_a, "on_iteration"_a, "min_interval"_a, "n_threads"_a);
  module.def("refit_sparse_latent", refit_latent);
  module.def("compute_sparse_spectral_norm", compute_spectral_norm);
  module.def("compute_sparse_leading_vectors", compute_leading_vectors);
}

}  // namespace schatten::python
