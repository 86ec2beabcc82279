// Conversions between the ADMM state, a primal-dual point and a solution.
#include "convex/admm/primal_dual_point.hpp"

#include <cmath>

#include "backend/kernels/admm_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr CertificateOptions kOptions;

}  // namespace

PrimalDualPoint::PrimalDualPoint(const Penalty& penalty, const DataFit& data_fit,
                                 bool owns_components)
    : penalty_(penalty),
      data_fit_(data_fit),
      owns_components_(owns_components),
      components_(penalty.n_components()),
      primal_spectra_(penalty.n_blocks()),
      dual_spectra_(penalty.n_blocks()) {}

void PrimalDualPoint::allocate_separate_storage(Executor& executor, const AdmmState& state) {
  if (dual_point_) return;
  dual_point_ = executor.allocate_tensor(state.shape(), ScalarType::float64);
  for (Tensor& component : components_) {
    component = executor.allocate_tensor(state.shape(), data_fit_.properties().scalar_type);
  }
  for (int b = 0; b < std::ssize(state.states); ++b) {
    const PartitionedShape& shape = state.states[b].shape();
    const bool is_component = b < penalty_.n_blocks() && !penalty_.block(b).difference_position;
    duals_.push_back(executor.allocate_tensor(shape, ScalarType::float64));
    state_primals_.push_back(is_component ? components_[penalty_.block(b).component]
                                          : executor.allocate_tensor(shape, ScalarType::float64));
  }
}

void PrimalDualPoint::assign_storage(Executor& executor, AdmmState& state) {
  if (!replaces_state()) return allocate_separate_storage(executor, state);
  // The dual of a component's only block is the dual point, so its state can hold the component.
  const bool has_single_block_components = penalty_.n_blocks() == penalty_.n_components();
  const ScalarType scalar_type = data_fit_.properties().scalar_type;
  dual_point_ = state.get_workspace(executor, 0);
  duals_ = state.states;
  if (has_single_block_components) std::ranges::fill(duals_, dual_point_);
  shares_state_memory_ = !owns_components_ && state.scalar_type() == scalar_type;
  for (int c = 0; c < penalty_.n_components(); ++c) {
    if (shares_state_memory_) {
      components_[c] =
          has_single_block_components ? state.states[c] : state.get_workspace(executor, 1 + c);
    } else if (!components_[c]) {
      components_[c] = executor.allocate_tensor(state.shape(), scalar_type);
    }
  }
}

// A small correction increases a nuclear norm at first order only in the null space.
double PrimalDualPoint::estimate_correction_cost(int component) const {
  const int b = penalty_.get_leading_block(component);
  const PenaltyBlock& block = penalty_.block(b);
  return block.weight * std::sqrt(block.unfolding.rows() - ranks_[b] + 1.0);
}

int PrimalDualPoint::find_correction_component() const {
  return std::ranges::min(std::views::iota(0, penalty_.n_components()), {},
                          [&](int component) { return estimate_correction_cost(component); });
}

void PrimalDualPoint::extract_from_state(Executor& executor, AdmmState& state,
                                         std::span<const Index> ranks) {
  const DataFitProperties& properties = data_fit_.properties();
  assign_storage(executor, state);
  ranks_.assign(ranks.begin(), ranks.end());
  const int correction_component = find_correction_component();
  // Above this weight, a small residual costs far more in a nonsmooth loss than its correction
  // costs in the norm.
  const double exact_fit_weight = properties.is_smooth
                                      ? kInfinity
                                      : kOptions.exact_fit_weight_factor *
                                            estimate_correction_cost(correction_component) /
                                            std::sqrt(state.shape().global_size());
  const bool is_zero = !penalty_.is_latent() && !properties.is_exact_fit &&
                       !penalty_.norm().has_differences() && std::ranges::min(ranks) == 0 &&
                       properties.allows_zero;
  if (is_zero) std::ranges::fill(ranks_, 0);

  Scratch scratch = executor.create_scratch();
  const backend::AdmmIterate iterate = state.prepare_iterate(executor, penalty_, scratch);
  // A latent component repairs only its leading dual: a repair of any other would increase that
  // block's support function.
  const std::span repair_weights(scratch.allocate_array<double>(penalty_.n_blocks()), ranks.size());
  for (int b = 0; b < penalty_.n_blocks(); ++b) {
    repair_weights[b] =
        penalty_.is_latent() ? penalty_.is_leading_block(b) : iterate.blocks[b].average_weight;
  }
  const backend::PrimalDualExtraction extraction{.components = components_,
                                                 .dual_point = &dual_point_,
                                                 .dual_repair_weights = repair_weights,
                                                 .is_latent = penalty_.is_latent(),
                                                 .is_zero = is_zero,
                                                 .leading_blocks = penalty_.leading_blocks(),
                                                 .correction_component = correction_component,
                                                 .exact_fit_weight = exact_fit_weight,
                                                 .state_primals = state_primals_,
                                                 .state_duals = duals_};
  dual_sum_error_ = data_fit_.extract_primal_dual(executor, iterate, extraction);
  intercept_ = data_fit_.get_intercept();
}

PrimalDualPoint PrimalDualPoint::create_snapshot(Executor& executor, bool with_duals) const {
  PrimalDualPoint snapshot = *this;
  const auto replace_by_copy = [&](Tensor& x) {
    x = backend::copy_tensor(executor, StridedView(x), x.scalar_type());
  };
  std::ranges::for_each(snapshot.components_, replace_by_copy);
  if (with_duals) {
    std::ranges::for_each(snapshot.duals_, replace_by_copy);
    replace_by_copy(snapshot.dual_point_);
  } else {
    snapshot.release_duals();
  }
  return snapshot;
}

void PrimalDualPoint::restore_state(Executor& executor, AdmmState& state) {
  Scratch scratch = executor.create_scratch();
  const std::size_t term_count = 2 * state.states.size();
  const std::span terms(scratch.allocate_array<backend::LinearTerm>(term_count), term_count);
  for (int b = 0; b < penalty_.n_blocks(); ++b) {
    terms[2 * b] = {&state.states[b], &components_[penalty_.block(b).component], 1};
    terms[2 * b + 1] = {&state.states[b], &duals_[b], state.steps[b]};
  }
  executor.admm().assign_linear_combinations(terms);
  release_duals();
  if (shares_state_memory_) std::ranges::fill(components_, Tensor());
}

void PrimalDualPoint::export_certificate(Executor& executor, Solution& solution) const {
  const auto export_dual = [&](const Tensor& dual) {
    return backend::copy_tensor(executor, StridedView(dual), ScalarType::float64,
                                dual_scale_ * data_fit_.dual_scale_factor());
  };
  std::vector<Tensor>& blocks = solution.dual_blocks;
  if (!replaces_state()) {
    const double scale = -dual_scale_ * data_fit_.properties().data_dual_scale_factor;
    solution.dual_point = backend::copy_tensor(executor, StridedView(duals_[penalty_.n_blocks()]),
                                               ScalarType::float64, scale);
    for (int b = 0; b < penalty_.n_blocks(); ++b) blocks.push_back(export_dual(duals_[b]));
    return;
  }
  solution.dual_point = export_dual(dual_point_);
  for (int b = 0; b < penalty_.n_blocks(); ++b) {
    blocks.push_back(export_dual(penalty_.is_leading_block(b) ? dual_point_ : duals_[b]));
  }
  // A leading block is the point minus its component's other blocks, so the sums hold in float64.
  std::vector<backend::LinearTerm> terms;
  for (int b = 0; b < penalty_.n_blocks(); ++b) {
    if (penalty_.is_leading_block(b)) continue;
    const Tensor* leading = &blocks[penalty_.get_leading_block(penalty_.block(b).component)];
    if (terms.empty() || terms.back().output != leading) terms.push_back({leading, leading, 1});
    terms.push_back({leading, &blocks[b], -1});
  }
  executor.admm().assign_linear_combinations(terms);
}

void PrimalDualPoint::export_primal(Executor& executor, Solution& solution) {
  const PartitionedShape& shape = components_[0].shape();
  const ScalarType scalar_type = components_[0].scalar_type();
  solution.tensor = components_[0];
  solution.intercept = intercept_;
  if (penalty_.is_latent()) {
    solution.tensor = executor.allocate_tensor(shape, scalar_type);
    data_fit_.assemble_solution(executor, get_primal_point(), solution.tensor);
    std::vector<Tensor> mode_components(shape.size());
    for (int c = 0; c < penalty_.n_components(); ++c) {
      mode_components[penalty_.block(penalty_.get_leading_block(c)).mode] = components_[c];
    }
    solution.build_component = [mode_components, shape, scalar_type](Executor& caller_executor,
                                                                     int mode) {
      return mode_components[mode] ? mode_components[mode]
                                   : backend::create_zeros(caller_executor, shape, scalar_type);
    };
  }
  for (const Tensor& component : components_) {
    backend::scale_tensor(executor, component, data_fit_.scale_factor());
  }
}

}  // namespace schatten::convex::admm
