// The main loop of Newton's method: a line search within a continuation in lam.
#pragma once

#include "convex/newton/iterate.hpp"
#include "convex/problem/history.hpp"

namespace schatten::convex::newton {

class Minimizer {
 public:
  /// `tolerance` bounds the relative duality gap. `initial_lam` is the lam of the first stage.
  Minimizer(Executor& executor, const DenoisingProblem& problem, Iterate& iterate,
            IterationHistory& history, double tolerance, double initial_lam);

  /// Leaves the iterate at the last point, and sets the bounds, status and history of `solution`.
  void minimize(const Point& initial_point, Solution& solution);

  double get_stage_lam() const { return stage_lam_; }

 private:
  void evaluate_point(const Point& point);
  bool is_last_iteration() const;
  /// Updates the target gap. The spectra have the accuracy of a certificate if the duality gap
  /// reaches the target or `is_last`.
  ObjectiveBounds evaluate_duality_gap(bool is_last);
  void record_iteration(const ObjectiveBounds& bounds);
  bool is_stage_converged() const;
  /// Takes the full step and decreases lam.
  void start_next_stage(const std::vector<Tangent>& tangents);
  /// Halves the step until the objective does not increase, and takes a zero step if none succeeds.
  void search_line(const std::vector<Tangent>& tangents);
  void finalize_solution(Solution& solution);

  Executor& executor_;
  const DenoisingProblem& problem_;
  Iterate& iterate_;
  IterationHistory& history_;
  const double tolerance_;
  const double relative_objective_error_;
  double stage_lam_;
  double target_gap_;
  double objective_ = kInfinity;  // the smooth objective at `stage_lam_`
  double step_length_ = 1;
  double previous_gap_ = kInfinity;
  // The progress measure is the duality gap in the last stage and the dual infeasibility before it.
  double best_progress_ = kInfinity;
  int stalled_iterations_ = 0;
};

}  // namespace schatten::convex::newton
