// The initial states of a problem with a linear operator or with differences.
#include <cmath>

#include "backend/kernels/admm_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "convex/split/options.hpp"
#include "convex/split/split_data_fit.hpp"

namespace schatten::convex::split {
namespace {

constexpr SystemOptions kOptions;

/// Returns a float64 estimate of the minimizer of `loss_fit`, with `imputed_value` where missing.
Tensor estimate_minimizer(Executor& executor, const EntrywiseDataFit& loss_fit,
                          double imputed_value) {
  const Tensor estimate = executor.allocate_tensor(loss_fit.shape(), ScalarType::float64);
  const double shift = 0;
  executor.admm().initialize_admm_state(loss_fit.term(),
                                        {{&estimate, 1}, {&shift, 1}, 1, imputed_value});
  return estimate;
}

/// Moves the missing entries of `estimate` towards their harmonic interpolation, by accelerated
/// gradient steps on the squared differences.
void interpolate_missing(Executor& executor, const DifferenceSystem& differences,
                         const Tensor& is_missing, const Tensor& estimate) {
  const auto create_zeros = [&](const PartitionedShape& shape) {
    return backend::create_zeros(executor, shape, ScalarType::float64);
  };
  const Tensor velocity = create_zeros(estimate.shape()), change = create_zeros(estimate.shape());
  std::vector<Tensor> workspaces;
  for (int k = 0; k < differences.count(); ++k) {
    PartitionedShape shape = estimate.shape();
    --shape[differences.position(k)];
    workspaces.push_back(create_zeros(shape));
  }
  DifferenceSystem descent = differences;
  descent.shift = 0;
  std::ranges::fill(descent.weights, -0.25 / differences.count());
  for (int step = 0; step < kOptions.interpolation_step_count; ++step) {
    descent.apply(executor, estimate, workspaces, change);
    executor.split().combine_entries(backend::EntryOperation::multiply_magnitude, is_missing,
                                     change, 0, change);
    const double momentum = step / (step + 3.0);
    executor.vector().combine_tensors(velocity, momentum, velocity, momentum, change);
    executor.vector().combine_tensors(estimate, 1, estimate, 1, change);
    executor.vector().combine_tensors(estimate, 1, estimate, 1, velocity);
  }
}

/// Returns an estimate whose missing entries are interpolated, starting from the mean of the
/// observed entries that `differences` links them to.
Tensor impute_missing(Executor& executor, const EntrywiseDataFit& loss_fit,
                      const DifferenceSystem& differences) {
  using backend::EntryOperation;
  backend::VectorKernels& vector = executor.vector();
  const Tensor estimate = estimate_minimizer(executor, loss_fit, 0);
  if (loss_fit.observations().is_complete()) return estimate;
  const Tensor is_missing = estimate_minimizer(executor, loss_fit, 1);
  vector.combine_tensors(is_missing, 1, is_missing, -1, estimate);
  const Tensor missing_fraction =
      backend::copy_tensor(executor, StridedView(is_missing), ScalarType::float64);
  differences.project_onto_null_space(executor, missing_fraction);
  const Tensor means = backend::create_zeros(executor, estimate.shape(), ScalarType::float64),
               change = executor.allocate_tensor(estimate.shape(), ScalarType::float64);
  // The second pass removes the rounding error, so that constant data stay exactly constant.
  for (int pass = 0; pass < 2; ++pass) {
    vector.combine_tensors(change, 1, means, -1, estimate);
    differences.project_onto_null_space(executor, change);
    executor.split().combine_entries(EntryOperation::divide, change, missing_fraction, -1, change);
    vector.combine_tensors(means, 1, means, 1, change);
    executor.split().combine_entries(EntryOperation::multiply_magnitude, is_missing, change, 0,
                                     change);
    vector.combine_tensors(estimate, 1, estimate, 1, change);
  }
  interpolate_missing(executor, differences, is_missing, estimate);
  return estimate;
}

}  // namespace

backend::LossAtZero SplitDataFit::evaluate_at_zero(Executor& executor,
                                                   const Tensor& negative_gradient) const {
  if (!has_operator()) return loss_fit_.evaluate_at_zero(executor, negative_gradient);
  const Tensor dual = executor.allocate_tensor(loss_fit_.shape(), ScalarType::float64);
  const double value = loss_fit_.evaluate_at_zero(executor, dual).value;
  const ScaledOperator& linear_operator = problem_.operator_system->linear_operator();
  if (negative_gradient) {
    linear_operator.apply(executor, nullptr, dual, &negative_gradient);
    return {value, executor.vector().compute_squared_norm(negative_gradient)};
  }
  // The norm alone serves as a lower bound, for which an approximate product suffices.
  constexpr double kErrorMultiple = 10;
  const Tensor gradient = executor.allocate_tensor(shape(), ScalarType::float64);
  linear_operator.apply(executor, nullptr, dual, &gradient, true);
  const double max_error = kErrorMultiple * linear_operator.get_approximation_error() *
                           std::sqrt(executor.vector().compute_squared_norm(dual));
  const double norm = std::sqrt(executor.vector().compute_squared_norm(gradient));
  return {value, std::pow(select_max(norm - max_error, 0.0), 2)};
}

// With an operator, the estimate is a ridge regression, which the system keeps as its solution.
EstimateMoments SplitDataFit::compute_initial_moments(Executor& executor) const {
  if (!has_operator()) return loss_fit_.compute_initial_moments(executor);
  OperatorSystem& system = *problem_.operator_system;
  DifferenceSystem ridge(shape(), {});
  ridge.shift = kOptions.initial_ridge * system.linear_operator().mean_eigenvalue();
  system.reset_solution(executor, nullptr);
  const double mean = loss_fit_.compute_initial_moments(executor).mean;
  system.set_target(executor, estimate_minimizer(executor, loss_fit_, mean));
  system.solve(executor, {.penalty = ridge,
                          .residual = backend::create_zeros(executor, shape(), ScalarType::float64),
                          .weight = 1,
                          .tolerance = kInfinity,
                          .relative_tolerance = kOptions.initial_relative_error});
  const double squared_norm = executor.vector().compute_squared_norm(system.solution());
  return {0, std::sqrt(squared_norm / shape().global_size())};
}

void SplitDataFit::initialize_state(Executor& executor, const backend::ColdStart& start) const {
  const Tensor estimate = has_operator()
                              ? problem_.operator_system->solution()
                              : impute_missing(executor, loss_fit_, problem_.differences);
  if (problem_.intercept_direction) {
    workspace_.intercept = loss_fit_.compute_initial_moments(executor).mean;
  }
  const std::size_t block_count = start.states.size() - terms_.size();
  for (std::size_t b = 0; b < start.states.size(); ++b) {
    const Tensor image = executor.allocate_tensor(start.states[b].shape(), ScalarType::float64);
    apply_state_map(executor, b, block_count, estimate, image);
    executor.vector().copy_strided(start.states[b], StridedView(image),
                                   b < block_count ? start.scale : 1);
  }
}

void SplitDataFit::load_state(Executor& executor, const backend::InitialIterate& start) const {
  const auto load = [&](const StridedView& view, double scale) {
    return backend::copy_tensor(executor, view, ScalarType::float64, scale);
  };
  const Tensor sum = backend::create_zeros(executor, shape(), ScalarType::float64);
  for (const StridedView& summand : start.summands) {
    executor.vector().combine_tensors(sum, 1, sum, 1, load(summand, start.primal_scale));
  }
  if (has_operator()) problem_.operator_system->reset_solution(executor, &sum);
  const std::size_t block_count = start.blocks.size() - terms_.size();
  for (std::size_t b = 0; b < start.blocks.size(); ++b) {
    const backend::InitialBlock& block = start.blocks[b];
    const Tensor state = executor.allocate_tensor(block.state->shape(), ScalarType::float64);
    apply_state_map(executor, b, block_count,
                    block.primal ? load(*block.primal, start.primal_scale) : sum, state);
    if (b < block_count && !block.primal) {
      backend::scale_tensor(executor, state, 1.0 / start.component_count);
    }
    if (block.dual) {
      // The caller's dual point is -D of the loss, in the units of the data.
      const double scale =
          start.dual_scale * (b < block_count ? 1 : -problem_.get_operator_scale());
      executor.vector().combine_tensors(state, 1, state, block.step, load(*block.dual, scale));
    }
    executor.vector().copy_strided(*block.state, StridedView(state));
  }
}

}  // namespace schatten::convex::split
