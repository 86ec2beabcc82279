#include "linalg/leading_vectors.hpp"

#include <cmath>
#include <optional>

#include "base/matrix/complex_embedding.hpp"
#include "base/matrix/subspace_iteration.hpp"
#include "linalg/svd_cost_model.hpp"

namespace schatten::linalg {
namespace {

// Passes of subspace iteration per call. The caller's own iteration completes the convergence.
constexpr int kPassCount = 2;
// A singular value is resolved if it exceeds the error of a Gram matrix by this factor.
constexpr double kResolutionMargin = 100;

/// Returns the fraction of the largest singular value below which the vectors from a Gram matrix
/// are inaccurate.
double get_gram_resolution(ScalarType scalar_type) {
  return kResolutionMargin * std::sqrt(get_unit_roundoff(scalar_type));
}

/// Returns the SVD of the wide unfolding, by the cheapest method that resolves
/// `get_min_value(values)`.
template <class GetMinValue>
ModeSvd compute_resolved_svd(Executor& executor, const Tensor& x, int mode,
                             GetMinValue get_min_value) {
  const Unfolding wide = Unfolding::make_wide(x.shape(), mode);
  ModeSvd spectrum = compute_mode_svd(executor, x, wide, {.method = SvdMethod::gram});
  const auto is_resolved = [&](ScalarType scalar_type) {
    return get_min_value(spectrum.values()) >=
           get_gram_resolution(scalar_type) * spectrum.largest_value();
  };
  if (is_resolved(x.scalar_type())) return spectrum;
  if (x.scalar_type() == ScalarType::float32) {
    spectrum = compute_mode_svd(executor, x, wide, {.method = SvdMethod::double_gram});
    if (is_resolved(ScalarType::float64)) return spectrum;
  }
  return compute_mode_svd(executor, x, wide, {.method = SvdMethod::accurate});
}

Eigen::MatrixXd normalize_phases(Eigen::MatrixXcd basis) {
  for (auto column : basis.colwise()) {
    const auto largest = *std::ranges::max_element(column, {}, [](auto z) { return std::norm(z); });
    column *= std::conj(largest) / std::abs(largest);
  }
  return embed_complex(basis);
}

Eigen::MatrixXd normalize_signs(Eigen::MatrixXd basis, Field field) {
  if (field == Field::complex) return normalize_phases(extract_complex(basis));
  for (auto column : basis.colwise()) {
    if (column.maxCoeff() < -column.minCoeff()) column = -column;
  }
  return basis;
}

Eigen::MatrixXd extract_left_vectors(Executor& executor, const Tensor& x, int mode,
                                     const ModeSvd& spectrum, Index rank) {
  const Unfolding u = Unfolding::from_mode(x.shape(), mode);
  const Index count = select_min(rank, u.cols());
  Eigen::MatrixXd vectors = spectrum.basis().leftCols(count * u.part_count());
  if (u.n <= u.cols()) return normalize_signs(std::move(vectors), u.field);
  conjugate_embedding(make_map(vectors), u.field);  // they belong to the transpose of X
  Eigen::MatrixXd basis(u.real_rows(), rank * u.part_count());
  basis.leftCols(vectors.cols()) = executor.mode().multiply_unfolding(x, u, make_map(vectors));
  complete_basis(make_map(basis), count, executor.create_scratch(), u.field);
  return normalize_signs(std::move(basis), u.field);
}

/// Returns nullopt if the values span too wide a range for products with the Gram matrix.
std::optional<Eigen::MatrixXd> refine_leading_vectors(Executor& executor, const Tensor& x,
                                                      Unfolding u, Index rank,
                                                      const Eigen::MatrixXd& initial_basis) {
  const Index width = select_basis_width(rank, u.n);
  Eigen::MatrixXd basis(u.real_rows(), width * u.part_count()), image(basis.rows(), basis.cols());
  Eigen::VectorXd values(width);
  if (initial_basis.size() > 0) basis.leftCols(initial_basis.cols()) = initial_basis;
  complete_basis(make_map(basis), initial_basis.cols() / u.part_count(), executor.create_scratch(),
                 u.field);
  for (int pass = 0; pass < kPassCount; ++pass) {
    executor.mode().apply_gram(x, u, make_map(basis), make_map(image));
    const double min_resolved_value =
        get_gram_resolution(x.scalar_type()) * std::sqrt(image.norm());
    const SubspaceStep step =
        advance_subspace(make_map(basis), make_map(image), make_map(values), min_resolved_value,
                         executor.create_scratch(), u.field);
    if (!step.succeeded || values[rank - 1] < min_resolved_value) return std::nullopt;
  }
  const MatrixMap leading(basis.data(), basis.rows(), rank * u.part_count());
  orthonormalize_columns(leading, u.field, executor.create_scratch());
  return normalize_signs(leading, u.field);
}

}  // namespace

Eigen::MatrixXd compute_leading_vectors(Executor& executor, const Tensor& x, int mode, Index rank,
                                        const Eigen::MatrixXd* initial_basis) {
  const Unfolding u = Unfolding::from_mode(x.shape(), mode);
  const double pass_cost =
      estimate_svd_cost(SvdMethod::truncated, u, x.scalar_type(), select_basis_width(rank, u.n));
  const double full_svd_cost =
      estimate_svd_cost(SvdMethod::gram, Unfolding::make_wide(x.shape(), mode), x.scalar_type(), 0);
  if (initial_basis && rank < u.cols() && kPassCount * pass_cost < full_svd_cost) {
    if (auto basis = refine_leading_vectors(executor, x, u, rank, *initial_basis))
      return std::move(*basis);
  }
  const auto get_last_value = [&](VectorMap values) {
    return values[select_min(rank, values.size()) - 1];
  };
  return extract_left_vectors(executor, x, mode,
                              compute_resolved_svd(executor, x, mode, get_last_value), rank);
}

TruncatedBasis truncate_mode_to_error(Executor& executor, const Tensor& x, int mode,
                                      double max_squared_error) {
  const auto get_value_cutoff = [&](VectorMap values) {
    return std::sqrt(max_squared_error / values.size());
  };
  const ModeSvd spectrum = compute_resolved_svd(executor, x, mode, get_value_cutoff);
  const Eigen::VectorXd squares = spectrum.values().cwiseAbs2();
  Index rank = squares.size();
  double discarded = 0;
  while (rank > 1 && discarded + squares[rank - 1] <= max_squared_error)
    discarded += squares[--rank];
  return {extract_left_vectors(executor, x, mode, spectrum, rank), discarded};
}

}  // namespace schatten::linalg
