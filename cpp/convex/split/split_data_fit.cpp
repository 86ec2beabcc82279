// The construction of the data term, and the coupling step.
#include "convex/split/split_data_fit.hpp"

#include <cmath>
#include <stdexcept>

#include "convex/split/options.hpp"

namespace schatten::convex::split {
namespace {

constexpr SystemOptions kOptions;

}  // namespace

// Dividing the operator by s multiplies the solution by s, which is the same as dividing lam by s.
SplitDataFit::SplitDataFit(Executor& executor, SplitProblem& problem, const loss::LossSpec& spec,
                           double lam)
    : problem_(problem),
      loss_fit_(executor, problem.observations, spec, lam / problem.get_operator_scale()),
      terms_{loss_fit_.term()},
      properties_(loss_fit_.properties()) {
  if (has_operator() && lam == 0) {
    throw std::invalid_argument("lam=0 is not allowed with operator; lam must be positive");
  }
  const StepRule rule = properties_.is_unweighted_denoising ? StepRule::fixed
                        : properties_.is_smooth             ? StepRule::independent
                                                            : StepRule::coupled;
  const bool has_curvature = rule == StepRule::fixed || (has_operator() && properties_.is_smooth);
  properties_.split_states = {{observations().shape(), rule, has_curvature ? properties_.lam : 0}};
  properties_.shape = problem.shape;
  properties_.order = problem.order;
  properties_.scale_factor /= problem.get_operator_scale();
  properties_.data_dual_scale_factor = properties_.dual_scale_factor;
  properties_.dual_scale_factor *= problem.get_operator_scale();
  properties_.is_unweighted_denoising = false;
  properties_.requires_float64 = has_operator();
  properties_.allows_zero = problem.allows_zero;
  if (!problem.bounds) return;
  properties_.has_bounds = true;
  properties_.split_states.push_back({problem.shape, StepRule::coupled, 0});
  terms_.push_back({.arrays = &*problem.bounds, .value_scale = 1 / properties_.scale_factor});
}

void SplitDataFit::reserve_workspace(Executor& executor,
                                     const backend::AdmmIterate& iterate) const {
  const ScalarType scalar_type = iterate.blocks[0].state->scalar_type();
  if (workspace_.residual && workspace_.residual.scalar_type() == scalar_type) return;
  workspace_ = {.residual = executor.allocate_tensor(shape(), scalar_type),
                .tolerance = workspace_.tolerance};
  if (!has_operator()) workspace_.solution = executor.allocate_tensor(shape(), scalar_type);
  for (const backend::AdmmBlock& block : iterate.blocks) {
    workspace_.targets.push_back(executor.allocate_tensor(block.state->shape(), scalar_type));
  }
  for (const Tensor& state : iterate.split_states) {
    workspace_.targets.push_back(executor.allocate_tensor(state.shape(), scalar_type));
    workspace_.proxes.push_back(executor.allocate_tensor(state.shape(), scalar_type));
  }
}

// Sets the targets to 2 Z_b - S_b, and the residual to that of the normal equations at `start`,
// without the operator's term. Solving for a change of `start` keeps an offset out of the rounding
// errors.
void SplitDataFit::compute_residual(Executor& executor, const backend::AdmmIterate& iterate,
                                    const Tensor& start) const {
  backend::VectorKernels& vector = executor.vector();
  DifferenceSystem& system = problem_.differences;
  const Tensor& residual = workspace_.residual;
  system.shift = has_differences() ? 0 : 1 / iterate.loss_step;
  vector.combine_tensors(residual, -system.shift, start, 0, start);
  for (std::size_t b = 0; b < iterate.blocks.size(); ++b) {
    const backend::AdmmBlock& block = iterate.blocks[b];
    const Tensor& target = workspace_.targets[b];
    vector.combine_tensors(target, 2, *block.stored_prox, -1, *block.state);
    if (has_differences()) {
      const int mode = system.position(b);
      system.weights[b] = 1 / block.step;
      executor.split().apply_difference({start, mode, false, -1, 1, target});
      executor.split().apply_difference({target, mode, true, 1 / block.step, 1, residual});
    } else {
      vector.combine_tensors(residual, 1, residual, block.average_weight / iterate.loss_step,
                             target);
    }
  }
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    const Tensor& target = workspace_.targets[iterate.blocks.size() + k];
    vector.combine_tensors(target, 2, workspace_.proxes[k], -1, iterate.split_states[k]);
    if (!is_identity_term(k)) continue;
    system.shift += 1 / iterate.split_steps[k];
    vector.combine_tensors(target, 1, target, -1, start);
    vector.combine_tensors(residual, 1, residual, 1 / iterate.split_steps[k], target);
  }
}

// The columns of the operator have mean 0 if there is an intercept, which is therefore independent
// of W.
void SplitDataFit::solve_with_operator(Executor& executor, double loss_step) const {
  OperatorSystem& system = *problem_.operator_system;
  const Tensor& target = workspace_.targets[workspace_.targets.size() - terms_.size()];
  if (const Tensor& ones = problem_.intercept_direction) {
    workspace_.intercept = executor.split().compute_dot_product(target, ones) / ones.size();
  }
  system.set_target(executor, target);
  system.solve(executor, {.penalty = problem_.differences,
                          .differences = workspace_.targets,
                          .residual = workspace_.residual,
                          .weight = 1 / loss_step,
                          .tolerance = workspace_.tolerance,
                          .relative_tolerance = kOptions.max_relative_error});
}

const Tensor& SplitDataFit::couple_states(Executor& executor,
                                          const backend::AdmmIterate& iterate) const {
  reserve_workspace(executor, iterate);
  workspace_.loss = 0;
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    workspace_.loss += executor.split().apply_term_prox(
        terms_[k], iterate.split_states[k], iterate.split_steps[k], workspace_.proxes[k]);
  }
  if (has_operator()) {
    compute_residual(executor, iterate, problem_.operator_system->solution());
    solve_with_operator(executor, iterate.split_steps[0]);
    return problem_.operator_system->solution();
  }
  const Tensor &start = workspace_.proxes[0], &solution = workspace_.solution;
  compute_residual(executor, iterate, start);
  problem_.differences.solve(executor, workspace_.residual, 0, solution);
  executor.vector().combine_tensors(solution, 1, solution, 1, start);
  return solution;
}

void SplitDataFit::apply_state_map(Executor& executor, std::size_t index, std::size_t block_count,
                                   const Tensor& x, const Tensor& out) const {
  if (index < block_count && has_differences()) {
    return executor.split().apply_difference(
        {x, problem_.differences.position(index), false, 1, 0, out});
  }
  const bool is_image = index == block_count && has_operator();
  const Tensor& source = is_image ? problem_.operator_system->image() : x;
  const bool has_intercept = is_image && problem_.intercept_direction;
  executor.vector().combine_tensors(out, 1, source, has_intercept ? workspace_.intercept : 0,
                                    has_intercept ? problem_.intercept_direction : source);
}

// Computes X_c = M_c + component_weight_c (W - V) from the targets 2 Z_b - S_b, as in
// admm_arguments.hpp.
void SplitDataFit::distribute_over_components(Executor& executor,
                                              const backend::AdmmIterate& iterate,
                                              const Tensor& solution) const {
  backend::VectorKernels& vector = executor.vector();
  const std::span<const backend::AdmmBlock> blocks = iterate.blocks;
  const Tensor& change = workspace_.residual;
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    vector.combine_tensors(change, 1, b == 0 ? solution : change, -blocks[b].average_weight,
                           workspace_.targets[b]);
  }
  for (std::size_t first = 0, end = 1; first < blocks.size(); first = end++) {
    const int component = blocks[first].component;
    const Tensor& x = workspace_.targets[first];
    vector.combine_tensors(x, blocks[first].average_weight, x, iterate.component_weights[component],
                           change);
    for (; end < blocks.size() && blocks[end].component == component; ++end) {
      vector.combine_tensors(x, 1, x, blocks[end].average_weight, workspace_.targets[end]);
    }
    for (std::size_t b = first + 1; b < end; ++b) {
      vector.combine_tensors(workspace_.targets[b], 1, x, 0, x);
    }
  }
}

void SplitDataFit::compute_targets(Executor& executor, const backend::AdmmIterate& iterate,
                                   const Tensor& solution) const {
  const std::size_t block_count = iterate.blocks.size();
  const bool is_sum = iterate.component_weights.size() > 1;
  if (is_sum) distribute_over_components(executor, iterate, solution);
  for (std::size_t b = is_sum ? block_count : 0; b < workspace_.targets.size(); ++b) {
    apply_state_map(executor, b, block_count, solution, workspace_.targets[b]);
  }
}

backend::AdmmUpdateResult SplitDataFit::update_state(Executor& executor,
                                                     const backend::AdmmIterate& iterate,
                                                     const backend::AdmmUpdate& update) const {
  compute_targets(executor, iterate, couple_states(executor, iterate));
  Scratch scratch = executor.create_scratch();
  const std::size_t block_count = iterate.blocks.size(), count = workspace_.targets.size();
  const std::span states(scratch.allocate_array<backend::RelaxedState>(count), count);
  for (std::size_t b = 0; b < block_count; ++b) {
    const backend::AdmmBlock& block = iterate.blocks[b];
    states[b] = {block.state, block.stored_prox, &workspace_.targets[b], block.step};
  }
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    states[block_count + k] = {&iterate.split_states[k], &workspace_.proxes[k],
                               &workspace_.targets[block_count + k], iterate.split_steps[k]};
  }
  backend::AdmmUpdateResult result = executor.split().relax_states(states, update);
  result.estimated_loss = workspace_.loss;
  double squared_residual = 0;
  for (std::size_t b = 0; b < count; ++b) {
    squared_residual += std::pow(update.residual_norms[b], 2) / states[b].step;
  }
  workspace_.tolerance = kOptions.error_fraction * std::sqrt(squared_residual);
  return result;
}

}  // namespace schatten::convex::split
