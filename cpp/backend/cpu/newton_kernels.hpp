// The CPU implementation of `NewtonKernels`.
#pragma once

#include <optional>

#include "backend/cpu/outer_weights.hpp"
#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/newton_kernels.hpp"

namespace schatten::backend::cpu {

class CpuNewtonKernels final : public NewtonKernels {
 public:
  explicit CpuNewtonKernels(ParallelContext& context) : context_(context) {}

  void apply_outer_weights(const Tensor& x, const ModeWeights& weights, OuterSumOperation operation,
                           const Tensor& out) override;
  MarginalSums compute_marginal_sums(const Tensor& x, const ModeWeights& weights) override;
  void pool_trailing_slices(const Tensor& x, int mode, bool square, const Tensor& out) override;
  void apply_symmetric_columns(const Tensor& x, int mode, const Eigen::MatrixXd& half_columns,
                               bool accumulate, const Tensor& out) override;
  std::array<Tensor, 2> create_float32_views(const Tensor& storage) override;

 private:
  struct CachedOuterSum {
    PartitionedShape shape;
    ModeWeights weights;
    OuterWeights tables;
  };

  /// Returns the tables of an outer sum, which are valid until the next call.
  const OuterWeights& get_outer_sum(const PartitionedShape& shape, const ModeWeights& weights);

  ParallelContext& context_;
  // Every conjugate gradient iteration applies the same outer sum, and its tables, which one thread
  // builds, can be as large as a slice of the first mode.
  std::optional<CachedOuterSum> cached_outer_sum_;
};

}  // namespace schatten::backend::cpu
