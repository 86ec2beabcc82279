#include "convex/admm/linear_extrapolation.hpp"

#include <cmath>

#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr LinearExtrapolationOptions kOptions;

}  // namespace

std::optional<backend::DisplacementHistory> LinearExtrapolation::prepare_record(
    Executor& executor, Index iteration, std::span<const Tensor> states) {
  if (iteration < select_max(next_record_iteration_, kOptions.start_iteration)) return std::nullopt;
  const PartitionedShape& shape = states[0].shape();
  const ScalarType scalar_type = states[0].scalar_type();
  const Index byte_count =
      2 * std::ssize(states) * shape.global_size() * get_scalar_size(scalar_type);
  if (byte_count > kOptions.max_history_size) return std::nullopt;
  if (previous_prox_.empty() || previous_prox_[0].scalar_type() != scalar_type) {
    *this = {};
    for (std::size_t b = 0; b < states.size(); ++b) {
      previous_prox_.push_back(executor.allocate_tensor(states[b].shape(), scalar_type));
      displacements_.push_back(executor.allocate_tensor(states[b].shape(), scalar_type));
    }
  }
  next_record_iteration_ = iteration + kOptions.interval;
  return backend::DisplacementHistory{previous_prox_, displacements_, record_count_,
                                      extrapolation_factor_};
}

bool LinearExtrapolation::extrapolate_state(Executor& executor,
                                            const backend::DisplacementProducts& products,
                                            std::span<const Tensor> states) {
  ++record_count_;
  const double cosine = products.inner_product > 0
                            ? products.inner_product / std::sqrt(products.squared_current_norm) /
                                  std::sqrt(products.squared_previous_norm)
                            : 0;
  extrapolation_factor_ = cosine > kOptions.double_step_cosine   ? 2
                          : cosine > kOptions.single_step_cosine ? 1
                                                                 : 0;
  if (extrapolation_factor_ == 0) return false;
  for (std::size_t b = 0; b < states.size(); ++b) {
    executor.vector().combine_tensors(states[b], 1, states[b], extrapolation_factor_,
                                      displacements_[b]);
  }
  return true;
}

}  // namespace schatten::convex::admm
