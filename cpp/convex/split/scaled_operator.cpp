#include "convex/split/scaled_operator.hpp"

#include <stdexcept>

#include "backend/kernels/admm_kernels.hpp"
#include "backend/kernels/split_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "base/error_format.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/scale_factor.hpp"
#include "convex/split/options.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex::split {
namespace {

constexpr OperatorOptions kOptions;

/// Copies `values` to a float64 tensor of `shape`, in C order.
Tensor copy_from_host(Executor& executor, double* values, const PartitionedShape& shape) {
  const Tensor host_tensor(shape, ScalarType::float64, values);
  return backend::copy_tensor(executor, StridedView(host_tensor), ScalarType::float64);
}

[[noreturn]] void reject_nonfinite_product() {
  throw std::invalid_argument(
      "a product with operator has NaN or infinite entries; operator must be finite");
}

}  // namespace

ScaledOperator::ScaledOperator(Executor& executor, const LinearOperator& linear_operator,
                               const PartitionedShape& image_shape)
    : operator_(linear_operator),
      image_shape_(image_shape),
      row_count_(image_shape.global_size()),
      column_count_(linear_operator.shape.global_size()) {
  if (operator_.matrix) matrix_ = backend::make_contiguous(executor, operator_.matrix);
  if (!matrix_) residual_ = executor.allocate_tensor(image_shape, ScalarType::float64);
  if (matrix_ && matrix_.size() >= kOptions.min_quantized_entry_count) {
    quantized_ = executor.split().quantize_matrix(matrix_);
  }
  measure_scale(executor);
  if (!quantized_) return;
  // The errors are uniform in an interval of one row scale, and have 1 / 12 of its square as
  // variance.
  const Tensor scales = backend::copy_tensor(executor, StridedView(quantized_->row_scales),
                                             ScalarType::float64, 1 / scale_factor_);
  const double variance = executor.vector().compute_squared_norm(scales) / (12 * scales.size());
  approximation_error_ = std::sqrt(variance * select_max(row_count_, column_count_));
}

// For a random vector z, |A z|^2 estimates the sum of the squared singular values. Unlike random
// signs, its entries almost never cancel exactly in a structured operator.
void ScaledOperator::measure_scale(Executor& executor) {
  Eigen::MatrixXd random_values(column_count_, 1);
  fill_random(make_map(random_values), 0);
  random_values *= std::sqrt(column_count_) / random_values.norm();
  const Tensor probe = copy_from_host(executor, random_values.data(), operator_.shape);
  const Tensor image = executor.allocate_tensor(image_shape_, ScalarType::float64);
  if (matrix_) apply(executor, &probe, image, nullptr, true);
  if (!matrix_) operator_.apply(probe, image);
  const double max_abs = executor.vector().compute_max_abs(StridedView(image));
  if (max_abs == kInfinity) reject_nonfinite_product();
  if (max_abs == 0) return;
  const double magnitude = compute_scale_factor(max_abs);
  backend::scale_tensor(executor, image, 1 / magnitude);
  const double squared_norm = executor.vector().compute_squared_norm(image);
  scale_factor_ = magnitude * compute_scale_factor(std::sqrt(squared_norm / get_gram_order() / 2));
  const double ratio = magnitude / scale_factor_;
  mean_eigenvalue_ = ratio * ratio * squared_norm / column_count_;
  if (matrix_) return;

  const Tensor adjoint_image = executor.allocate_tensor(operator_.shape, ScalarType::float64);
  apply(executor, nullptr, image, &adjoint_image);
  const double quotient =
      executor.split().compute_dot_product(probe, adjoint_image) / (ratio * squared_norm);
  if (std::abs(quotient - 1) <= kOptions.adjoint_tolerance) return;
  throw std::invalid_argument(
      "the adjoint of operator is inconsistent: <z, A^H A z> / |A z|^2 is " +
      format_number(quotient) + " for a random z; it must be 1");
}

void ScaledOperator::multiply(Executor& executor, backend::MatrixProduct product,
                              bool is_approximate) const {
  executor.check_cancellation();
  product.scale = 1 / scale_factor_;
  if (is_approximate && quantized_) product.approximation = &*quantized_;
  if (matrix_) return executor.split().multiply_matrix(product);
  const auto call = [&](const auto& function, const Tensor& input, const Tensor& output) {
    function(input, output);
    executor.vector().combine_tensors(output, product.scale, output, 0, output);
    if (!std::isfinite(executor.vector().compute_squared_norm(output))) reject_nonfinite_product();
  };
  if (product.x) call(operator_.apply, *product.x, product.image);
  if (product.target)
    executor.vector().combine_tensors(residual_, 1, *product.target, -1, product.image);
  if (!product.adjoint_image) return;
  call(operator_.apply_adjoint, product.target ? residual_ : product.image, *product.adjoint_image);
}

void ScaledOperator::apply(Executor& executor, const Tensor* x, const Tensor& image,
                           const Tensor* adjoint_image, bool is_approximate) const {
  multiply(executor, {matrix_, x, image, adjoint_image}, is_approximate);
}

void ScaledOperator::compute_gradient(Executor& executor, const Tensor* x, const Tensor& target,
                                      const Tensor& image, const Tensor& gradient,
                                      bool is_approximate) const {
  multiply(
      executor,
      {.matrix = matrix_, .x = x, .image = image, .adjoint_image = &gradient, .target = &target},
      is_approximate);
}

double ScaledOperator::estimate_product_cost() const {
  if (matrix_) return kOptions.entry_cost * row_count_ * column_count_ / (quantized_ ? 2 : 1);
  return 2 * (kOptions.call_cost + kOptions.entry_cost * operator_.multiplication_count);
}

double ScaledOperator::estimate_decomposition_cost() const {
  const double order = get_gram_order();
  if (order > kOptions.max_gram_order) return kInfinity;
  const double column_cost = matrix_ ? double(row_count_) * column_count_ : estimate_product_cost();
  return order * (column_cost + kOptions.eigendecomposition_cost * order * order);
}

Eigen::MatrixXd ScaledOperator::compute_gram(Executor& executor) const {
  const Index order = get_gram_order();
  Eigen::MatrixXd gram = Eigen::MatrixXd::Identity(order, order);
  const Tensor other =
      executor.allocate_tensor(is_wide() ? operator_.shape : image_shape_, ScalarType::float64);
  for (Index j = 0; j < order; ++j) {
    const Tensor column =
        copy_from_host(executor, &gram(0, j), is_wide() ? image_shape_ : operator_.shape);
    if (is_wide()) {
      apply(executor, nullptr, column, &other);
      apply(executor, &other, column, nullptr);
    } else {
      apply(executor, &column, other, &column);
    }
    executor.admm().copy_to_host(StridedView(column), std::span(&gram(0, j), order));
  }
  return gram;
}

GramDecomposition ScaledOperator::decompose_gram(Executor& executor) const {
  const Index order = get_gram_order();
  Eigen::MatrixXd basis;
  Eigen::VectorXd values(order);
  if (matrix_) {
    const Tensor scaled = backend::copy_tensor(executor, StridedView(matrix_), ScalarType::float64,
                                               1 / scale_factor_);
    const auto unfolding = Unfolding::from_mode(scaled.shape(), is_wide() ? 0 : 1);
    const linalg::ModeSvd spectrum = linalg::compute_mode_svd(
        executor, scaled, unfolding, {.method = linalg::SvdMethod::double_gram});
    basis = spectrum.basis();
    // The unfolding of the second mode is the transpose of A, without conjugation.
    if (!is_wide()) conjugate_embedding(make_map(basis), unfolding.field);
    values = repeat_for_parts(spectrum.values().cwiseAbs2(), unfolding.field);
  } else {
    basis = compute_gram(executor);
    decompose_symmetric(make_map(basis), make_map(values), executor.create_scratch());
    values = values.cwiseMax(0);
  }
  return {is_wide(), copy_from_host(executor, basis.data(), Shape{order, order}),
          copy_from_host(executor, values.data(), Shape{order})};
}

}  // namespace schatten::convex::split
