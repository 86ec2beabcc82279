// Ridge regression of every fibre of a mode on the corresponding rows of one factor.
#pragma once

#include "backend/cpu/vector_lanes.hpp"
#include "convex/sparse/fibre_index.hpp"

namespace schatten::convex::sparse {

/// With B the factor's rows at a fibre's entries, maps their values x to B (I + B' B)^-1 B' x.
/// A fibre with fewer entries than the rank uses the equivalent form x - (I + B B')^-1 x.
class FibreRidge {
 public:
  /// With `cache_factorizations`, the first `fit_values` stores its factorizations for later calls,
  /// up to a capacity proportional to the entry count. All memory comes from `scratch`.
  FibreRidge(const FibreIndex& fibres, const TallMatrix& factor, bool cache_factorizations,
             Scratch& scratch);

  /// Sets `fitted`, which may be `x`, and returns its inner product with `x`.
  double fit_values(Executor& executor, const double* x, double* fitted);

 private:
  const FibreIndex& fibres_;
  Index rank_;
  cpu::PaddedRows factor_;
  cpu::Lanes* cache_;
  std::vector<Index> cache_offsets_;  // for the leading batches, which fit in the cache
  bool is_cache_filled_ = false;
};

}  // namespace schatten::convex::sparse
