// The data term of a problem with a linear operator A or with differences.
//
// Every term of the objective is a function of K W for a linear map K, and has an ADMM state with
// the shape of K W. The states are, in order:
//
//   each penalty block   K is the identity, or the differences along one mode
//   the loss             K is A, or the identity if there is no operator
//   the bounds           K is the identity; only if there are both bounds and an operator
//
// The coupling step minimizes the sum of |K_b W - (2 Z_b - S_b)|^2 / step_b, and X_b is K_b W. For
// the unweighted squared loss the step is lam, at which 2 Z - S equals the data. The coupling step
// is then the exact prox of the loss. At the optimum, the sum of K_b' D_b over all states is 0.
#pragma once

#include "convex/problem/entrywise_data_fit.hpp"
#include "convex/split/split_problem.hpp"

namespace schatten::convex::split {

class SplitDataFit final : public DataFit {
 public:
  /// Refers to `problem`, whose linear systems it updates. Throws std::invalid_argument if lam = 0
  /// is not valid.
  SplitDataFit(Executor& executor, SplitProblem& problem, const loss::LossSpec& spec, double lam);

  const DataFitProperties& properties() const override { return properties_; }
  const Observations& observations() const override { return problem_.observations; }

  // Defined in split_initialization.cpp.
  backend::LossAtZero evaluate_at_zero(Executor& executor,
                                       const Tensor& negative_gradient) const override;
  EstimateMoments compute_initial_moments(Executor& executor) const override;
  void initialize_state(Executor& executor, const backend::ColdStart& start) const override;
  void load_state(Executor& executor, const backend::InitialIterate& start) const override;

  backend::AdmmUpdateResult update_state(Executor& executor, const backend::AdmmIterate& iterate,
                                         const backend::AdmmUpdate& update) const override;

  // Defined in split_certificate.cpp.
  double extract_primal_dual(Executor& executor, const backend::AdmmIterate& iterate,
                             const backend::PrimalDualExtraction& extraction) const override;
  backend::DataFitBounds evaluate_bounds(Executor& executor, const backend::PrimalPoint& primal,
                                         const Tensor& dual_point,
                                         double dual_scale) const override;
  void assemble_solution(Executor& executor, const backend::PrimalPoint& primal,
                         const Tensor& out) const override;
  double get_intercept() const override { return workspace_.intercept * loss_fit_.scale_factor(); }
  /// Returns the factor that converts the caller's data to the solvers' units.
  double get_value_scale() const { return terms_[0].value_scale; }

 private:
  /// The values of the last coupling step and of the last certificate.
  struct Workspace {
    std::vector<Tensor> targets;  // X_b for each state
    std::vector<Tensor> proxes;   // Z_b for each term
    Tensor residual, solution;    // in the states' scalar type
    double loss = 0, intercept = 0;
    double tolerance = kInfinity;    // of the next coupling step with an operator
    std::vector<Tensor> term_duals;  // -D_b for each term
  };

  bool has_operator() const { return problem_.operator_system.has_value(); }
  bool has_differences() const { return problem_.differences.count() > 0; }
  /// Returns whether the K of the term with `index` is the identity.
  bool is_identity_term(std::size_t index) const { return index > 0 || !has_operator(); }

  void reserve_workspace(Executor& executor, const backend::AdmmIterate& iterate) const;
  /// Performs the coupling step, and returns W.
  const Tensor& couple_states(Executor& executor, const backend::AdmmIterate& iterate) const;
  void compute_residual(Executor& executor, const backend::AdmmIterate& iterate,
                        const Tensor& start) const;
  void solve_with_operator(Executor& executor, double loss_step) const;
  void compute_targets(Executor& executor, const backend::AdmmIterate& iterate,
                       const Tensor& solution) const;
  void distribute_over_components(Executor& executor, const backend::AdmmIterate& iterate,
                                  const Tensor& solution) const;

  /// Sets `out`, which has the shape of state `index`, to K x. With an operator, `x` must be the
  /// solution of its system.
  void apply_state_map(Executor& executor, std::size_t index, std::size_t block_count,
                       const Tensor& x, const Tensor& out) const;

  void store_components(Executor& executor, const backend::AdmmIterate& iterate,
                        const backend::PrimalDualExtraction& extraction,
                        const Tensor& solution) const;
  /// Sets `dual` to a point of the loss's dual domain that needs a small repair of the block duals.
  void choose_difference_dual(Executor& executor, const backend::AdmmIterate& iterate,
                              std::span<const Tensor> workspaces, const Tensor& dual) const;
  /// Sets the duals of the terms, and their sum `dual_point`. Returns the factor of all duals.
  double compute_term_duals(Executor& executor, const backend::AdmmIterate& iterate,
                            const backend::PrimalDualExtraction& extraction) const;
  double repair_block_duals(Executor& executor, const backend::AdmmIterate& iterate,
                            const backend::PrimalDualExtraction& extraction) const;
  double repair_difference_duals(Executor& executor, const backend::AdmmIterate& iterate,
                                 const backend::PrimalDualExtraction& extraction) const;
  /// Sets `out` to `scale` times the sum of the components, within the bounds.
  void sum_components(Executor& executor, const backend::PrimalPoint& primal, double scale,
                      const Tensor& out) const;

  SplitProblem& problem_;
  EntrywiseDataFit loss_fit_;
  std::vector<backend::EntrywiseTerm> terms_;  // the loss, then possibly the bounds
  DataFitProperties properties_;
  mutable Workspace workspace_;
};

}  // namespace schatten::convex::split
