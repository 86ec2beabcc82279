// The interface between the solvers and the data term of a problem.
//
// The solvers minimize F(W) + norm(W), where F is the loss divided by lam, on data that are scaled
// by a power of two. The division makes lam = 0 an ordinary loss, and the scaling keeps squares
// within the floating-point range. backend/kernels/admm_arguments.hpp defines the notation.
#pragma once

#include "backend/kernels/admm_arguments.hpp"
#include "convex/problem/observations.hpp"

namespace schatten::convex {

/// How ADMM adapts the step size of a state.
enum class StepRule {
  coupled,      // it stays within a factor of those of the penalty blocks
  independent,  // it has a scale of its own, such as the curvature of a loss
  fixed,
};

/// An ADMM state that belongs to the data fit. Those states follow the penalty blocks' states.
struct SplitState {
  PartitionedShape shape;
  StepRule step_rule;
  double initial_step;  // or 0 for the scale of the penalty blocks' steps
};

struct DataFitProperties {
  /// The shape, storage order and scalar type of the solution W.
  PartitionedShape shape;
  ModeOrder order;
  ScalarType scalar_type;
  /// The caller's tensors and dual variables are these multiples of the solvers'.
  double scale_factor = 1, dual_scale_factor = 1;
  /// lam in the solvers' units, for an entry of the largest weight.
  double lam = 0;
  bool is_exact_fit = false;             // lam = 0, so F is a constraint
  bool is_unweighted_denoising = false;  // F(W) = |W - Y|^2 / (2 lam)
  bool is_smooth = true;
  bool is_quadratic = false;  // the loss is homogeneous of degree 2
  bool has_bounds = false;
  bool allows_zero = true;  // the zero tensor is within the bounds
  /// If there are any, each Z_b is stored, and a certificate leaves the states unchanged.
  std::vector<SplitState> split_states;
  /// As `dual_scale_factor`, for the dual of the first of those states.
  double data_dual_scale_factor = 1;
  bool requires_float64 = false;  // for the ADMM states
};

/// The mean and standard deviation of the entries of a first estimate of W.
struct EstimateMoments {
  double mean, standard_deviation;
};

/// Each operation is a whole pass over the tensors, so that an implementation can fuse F with the
/// rest of the pass. Its contract is that of the member of `AdmmKernels` that is named with it.
class DataFit {
 public:
  virtual ~DataFit() = default;

  virtual const DataFitProperties& properties() const = 0;
  virtual const Observations& observations() const = 0;

  const PartitionedShape& shape() const { return properties().shape; }
  double lam() const { return properties().lam; }
  double scale_factor() const { return properties().scale_factor; }
  double dual_scale_factor() const { return properties().dual_scale_factor; }
  double objective_scale_factor() const { return scale_factor() * dual_scale_factor(); }

  /// Evaluates F and its gradient at 0 (`evaluate_loss_gradient`).
  virtual backend::LossAtZero evaluate_at_zero(Executor& executor,
                                               const Tensor& negative_gradient) const = 0;

  /// Returns the moments of the estimate that `initialize_state` uses, where the data determine it.
  virtual EstimateMoments compute_initial_moments(Executor& executor) const = 0;

  /// Sets the ADMM states from the data (`initialize_admm_state`).
  virtual void initialize_state(Executor& executor, const backend::ColdStart& start) const = 0;

  /// Sets the ADMM states from a caller's point (`load_admm_state`).
  virtual void load_state(Executor& executor, const backend::InitialIterate& start) const = 0;

  /// Applies the prox of F and updates the ADMM states (`update_admm_state`).
  virtual backend::AdmmUpdateResult update_state(Executor& executor,
                                                 const backend::AdmmIterate& iterate,
                                                 const backend::AdmmUpdate& update) const = 0;

  /// Stores a primal and a dual point at which F and its conjugate are finite, and returns the
  /// rounding error in the sums of the dual blocks (`extract_primal_dual`).
  virtual double extract_primal_dual(Executor& executor, const backend::AdmmIterate& iterate,
                                     const backend::PrimalDualExtraction& extraction) const = 0;

  /// Returns the contributions of F to the primal and dual objectives (`evaluate_bounds`).
  virtual backend::DataFitBounds evaluate_bounds(Executor& executor,
                                                 const backend::PrimalPoint& primal,
                                                 const Tensor& dual_point,
                                                 double dual_scale) const = 0;

  /// Sets `out` to the solution in the caller's units (`assemble_solution`).
  virtual void assemble_solution(Executor& executor, const backend::PrimalPoint& primal,
                                 const Tensor& out) const = 0;

  /// Returns the intercept of the last extracted point, in the caller's units.
  virtual double get_intercept() const { return 0; }
};

}  // namespace schatten::convex
