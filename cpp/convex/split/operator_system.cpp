#include "convex/split/operator_system.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "convex/split/options.hpp"
#include "linalg/conjugate_gradient.hpp"

namespace schatten::convex::split {
namespace {

constexpr SystemOptions kOptions;

/// Returns whether `x` differs from `previous` by more than rounding. It overwrites `workspace`.
bool has_changed(Executor& executor, const Tensor& x, const Tensor& previous,
                 const Tensor& workspace) {
  executor.vector().combine_tensors(workspace, 1, x, -1, previous);
  return executor.vector().compute_squared_norm(workspace) >
         std::pow(kOptions.negligible_change, 2) * executor.vector().compute_squared_norm(x);
}

}  // namespace

/// The `ConjugateGradientSystem` of one solve. It reports a residual within the tolerance as 0.
class OperatorSystem::Iteration {
 public:
  Iteration(Executor& executor, OperatorSystem& system, const LeastSquaresStep& step,
            bool is_approximate)
      : executor_(executor), system_(system), step_(step), is_approximate_(is_approximate) {}

  double initialize_direction() {
    add_multiple(step_.residual, step_.weight, system_.gradient_);
    const double squared_norm = precondition(system_.direction_);
    squared_tolerance_ = select_min(std::pow(step_.tolerance, 2),
                                    std::pow(step_.relative_tolerance, 2) * squared_norm);
    return squared_norm_ = squared_norm;
  }

  double compute_curvature() {
    const Tensor &direction = system_.direction_, &product = system_.hessian_product_;
    system_.operator_.apply(executor_, &direction, system_.direction_image_,
                            &system_.normal_product_, is_approximate_);
    step_.penalty.apply(executor_, direction, step_.differences, product);
    add_multiple(product, step_.weight, system_.normal_product_);
    return compute_dot_product(direction, product);
  }

  double update_solution(double step_length) {
    system_.take_step(executor_, step_length, is_approximate_);
    add_multiple(step_.residual, -step_length, system_.hessian_product_);
    // The Hessian is at least P, which bounds the error without the costly preconditioner.
    if (system_.gram_ && compute_dot_product(step_.residual, step_.residual) <=
                             step_.penalty.shift * squared_tolerance_) {
      return squared_norm_ = 0;
    }
    const double squared_norm = precondition(system_.preconditioned_);
    return squared_norm_ = squared_norm > squared_tolerance_ ? squared_norm : 0;
  }

  void update_direction(double beta) {
    if (squared_norm_ == 0) return;
    executor_.vector().combine_tensors(system_.direction_, 1, system_.preconditioned_, beta,
                                       system_.direction_);
  }

 private:
  void add_multiple(const Tensor& out, double weight, const Tensor& x) {
    executor_.vector().combine_tensors(out, 1, out, weight, x);
  }
  double compute_dot_product(const Tensor& a, const Tensor& b) {
    return executor_.split().compute_dot_product(a, b);
  }

  /// Sets `out` to the preconditioned residual, and returns its inner product with the residual.
  double precondition(const Tensor& out) {
    if (system_.gram_) {
      system_.apply_inverse(executor_, step_, out);
    } else {
      // Differences alone are singular, so a multiple of the identity stands for A^H A.
      const double shift =
          step_.penalty.count() > 0 ? step_.weight * system_.operator_.mean_eigenvalue() : 0;
      step_.penalty.solve(executor_, step_.residual, shift, out);
    }
    return compute_dot_product(step_.residual, out);
  }

  Executor& executor_;
  OperatorSystem& system_;
  const LeastSquaresStep& step_;
  bool is_approximate_;
  double squared_tolerance_ = 0, squared_norm_ = 0;
};

OperatorSystem::OperatorSystem(Executor& executor, const LinearOperator& linear_operator,
                               const PartitionedShape& image_shape, bool has_differences)
    : operator_(executor, linear_operator, image_shape),
      remaining_budget_(has_differences
                            ? kInfinity
                            : operator_.estimate_decomposition_cost() - kOptions.negligible_cost) {
  for (Tensor* tensor : {&solution_, &gradient_, &direction_, &normal_product_, &hessian_product_,
                         &preconditioned_}) {
    *tensor = backend::create_zeros(executor, linear_operator.shape, ScalarType::float64);
  }
  for (Tensor* tensor : {&image_, &target_, &direction_image_}) {
    *tensor = backend::create_zeros(executor, image_shape, ScalarType::float64);
  }
}

void OperatorSystem::reset_solution(Executor& executor, const Tensor* x) {
  if (x) {
    if (!has_changed(executor, *x, solution_, direction_)) return;
    executor.vector().copy_strided(solution_, StridedView(*x));
    operator_.apply(executor, x, image_, nullptr);
  } else {
    solution_ = backend::create_zeros(executor, solution_.shape(), ScalarType::float64);
    image_ = backend::create_zeros(executor, image_.shape(), ScalarType::float64);
  }
  has_gradient_ = false;
  accumulated_error_ = 0;
}

void OperatorSystem::set_target(Executor& executor, const Tensor& target) {
  if (!has_changed(executor, target, target_, direction_image_)) return;
  executor.vector().combine_tensors(target_, 1, target, 0, target);
  has_gradient_ = false;
}

void OperatorSystem::take_step(Executor& executor, double step_length, bool is_approximate) {
  backend::VectorKernels& vector = executor.vector();
  vector.combine_tensors(solution_, 1, solution_, step_length, direction_);
  vector.combine_tensors(image_, 1, image_, step_length, direction_image_);
  vector.combine_tensors(gradient_, 1, gradient_, -step_length, normal_product_);
  if (!is_approximate) return;
  const double length = step_length * std::sqrt(vector.compute_squared_norm(direction_));
  accumulated_error_ = std::hypot(accumulated_error_, operator_.get_approximation_error() * length);
}

SolutionChange OperatorSystem::move_solution(Executor& executor, const Tensor& x) {
  executor.vector().combine_tensors(direction_, 1, x, -1, solution_);
  const double squared_length = executor.vector().compute_squared_norm(direction_);
  if (squared_length == 0) return {};
  operator_.apply(executor, &direction_, direction_image_, &normal_product_, true);
  take_step(executor, 1, true);
  return {std::sqrt(squared_length),
          executor.vector().compute_squared_norm(direction_image_) / squared_length};
}

void OperatorSystem::update_gradient(Executor& executor, double max_error) {
  const bool is_image_stale = accumulated_error_ > max_error;
  if (has_gradient_ && !is_image_stale && gradient_error_ <= max_error) return;
  executor.vector().combine_tensors(direction_image_, 1, target_, -1, image_);
  const double error = operator_.get_approximation_error() *
                       std::sqrt(executor.vector().compute_squared_norm(direction_image_));
  const bool is_approximate = !is_image_stale && error <= max_error;
  operator_.compute_gradient(executor,
                             is_approximate || accumulated_error_ == 0 ? nullptr : &solution_,
                             target_, image_, gradient_, is_approximate);
  has_gradient_ = true;
  gradient_error_ = is_approximate ? error : 0;
  if (!is_approximate) accumulated_error_ = 0;
}

// With r = shift / weight, the inverse of the Hessian is (A^H A + r I)^-1 / weight. For a wide A
// that is (I - A^H (A A^H + r I)^-1 A) / shift.
void OperatorSystem::apply_inverse(Executor& executor, const LeastSquaresStep& step,
                                   const Tensor& out) {
  backend::SplitKernels& kernels = executor.split();
  const double shift = step.penalty.shift;
  const auto solve_shifted_gram = [&](const Tensor& x, const Tensor& result) {
    kernels.multiply_matrix({gram_->eigenvectors, &x, coefficients_, nullptr});
    kernels.combine_entries(backend::EntryOperation::divide, coefficients_, gram_->eigenvalues,
                            shift / step.weight, coefficients_);
    kernels.multiply_matrix({gram_->eigenvectors, nullptr, coefficients_, &result});
  };
  if (!gram_->is_wide) {
    solve_shifted_gram(step.residual, out);
    return executor.vector().combine_tensors(out, 1 / step.weight, out, 0, out);
  }
  operator_.apply(executor, &step.residual, direction_image_, nullptr);
  solve_shifted_gram(direction_image_, direction_image_);
  operator_.apply(executor, nullptr, direction_image_, &out);
  executor.vector().combine_tensors(out, 1 / shift, step.residual, -1 / shift, out);
}

void OperatorSystem::solve(Executor& executor, const LeastSquaresStep& step) {
  if (!gram_ && remaining_budget_ <= 0) {
    gram_ = operator_.decompose_gram(executor);
    coefficients_ = executor.allocate_tensor(gram_->eigenvalues.shape(), ScalarType::float64);
  }
  // An error e in A W changes W by at most sqrt(weight) * e in the norm of the Hessian.
  const double max_error =
      kOptions.approximation_error_fraction * step.tolerance / std::sqrt(step.weight);
  update_gradient(executor, max_error);
  Iteration iteration(executor, *this, step, !gram_);
  const int count = linalg::solve_conjugate_gradient(iteration, {kOptions.max_iteration_count, 0});
  remaining_budget_ -= select_max<Index>(count - kOptions.direct_product_count, 0) *
                       operator_.estimate_product_cost();
}

}  // namespace schatten::convex::split
