// The smallest lam at which the solution is zero.
//
// Zero is optimal once lam reaches the dual norm of the loss gradient at zero. A latent norm has a
// closed-form dual norm. For an overlapped norm, the best decomposition of the gradient into
// multiples of itself gives an upper bound.
//
// With differences the solution need not be zero at any lam. The value is then computed without the
// gradient's part in their null space, and only gives the scale of the largest useful lam.
#pragma once

#include "convex/problem/data_fit.hpp"
#include "convex/problem/penalty.hpp"
#include "convex/split/split_problem.hpp"

namespace schatten::convex {

class LambdaMax {
 public:
  /// The arguments are those of `create_data_fit`.
  LambdaMax(Executor& executor, const Problem& problem, const Observations& observations,
            split::SplitProblem* split_problem);

  /// Returns a lower bound on `compute_value` without an SVD. It skips the passes that tighten the
  /// bound if the first one already exceeds `lam`.
  double compute_lower_bound(Executor& executor, double lam);
  double compute_value(Executor& executor);
  /// Returns the solution for every lam >= `compute_value`.
  Solution create_zero_solution(Executor& executor, bool certificate);

 private:
  void store_gradient(Executor& executor);
  /// Returns the dual blocks of least Frobenius norm for the gradient, if there are differences.
  std::vector<Tensor> integrate_gradient(Executor& executor) const;
  /// Returns the negative gradient of the loss in the data's space, in the caller's units.
  Tensor compute_dual_point(Executor& executor) const;
  /// Returns lam for the gradient's dual norm in each block, and sets its `fractions`.
  double combine_dual_norms(Executor& executor, std::span<const double> dual_norms,
                            std::span<double> fractions) const;

  const Problem& problem_;
  split::SplitProblem* split_problem_;
  std::unique_ptr<DataFit> data_fit_;
  Penalty penalty_;
  Tensor gradient_;  // the negative gradient at zero, divided by `gradient_scale_`
  double gradient_scale_ = 1;
  backend::LossAtZero loss_at_zero_ = {};  // its norm is that of `gradient_`
  double value_ = kNaN;
  std::vector<double> fractions_;  // of the gradient in each dual block
};

}  // namespace schatten::convex
