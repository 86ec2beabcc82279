#include "convex/split/null_space_repair.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "convex/split/options.hpp"
#include "linalg/conjugate_gradient.hpp"

namespace schatten::convex::split {
namespace {

using backend::EntryOperation;

constexpr DualRepairOptions kOptions;

Tensor allocate_like(Executor& executor, const Tensor& x) {
  return executor.allocate_tensor(x.shape(), ScalarType::float64);
}

/// Sets `out` to the absolute values of `x`.
void compute_magnitudes(Executor& executor, const Tensor& x, const Tensor& out) {
  executor.split().combine_entries(EntryOperation::divide, x, x, 0, out);
  executor.split().combine_entries(EntryOperation::multiply_magnitude, x, out, 0, out);
}

/// Adds the multiple of `ones` to `change` for which r - |r| change sums to (1 - fraction) sum(r).
void add_intercept_change(Executor& executor, const Tensor& ones, const Tensor& dual,
                          double fraction, const Tensor& change) {
  backend::SplitKernels& kernels = executor.split();
  const Tensor magnitudes = allocate_like(executor, dual);
  compute_magnitudes(executor, dual, magnitudes);
  const double total = kernels.compute_dot_product(magnitudes, ones);
  if (total == 0) return;
  const double sum = fraction * kernels.compute_dot_product(dual, ones) -
                     kernels.compute_dot_product(magnitudes, change);
  executor.vector().combine_tensors(change, 1, change, sum / total, ones);
}

/// The `ConjugateGradientSystem` N K' |r| K c = N K' r, where N projects onto the null space of the
/// differences. It keeps the sum of r if there is an intercept.
class RepairSystem {
 public:
  /// `dual_point` is K' r.
  RepairSystem(Executor& executor, const SplitProblem& problem, std::span<const Tensor> duals,
               const Tensor& dual_point)
      : executor_(executor),
        problem_(problem),
        duals_(duals),
        solution_(backend::create_zeros(executor, problem.shape, ScalarType::float64)),
        residual_(backend::copy_tensor(executor, StridedView(dual_point), ScalarType::float64)),
        direction_(allocate_like(executor, dual_point)),
        product_(allocate_like(executor, dual_point)) {
    problem.differences.project_onto_null_space(executor, residual_);
    for (const Tensor& dual : duals) changes_.push_back(allocate_like(executor, dual));
  }

  double initialize_direction() {
    executor_.vector().copy_strided(direction_, StridedView(residual_));
    return executor_.vector().compute_squared_norm(residual_);
  }

  double compute_curvature() {
    compute_changes(direction_);
    for (std::size_t k = 0; k < duals_.size(); ++k) {
      executor_.split().combine_entries(EntryOperation::multiply_magnitude, duals_[k], changes_[k],
                                        0, changes_[k]);
    }
    sum_adjoint_images(executor_, problem_, changes_, product_);
    problem_.differences.project_onto_null_space(executor_, product_);
    return executor_.split().compute_dot_product(direction_, product_);
  }

  double update_solution(double step_length) {
    executor_.vector().combine_tensors(solution_, 1, solution_, step_length, direction_);
    executor_.vector().combine_tensors(residual_, 1, residual_, -step_length, product_);
    return executor_.vector().compute_squared_norm(residual_);
  }

  void update_direction(double beta) {
    executor_.vector().combine_tensors(direction_, 1, residual_, beta, direction_);
  }

  /// Solves the system, which is diagonal without an operator, and changes the duals.
  void repair_duals(double tolerance) {
    if (problem_.operator_system) {
      const double relative_tolerance = tolerance / std::sqrt(initialize_direction());
      linalg::solve_conjugate_gradient(*this, {kOptions.max_iteration_count, relative_tolerance});
    } else {
      compute_magnitudes(executor_, duals_[0], product_);
      problem_.differences.project_onto_null_space(executor_, product_);
      executor_.split().combine_entries(EntryOperation::divide, residual_, product_, 0, solution_);
    }
    compute_changes(solution_);
    for (std::size_t k = 0; k < duals_.size(); ++k) {
      executor_.split().combine_entries(EntryOperation::shrink, duals_[k], changes_[k], 0,
                                        duals_[k]);
    }
  }

 private:
  /// Sets `changes_` to K c.
  void compute_changes(const Tensor& c) {
    for (std::size_t k = 0; k < duals_.size(); ++k) {
      if (k == 0 && problem_.operator_system) {
        problem_.operator_system->linear_operator().apply(executor_, &c, changes_[k], nullptr);
      } else {
        executor_.vector().copy_strided(changes_[k], StridedView(c));
      }
    }
    if (const Tensor& ones = problem_.intercept_direction) {
      add_intercept_change(executor_, ones, duals_[0], 0, changes_[0]);
    }
  }

  Executor& executor_;
  const SplitProblem& problem_;
  std::span<const Tensor> duals_;
  Tensor solution_, residual_, direction_, product_;
  std::vector<Tensor> changes_;
};

double compute_norm(Executor& executor, const Tensor& x) {
  return std::sqrt(executor.vector().compute_squared_norm(x));
}

/// Returns the norm of the components of the dual point along the unpenalized directions.
double measure_violation(Executor& executor, const SplitProblem& problem, const Tensor& loss_dual,
                         const Tensor& dual_point) {
  const Tensor component =
      backend::copy_tensor(executor, StridedView(dual_point), ScalarType::float64);
  problem.differences.project_onto_null_space(executor, component);
  const Tensor& ones = problem.intercept_direction;
  const double sum = ones ? executor.split().compute_dot_product(loss_dual, ones) : 0;
  return std::hypot(compute_norm(executor, component), sum / std::sqrt(loss_dual.size()));
}

}  // namespace

void sum_adjoint_images(Executor& executor, const SplitProblem& problem,
                        std::span<const Tensor> duals, const Tensor& out) {
  if (!problem.operator_system) return executor.vector().copy_strided(out, StridedView(duals[0]));
  problem.operator_system->linear_operator().apply(executor, nullptr, duals[0], &out);
  if (problem.bounds) executor.vector().combine_tensors(out, 1, out, 1, duals[1]);
}

bool repair_null_space(Executor& executor, const SplitProblem& problem,
                       std::span<const Tensor> duals, const Tensor& dual_point) {
  if (const Tensor& ones = problem.intercept_direction) {
    const Tensor change = backend::create_zeros(executor, ones.shape(), ScalarType::float64);
    add_intercept_change(executor, ones, duals[0], 1, change);
    executor.split().combine_entries(EntryOperation::shrink, duals[0], change, 0, duals[0]);
  }
  sum_adjoint_images(executor, problem, duals, dual_point);
  if (problem.differences.count() == 0) return true;
  RepairSystem(executor, problem, duals, dual_point)
      .repair_duals(kOptions.target_null_space_error * compute_norm(executor, dual_point));
  sum_adjoint_images(executor, problem, duals, dual_point);
  // The adjoint image may cancel to 0, and its rounding error is then relative to the dual.
  return measure_violation(executor, problem, duals[0], dual_point) <=
         kOptions.max_null_space_error * compute_norm(executor, dual_point) +
             kOptions.target_null_space_error * compute_norm(executor, duals[0]);
}

}  // namespace schatten::convex::split
