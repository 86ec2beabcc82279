// The state of ADMM in Douglas-Rachford form: one tensor S = Z + step * D for each block, where Z
// is the block's copy of its component and D is its dual variable. The data fit's own states, if it
// has any, follow those of the blocks.
#pragma once

#include "convex/problem/data_fit.hpp"
#include "convex/problem/penalty.hpp"

namespace schatten::convex::admm {

class AdmmState {
 public:
  /// Allocates the states and leaves them uninitialized.
  AdmmState(Executor& executor, const Penalty& penalty, const DataFitProperties& properties,
            ScalarType scalar_type);

  ScalarType scalar_type() const { return states[0].scalar_type(); }
  const PartitionedShape& shape() const { return shape_; }  // of the components

  /// Replaces the states by uninitialized tensors of `scalar_type`.
  void reallocate_states(Executor& executor, ScalarType scalar_type);
  void promote_to_float64(Executor& executor);

  /// Returns a tensor with the components' shape and the states' scalar type. It may be an output
  /// of the next pass, and keeps its entries until the following call of `prepare_iterate`.
  Tensor get_workspace(Executor& executor, int index);

  /// Returns the argument of a fused pass, which refers to this object and to `scratch`. It first
  /// applies those `prox_operators` that the back end cannot fuse into the pass.
  backend::AdmmIterate prepare_iterate(Executor& executor, const Penalty& penalty,
                                       Scratch& scratch);

  /// Sets the steps that the data fit prescribes.
  void apply_fixed_steps(const DataFitProperties& properties);

  // One for each state.
  std::vector<Tensor> states;
  std::vector<double> steps;
  // One for each block.
  std::vector<backend::ModeOperator> prox_operators;  // map S to Z
  /// Z, or no tensors if the fused pass can apply the prox operators.
  std::vector<Tensor> stored_proxes;

 private:
  void reserve_workspaces(Executor& executor, Index count);

  PartitionedShape shape_;
  backend::AdmmPassPlan plan_;
  std::vector<Tensor> workspaces_;
};

}  // namespace schatten::convex::admm
