#include "convex/problem/penalty.hpp"

#include <cmath>

namespace schatten::convex {

Penalty::Penalty(const Norm& norm, PenaltyBlockList blocks, const PartitionedShape& shape,
                 const ModeOrder& order)
    : norm_(norm), blocks_(std::move(blocks)) {
  for (int b = 0; b < n_blocks(); ++b) {
    if (block(b).get_norm_weight() == 0) continue;
    norm_blocks_.push_back(b);
    if (block(b).component == n_components()) leading_blocks_.push_back(b);
  }
  const ModeOrder positions = invert_order(order);
  for (int position : std::span(positions).first(shape.mode_count())) {
    full_ranks_.push_back(Unfolding::make_wide(shape, position).rows());
  }
}

void Penalty::apply_prox(std::span<const linalg::ModeSvd> spectra, std::span<const double> steps,
                         double constraint_scale, std::span<ResizableMatrix<double>> results,
                         Scratch scratch) const {
  NormGroup* groups = scratch.allocate_array<NormGroup>(n_blocks());
  std::size_t group_count = 0;
  for (int b = 0; b < n_blocks(); ++b) {
    const VectorMap values = spectra[b].values();
    results[b].resize(values.size());
    const auto group =
        block(b).apply_prox(values, {steps[b], constraint_scale}, results[b].vector());
    if (group) std::construct_at(groups + group_count++, *group);
  }
  apply_mixed_norm_prox({groups, group_count}, norm_.q, scratch);
}

double Penalty::split_dual_point(std::span<const double> dual_norms, std::span<double> fractions,
                                 Scratch scratch) const {
  if (is_latent()) {  // the duals of every component sum to the whole tensor
    for (int b = 0; b < n_blocks(); ++b) fractions[b] = is_leading_block(b) ? 1 : 0;
    return combine_blocks(compute_dual_exponent(norm_.q), scratch,
                          [&](int b) { return dual_norms[b] / block(b).weight; });
  }
  // Hoelder's inequality is an equality for fractions proportional to (weight / dual_norm)^q.
  const auto get_ratio = [&](int b) { return block(b).weight / dual_norms[b]; };
  const double total = combine_blocks(norm_.q, scratch, get_ratio);
  std::ranges::fill(fractions, 0.0);
  double sum = 0;
  for (int b : norm_blocks_) {
    fractions[b] = get_ratio(b) >= total ? 1 : std::pow(get_ratio(b) / total, norm_.q);
    sum += fractions[b];
  }
  for (double& fraction : fractions) fraction /= sum;
  return 1 / total;
}

std::vector<Index> Penalty::get_mode_ranks(std::span<const Index> block_ranks) const {
  if (norm_.tubal) {
    const Index tubal_rank = std::ranges::max(block_ranks);
    std::vector<Index> ranks = full_ranks_;
    if (tubal_rank == 0 && !norm_.has_differences()) std::ranges::fill(ranks, 0);
    for (int mode : norm_.tubal->modes) ranks[mode] = tubal_rank;
    return ranks;
  }
  // An excluded mode has no component (latent), or is not thresholded (overlapped).
  const bool excluded_rank_is_zero = is_latent() || std::ranges::max(block_ranks) == 0;
  std::vector<Index> ranks =
      excluded_rank_is_zero ? std::vector<Index>(full_ranks_.size(), 0) : full_ranks_;
  for (int b : norm_blocks_) ranks[block(b).mode] = block_ranks[b];
  return ranks;
}

}  // namespace schatten::convex
