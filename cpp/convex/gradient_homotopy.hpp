// The initial point of ADMM for least squares with a large dense operator.
//
// A product with such an operator costs as much as many ADMM iterations without it. If the operator
// nearly preserves the norms of low-rank tensors, as a random design does, the proximal gradient
// method converges in a few dozen products as long as its iterates have low rank. So lam decreases
// together with the noise in the gradient. Each proximal step is a short denoising solve.
//
// It proves nothing. ADMM certifies its result, and continues from it if necessary.
#pragma once

#include <memory>

#include "convex/split/split_data_fit.hpp"

namespace schatten::convex {

class Solver;

class GradientHomotopy {
 public:
  /// Refers to `problem` and `system`, whose solution it changes.
  GradientHomotopy(Executor& executor, const Problem& problem, split::OperatorSystem& system,
                   const split::SplitDataFit& data_fit);
  ~GradientHomotopy();

  static bool is_applicable(const Problem& problem, const Observations& observations,
                            const split::SplitProblem& split_problem);

  /// Continues to the lam of `data_fit`, and returns a point that refers to this object. The point
  /// is empty if the method failed before it reached that lam.
  InitialPoint advance(Executor& executor, const split::SplitDataFit& data_fit, double tol);
  /// Returns whether the last call of `advance` reached its tolerance.
  bool has_converged() const { return has_converged_; }

 private:
  /// Returns the dual norm of white noise with the Frobenius norm of `x`.
  double estimate_noise_norm(Executor& executor, const Tensor& x) const;
  /// Takes one step, and returns false if the operator is too ill-conditioned for this method.
  bool take_step(Executor& executor, double max_step_ratio);
  std::vector<double> list_admm_steps(double prox_lam) const;
  InitialPoint create_point(Executor& executor, const split::SplitDataFit& data_fit);

  Norm norm_;
  split::OperatorSystem& system_;
  std::unique_ptr<Solver> prox_solver_;
  Tensor prox_input_;
  Solution prox_;                        // of the last step
  double prox_step_ = 0, prox_lam_ = 0;  // its step size, and that times its lam
  double noise_edge_ = 0;                // the dual norm of white noise with variance 1
  double lam_ = kInfinity, step_;        // in the solvers' units
  double error_ = kInfinity;             // an estimate of the relative duality gap at `lam_`
  bool has_converged_ = false;
  std::vector<Tensor> storage_;  // of the last point
};

}  // namespace schatten::convex
