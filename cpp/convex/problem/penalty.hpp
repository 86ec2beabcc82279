// A penalty as a list of blocks: the l_q norm of their weighted norms, subject to their
// constraints.
#pragma once

#include <memory>
#include <ranges>

#include "convex/problem/penalty_block.hpp"
#include "convex/problem/problem.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex {

using PenaltyBlockList = std::vector<std::unique_ptr<const PenaltyBlock>>;

class Penalty {
 public:
  /// `blocks` is sorted by component, and every component has a block with a norm. The tensors have
  /// `shape` and are stored in `order`.
  Penalty(const Norm& norm, PenaltyBlockList blocks, const PartitionedShape& shape,
          const ModeOrder& order);

  /// A random-access range of `const PenaltyBlock&`.
  auto blocks() const {
    return std::views::transform(blocks_,
                                 [](const auto& block) -> const PenaltyBlock& { return *block; });
  }
  const PenaltyBlock& block(int index) const { return *blocks_[index]; }
  int n_blocks() const { return static_cast<int>(blocks_.size()); }
  int n_components() const { return static_cast<int>(leading_blocks_.size()); }
  /// The indices of the blocks that have a norm, and of the first such block of each component.
  std::span<const int> norm_blocks() const { return norm_blocks_; }
  std::span<const int> leading_blocks() const { return leading_blocks_; }
  int get_leading_block(int component) const { return leading_blocks_[component]; }
  bool is_leading_block(int index) const {
    return index == get_leading_block(block(index).component);
  }
  const Norm& norm() const { return norm_; }
  bool is_latent() const { return norm_.family == NormFamily::latent; }
  /// Returns whether the singular values of every block are those of its unfolding.
  bool has_unfoldings() const { return !norm_.tubal; }

  /// Sets `results` to the singular values of the joint prox of all blocks.
  void apply_prox(std::span<const linalg::ModeSvd> spectra, std::span<const double> steps,
                  double constraint_scale, std::span<ResizableMatrix<double>> results,
                  Scratch scratch) const;

  /// Returns the norm for the singular values `get_values(block)`, without the first
  /// `skipped_count` values of each block.
  template <class GetValues>
  double evaluate_norm(GetValues get_values, Scratch scratch, Index skipped_count = 0) const {
    return combine_blocks(norm_.q, scratch, [&](int b) {
      VectorMap values = get_values(b);
      const Index first = select_min(skipped_count, values.size());
      return block(b).weight *
             block(b).evaluate_norm({values.data() + first, values.size() - first});
    });
  }

  /// Returns the dual norm of dual blocks with the singular values `get_values(block)`.
  template <class GetValues>
  double evaluate_dual_norm(GetValues get_values, Scratch scratch) const {
    return combine_blocks(compute_dual_exponent(norm_.q), scratch, [&](int b) {
      return block(b).evaluate_dual_norm(get_values(b)) / block(b).weight;
    });
  }

  /// Sets `fractions` to the multiples of a tensor that, as dual blocks, have the smallest dual
  /// norm, and returns that norm. `dual_norms` holds each block's dual norm of the tensor.
  double split_dual_point(std::span<const double> dual_norms, std::span<double> fractions,
                          Scratch scratch) const;

  /// Returns the rank of each of the caller's modes, given that of each block.
  std::vector<Index> get_mode_ranks(std::span<const Index> block_ranks) const;

 private:
  /// Returns the l_q norm of `get_term(block)` over the blocks that have a norm.
  template <class GetTerm>
  double combine_blocks(double q, Scratch& scratch, GetTerm get_term) const {
    VectorMap terms = allocate_vector(scratch, n_blocks());
    terms.setZero();
    for (int b : norm_blocks_) terms[b] = get_term(b);
    return compute_lp_norm(terms, q);
  }

  Norm norm_;
  PenaltyBlockList blocks_;
  std::vector<int> norm_blocks_, leading_blocks_;
  std::vector<Index> full_ranks_;  // by the caller's mode
};

}  // namespace schatten::convex
