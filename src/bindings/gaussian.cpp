#include <pybind11/eigen.h>

#include "gaussian/kriging.hpp"
#include "runtime/array_conversion.hpp"

namespace schatten::python {
namespace {

gaussian::KrigingOptions read_kriging_options(py::handle options) {
  return {.max_rounds = options.attr("max_rounds").cast<int>(),
          .refit_rounds = options.attr("refit_rounds").cast<int>(),
          .max_solver_iterations = options.attr("max_solver_iterations").cast<int>(),
          .solver_tolerance = options.attr("solver_tolerance").cast<double>(),
          .initial_floor_ratio = options.attr("initial_floor_ratio").cast<double>(),
          .floor_decay = options.attr("floor_decay").cast<double>(),
          .floor_decay_gain = options.attr("floor_decay_gain").cast<double>(),
          .min_gain = options.attr("min_gain").cast<double>(),
          .min_noise_fraction = options.attr("min_noise_fraction").cast<double>(),
          .initial_noise_fraction = options.attr("initial_noise_fraction").cast<double>(),
          .final_noise_factor = options.attr("final_noise_factor").cast<double>()};
}

gaussian::KrigingProblem read_kriging_problem(const py::dict& problem) {
  const auto indices = problem["holdout_indices"].cast<py::array_t<Index, py::array::c_style>>();
  const Tensor start = make_strided_view(problem["start"]).as_tensor();
  if (!start || start.scalar_type() != ScalarType::float32)
    throw py::type_error("start must be a C-contiguous float32 array");
  return {.start = start,
          .missing_mask = make_strided_view(problem["missing_mask"]),
          .fibre_mask = make_strided_view(problem["fibre_mask"]),
          .fibre_mode = problem["fibre_mode"].cast<std::optional<int>>(),
          .correlated = problem["correlated"].cast<std::vector<bool>>(),
          .sigma = problem["sigma"].cast<double>(),
          .holdout_indices = {indices.data(), indices.data() + indices.size()},
          .holdout_values = problem["holdout_values"].cast<Eigen::VectorXd>()};
}

gaussian::KrigingState read_kriging_state(const py::dict& state) {
  return {.covariance = {state["bases"].cast<std::vector<Eigen::MatrixXd>>(),
                         state["variances"].cast<backend::ModeVectors>(),
                         state["noise_variance"].cast<double>()},
          .scale = state["scale"].cast<double>(),
          .floor_ratio = state["floor_ratio"].cast<double>(),
          .white_variance = state["white_variance"].cast<double>()};
}

/// Converts a `result` whose modes are in `order` to the caller's order of modes.
py::dict make_kriging_result(const gaussian::KrigingResult& result, const ModeOrder& order) {
  using namespace py::literals;
  const auto& [bases, variances, noise_variance] = result.state.covariance;
  const py::dict state("bases"_a = permute_modes(bases, invert_order(order)),
                       "variances"_a = permute_modes(variances, invert_order(order)),
                       "noise_variance"_a = noise_variance, "scale"_a = result.state.scale,
                       "floor_ratio"_a = result.state.floor_ratio,
                       "white_variance"_a = result.state.white_variance);
  return py::dict("signal"_a = make_array(result.signal, order), "state"_a = state);
}

py::dict apply_wiener_filter(py::handle data, const std::vector<bool>& correlated, double sigma,
                             int thread_count) {
  const StridedView x = make_strided_view(data);
  const ModeOrder order =
      x.shape().is_split() ? x.get_storage_order() : make_identity_order(std::ssize(x.shape()));
  const gaussian::KrigingResult result = run_without_gil(thread_count, [&](Executor& executor) {
    return gaussian::apply_wiener_filter(executor, x.transpose_modes(order),
                                         permute_modes(correlated, order), sigma, order);
  });
  return make_kriging_result(result, order);
}

py::dict run_kriging(const py::dict& problem_fields, py::handle option_fields,
                     const std::optional<py::dict>& state_fields, int thread_count) {
  const gaussian::KrigingProblem problem = read_kriging_problem(problem_fields);
  const gaussian::KrigingOptions options = read_kriging_options(option_fields);
  std::optional<gaussian::KrigingState> state;
  if (state_fields) state = read_kriging_state(*state_fields);
  const gaussian::KrigingResult result = run_without_gil(thread_count, [&](Executor& executor) {
    return state ? gaussian::refit_kriging(executor, problem, options, *state)
                 : gaussian::fit_kriging(executor, problem, options);
  });
  return make_kriging_result(result, make_identity_order(result.signal.order()));
}

}  // namespace

void bind_gaussian(py::module_& module) {
  module.def("apply_wiener_filter", apply_wiener_filter);
  module.def("run_kriging", run_kriging);
}

}  // namespace schatten::python
