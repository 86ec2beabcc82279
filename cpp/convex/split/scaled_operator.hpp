// A caller's linear operator, divided by a power of two so that its singular values are about 1.
#pragma once

#include "backend/kernels/split_kernels.hpp"
#include "convex/problem/problem.hpp"

namespace schatten::convex::split {

/// The eigendecomposition of A A^H if A is wide, and otherwise of A^H A, as a real matrix.
struct GramDecomposition {
  bool is_wide;
  Tensor eigenvectors;  // one in each row
  Tensor eigenvalues;
};

/// All vectors are float64 tensors, with the shape of the solution or of the data.
class ScaledOperator {
 public:
  /// Throws std::invalid_argument if a product is not finite, or if `linear_operator.apply_adjoint`
  /// is not the adjoint of `apply`.
  ScaledOperator(Executor& executor, const LinearOperator& linear_operator,
                 const PartitionedShape& image_shape);

  /// The caller's operator is this multiple of A.
  double scale_factor() const { return scale_factor_; }
  /// The mean eigenvalue of A^H A.
  double mean_eigenvalue() const { return mean_eigenvalue_; }
  /// The typical error of an approximate product with a unit vector, or 0 if it is exact.
  double get_approximation_error() const { return approximation_error_; }

  /// Sets `image` to A x unless `x` is null, then `adjoint_image` to A^H image unless it is null.
  void apply(Executor& executor, const Tensor* x, const Tensor& image, const Tensor* adjoint_image,
             bool is_approximate = false) const;

  /// As `apply`, but sets `gradient` to A^H (target - image).
  void compute_gradient(Executor& executor, const Tensor* x, const Tensor& target,
                        const Tensor& image, const Tensor& gradient, bool is_approximate) const;

  /// Return costs in flops. That of the decomposition is infinite if it would be too large.
  double estimate_product_cost() const;
  double estimate_decomposition_cost() const;
  GramDecomposition decompose_gram(Executor& executor) const;

 private:
  void multiply(Executor& executor, backend::MatrixProduct product, bool is_approximate) const;
  void measure_scale(Executor& executor);
  Index get_gram_order() const { return select_min(row_count_, column_count_); }
  bool is_wide() const { return row_count_ < column_count_; }
  /// Computes the Gram matrix one column at a time.
  Eigen::MatrixXd compute_gram(Executor& executor) const;

  LinearOperator operator_;
  PartitionedShape image_shape_;
  Index row_count_, column_count_;  // in real numbers
  Tensor matrix_;                   // empty if there is none
  Tensor residual_;                 // a workspace for the caller's functions
  std::optional<backend::QuantizedMatrix> quantized_;
  double scale_factor_ = 1, approximation_error_ = 0, mean_eigenvalue_ = 1;
};

}  // namespace schatten::convex::split
