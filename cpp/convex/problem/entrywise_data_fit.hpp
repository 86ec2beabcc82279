// The data term sum_i w_i f(W_i, y_i), subject to lower_i <= W_i <= upper_i.
#pragma once

#include "convex/problem/data_fit.hpp"

namespace schatten::convex {

class EntrywiseDataFit final : public DataFit {
 public:
  /// Refers to `observations`. For lam = 0, throws std::invalid_argument if the loss has no limit
  /// there or an observed value is outside its bounds. `clears_empty_slices` requires a norm that
  /// does not increase if a slice is set to 0.
  EntrywiseDataFit(Executor& executor, const Observations& observations, const loss::LossSpec& spec,
                   double lam, bool clears_empty_slices = true);

  const DataFitProperties& properties() const override { return properties_; }
  const Observations& observations() const override { return observations_; }
  const backend::EntrywiseTerm& term() const { return term_; }

  backend::LossAtZero evaluate_at_zero(Executor& executor,
                                       const Tensor& negative_gradient) const override;
  EstimateMoments compute_initial_moments(Executor& executor) const override;
  void initialize_state(Executor& executor, const backend::ColdStart& start) const override;
  void load_state(Executor& executor, const backend::InitialIterate& start) const override;
  backend::AdmmUpdateResult update_state(Executor& executor, const backend::AdmmIterate& iterate,
                                         const backend::AdmmUpdate& update) const override;
  double extract_primal_dual(Executor& executor, const backend::AdmmIterate& iterate,
                             const backend::PrimalDualExtraction& extraction) const override;
  backend::DataFitBounds evaluate_bounds(Executor& executor, const backend::PrimalPoint& primal,
                                         const Tensor& dual_point,
                                         double dual_scale) const override;
  void assemble_solution(Executor& executor, const backend::PrimalPoint& primal,
                         const Tensor& out) const override;

 private:
  /// Sets the slices without an observed entry to 0 if the bounds allow it. That leaves F unchanged
  /// and increases no Schatten norm.
  void clear_empty_slices(Executor& executor, std::span<const Tensor> tensors) const;

  const Observations& observations_;
  bool clears_empty_slices_;
  DataFitProperties properties_;
  backend::EntrywiseTerm term_;
};

/// Returns whether the problem is least squares on every entry, without weights or bounds.
bool is_unweighted_least_squares(const Observations& observations, const loss::LossSpec& spec);

/// Throws std::invalid_argument if the problem has no limit at lam = 0.
void validate_exact_fit(Executor& executor, const Observations& observations,
                        const loss::LossSpec& spec);

}  // namespace schatten::convex
