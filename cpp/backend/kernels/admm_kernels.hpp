// The fused kernels of the ADMM solver and the observations.
//
// The argument headers define the notation. Unless stated otherwise, a kernel is one pass over its
// arrays, all of which have the same shape, and costs O(1) operations per entry and block.
#pragma once

#include "backend/kernels/admm_arguments.hpp"
#include "backend/kernels/admm_observation_arguments.hpp"

namespace schatten::backend {

class AdmmKernels {
 public:
  virtual ~AdmmKernels() = default;

  /// Returns the statistics of the observed entries, and counts those outside `valid_range`.
  virtual ObservationSummary summarize_observations(const ObservationArrays& arrays,
                                                    ValueRange valid_range) = 0;

  /// Returns the number of observed values outside their bounds. `arrays` must have bounds.
  virtual Index count_bound_violations(const ObservationArrays& arrays) = 0;

  /// Returns the first invalid local entry in the caller's C order, for arrays stored in `order`.
  /// It is not collective, and serves error messages only.
  virtual std::optional<InvalidEntry> find_invalid_entry(const ObservationArrays& arrays,
                                                         const ValidityCriterion& criterion,
                                                         const ModeOrder& order) = 0;

  /// Returns the slices without an observed entry, sorted by position and index. It reads each
  /// slice only up to its first observed entry.
  virtual std::vector<Slice> find_empty_slices(const ObservationArrays& arrays) = 0;

  /// Sets the entries of `x` in `slices` to 0.
  virtual void clear_slices(const Tensor& x, std::span<const Slice> slices) = 0;

  /// Evaluates F and its gradient at 0, ignoring the bounds. If the float64 tensor
  /// `negative_gradient` is empty, only the gradient's norm is computed and the value is 0.
  virtual LossAtZero evaluate_loss_gradient(const EntrywiseTerm& term,
                                            const Tensor& negative_gradient) = 0;

  /// Returns the moments of the entrywise minimizers of F.
  virtual MinimizerSums sum_entry_minimizers(const EntrywiseTerm& term) = 0;

  /// Sets the states from the observations.
  virtual void initialize_admm_state(const EntrywiseTerm& term, const ColdStart& start) = 0;

  /// Sets the states from a caller's primal and dual arrays.
  virtual void load_admm_state(const EntrywiseTerm& term, const InitialIterate& start) = 0;

  /// Plans the passes over states of `shape` whose blocks act on `unfoldings`. It reads no tensor.
  virtual AdmmPassPlan plan_admm_pass(const PartitionedShape& shape,
                                      std::span<const Unfolding> unfoldings) = 0;

  /// Computes each Z_b that is not stored, performs the coupling step, and updates in place
  ///   S_b += relaxation * R_b + (next_step_b / step_b - 1) (S_b - Z_b),  R_b = X_c - Z_b,
  /// in the scalar type of the states. It does not allocate, and also costs the prox operators.
  virtual AdmmUpdateResult update_admm_state(const EntrywiseTerm& term, const AdmmIterate& iterate,
                                             const AdmmUpdate& update) = 0;

  /// Sets states[b] += sum over age >= 1 of weights[age] (S_b of that age - S_b of age 0). The
  /// states may have different sizes.
  virtual void combine_anderson_history(const AndersonHistory& history,
                                        const std::array<double, kAndersonDepth>& weights,
                                        std::span<const Tensor> states) = 0;

  /// Performs the coupling step in float64, and stores the components and a dual point G in the
  /// domain of the conjugate of F: the projection of sum_b D_b if there is one component, else of
  /// (W - V) / loss_step. Unless every component has one block, it replaces each S_b by a dual D_b
  /// such that the duals of each component sum to G. Returns the Frobenius norm of the rounding
  /// error in those sums. It also costs the prox operators.
  virtual double extract_primal_dual(const EntrywiseTerm& term, const AdmmIterate& iterate,
                                     const PrimalDualExtraction& extraction) = 0;

  /// Evaluates F at `primal` and its dual function at dual_scale * dual_point, in float64.
  virtual DataFitBounds evaluate_bounds(const EntrywiseTerm& term, const PrimalPoint& primal,
                                        const Tensor& dual_point, double dual_scale) = 0;

  /// Sets `out` to `scale` times the solution that `primal` represents.
  virtual void assemble_solution(const EntrywiseTerm& term, const PrimalPoint& primal, double scale,
                                 const Tensor& out) = 0;

  /// Assigns the sum of each group of consecutive terms with equal `output` to that output. Sums
  /// are computed in float64 and assigned in order, so an output may be an input of any group.
  virtual void assign_linear_combinations(std::span<const LinearTerm> terms) = 0;

  /// Copies `x`, which is not split across processes, to host memory in C order.
  virtual void copy_to_host(const StridedView& x, std::span<double> out) = 0;
};

}  // namespace schatten::backend
