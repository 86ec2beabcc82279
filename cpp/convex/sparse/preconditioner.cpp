#include "convex/sparse/preconditioner.hpp"

#include "convex/sparse/entry_vector.hpp"
#include "convex/sparse/fibre_ridge.hpp"

namespace schatten::convex::sparse {
namespace {

using Eigen::MatrixXd, Eigen::VectorXd;

constexpr PreconditionerOptions kOptions;

/// A change in a column of L_k changes the fit by its product with that column of V_k. If another
/// mode represents the same structure, its regression cancels most of the change. Returns, for a
/// random change of each column, the fraction of the squared change in the fit that remains.
/// Trailing columns behave alike, so groups of them use one probe.
VectorXd estimate_unexplained_fractions(Executor& executor, const Iterate& iterate, int mode) {
  const MatrixXd& factor = iterate.factors[mode];
  const Index entry_count = iterate.modes[mode].get_entry_count(), rank = factor.cols();
  VectorXd inverse_fractions = VectorXd::Ones(rank);
  MatrixXd column_change(factor.rows(), 1);
  fill_random(make_map(column_change), mode);
  for (int other = 0; other < std::ssize(iterate.factors); ++other) {
    if (other == mode || iterate.factors[other].cols() == 0) continue;
    Scratch scratch = executor.create_scratch();
    double* probe = scratch.allocate_array<double>(entry_count);
    FibreRidge ridge(iterate.modes[other], iterate.factors[other], /*cache_factorizations=*/false,
                     scratch);
    for (Index j = 0, group_size = 0; j < rank; j += group_size) {
      group_size = select_min(1 + j / 2, rank - j);
      for_each_entry(executor, entry_count, [=](Index i) { probe[i] = 0; });
      subtract_product(executor, iterate.modes[mode], iterate.regression.get_source(mode),
                       column_change, factor.col(j), probe);
      const double squared_norm = compute_squared_norm(executor, entry_count, probe);
      const double fraction =
          select_max(1 - ridge.fit_values(executor, probe, probe) / squared_norm,
                     kOptions.min_unexplained_fraction);
      if (squared_norm == 0 || fraction > kOptions.negligible_coupling_fraction) break;
      inverse_fractions.segment(j, group_size).array() += 1 / fraction - 1;
    }
  }
  return inverse_fractions.cwiseInverse();
}

}  // namespace

Preconditioner::Preconditioner(Executor& executor, Iterate& iterate) {
  iterate.tolerance_scale = 1;
  for (int k = 0; k < std::ssize(iterate.factors); ++k) {
    blocks_.push_back(build_block(executor, iterate, k));
  }
}

Preconditioner::Block Preconditioner::build_block(Executor& executor, Iterate& iterate, int mode) {
  Block block;
  MatrixXd& factor = iterate.factors[mode];
  const VectorXd squared_norms = orthogonalize_columns(executor, factor, block.basis).cwiseAbs2();
  const Index rank = squared_norms.size();
  if (rank == 0) return block;
  const double squared_threshold = iterate.thresholds[mode] * iterate.thresholds[mode];
  const MatrixXd energies = compute_row_energies(executor, iterate.modes[mode],
                                                 iterate.regression.get_source(mode), factor);
  const VectorXd unexplained = estimate_unexplained_fractions(executor, iterate, mode);
  iterate.tolerance_scale = select_min(
      iterate.tolerance_scale, unexplained.minCoeff() / kOptions.negligible_coupling_fraction);
  block.inverse_diagonal =
      ((energies * unexplained.asDiagonal()).array() + squared_threshold).inverse();

  const VectorXd data_curvatures = energies.cwiseProduct(block.basis.cwiseAbs2()).colwise().sum();
  // The fraction of the data along each column that the regression fits.
  const VectorXd fitted = data_curvatures.array() / (data_curvatures.array() + squared_threshold);
  block.subspace_scales.resize(rank, rank);
  for (Index j = 0; j < rank; ++j) {
    for (Index i = 0; i < rank; ++i) {
      const double curvature = 2 * (fitted[j] + fitted[i] * squared_norms[j] / squared_norms[i]);
      block.subspace_scales(i, j) =
          1 / (squared_threshold * select_max(curvature, kOptions.min_curvature));
    }
  }
  return block;
}

VectorXd Preconditioner::multiply_vector(VectorXd x) const {
  Index offset = 0;
  for (const Block& block : blocks_) {
    MatrixMap part(x.data() + offset, block.basis.rows(), block.basis.cols());
    if (part.size() == 0) continue;
    const MatrixXd coordinates = block.subspace_scales.cwiseProduct(block.basis.transpose() * part);
    part.array() *= block.inverse_diagonal.array();
    part.noalias() += block.basis * coordinates;
    offset += part.size();
  }
  return x;
}

}  // namespace schatten::convex::sparse
