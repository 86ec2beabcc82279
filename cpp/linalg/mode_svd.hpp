// Singular values and left singular vectors of unfoldings, by the cheapest adequate method.
#pragma once

#include "backend/executor.hpp"
#include "base/matrix/dense_matrix.hpp"
#include "tensor/unfolding.hpp"

namespace schatten::linalg {

/// Costs are for an unfolding with n rows and N entries, and a basis of b vectors.
enum class SvdMethod {
  automatic,
  truncated,    // subspace iteration from the last basis: 4bN flops per pass
  gram,         // eigenvalues of the Gram matrix, summed in the tensor's precision: nN
  double_gram,  // the same, summed in float64
  accurate,     // QR, then an SVD of the triangular factor: 2nN, at a lower rate
};

/// The accuracy and the outputs that the caller requires.
struct SvdRequirements {
  /// Values below this may be omitted. With 0, all are computed.
  double value_threshold = 0;
  /// The tolerated error: in each value if `value_threshold` is positive, otherwise in their sum.
  double absolute_error = kInfinity;
  /// The tolerated error as a fraction of the largest value if `value_threshold` is positive,
  /// otherwise of the sum. The larger of the two tolerances applies.
  double relative_error = 0;
  bool compute_vectors = true;
  /// If positive, the caller is itself iterating and checks its final result. The truncated method
  /// may then leave this error in the part above `value_threshold`.
  double iteration_error = 0;
  SvdMethod method = SvdMethod::automatic;

  double get_tolerance(VectorMap values) const {
    return select_max(absolute_error,
                      relative_error * (value_threshold > 0 ? values[0] : values.sum()));
  }
};

/// The result of `compute_mode_svds`. Reused between calls, it is also the workspace and the warm
/// start.
class ModeSvd {
 public:
  /// The singular values, descending. The truncated method computes only the leading ones.
  VectorMap values() const { return values_.vector(); }
  /// One orthonormal column for each value, if `compute_vectors` was set. For a complex unfolding
  /// it is the real embedding of those columns.
  MatrixMap basis() const { return basis_.matrix(); }
  double largest_value() const { return values_.rows() > 0 ? values()[0] : 0; }
  Index count_values_above(double threshold) const {
    return (values().array() > threshold).count();
  }
  SvdMethod method() const { return method_; }

  /// Makes the next automatically selected SVD a full one, which cannot miss a singular value.
  void require_full_svd() { truncated_cost_ = kInfinity; }
  /// Returns `values()` with a new length, for a caller that computes them itself.
  VectorMap resize_values(Index count) { return values_.resize(count), values(); }
  /// Starts the next truncated pass from these orthonormal columns.
  void set_initial_subspace(MatrixMap basis, VectorMap values);

 private:
  friend class ModeSvdController;

  ResizableMatrix<double> values_, basis_;
  SvdMethod method_ = SvdMethod::automatic;
  double truncated_cost_ = 0;  // flops since the last full SVD
};

struct ModeSvdTask {
  const Tensor* tensor;
  Unfolding unfolding;
  SvdRequirements requirements;
  ModeSvd* spectrum;
};

/// Computes the SVDs of all `tasks` in parallel. The squares of the entries, and their sums, must
/// be within the range of the tensor's scalar type. The truncated method relies on error estimates,
/// and can miss a singular vector that is nearly orthogonal to its initial basis.
void compute_mode_svds(Executor& executor, std::span<const ModeSvdTask> tasks);

/// As `compute_mode_svds` for one task, but accepts a truncated result only if it passes the checks
/// of truncation_check.hpp. `squared_norm` is the sum of the tensor's squared entries.
void compute_verified_mode_svd(Executor& executor, const ModeSvdTask& task, double squared_norm);

/// Returns the SVD of one unfolding, without a warm start.
ModeSvd compute_mode_svd(Executor& executor, const Tensor& x, Unfolding unfolding,
                         const SvdRequirements& requirements);

}  // namespace schatten::linalg
