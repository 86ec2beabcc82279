// Small tensors with known structure, and conversions for comparing results.
#pragma once

#include <cmath>

#include "base/matrix/dense_matrix.hpp"
#include "check.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::samples {

using Values = std::vector<double>;

inline constexpr ScalarType kScalarTypes[] = {ScalarType::float32, ScalarType::float64};

inline Eigen::MatrixXd make_random_matrix(Index rows, Index cols, std::uint64_t seed) {
  Eigen::MatrixXd matrix(rows, cols);
  fill_random(make_map(matrix), seed);
  return matrix;
}

/// Returns the entries, in C order, of the CP tensor whose factors have shape (rank, length).
inline Values compute_cp_values(const std::vector<Eigen::MatrixXd>& factors) {
  const Index rank = factors[0].rows();
  Values terms(rank, 1.0);
  for (const Eigen::MatrixXd& factor : factors) {
    Values expanded_terms;
    for (std::size_t first = 0; first < terms.size(); first += rank) {
      for (Index i = 0; i < factor.size(); ++i) {
        expanded_terms.push_back(terms[first + i % rank] * factor.data()[i]);
      }
    }
    terms = expanded_terms;
  }
  Values sums(terms.size() / rank);
  for (std::size_t i = 0; i < terms.size(); ++i) sums[i / rank] += terms[i];
  return sums;
}

/// Returns a tensor of CP rank 2, which has rank at most 2 in each mode.
inline Values make_low_rank(const Shape& shape) {
  std::vector<Eigen::MatrixXd> factors;
  for (Index length : shape) factors.push_back(2 * make_random_matrix(2, length, factors.size()));
  return compute_cp_values(factors);
}

/// Returns `x` plus uniform noise of at most `noise`, with NaN in about `percent_missing` of the
/// entries.
inline Values corrupt_values(Values x, double noise, unsigned percent_missing = 0) {
  const Eigen::MatrixXd errors = make_random_matrix(std::ssize(x), 1, 99);
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = hash_counter(i) % 100 < percent_missing ? kNaN : x[i] + noise * errors.data()[i];
  }
  return x;
}

inline Tensor make_tensor(const Values& x, const Shape& shape,
                          ScalarType scalar_type = ScalarType::float64) {
  const Tensor tensor(shape, scalar_type);
  tensor.store(0, tensor.size(), x.data());
  return tensor;
}

/// Returns the entries of a tensor that is stored in `order`, in the C order of the caller's modes.
inline Values read_values(const Tensor& tensor, const ModeOrder& order = {}) {
  const StridedView stored(tensor);
  Values x(tensor.size());
  (order.empty() ? stored : stored.transpose_modes(invert_order(order)))
      .gather(0, tensor.size(), x.data());
  return x;
}

inline double compute_relative_distance(const Values& x, const Values& expected) {
  CHECK(x.size() == expected.size());
  double squared_error = 0, squared_norm = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    squared_error += (x[i] - expected[i]) * (x[i] - expected[i]);
    squared_norm += expected[i] * expected[i];
  }
  return std::sqrt(squared_error / squared_norm);
}

}  // namespace schatten::samples
