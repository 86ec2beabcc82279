// Singular values and singular value thresholding of one unfolding of a caller's array.
#pragma once

#include "backend/mode_operator.hpp"
#include "linalg/mode_svd.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::linalg {

/// Returns all singular values of an unfolding, descending. The relative error of their sum is at
/// most `tolerance`. A tolerance of 0 resolves every value down to roundoff times the largest.
std::vector<double> compute_singular_values(Executor& executor, const StridedView& x, int mode,
                                            double tolerance);

/// Returns the singular values for each of `modes`, computed in parallel.
std::vector<Eigen::VectorXd> compute_singular_values(Executor& executor, const StridedView& x,
                                                     std::span<const int> modes, double tolerance);

/// Thresholds a sequence of arrays, starting each SVD from the previous singular vectors.
class SingularValueThresholder {
 public:
  /// The error is at most `tolerance` times the largest singular value, or the rounding error if
  /// that is larger, whatever the previous arrays were.
  SingularValueThresholder(SvdMethod method, double tolerance)
      : method_(method), tolerance_(tolerance) {}

  /// Replaces each singular value s by max(s - threshold, 0). The result has the modes of `x` in
  /// `x.get_storage_order()`.
  Tensor operator()(Executor& executor, const StridedView& x, int mode, double threshold);

  /// The number of values above the threshold, and the SVD method, in the last call.
  Index rank() const { return rank_; }
  SvdMethod method() const { return spectrum_.method(); }

 private:
  SvdMethod method_;
  double tolerance_;
  ModeSvd spectrum_;
  backend::ModeOperator mode_operator_;
  Index rank_ = 0;
  Field field_ = Field::real;  // of `spectrum_`
  double scale_factor_ = 1;    // of the values in `spectrum_`
};

}  // namespace schatten::linalg
