// Bindings of the dense solvers in cpp/convex.
#include <pybind11/native_enum.h>

#include "bindings/iteration_record.hpp"
#include "convex/admm/continuation.hpp"
#include "convex/problem/norm_evaluation.hpp"
#include "convex/problem/weight_validation.hpp"
#include "convex/solver.hpp"
#include "convex/workspace.hpp"
#include "runtime/array_conversion.hpp"

namespace schatten::python {
namespace {

using namespace py::literals;
using Arrays = std::vector<py::object>;

/// A value of the core, with the Python arrays that its views refer to.
template <class Value>
struct WithArrays {
  Value value;
  Arrays arrays;
};

using LinearOperator = WithArrays<convex::LinearOperator>;
using Problem = WithArrays<convex::Problem>;
using InitialPoint = WithArrays<convex::InitialPoint>;
using Solver = WithArrays<convex::Solver>;

convex::NormFamily get_norm_family(bool is_latent) {
  return is_latent ? convex::NormFamily::latent : convex::NormFamily::overlapped;
}

/// Returns a function that calls `function(x, out)` on arrays that share the tensors' memory. It
/// does not keep `function` alive, and is empty if that is None.
std::function<void(const Tensor&, const Tensor&)> wrap_product(py::handle function) {
  if (function.is_none()) return {};
  return [function](const Tensor& x, const Tensor& out) {
    const GilLock gil;
    function(make_array(x, make_identity_order(x.order())),
             make_array(out, make_identity_order(out.order())));
  };
}

LinearOperator create_linear_operator(const Shape& lengths, bool is_complex, py::object matrix,
                                      py::object apply, py::object apply_adjoint,
                                      double multiplication_count, bool has_intercept) {
  const PartitionedShape shape(lengths);
  return {{.shape = is_complex ? shape.to_complex() : shape,
           .matrix = make_strided_view(matrix),
           .apply = wrap_product(apply),
           .apply_adjoint = wrap_product(apply_adjoint),
           .multiplication_count = multiplication_count,
           .has_intercept = has_intercept},
          {matrix, apply, apply_adjoint}};
}

Problem create_problem(py::object data, py::object mask, py::object entry_weights, py::object lower,
                       py::object upper, const convex::Norm& norm, std::string loss_name,
                       double loss_parameter, double alpha, const LinearOperator* linear_operator) {
  Problem problem{{.data = make_strided_view(data),
                   .mask = make_strided_view(mask),
                   .entry_weights = make_strided_view(entry_weights),
                   .lower = make_strided_view(lower),
                   .upper = make_strided_view(upper),
                   .norm = norm,
                   .loss = {std::move(loss_name), loss_parameter},
                   .alpha = alpha},
                  {data, mask, entry_weights, lower, upper}};
  if (!linear_operator) return problem;
  problem.value.linear_operator = linear_operator->value;
  std::ranges::copy(linear_operator->arrays, std::back_inserter(problem.arrays));
  return problem;
}

InitialPoint create_initial_point(Arrays components, const Arrays& dual_blocks, double lam,
                                  std::vector<double> step_sizes, py::object dual_point) {
  convex::InitialPoint point{make_strided_views(components), make_strided_views(dual_blocks), lam,
                             std::move(step_sizes), make_strided_view(dual_point)};
  components.push_back(dual_point);
  components.insert(components.end(), dual_blocks.begin(), dual_blocks.end());
  return {std::move(point), std::move(components)};
}

void set_problem(Solver& self, const Problem& problem, int n_threads) {
  run_without_gil(n_threads,
                  [&](Executor& executor) { self.value.set_problem(executor, problem.value); });
  self.arrays = problem.arrays;
}

convex::Solution solve_problem(Solver& self, double lam, const std::optional<InitialPoint>& start,
                               py::handle on_iteration, double min_interval, int n_threads) {
  self.value.options().on_iteration =
      make_throttled_callback(on_iteration, min_interval, create_iteration_record);
  return run_without_gil(n_threads, [&](Executor& executor) {
    return start ? self.value.solve(executor, lam, start->value) : self.value.solve(executor, lam);
  });
}

void bind_norm(py::module_& module) {
  py::native_enum<convex::TransformKind>(module, "TransformKind", "enum.Enum")
      .value("dct", convex::TransformKind::cosine)
      .value("fft", convex::TransformKind::fourier)
      .finalize();
  py::class_<convex::TubalNorm>(module, "TubalNorm")
      .def(py::init<convex::TransformKind, std::array<int, 2>, std::vector<int>>(), "transform"_a,
           "modes"_a, "differences"_a);
  py::class_<convex::Norm>(module, "Norm")
      .def(py::init([](bool is_latent, double p, double q, std::vector<double> weights,
                       std::optional<convex::TubalNorm> tubal) {
             return convex::Norm{get_norm_family(is_latent), p, q, std::move(weights),
                                 std::move(tubal)};
           }),
           "is_latent"_a, "p"_a, "q"_a, "weights"_a, "tubal"_a = py::none())
      .def("estimate_evaluation_bytes", [](const convex::Norm& self, py::handle x) {
        return convex::estimate_workspace_bytes({.data = make_strided_view(x), .norm = self},
                                                false);
      });
  module.def("validate_mode_weights", [](const std::vector<double>& weights, bool is_latent) {
    convex::validate_mode_weights(weights, get_norm_family(is_latent));
  });
  py::class_<convex::BlockRole>(module, "BlockRole")
      .def_readonly("mode", &convex::BlockRole::mode)
      .def_readonly("is_constraint", &convex::BlockRole::is_constraint)
      .def_readonly("is_active", &convex::BlockRole::is_active);
  module.def("list_block_roles", convex::list_block_roles);
  module.def("evaluate_norm",
             [](py::handle x, const convex::Norm& norm, bool is_dual, int n_threads) {
               const StridedView view = make_strided_view(x);
               return run_without_gil(n_threads, [&](Executor& executor) {
                 return convex::evaluate_norm(executor, view, norm, is_dual);
               });
             });
}

void bind_solver_arguments(py::module_& module) {
  py::native_enum<convex::SolverMethod>(module, "SolverMethod", "enum.Enum")
      .value("auto", convex::SolverMethod::automatic)
      .value("admm", convex::SolverMethod::admm)
      .value("newton", convex::SolverMethod::newton)
      .finalize();
  py::class_<convex::SolverOptions>(module, "SolverOptions")
      .def(py::init<double, Index, convex::SolverMethod, bool, bool>(), "tol"_a, "max_iter"_a,
           "method"_a, "keep_certificate"_a, "keep_state"_a);
  py::class_<LinearOperator>(module, "LinearOperator")
      .def(py::init(&create_linear_operator), "shape"_a, "is_complex"_a, "matrix"_a = py::none(),
           "apply"_a = py::none(), "apply_adjoint"_a = py::none(), "multiplication_count"_a = 0.0,
           "has_intercept"_a = false);
  py::class_<Problem>(module, "Problem")
      .def(py::init(&create_problem), "data"_a, "mask"_a, "entry_weights"_a, "lower"_a, "upper"_a,
           "norm"_a, "loss_name"_a, "loss_parameter"_a, "alpha"_a, "linear_operator"_a)
      .def("estimate_workspace_bytes", [](const Problem& self, bool has_certificate) {
        return convex::estimate_workspace_bytes(self.value, has_certificate);
      });
  py::class_<InitialPoint>(module, "InitialPoint")
      .def(py::init(&create_initial_point), "components"_a, "dual_blocks"_a = py::tuple(),
           "lam"_a = 0.0, "step_sizes"_a = py::tuple(), "dual_point"_a = py::none());
}

void bind_solution(py::module_& module) {
  using convex::Solution;
  py::native_enum<convex::SolverStatus>(module, "SolverStatus", "enum.Enum")
      .value("converged", convex::SolverStatus::converged)
      .value("iteration_limit", convex::SolverStatus::iteration_limit)
      .value("stalled", convex::SolverStatus::stalled)
      .finalize();
  iteration_record_type.bind_type(module);
  py::class_<Solution>(module, "Solution")
      .def_readonly("ranks", &Solution::ranks)
      .def_readonly("objective", &Solution::objective)
      .def_readonly("intercept", &Solution::intercept)
      .def_readonly("gap", &Solution::gap)
      .def_readonly("step_sizes", &Solution::steps)
      .def_readonly("status", &Solution::status)
      .def_readonly("method", &Solution::method)
      .def_property_readonly(
          "tensor", [](const Solution& self) { return make_array(self.tensor, self.order); })
      .def_property_readonly("history",
                             [](const Solution& self) {
                               py::list records;
                               for (const convex::IterationRecord& record : self.history) {
                                 records.append(create_iteration_record(record));
                               }
                               return records;
                             })
      .def_property_readonly("dual_point",
                             [](const Solution& self) {
                               // With a linear operator the point is a vector, which has no storage
                               // order.
                               const bool is_vector = self.dual_point.shape().mode_count() == 1;
                               return make_array(self.dual_point,
                                                 is_vector
                                                     ? make_identity_order(self.dual_point.order())
                                                     : self.order);
                             })
      .def_property_readonly("dual_blocks",
                             [](const Solution& self) {
                               py::list arrays;
                               for (const Tensor& block : self.dual_blocks) {
                                 arrays.append(make_array(block, self.order));
                               }
                               return arrays;
                             })
      .def("build_component", [](const Solution& self, int mode, int n_threads) {
        const Tensor component = run_without_gil(
            n_threads, [&](Executor& executor) { return self.build_component(executor, mode); });
        return make_array(component, self.order);
      });
}

void bind_solver(py::module_& module) {
  py::class_<Solver>(module, "Solver")
      .def(py::init(
          [](const convex::SolverOptions& options) { return new Solver{convex::Solver(options)}; }))
      .def("set_problem", set_problem)
      .def_property_readonly("observed_count",
                             [](const Solver& self) { return self.value.n_observed(); })
      .def("get_empty_slices", [](const Solver& self) { return self.value.get_empty_slices(); })
      .def("compute_lambda_max",
           [](Solver& self, int n_threads) {
             return run_without_gil(n_threads, [&](Executor& executor) {
               return self.value.compute_lambda_max(executor);
             });
           })
      .def("solve", solve_problem);
}

void bind_continuation(py::module_& module) {
  using convex::admm::ContinuationSchedule;
  py::class_<ContinuationSchedule>(module, "ContinuationSchedule")
      .def(py::init<double, double, Index>(), "first_threshold"_a, "last_threshold"_a, "n_iter"_a);
  module.def("run_continuation", [](py::handle data, py::handle start,
                                    const std::vector<double>& weights,
                                    const ContinuationSchedule& schedule, int n_threads) {
    const convex::Problem problem{.data = make_strided_view(data), .norm = {.weights = weights}};
    const StridedView initial_tensor = make_strided_view(start);
    const Tensor result = run_without_gil(n_threads, [&](Executor& executor) {
      return convex::admm::run_continuation(executor, problem, initial_tensor, schedule);
    });
    return make_array(result, problem.data.get_storage_order());
  });
}

}  // namespace

void bind_convex(py::module_& module) {
  bind_norm(module);
  bind_solver_arguments(module);
  bind_solution(module);
  bind_solver(module);
  bind_continuation(module);
}

}  // namespace schatten::python
