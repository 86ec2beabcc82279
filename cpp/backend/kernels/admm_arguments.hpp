// Arguments and results of the `AdmmKernels` that read or write the ADMM state.
//
// The solution is a sum of components, and each penalty block b acts on one component. The state
// of a block is S_b = Z_b + step_b D_b, where Z_b = prox(S_b) is its copy of the component and D_b
// is its dual variable. Blocks are sorted by component. The coupling step computes
//   M_c = sum over the blocks of component c of average_weight_b (2 Z_b - S_b),
//   W   = prox of loss_step * F at V = sum_c M_c,
//   X_c = M_c + component_weight_c (W - V).
#pragma once

#include <array>
#include <optional>
#include <span>

#include "backend/mode_operator.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::backend {

/// How a back end divides a fused pass over the states.
struct AdmmPassPlan {
  /// For each block, whether the caller must compute Z_b before the pass. The pass itself computes
  /// the others, and never stores them in full.
  std::vector<bool> requires_stored_prox;
  Index task_entry_count = 0;
};

struct AdmmBlock {
  const Tensor* state;                // S_b
  const Tensor* stored_prox;          // Z_b if the plan requires it, else null
  const ModeOperator* prox_operator;  // maps the unfolding of S_b to that of Z_b
  Unfolding unfolding;
  int component;
  double step, average_weight;
};

struct AdmmIterate {
  std::span<const AdmmBlock> blocks;
  std::span<const double> component_weights;
  double loss_step;
  Index task_entry_count;  // from the plan
  /// The data fit's own states and their steps. `AdmmKernels` ignores them.
  std::span<const Tensor> split_states = {};
  std::span<const double> split_steps = {};
};

/// S_b = scale * x + shifts[b], where x is `estimate_minimizer(y)` at observed entries and
/// `imputed_value` elsewhere, projected onto the domain of F.
struct ColdStart {
  std::span<const Tensor> states;
  std::span<const double> shifts;
  double scale, imputed_value;
};

struct InitialBlock {
  const Tensor* state;
  double step;
  /// Z_b / primal_scale. If null, Z_b is an equal fraction of the sum of the summands.
  const StridedView* primal;
  /// D_b / dual_scale. If null, D_b is -gradient_weight * grad F, clipped to +/- max_abs_dual.
  const StridedView* dual;
  double gradient_weight, max_abs_dual;
};

/// S_b = Z_b + step_b D_b from a caller's arrays.
struct InitialIterate {
  std::span<const InitialBlock> blocks;
  std::span<const StridedView> summands;  // primal_scale times their sum is the solution
  int component_count;
  double primal_scale, dual_scale;
  bool use_gradient;  // if false, grad F is taken as 0
};

struct StateSample {
  double primal, dual;  // one entry of Z_b and of D_b
};

/// Sample k is the entry with global offset k * stride + offsets[k]. Only local ones are written.
struct StateSampling {
  Index stride;
  std::span<const Index> offsets;  // each in [0, stride)
  std::span<StateSample> samples;  // output, block_count x offsets.size()
};

/// The number of iterates that Anderson acceleration combines.
inline constexpr int kAndersonDepth = 4;

/// A ring buffer of updated states and their residuals R_b = X_c - Z_b.
struct AndersonHistory {
  const Tensor *states, *residuals;       // kAndersonDepth x block_count x largest local size
  std::array<int, kAndersonDepth> slots;  // by age; age 0 is the current iteration
  int previous_count;                     // valid slots besides that of age 0
};

/// For each block, Z_b at the previous record and its displacement P_b between the last two.
struct DisplacementHistory {
  std::span<const Tensor> previous_prox, displacements;
  int record_count;
  double extrapolation_factor;  // the multiple of P_b that was added to S_b at the last record
};

/// Sums over blocks, weighted by 1 / step_b, for Q = Z - previous_prox - extrapolation_factor * P.
struct DisplacementProducts {
  double inner_product, squared_current_norm, squared_previous_norm;  // <Q, P>, |Q|^2, |P|^2
};

struct AdmmUpdate {
  double relaxation;
  std::span<const double> next_steps;  // the updated states refer to these steps
  std::span<double> residual_norms;    // output: |R_b| for each block
  /// Optional work that is fused into the pass.
  std::optional<StateSampling> sampling = {};
  std::optional<AndersonHistory> anderson = {};
  std::optional<DisplacementHistory> displacement = {};
};

struct AdmmUpdateResult {
  double estimated_loss;  // F(W), which a back end may estimate from a subset of the entries
  /// By age, the sum over blocks of <R_b, R_b of that age> / step_b.
  std::array<double, kAndersonDepth> residual_products;
  DisplacementProducts displacement_products;  // zero until two records exist
};

struct PrimalDualExtraction {
  /// Outputs. Each may alias a state or a stored prox that holds no other output.
  std::span<const Tensor> components;
  const Tensor* dual_point;
  /// For each block, the fraction that it receives of G - (the sum of its component's duals).
  std::span<const double> dual_repair_weights;
  /// If false, the only component is W, or 0 if `is_zero`. If true, component c is Z_b for
  /// b = leading_blocks[c], and `correction_component` receives the change that makes their sum
  /// feasible.
  bool is_latent, is_zero;
  std::span<const int> leading_blocks;
  int correction_component;
  /// In a latent solution, an entry with W = y whose weight exceeds this value is set to y.
  double exact_fit_weight;
  /// Outputs of a data fit with its own states, which `AdmmKernels` ignores. For each state, they
  /// are the value of its variable at the primal point, and its float64 dual.
  std::span<const Tensor> state_primals = {}, state_duals = {};
};

/// The solution is the only component or, if `is_latent`, the sum of the components, projected onto
/// the domain of F and rounded to their scalar type. A sum within rounding error of y is set to y.
struct PrimalPoint {
  std::span<const Tensor> components;
  bool is_latent;
};

struct DataFitBounds {
  double primal_value;  // F at the solution
  double dual_value;    // min over x of F(x) + <dual, x>
};

/// One term, weight * input, of the linear combination that is assigned to `output`.
struct LinearTerm {
  const Tensor *output, *input;
  double weight;
};

}  // namespace schatten::backend
