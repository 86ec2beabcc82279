#include "convex/newton/tangent.hpp"

#include <cmath>

#include "convex/newton/options.hpp"

namespace schatten::convex::newton {
namespace {

using Eigen::all;
using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr TangentOptions kOptions;

/// Returns the eigenvalues of `a`, descending, and replaces `a` by the eigenvectors.
VectorXd decompose_embedding(MatrixXd& a, Field field, const Scratch& scratch) {
  VectorXd values(a.rows() / get_part_count(field));
  decompose_hermitian(make_map(a), make_map(values), field, scratch);
  return repeat_for_parts(values, field);
}

/// Returns at most `count` leading eigenpairs of A A', from the smaller Gram matrix of A.
Eigenpairs decompose_gram(const MatrixXd& a, Index count, Field field, const Scratch& scratch) {
  const bool is_wide = a.rows() <= a.cols();
  MatrixXd gram = is_wide ? MatrixXd(a * a.transpose()) : MatrixXd(a.transpose() * a);
  const VectorXd values = decompose_embedding(gram, field, scratch);
  if (!is_wide && values.size() > 0) {
    const double min_value = kOptions.min_relative_gram_eigenvalue * values[0];
    count = select_min<Index>(count, (values.array() > min_value).count());
  }
  Eigenpairs result{gram.leftCols(count), values.head(count).cwiseMax(0)};
  if (!is_wide) {
    result.basis = a * result.basis * result.eigenvalues.cwiseSqrt().cwiseInverse().asDiagonal();
  }
  return result;
}

}  // namespace

std::vector<Index> find_active_indices(const VectorXd& eigenvalues) {
  std::vector<Index> indices;
  for (Index i = 0; i < eigenvalues.size(); ++i) {
    if (eigenvalues[i] > 0) indices.push_back(i);
  }
  return indices;
}

VectorXd remove_repeats(const VectorXd& values, Field field) {
  const Index part_count = get_part_count(field);
  return values(Eigen::seqN(0, values.size() / part_count, part_count));
}

Tangent::Tangent(const HouseholderRotation& eigenbasis, const VectorXd& eigenvalues,
                 const linalg::ModeSvd& residual_spectrum, double residual_squared_norm,
                 Field data_field, const Scratch& scratch)
    : field(data_field), rotation(eigenbasis) {
  const VectorXd diagonal = repeat_for_parts(eigenvalues, field);
  eigenvalue_count = diagonal.size();
  active_indices = find_active_indices(diagonal);
  active_eigenvalues = diagonal(active_indices);
  const MatrixXd gram_factor =
      residual_spectrum.basis() * repeat_for_parts(residual_spectrum.values(), field).asDiagonal();
  for (Index i = 0; i < gram_factor.rows(); ++i) {
    if (i >= eigenvalue_count || diagonal[i] == 0) null_indices.push_back(i);
  }
  const MatrixXd active_rows = gram_factor(active_indices, all);
  residual_gram = gram_factor * active_rows.transpose();
  Eigenpairs null_gram =
      decompose_gram(gram_factor(null_indices, all),
                     select_max<Index>(gram_factor.cols() - rank(), 0), field, scratch);
  null_gram_eigenvectors = std::move(null_gram.basis);
  null_gram_eigenvalues = std::move(null_gram.eigenvalues);
  const Index tail_count = std::ssize(null_indices) - null_gram_eigenvalues.size();
  if (tail_count > 0) {
    null_gram_tail_mean = (get_part_count(field) * residual_squared_norm -
                           active_rows.squaredNorm() - null_gram_eigenvalues.sum()) /
                          tail_count;
  }
  step = MatrixXd::Zero(gram_factor.rows(), rank());
}

Eigenpairs Tangent::retract_step(double step_length, double threshold,
                                 const Scratch& scratch) const {
  // The active block of D takes the step directly, and loses its nonpositive eigenvalues.
  MatrixXd block_vectors = step_length * step(active_indices, all);
  block_vectors.diagonal() += active_eigenvalues;
  const VectorXd block_values = decompose_embedding(block_vectors, field, scratch);
  const Index kept_count = (block_values.array() > 0).count();
  const Index dropped_count = rank() - kept_count;

  // The null rows of the step rotate the range of D.
  const MatrixXd block_factor =
      block_vectors.leftCols(kept_count) * block_values.head(kept_count).cwiseSqrt().asDiagonal();
  const MatrixXd range_rotation =
      step_length * step(null_indices, all) * active_eigenvalues.cwiseInverse().asDiagonal();
  MatrixXd factor(step.rows(), kept_count);
  factor(active_indices, all) = block_factor;
  factor(null_indices, all) = (range_rotation * block_factor).eval();
  const Eigenpairs range = decompose_gram(factor, kept_count, field, scratch);
  const Index new_rank = range.basis.cols();

  const double min_candidate_value = kOptions.candidate_threshold_fraction * threshold * threshold;
  const Index candidate_count = (null_gram_eigenvalues.array() > min_candidate_value).count();
  MatrixXd basis = MatrixXd::Zero(step.rows(), new_rank + candidate_count + dropped_count);
  basis.leftCols(new_rank) = range.basis;
  basis(null_indices, Eigen::seqN(new_rank, candidate_count)) =
      null_gram_eigenvectors.leftCols(candidate_count);
  basis(active_indices, Eigen::lastN(dropped_count)) = block_vectors.rightCols(dropped_count);
  Eigenpairs result{rotation * basis, VectorXd::Zero(basis.cols())};
  result.eigenvalues.head(new_rank) = range.eigenvalues;
  return result;
}

Point retract_steps(Executor& executor, const std::vector<Tangent>& tangents, double step_length,
                    std::span<const double> thresholds) {
  constexpr double kCostPerSquaredRank = 6000;  // flops, only for scheduling
  double cost = 0;
  for (const Tangent& tangent : tangents) {
    cost += kCostPerSquaredRank * tangent.rank() * tangent.rank();
  }
  Point point(tangents.size());
  executor.run_host_tasks(std::ssize(point), cost, [&](Index k, const Scratch& scratch) {
    if (tangents[k].step.rows() == 0) return;
    point[k] = tangents[k].retract_step(step_length, thresholds[k], scratch);
  });
  return point;
}

void rescale_eigenvalues(Point& point, double lam_ratio) {
  const double shift = 1.0 / point.size();
  for (Eigenpairs& pairs : point) {
    auto values = pairs.eigenvalues.array();
    values = (values > 0).select(((values + shift) * lam_ratio - shift).max(0.0), 0);
  }
}

}  // namespace schatten::convex::newton
