// The CPU implementation of `AdmmKernels`. The definitions are in admm_observations.cpp,
// admm_initialization.cpp, admm_pass.cpp, admm_update.cpp and admm_certificate.cpp.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/admm_kernels.hpp"

namespace schatten::backend::cpu {

class CpuAdmmKernels final : public AdmmKernels {
 public:
  explicit CpuAdmmKernels(ParallelContext& context) : context_(context) {}

  ObservationSummary summarize_observations(const ObservationArrays& arrays,
                                            ValueRange valid_range) override;
  Index count_bound_violations(const ObservationArrays& arrays) override;
  std::optional<InvalidEntry> find_invalid_entry(const ObservationArrays& arrays,
                                                 const ValidityCriterion& criterion,
                                                 const ModeOrder& order) override;
  std::vector<Slice> find_empty_slices(const ObservationArrays& arrays) override;
  void clear_slices(const Tensor& x, std::span<const Slice> slices) override;
  LossAtZero evaluate_loss_gradient(const EntrywiseTerm& term,
                                    const Tensor& negative_gradient) override;
  MinimizerSums sum_entry_minimizers(const EntrywiseTerm& term) override;
  void initialize_admm_state(const EntrywiseTerm& term, const ColdStart& start) override;
  void load_admm_state(const EntrywiseTerm& term, const InitialIterate& start) override;
  AdmmPassPlan plan_admm_pass(const PartitionedShape& shape,
                              std::span<const Unfolding> unfoldings) override;
  AdmmUpdateResult update_admm_state(const EntrywiseTerm& term, const AdmmIterate& iterate,
                                     const AdmmUpdate& update) override;
  void combine_anderson_history(const AndersonHistory& history,
                                const std::array<double, kAndersonDepth>& weights,
                                std::span<const Tensor> states) override;
  double extract_primal_dual(const EntrywiseTerm& term, const AdmmIterate& iterate,
                             const PrimalDualExtraction& extraction) override;
  DataFitBounds evaluate_bounds(const EntrywiseTerm& term, const PrimalPoint& primal,
                                const Tensor& dual_point, double dual_scale) override;
  void assemble_solution(const EntrywiseTerm& term, const PrimalPoint& primal, double scale,
                         const Tensor& out) override;
  void assign_linear_combinations(std::span<const LinearTerm> terms) override;
  void copy_to_host(const StridedView& x, std::span<double> out) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
