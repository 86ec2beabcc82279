// ADMM for every dense convex problem: any `Penalty` with any `DataFit`.
#pragma once

#include <optional>

#include "convex/admm/anderson.hpp"
#include "convex/admm/certificate_scheduler.hpp"
#include "convex/admm/continuation.hpp"
#include "convex/admm/linear_extrapolation.hpp"
#include "convex/admm/primal_dual_point.hpp"
#include "convex/admm/state.hpp"
#include "convex/admm/step_size_controller.hpp"
#include "convex/admm/warm_start.hpp"
#include "convex/problem/history.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex::admm {

/// With `SolverOptions::keep_state`, each solve is warm-started from the previous ones. The penalty
/// must then keep its blocks, while the data and lam may change.
class AdmmSolver {
 public:
  Solution solve(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                 const InitialPoint& start, const SolverOptions& options,
                 IterationHistory& history);

  /// Runs a fixed number of iterations with a decreasing threshold, and computes no certificate.
  Tensor run_continuation(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                          const StridedView& start, const ContinuationSchedule& schedule);

  /// Records that the next solve has different data.
  void notify_data_changed() { warm_start_.invalidate_path(); }

 private:
  /// The arguments and variables of one solve.
  struct Context {
    Executor& executor;
    const Penalty& penalty;
    const DataFit& data_fit;
    CertificateScheduler scheduler;
    double constraint_scale = 1;
    bool has_current_spectra = false;  // whether `spectra_` holds the SVDs of the states
  };

  // The start and the end of a solve, defined in admm.cpp.
  void initialize_state(Context& context, const InitialPoint& start);
  void allocate_state(Context& context, ScalarType scalar_type);
  void apply_warm_start(Context& context, ScalarType scalar_type);
  void reset_denoising_steps(Context& context);
  void resume_from_point(Context& context, PrimalDualPoint& point);
  /// `best` is `last` or an earlier point with a smaller gap.
  Solution finalize_solution(Context& context, PrimalDualPoint& last, PrimalDualPoint& best,
                             SolverStatus status, const SolverOptions& options,
                             const IterationHistory& history);

  // The steps of an iteration, defined in iteration.cpp.
  void compute_penalty_prox(Context& context);
  void compute_spectra(Context& context);
  bool requires_float64(const Context& context) const;
  void build_prox_operators(Context& context);
  void take_accelerated_step(Context& context, Index iteration);
  backend::AdmmUpdateResult update_state(Context& context, const backend::AdmmUpdate& update);
  bool should_accelerate(const Context& context, Index iteration) const;
  double estimate_gap(const Context& context, double loss) const;
  double compute_max_step(const Context& context) const;
  bool is_residual_at_roundoff(const Context& context) const;

  std::optional<AdmmState> state_;
  std::optional<StepSizeController> step_controller_;
  AndersonAcceleration anderson_;
  LinearExtrapolation extrapolation_;
  WarmStartHistory warm_start_;
  std::vector<linalg::ModeSvdTask> svd_tasks_;
  /// Whether the initial point of the last solve was probably within the tolerance.
  bool converged_at_start_ = false;
  double scale_factor_ = 1;  // of the problem that the state belongs to

  // One for each state.
  std::vector<double> next_steps_;
  std::vector<double> residual_norms_;  // |X - Z| in the last update
  // One for each block.
  std::vector<linalg::ModeSvd> spectra_;              // of S
  std::vector<ResizableMatrix<double>> prox_values_;  // the singular values of Z
  std::vector<Index> ranks_;                          // of Z
};

}  // namespace schatten::convex::admm
