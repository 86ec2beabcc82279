// Initial factors for CP models.
#pragma once

#include "factor/data.hpp"

namespace schatten::factor::cp {

struct SpectralInitializationOptions {
  /// The number of power iteration sweeps for sparse data. Orthogonality helps to separate the
  /// components only in the first few sweeps.
  int power_sweep_count = 4;
};

/// Returns the leading directions of each of the caller's modes, as a matrix of shape
/// (min(rank, length), length) with orthonormal rows, in the layout of `Factor::rows`.
///
/// Dense data use the sequentially truncated HOSVD. The unfoldings of sparse data are too wide for
/// that, so they use orthogonalized power iteration from random factors determined by `seed`.
std::vector<Eigen::MatrixXd> compute_spectral_initialization(
    Executor& executor, FactorData& data, Index rank, std::uint64_t seed,
    const SpectralInitializationOptions& options = {});

}  // namespace schatten::factor::cp
