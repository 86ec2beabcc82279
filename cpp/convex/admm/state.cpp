#include "convex/admm/state.hpp"

#include "backend/kernels/admm_kernels.hpp"
#include "backend/tensor_operations.hpp"

namespace schatten::convex::admm {

AdmmState::AdmmState(Executor& executor, const Penalty& penalty,
                     const DataFitProperties& properties, ScalarType scalar_type)
    : prox_operators(penalty.n_blocks()), shape_(properties.shape) {
  const bool stores_proxes = !penalty.has_unfoldings() || !properties.split_states.empty();
  std::vector<Unfolding> fused_unfoldings;
  for (const PenaltyBlock& block : penalty.blocks()) {
    states.push_back(executor.allocate_tensor(block.get_argument_shape(shape_), scalar_type));
    if (stores_proxes) {
      stored_proxes.push_back(executor.allocate_tensor(states.back().shape(), scalar_type));
    } else {
      fused_unfoldings.push_back(block.unfolding);
    }
  }
  for (const SplitState& split_state : properties.split_states) {
    states.push_back(executor.allocate_tensor(split_state.shape, scalar_type));
  }
  steps.resize(states.size());
  plan_ = executor.admm().plan_admm_pass(shape_, fused_unfoldings);
}

void AdmmState::apply_fixed_steps(const DataFitProperties& properties) {
  auto step = steps.end() - properties.split_states.size();
  for (const SplitState& split_state : properties.split_states) {
    if (split_state.step_rule == StepRule::fixed) *step = split_state.initial_step;
    ++step;
  }
}

void AdmmState::reallocate_states(Executor& executor, ScalarType scalar_type) {
  workspaces_.clear();
  for (std::vector<Tensor>* tensors : {&states, &stored_proxes}) {
    for (Tensor& tensor : *tensors) tensor = executor.allocate_tensor(tensor.shape(), scalar_type);
  }
}

void AdmmState::promote_to_float64(Executor& executor) {
  workspaces_.clear();
  for (std::vector<Tensor>* tensors : {&states, &stored_proxes}) {
    for (Tensor& tensor : *tensors) {
      tensor = backend::copy_tensor(executor, StridedView(tensor), ScalarType::float64);
    }
  }
}

void AdmmState::reserve_workspaces(Executor& executor, Index count) {
  while (std::ssize(workspaces_) < count) {
    workspaces_.push_back(executor.allocate_tensor(shape(), scalar_type()));
  }
}

Tensor AdmmState::get_workspace(Executor& executor, int index) {
  reserve_workspaces(executor, index + 1);
  return workspaces_[index];
}

backend::AdmmIterate AdmmState::prepare_iterate(Executor& executor, const Penalty& penalty,
                                                Scratch& scratch) {
  // The inverse step of a component is the sum of the inverse steps of its blocks.
  VectorMap component_steps = allocate_vector(scratch, penalty.n_components());
  component_steps.setZero();
  for (int b = 0; b < penalty.n_blocks(); ++b) {
    component_steps[penalty.block(b).component] += 1 / steps[b];
  }
  component_steps = component_steps.cwiseInverse();
  const double loss_step = component_steps.sum();
  VectorMap component_weights = allocate_vector(scratch, penalty.n_components());
  component_weights = component_steps / loss_step;

  reserve_workspaces(executor, std::ranges::count(plan_.requires_stored_prox, true));
  const std::span blocks(scratch.allocate_array<backend::AdmmBlock>(penalty.n_blocks()),
                         prox_operators.size());
  int stored_count = 0;
  for (int b = 0; b < penalty.n_blocks(); ++b) {
    const PenaltyBlock& block = penalty.block(b);
    const Tensor* prox = !stored_proxes.empty()          ? &stored_proxes[b]
                         : plan_.requires_stored_prox[b] ? &workspaces_[stored_count++]
                                                         : nullptr;
    if (prox && penalty.has_unfoldings()) {
      executor.mode().apply_mode_operator(states[b], block.unfolding, prox_operators[b], *prox);
    }
    blocks[b] = {.state = &states[b],
                 .stored_prox = prox,
                 .prox_operator = &prox_operators[b],
                 .unfolding = block.unfolding,
                 .component = block.component,
                 .step = steps[b],
                 .average_weight = component_steps[block.component] / steps[b]};
  }
  return {.blocks = blocks,
          .component_weights = std::span(component_weights.data(), component_weights.size()),
          .loss_step = loss_step,
          .task_entry_count = plan_.task_entry_count,
          .split_states = std::span(states).subspan(blocks.size()),
          .split_steps = std::span(steps).subspan(blocks.size())};
}

}  // namespace schatten::convex::admm
