// Small dense matrices, in host memory, on Eigen.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "base/matrix/lapack.hpp"
#include "base/random.hpp"

namespace schatten {

template <class T>
using DynamicMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
using MatrixMap = Eigen::Map<DynamicMatrix<double>>;
using VectorMap = Eigen::Map<Eigen::VectorXd>;

template <class T = double>
Eigen::Map<DynamicMatrix<T>> allocate_matrix(Scratch& scratch, Index rows, Index cols) {
  return {scratch.allocate_array<T>(rows * cols), rows, cols};
}

inline VectorMap allocate_vector(Scratch& scratch, Index size) {
  return {scratch.allocate_array<double>(size), size};
}

inline MatrixMap make_map(Eigen::MatrixXd& a) { return {a.data(), a.rows(), a.cols()}; }
inline VectorMap make_map(Eigen::VectorXd& a) { return {a.data(), a.size()}; }

/// A column-major matrix whose size changes from one iteration to the next, and whose memory only
/// grows. Changing the number of columns keeps the leading ones.
template <class T>
class ResizableMatrix {
 public:
  Eigen::Map<DynamicMatrix<T>> resize(Index rows, Index cols = 1) {
    // Ranks usually grow by one at a time, so the spare capacity covers several iterations.
    constexpr Index kSpareVectorCount = 16;
    if (rows * cols > std::ssize(entries_)) {
      entries_.reserve(rows * cols + kSpareVectorCount * select_max(rows, cols));
      entries_.resize(entries_.capacity());
    }
    rows_ = rows;
    cols_ = cols;
    return matrix();
  }

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Eigen::Map<DynamicMatrix<T>> matrix() const {
    return {const_cast<T*>(entries_.data()), rows_, cols_};
  }
  Eigen::Map<Eigen::Vector<T, Eigen::Dynamic>> vector() const {
    return {const_cast<T*>(entries_.data()), rows_ * cols_};
  }

 private:
  std::vector<T> entries_;
  Index rows_ = 0, cols_ = 0;
};

/// Computes descending eigenvalues from the lower triangle of `a`. The eigenvectors overwrite `a`.
inline void decompose_symmetric(MatrixMap a, VectorMap values, const Scratch& scratch,
                                bool compute_vectors = true) {
  lapack::syevd(compute_vectors, a.rows(), a.data(), values.data(), scratch);
  values.reverseInPlace();
  if (compute_vectors) a.rowwise().reverseInPlace();
}

/// Fills `a` with reproducible pseudo-random numbers in [-1, 1).
inline void fill_random(MatrixMap a, std::uint64_t seed) {
  const std::uint64_t first = hash_counter(seed);
  for (Index i = 0; i < a.size(); ++i) {
    a.data()[i] = static_cast<double>(hash_counter(first + i) >> 11) * 0x1p-52 - 1;
  }
}

}  // namespace schatten
