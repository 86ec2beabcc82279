// The memory requirement of the SVD of one unfolding.
#pragma once

#include "tensor/shape.hpp"

namespace schatten::linalg {

/// Estimates the bytes of the Gram matrix of the unfolding along `mode`, its eigenvectors and
/// LAPACK's workspace, which together are about five square matrices. `shape` has no mode for
/// the complex parts.
inline double estimate_svd_bytes(const Shape& shape, int mode, Field field = Field::real) {
  constexpr double kMatrixCount = 5;
  const double row_count =
      get_part_count(field) * select_min(shape[mode], count_entries(shape) / shape[mode]);
  return kMatrixCount * sizeof(double) * row_count * row_count;
}

}  // namespace schatten::linalg
