#include "convex/mode_compression.hpp"

#include "backend/kernels/admm_kernels.hpp"
#include "backend/mode_operator.hpp"
#include "backend/tensor_operations.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/scale_factor.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex {
namespace {

/// The smallest singular values, relative to the largest, that each SVD method resolves.
struct ResolutionOptions {
  double qr_roundoff_count = 8;   // in unit roundoffs of the data
  double gram_resolution = 1e-7;  // about the square root of the float64 roundoff
};

constexpr ResolutionOptions kOptions;

/// Returns the order that moves the mode at `position` to the front. A tensor in that order has the
/// memory layout of a column-major matrix with one row for each fibre.
ModeOrder make_fibre_matrix_order(Index mode_count, int position) {
  ModeOrder order = make_identity_order(mode_count);
  std::rotate(order.begin(), order.begin() + position, order.begin() + position + 1);
  return order;
}

/// Returns the tensor of `shape` whose fibres along `position` are the rows of `fibres`,
/// which is an embedding if the tensor is complex.
Tensor fold_fibres(Executor& executor, const DynamicMatrix<double>& fibres,
                   const PartitionedShape& shape, int position, ScalarType scalar_type) {
  Shape strides(shape.size());
  for (int k = 0; k < std::ssize(shape); ++k) {
    const Index stride = Unfolding::from_mode(shape, k).after;
    strides[k] = k == position  ? fibres.rows() * get_part_count(shape.field())
                 : k < position ? stride / shape[position]
                                : stride;
  }
  const StridedView view(fibres.data(), ElementType::float64, shape, strides);
  return backend::copy_tensor(executor, view, scalar_type);
}

}  // namespace

std::optional<int> ModeCompression::find_tall_position(const PartitionedShape& shape) {
  const auto position = static_cast<int>(
      std::max_element(shape.begin(), shape.begin() + shape.mode_count()) - shape.begin());
  const auto unfolding = Unfolding::from_mode(shape, position);
  return unfolding.n > unfolding.cols() ? std::optional(position) : std::nullopt;
}

ModeCompression::ModeCompression(Executor& executor, const Observations& observations, int position,
                                 double tolerance)
    : order_(observations.order()), position_(position) {
  const ScalarType scalar_type = observations.scalar_type();
  const double scale_factor = compute_scale_factor(observations.statistics().max_abs_value);
  scaled_data_ = backend::copy_tensor(executor, observations.data(), scalar_type, 1 / scale_factor);
  const linalg::SvdRequirements requirements{
      .absolute_error = 0, .relative_error = tolerance, .method = linalg::SvdMethod::double_gram};
  const linalg::ModeSvd spectrum = linalg::compute_mode_svd(
      executor, scaled_data_, Unfolding::make_wide(scaled_data_.shape(), position), requirements);

  // Singular vectors below the resolution cannot be normalized, and contain no information.
  const double resolution = spectrum.method() == linalg::SvdMethod::accurate
                                ? kOptions.qr_roundoff_count * get_unit_roundoff(scalar_type)
                                : kOptions.gram_resolution;
  const Index rank =
      select_max<Index>(spectrum.count_values_above(resolution * spectrum.largest_value()), 1);
  const Field field = scaled_data_.shape().field();
  const Eigen::VectorXd values = repeat_for_parts(spectrum.values().head(rank), field);
  const auto basis = spectrum.basis().leftCols(values.size());
  pseudo_inverse_ = basis * values.cwiseMax(1e-300).cwiseInverse().asDiagonal();

  // The compressed tensor is not split.
  PartitionedShape shape(scaled_data_.shape(), nullptr, 0, field);
  shape[position] = rank;
  const DynamicMatrix<double> fibres = basis * (scale_factor * values).asDiagonal();
  compressed_ = fold_fibres(executor, fibres, shape, position, scalar_type);
}

Tensor ModeCompression::expand_tensor(Executor& executor, const Tensor& x,
                                      const ModeOrder& order) const {
  const StridedView view = StridedView(x)
                               .transpose_modes(invert_order(order))
                               .transpose_modes(order_)
                               .transpose_modes(make_fibre_matrix_order(x.order(), position_));
  const Index part_count = get_part_count(x.shape().field());
  DynamicMatrix<double> columns(pseudo_inverse_.rows(), pseudo_inverse_.cols() / part_count);
  executor.admm().copy_to_host(view, std::span(columns.data(), columns.size()));
  DynamicMatrix<double> fibres(pseudo_inverse_.rows(), pseudo_inverse_.cols());
  fibres(Eigen::all, Eigen::seqN(0, columns.cols(), part_count)) = columns;
  complete_embedding(make_map(fibres), x.shape().field());
  // A certificate is in float64 even for float32 data, and must not be rounded to float32.
  const bool is_promoted = x.scalar_type() != scaled_data_.scalar_type();
  const Tensor out =
      is_promoted ? backend::copy_tensor(executor, StridedView(scaled_data_), x.scalar_type())
                  : executor.allocate_tensor(scaled_data_.shape(), x.scalar_type());
  backend::ModeOperator expansion;
  expansion.set_product(fibres, pseudo_inverse_, false, x.scalar_type(), executor.create_scratch());
  executor.mode().apply_mode_operator(is_promoted ? out : scaled_data_,
                                      Unfolding::make_wide(out.shape(), position_), expansion, out);
  return out;
}

}  // namespace schatten::convex
