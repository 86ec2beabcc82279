#include "convex/split/split_problem.hpp"

#include "backend/kernels/admm_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "convex/problem/penalty_factory.hpp"

namespace schatten::convex::split {
namespace {

/// Returns a view that repeats `value`, which must outlive it.
StridedView broadcast_scalar(const double& value, const PartitionedShape& shape) {
  return {&value, ElementType::float64, shape, Shape(shape.size(), 0)};
}

}  // namespace

bool SplitProblem::is_required(const Problem& problem) {
  return problem.linear_operator || problem.norm.has_differences();
}

SplitProblem::SplitProblem(Executor& executor, const Observations& data, const Problem& problem)
    : observations(data),
      shape(problem.linear_operator ? problem.linear_operator->shape : data.shape()),
      order(problem.linear_operator ? make_identity_order(std::ssize(shape)) : data.order()),
      differences(shape, list_difference_positions(problem.norm, order)),
      allows_zero(data.statistics().allows_zero) {
  if (!problem.linear_operator) return;
  static constexpr double kOne = 1, kMissing = kNaN;
  operator_system.emplace(executor, *problem.linear_operator, data.shape(),
                          differences.count() > 0);
  if (problem.linear_operator->has_intercept) {
    intercept_direction =
        backend::copy_tensor(executor, broadcast_scalar(kOne, data.shape()), ScalarType::float64);
  }
  if (!problem.lower) return;
  bounds = {
      .values = broadcast_scalar(kMissing, shape), .lower = problem.lower, .upper = problem.upper};
  allows_zero = executor.admm().summarize_observations(*bounds, {}).max_bound_distance == 0;
}

}  // namespace schatten::convex::split
