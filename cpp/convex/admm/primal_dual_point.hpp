// A primal and a dual point extracted from the ADMM state, and the bounds that they prove.
//
// Both bounds are computed in float64 from the stored arrays alone, so they remain valid whatever
// approximations the iteration makes.
#pragma once

#include "convex/admm/state.hpp"
#include "convex/problem/data_fit.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex::admm {

class PrimalDualPoint {
 public:
  /// With `owns_components`, the components share no memory with the state, which can therefore be
  /// kept for a later solve.
  PrimalDualPoint(const Penalty& penalty, const DataFit& data_fit, bool owns_components);

  /// Replaces an update: if `replaces_state`, it overwrites the states with the points. `ranks`
  /// holds the rank of each block's Z.
  void extract_from_state(Executor& executor, AdmmState& state, std::span<const Index> ranks);

  /// Returns false if the data fit has its own states. The points are then stored separately.
  bool replaces_state() const { return data_fit_.properties().split_states.empty(); }

  /// Makes both points feasible and evaluates them, with errors well below `target_gap`.
  ObjectiveBounds compute_certificate(Executor& executor, double target_gap);

  /// Returns a factor just below 1 for the blocks' feasible sets, which costs well below
  /// `target_gap`. Iterates under the tightened constraints become feasible without rescaling,
  /// which would be expensive under a steep loss.
  double compute_constraint_scale(double target_gap) const;

  /// Converts the points back to states, and releases the memory that is shared with them.
  void restore_state(Executor& executor, AdmmState& state);

  /// Returns a copy that shares no memory with the state. It has duals only if `with_duals`.
  PrimalDualPoint create_snapshot(Executor& executor, bool with_duals) const;

  const ObjectiveBounds& bounds() const { return bounds_; }
  const std::vector<Index>& ranks() const { return ranks_; }
  /// Returns the `components` of `WarmStartHistory::add_solution`.
  const std::vector<Tensor>& get_warm_start_primals() const {
    return replaces_state() ? components_ : state_primals_;
  }
  const std::vector<Tensor>& duals() const { return duals_; }

  /// Copies the dual point and blocks to `solution`, in the caller's units.
  void export_certificate(Executor& executor, Solution& solution) const;
  /// Moves the primal point to `solution`, in the caller's units.
  void export_primal(Executor& executor, Solution& solution);

  void release_duals() { dual_point_ = {}, duals_.clear(), state_primals_.clear(); }

 private:
  backend::PrimalPoint get_primal_point() const { return {components_, penalty_.is_latent()}; }
  void assign_storage(Executor& executor, AdmmState& state);
  void allocate_separate_storage(Executor& executor, const AdmmState& state);
  double estimate_correction_cost(int component) const;
  int find_correction_component() const;

  // Defined in certificate.cpp.
  void compute_spectra(Executor& executor, double target_gap);
  void enforce_constraints(Executor& executor);
  double evaluate_support_functions() const;
  double compute_dual_norm_bound(Scratch scratch) const;

  const Penalty& penalty_;
  const DataFit& data_fit_;
  bool owns_components_;
  bool shares_state_memory_ = false;  // whether the components do
  std::vector<Tensor> components_, duals_;
  std::vector<Tensor> state_primals_;  // the variable of each state, unless `replaces_state`
  Tensor dual_point_;
  double intercept_ = 0;
  std::vector<Index> ranks_;
  ObjectiveBounds bounds_;
  double dual_sum_error_ = 0;  // Frobenius distance of a component's summed duals from the point
  double dual_scale_ = 1;      // makes the dual point feasible
  std::vector<linalg::ModeSvd> primal_spectra_, dual_spectra_;
  std::vector<linalg::ModeSvdTask> svd_tasks_;
};

}  // namespace schatten::convex::admm
