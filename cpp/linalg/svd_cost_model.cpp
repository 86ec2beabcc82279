#include "linalg/svd_cost_model.hpp"

#include <cmath>

namespace schatten::linalg {
namespace {

struct SvdCostModel {
  /// Flops per n^2 and per n^3 of LAPACK's eigensolver. Below a few hundred rows it is limited by
  /// latency, which the quadratic term represents.
  double eigensolver_quadratic_cost = 3000, eigensolver_cubic_cost = 4;
  /// The cost of an SVD relative to a symmetric eigendecomposition of the same size.
  double svd_cost_factor = 2.5;
  /// The costs for complex matrices relative to real ones: of the eigensolver, and of products of
  /// two embeddings.
  double complex_eigensolver_factor = 2.5, embedded_product_factor = 8;
  /// Flops per rows * width^2 of the small products in `advance_subspace`.
  double subspace_step_cost = 20;
  /// Thin products and QR run slower than a Gram matrix by about these factors.
  double thin_product_slowdown = 1.2, qr_slowdown = 3;
  /// The error in a Gram matrix, in roundoffs of its largest eigenvalue. float32 is used only in
  /// short sums, whose errors partly cancel. The float64 value includes the eigensolver's error.
  double gram_error_float32 = 0.5, gram_error_float64 = 2;
  /// A truncated basis has max(min_oversampling, rank / oversampling_divisor) extra columns. They
  /// speed up convergence, and track values that may rise above the threshold.
  Index min_oversampling = 4, oversampling_divisor = 6;
  /// Its width is a multiple of this, so that products fill whole register tiles.
  Index width_multiple = 4;
};
constexpr SvdCostModel kModel;

double estimate_eigensolver_cost(double n, Field field) {
  return (field == Field::complex ? kModel.complex_eigensolver_factor : 1) *
         (kModel.eigensolver_quadratic_cost * n * n + kModel.eigensolver_cubic_cost * n * n * n);
}

}  // namespace

double estimate_factorization_cost(SvdMethod method, Index rows, Index width, Field field) {
  if (method == SvdMethod::truncated) {
    const double product_factor = field == Field::complex ? kModel.embedded_product_factor : 1;
    return estimate_eigensolver_cost(width, field) +
           product_factor * kModel.subspace_step_cost * rows * width * width;
  }
  return (method == SvdMethod::accurate ? kModel.svd_cost_factor : 1) *
         estimate_eigensolver_cost(rows, field);
}

double estimate_svd_cost(SvdMethod method, Unfolding unfolding, ScalarType scalar_type,
                         Index width) {
  const double precision_factor = scalar_type == ScalarType::float32 ? 0.5 : 1;
  double entry_cost = unfolding.rows();
  if (method == SvdMethod::truncated)
    entry_cost = 4 * width * kModel.thin_product_slowdown * precision_factor;
  if (method == SvdMethod::gram) entry_cost *= precision_factor;
  if (method == SvdMethod::accurate) entry_cost *= 2 * kModel.qr_slowdown;
  return entry_cost * unfolding.part_count() * unfolding.size() +
         estimate_factorization_cost(method, unfolding.rows(), width, unfolding.field);
}

bool meets_requirements(SvdMethod method, ScalarType scalar_type,
                        const SvdRequirements& requirements, VectorMap values) {
  if (method == SvdMethod::accurate || values.size() == 0 || values[0] == 0) return true;
  const bool is_float32 = method == SvdMethod::gram && scalar_type == ScalarType::float32;
  const double gram_error =
      values[0] * values[0] *
      (is_float32 ? kModel.gram_error_float32 * get_unit_roundoff(ScalarType::float32)
                  : kModel.gram_error_float64 * get_unit_roundoff(ScalarType::float64));
  // An error e in a squared value changes the value s by e / 2s, or by sqrt(e) near 0.
  const auto estimate_value_error = [&](double value) {
    return gram_error / select_max(2 * value, std::sqrt(gram_error));
  };
  if (requirements.value_threshold > 0) {
    const double min_value = method == SvdMethod::truncated ? 0 : values[values.size() - 1];
    return estimate_value_error(select_max(requirements.value_threshold, min_value)) <=
           requirements.get_tolerance(values);
  }
  return values.unaryExpr(estimate_value_error).sum() <= requirements.get_tolerance(values);
}

SvdMethod select_full_svd_method(ScalarType scalar_type, const SvdRequirements& requirements,
                                 VectorMap values) {
  const SvdMethod cheapest =
      requirements.method == SvdMethod::double_gram ? SvdMethod::double_gram : SvdMethod::gram;
  for (SvdMethod method : {cheapest, SvdMethod::double_gram}) {
    if (meets_requirements(method, scalar_type, requirements, values)) return method;
  }
  return SvdMethod::accurate;
}

Index select_basis_width(Index rank, Index rows) {
  const Index oversampling =
      select_max(kModel.min_oversampling, rank / kModel.oversampling_divisor);
  return select_min(rows,
                    ceil_div(rank + oversampling, kModel.width_multiple) * kModel.width_multiple);
}

}  // namespace schatten::linalg
