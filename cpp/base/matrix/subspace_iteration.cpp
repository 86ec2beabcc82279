#include "base/matrix/subspace_iteration.hpp"

#include <cmath>

#include "base/matrix/complex_embedding.hpp"

namespace schatten {
namespace {

// G is shifted by this fraction of the squared threshold, which keeps Q' G Q positive definite when
// X has exactly low rank, and hardly slows the iteration.
constexpr double kShiftFraction = 1e-2;

// In a dense cluster of eigenvalues, the largest lies about two residuals above a Rayleigh
// quotient.
constexpr double kEdgeResidualFactor = 2.5;
constexpr double kMaxConvergenceRate = 0.95;  // keeps the geometric series of errors finite

/// `rotation_sines[j]` is the sine of the angle between vector j and the previous subspace.
SubspaceStep estimate_errors(VectorMap values, VectorMap rotation_sines, double threshold) {
  const double min_value = values[values.size() - 1];
  SubspaceStep step{.succeeded = true};
  for (Index j = 0; j < values.size(); ++j) {
    if (values[j] <= threshold) {
      step.undetected_excess =
          values[j] * std::sqrt(1 + kEdgeResidualFactor * rotation_sines[j]) - threshold;
      break;
    }
    const double rate = select_min(std::pow(min_value / values[j], 2), kMaxConvergenceRate);
    step.error =
        std::hypot(step.error, (values[j] - threshold) * rotation_sines[j] * rate / (1 - rate));
  }
  return step;
}

}  // namespace

void complete_basis(MatrixMap basis, Index valid_column_count, const Scratch& scratch,
                    Field field) {
  const Index rows = basis.rows(), first = valid_column_count * get_part_count(field);
  fill_random(MatrixMap(basis.data() + first * rows, rows, basis.cols() - first), first);
  orthonormalize_columns(basis, field, scratch);
}

SubspaceStep advance_subspace(MatrixMap basis, MatrixMap image, VectorMap values, double threshold,
                              Scratch scratch, Field field) {
  const Index rows = basis.rows(), width = basis.cols(), part_count = get_part_count(field);
  const double shift = kShiftFraction * threshold * threshold;
  image += shift * basis;

  // The lower triangle multiplies each image by the vectors of larger singular values. Their own
  // images have rounding errors that would dominate the entries for the smaller values.
  MatrixMap projected = allocate_matrix(scratch, width, width);
  projected.noalias() = image.transpose() * basis;
  if (!lapack::potrf(width, projected.data())) return {};
  projected.triangularView<Eigen::Lower>().transpose().solveInPlace<Eigen::OnTheRight>(image);
  complete_embedding(image, field);

  projected.noalias() = image.transpose() * image;
  decompose_hermitian(projected, values, field, scratch);
  if (!(values[values.size() - 1] > 0)) return {};
  for (Index j = 0; j < width; ++j) projected.col(j) /= std::sqrt(values[j / part_count]);
  MatrixMap next = allocate_matrix(scratch, rows, width);
  next.noalias() = image * projected;
  values = (values.array() - shift).max(0.0).sqrt();

  projected.noalias() = basis.transpose() * next;
  image = next;
  image.noalias() -= basis * projected;
  VectorMap rotation_sines = allocate_vector(scratch, values.size());
  for (Index j = 0; j < values.size(); ++j) rotation_sines[j] = image.col(j * part_count).norm();
  basis = next;
  return estimate_errors(values, rotation_sines, threshold);
}

}  // namespace schatten
