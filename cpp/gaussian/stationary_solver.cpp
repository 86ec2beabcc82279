#include "gaussian/stationary_solver.hpp"

#include "gaussian/stationary_basis.hpp"
#include "linalg/conjugate_gradient.hpp"

namespace schatten::gaussian {
namespace {

/// The slower the convergence, the more steps remain: their number is estimated as the completed
/// iterations divided by this value, and at least 1.
constexpr double kIterationsPerRemainingStep = 3;

/// A `ConjugateGradientSystem` that stores the negated residual, which is the gradient, and the
/// negated direction.
class MaskedSystem {
 public:
  MaskedSystem(Executor& executor, const StationaryProblem& problem, const Tensor& tiles)
      : executor_(executor),
        kernels_(executor.stationary()),
        problem_(problem),
        basis_(executor, tiles.shape(), problem.components),
        tiles_(tiles),
        gradient_(allocate_tiles()),
        direction_(allocate_tiles()),
        product_(allocate_tiles()),
        level_term_(problem.levels.size() > 1 ? allocate_tiles() : Tensor()) {}

  double initialize_direction() {
    basis_.apply_filter(tiles_, problem_.precisions, gradient_);
    kernels_.multiply_entries(gradient_, problem_.missing_mask, gradient_);
    if (problem_.levels.empty())
      executor_.vector().copy_strided(direction_, StridedView(gradient_));
    return precondition_gradient(direction_);
  }

  double compute_curvature() {
    executor_.check_cancellation();
    basis_.apply_filter(direction_, problem_.precisions, product_);
    return kernels_.accumulate_product({.x = product_,
                                        .factors = problem_.missing_mask,
                                        .total = product_,
                                        .is_first_term = true,
                                        .inner_product_operand = direction_});
  }

  /// Returns 0 once the stopping rule holds, which ends the iteration.
  double update_solution(double step_length) {
    const double squared_change = kernels_.apply_descent_step({.step_length = step_length,
                                                               .direction = direction_,
                                                               .hessian_product = product_,
                                                               .solution = tiles_,
                                                               .gradient = gradient_});
    const double remaining_steps = select_max(++iteration_ / kIterationsPerRemainingStep, 1.0);
    const double remaining_squared_change =
        select_max(squared_change, previous_squared_change_) * remaining_steps * remaining_steps;
    previous_squared_change_ = squared_change;
    is_finished_ = remaining_squared_change < problem_.squared_change_threshold ||
                   iteration_ == problem_.max_iterations;
    return is_finished_ ? 0 : precondition_gradient(product_);
  }

  void update_direction(double beta) {
    if (is_finished_) return;
    const Tensor& preconditioned = problem_.levels.empty() ? gradient_ : product_;
    executor_.vector().combine_tensors(direction_, beta, direction_, 1, preconditioned);
  }

 private:
  Tensor allocate_tiles() { return executor_.allocate_tensor(tiles_.shape(), ScalarType::float32); }

  /// Returns the inner product of the gradient with the preconditioned gradient, and stores the
  /// latter in `out` unless the preconditioner is the identity.
  double precondition_gradient(const Tensor& out) {
    if (problem_.levels.empty()) return executor_.vector().compute_squared_norm(gradient_);
    double inner_product = 0;
    for (std::size_t level = 0; level < problem_.levels.size(); ++level) {
      const auto& [window, gains] = problem_.levels[level];
      const Tensor& term = level == 0 ? out : level_term_;
      kernels_.multiply_entries(gradient_, window, term);
      basis_.apply_filter(term, gains, term);
      inner_product = kernels_.accumulate_product({.x = term,
                                                   .factors = window,
                                                   .total = out,
                                                   .is_first_term = level == 0,
                                                   .inner_product_operand = gradient_});
    }
    return inner_product;
  }

  Executor& executor_;
  backend::StationaryKernels& kernels_;
  const StationaryProblem& problem_;
  StationaryBasis basis_;
  Tensor tiles_, gradient_, direction_;
  Tensor product_;  // the Hessian times `direction_`, and then the preconditioned gradient
  Tensor level_term_;
  int iteration_ = 0;
  double previous_squared_change_ = kInfinity;
  bool is_finished_ = false;
};

}  // namespace

int solve_stationary_problem(Executor& executor, const StationaryProblem& problem,
                             const Tensor& tiles) {
  MaskedSystem system(executor, problem, tiles);
  return linalg::solve_conjugate_gradient(
      system, {.max_iterations = problem.max_iterations, .relative_tolerance = 0});
}

}  // namespace schatten::gaussian
