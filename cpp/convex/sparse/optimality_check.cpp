#include "convex/sparse/optimality_check.hpp"

#include <cmath>

#include "backend/cpu/vector_lanes.hpp"
#include "convex/sparse/entry_vector.hpp"

namespace schatten::convex::sparse {
namespace {

using Eigen::MatrixXd, Eigen::VectorXd;

/// Returns about half of `rank`, in whole vector registers, so that a large rank takes few rounds.
Index compute_candidate_count(Index rank) {
  return cpu::kLaneCount * (1 + rank / (2 * cpu::kLaneCount));
}

/// Returns the singular values of U diag(column_norms^2) U' S, given `gram` = U' S S' U. That
/// matrix is close to a multiple of the identity, so small singular values remain accurate.
VectorXd compute_singular_values(Executor& executor, const VectorXd& column_norms, MatrixXd gram) {
  const Index rank = column_norms.size();
  VectorXd values(rank);
  decompose_symmetric(make_map(gram), make_map(values), executor.create_scratch());
  gram = column_norms.cwiseAbs2().asDiagonal() * gram * values.cwiseMax(0).cwiseSqrt().asDiagonal();
  lapack::gesdd(rank, rank, gram.data(), values.data(), nullptr, nullptr,
                executor.create_scratch());
  return values;
}

}  // namespace

void OptimalityCheck::estimate_bounds(Executor& executor, Iterate& iterate, double tolerance) {
  const double* residual = iterate.regression.get_residual();
  for (std::size_t k = 0; k < modes_.size(); ++k) {
    DeflationSubspace& subspace = modes_[k].subspace;
    modes_[k].column_norms = orthogonalize_columns(executor, iterate.factors[k], subspace.basis);
    subspace.gram_image =
        compute_gram_product(executor, iterate.modes[k], residual, residual, subspace.basis);
  }
  evaluate_objective(executor, iterate);
  evaluate_lower_bound(executor, iterate, tolerance, /*is_for_certificate=*/false);
}

void OptimalityCheck::certify_bounds(Executor& executor, const Iterate& iterate, double tolerance) {
  evaluate_lower_bound(executor, iterate, tolerance, /*is_for_certificate=*/true);
}

// Uses only the factors and sources, because those are what the caller receives.
void OptimalityCheck::evaluate_objective(Executor& executor, const Iterate& iterate) {
  const Index entry_count = std::ssize(data_);
  Scratch scratch = executor.create_scratch();
  double* errors = scratch.allocate_array<double>(entry_count);
  for_each_entry(executor, entry_count, [=, data = data_.data()](Index i) { errors[i] = data[i]; });
  double penalty = 0, trailing_penalty = 0;
  for (int k = 0; k < std::ssize(modes_); ++k) {
    if (modes_[k].column_norms.size() == 0) continue;
    const MatrixXd &factor = iterate.factors[k], &basis = modes_[k].subspace.basis;
    const double* source = iterate.regression.get_source(k);
    subtract_product(executor, iterate.modes[k], source, factor, factor, errors);
    const MatrixXd image = compute_gram_product(executor, iterate.modes[k], source, source, basis);
    const VectorXd values =
        compute_singular_values(executor, modes_[k].column_norms, basis.transpose() * image);
    penalty += thresholds_[k] * values.sum();
    trailing_penalty += thresholds_[k] * values.tail(values.size() - 1).sum();
  }
  const double loss = compute_squared_norm(executor, entry_count, errors) / 2;
  bounds_.objective = loss + penalty;
  bounds_.remainder = loss + trailing_penalty;
}

void OptimalityCheck::evaluate_lower_bound(Executor& executor, const Iterate& iterate,
                                           double tolerance, bool is_for_certificate) {
  const double* residual = iterate.regression.get_residual();
  double max_feasible_scale = kInfinity;
  for (std::size_t k = 0; k < modes_.size(); ++k) {
    ModeSpectrum& mode = modes_[k];
    // A dense decomposition from `estimate_bounds` is already exact.
    if (!is_for_certificate || mode.deflated.is_estimate) {
      const double threshold = is_for_certificate ? thresholds_[k] : iterate.thresholds[k];
      const EigenRequirements requirements{
          .vector_count = compute_candidate_count(mode.column_norms.size()),
          .threshold = threshold * threshold,
          .tolerance = tolerance,
          .is_for_certificate = is_for_certificate,
          .seed = ++seed_};
      mode.deflated = compute_deflated_eigenpairs(
          executor, iterate.modes[k], residual, mode.subspace, mode.deflated.vectors, requirements);
    }
    max_feasible_scale =
        select_min(max_feasible_scale, thresholds_[k] / std::sqrt(mode.deflated.max_eigenvalue));
  }
  const Index entry_count = std::ssize(data_);
  const double data_product = compute_dot_product(executor, entry_count, residual, data_.data());
  const double squared_norm = compute_squared_norm(executor, entry_count, residual);
  dual_scale_ = squared_norm > 0 ? clip(data_product / squared_norm, 0.0, max_feasible_scale) : 0;
  bounds_.lower = dual_scale_ * (data_product - dual_scale_ * squared_norm / 2);
}

bool OptimalityCheck::is_estimate() const {
  return std::ranges::any_of(modes_, [](const auto& mode) { return mode.deflated.is_estimate; });
}

double OptimalityCheck::compute_threshold_ratio(std::size_t mode) const {
  return std::sqrt(modes_[mode].deflated.get_leading_value()) / thresholds_[mode];
}

std::size_t OptimalityCheck::find_most_violated_mode() const {
  std::size_t result = 0;
  for (std::size_t k = 1; k < modes_.size(); ++k) {
    if (compute_threshold_ratio(k) > compute_threshold_ratio(result)) result = k;
  }
  return result;
}

Factors OptimalityCheck::propose_factors(Executor& executor, const Iterate& iterate,
                                         double step_length) const {
  // While existing columns are too short, their residual has spurious deflated eigenvectors. So a
  // candidate must exceed its threshold by more than any existing column does.
  double min_ratio = 1;
  for (std::size_t k = 0; k < modes_.size(); ++k) {
    for (Index j = 0; j < modes_[k].column_norms.size(); ++j) {
      const double singular_value = std::sqrt(modes_[k].compute_rayleigh_quotient(j));
      min_ratio = select_max(min_ratio, singular_value / iterate.thresholds[k]);
    }
  }
  // A dominant component that several modes represent, such as an offset, moves between them
  // slowly. So the first columns go to one mode only.
  const bool is_zero =
      std::ranges::all_of(modes_, [](const auto& mode) { return mode.column_norms.size() == 0; });
  Factors factors;
  for (std::size_t k = 0; k < modes_.size(); ++k) {
    const bool may_grow = !is_zero || k == find_most_violated_mode();
    const double min_value = min_ratio * iterate.thresholds[k];
    const Index new_column_count =
        may_grow ? (modes_[k].deflated.values.array().sqrt() > min_value).count() : 0;
    factors.push_back(propose_factor(executor, iterate, k, new_column_count, step_length));
  }
  return factors;
}

// Along a unit eigenvector u of L L' with eigenvalue d, the singular value of the residual is about
// proportional to 1 / (1 + a d), where a is the fraction of |u|^2 that a typical fibre observes.
// The optimal d makes it equal to the threshold.
MatrixXd OptimalityCheck::propose_factor(Executor& executor, const Iterate& iterate,
                                         std::size_t mode, Index new_column_count,
                                         double step_length) const {
  const ModeSpectrum& spectrum = modes_[mode];
  const Index rank = spectrum.column_norms.size();
  MatrixXd columns(spectrum.subspace.basis.rows(), rank + new_column_count);
  columns << spectrum.subspace.basis, spectrum.deflated.vectors.leftCols(new_column_count);
  const MatrixXd energies = compute_row_energies(executor, iterate.modes[mode],
                                                 iterate.regression.get_residual(), columns);
  Index kept_count = 0;
  for (Index j = 0; j < columns.cols(); ++j) {
    const double squared_value =
        j < rank ? spectrum.compute_rayleigh_quotient(j) : spectrum.deflated.values[j - rank];
    const double observed_fraction =
        energies.col(j).dot(columns.col(j).cwiseAbs2()) / squared_value;
    const double eigenvalue = j < rank ? spectrum.column_norms[j] * spectrum.column_norms[j] : 0;
    const double violation = std::sqrt(squared_value) / iterate.thresholds[mode] - 1;
    const double new_eigenvalue =
        eigenvalue + step_length * (eigenvalue + 1 / observed_fraction) * violation;
    if (new_eigenvalue > 0) columns.col(kept_count++) = std::sqrt(new_eigenvalue) * columns.col(j);
  }
  return columns.leftCols(kept_count);
}

}  // namespace schatten::convex::sparse
