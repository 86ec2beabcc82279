// The entry point of the dense convex solvers. It selects the method and keeps warm starts.
#pragma once

#include <memory>
#include <optional>

#include "convex/admm/admm.hpp"
#include "convex/gradient_homotopy.hpp"
#include "convex/mode_compression.hpp"
#include "convex/newton/newton.hpp"
#include "convex/split/split_problem.hpp"

namespace schatten::convex {

class Solver {
 public:
  explicit Solver(SolverOptions options) : options_(std::move(options)) {}

  SolverOptions& options() { return options_; }

  /// Validates `problem` and refers to its arrays until the next call. The warm start is kept if
  /// the problem has the previous one's shape, storage order and approximate magnitude. Its norm
  /// must be the same.
  void set_problem(Executor& executor, const Problem& problem);

  Index n_observed() const {
    return observations_->statistics().observed_count /
           get_part_count(observations_->shape().field());
  }
  /// Returns the caller's mode and the index of each slice without an observed entry.
  std::vector<std::pair<int, Index>> get_empty_slices() const;

  /// Returns the smallest lam at which the solution is zero, or for an overlapped norm an upper
  /// bound on it.
  double compute_lambda_max(Executor& executor);

  Solution solve(Executor& executor, double lam, const InitialPoint& start = {});

 private:
  bool allows_zero() const;
  /// Returns whether the loss and the norm are invariant under rotations of every mode.
  bool is_rotation_invariant() const;
  bool is_newton_applicable(double lam) const;
  bool is_rotation_error_below_tolerance() const;
  Solution dispatch_solve(Executor& executor, double lam, const InitialPoint& start);
  std::optional<Solution> find_zero_solution(Executor& executor, double lam);
  Solution solve_compressed(Executor& executor, double lam);
  Solution solve_iteratively(Executor& executor, double lam, const InitialPoint& start,
                             bool use_newton);
  /// Returns the point that `GradientHomotopy` finds, or an empty one if it does not apply.
  InitialPoint run_homotopy(Executor& executor, const DataFit& data_fit);
  void reset_history() { admm_ = {}, newton_ = {}, homotopy_ = nullptr; }

  SolverOptions options_;
  Problem problem_;
  std::optional<Observations> observations_;
  std::unique_ptr<split::SplitProblem> split_problem_;  // null unless the problem requires it
  std::unique_ptr<GradientHomotopy> homotopy_;
  bool can_use_homotopy_ = false;  // false once it has failed for this problem
  double lambda_max_lower_bound_ = 0;
  admm::AdmmSolver admm_;
  newton::NewtonSolver newton_;
  std::shared_ptr<const ModeCompression> compression_;
  std::unique_ptr<Solver> compressed_solver_;
};

}  // namespace schatten::convex
