#include "factor/tucker/slice_regression.hpp"

#include <ranges>

#include "backend/kernels/tucker_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "factor/cp/row_update.hpp"
#include "linalg/nonnegative_least_squares.hpp"

namespace schatten::factor::tucker {
namespace {

/// The regressions of the slices of one mode on `rank` orthonormal regressors.
struct SliceRegressions {
  /// Its product with the other factors gives the regressors. The regressed mode is its last.
  Tensor basis_core;
  Eigen::MatrixXd current_rows;     // shape (rank, length): the coefficients of the model
  Eigen::MatrixXd right_hand_side;  // shape (rank, length)
  Eigen::MatrixXd packed_grams;     // column i is the lower triangle of slice i's Gram matrix
  Eigen::VectorXd ridges;           // shape (rank,)

  Index rank() const { return ridges.size(); }

  MatrixMap unpack_gram(Index row, Scratch& scratch) const {
    MatrixMap gram = allocate_matrix(scratch, rank(), rank());
    for (Index a = 0, pair = 0; a < rank(); ++a) {
      for (Index b = 0; b <= a; ++b) gram(a, b) = gram(b, a) = packed_grams(pair++, row);
    }
    return gram;
  }

  /// Calls `body(row, cholesky_factor, scratch)` on the host threads for each row whose Gram matrix
  /// plus the ridges is numerically positive definite.
  template <class Body>
  void for_each_factorized_row(Executor& executor, Body body) const {
    const Index length = packed_grams.cols();
    const double cost = length * cp::estimate_row_solve_cost(rank());
    cp::for_each_row_range(executor, length, cost,
                           [&](Index first, Index last, const Scratch& scratch) {
                             for (Index row = first; row < last; ++row) {
                               Scratch row_scratch = scratch;
                               MatrixMap hessian = unpack_gram(row, row_scratch);
                               hessian.diagonal() += ridges;
                               if (lapack::potrf(rank(), hessian.data()))
                                 body(row, hessian, row_scratch);
                             }
                           });
  }
};

std::vector<int> list_regressed_modes(const FactorData& data, const TuckerModel& model) {
  const double max_rank =
      select_max(double(kSliceRegressionOptions.max_rank),
                 std::sqrt(kSliceRegressionOptions.small_cost / data.shape.global_size()));
  std::vector<int> modes = invert_order(data.order);
  std::erase_if(modes, [&](int mode) {
    const Index rank = model.factors[mode].cols();
    return rank >= data.shape[mode] || rank > max_rank;
  });
  return modes;
}

/// Sets the missing entries of `data.values` to 0, and returns a tensor that is 0 at those entries
/// and 1 at the others.
Tensor zero_missing_entries(Executor& executor, FactorData& data) {
  const double one = 1;
  const StridedView ones(&one, ElementType::float64, data.shape, Shape(data.shape.size(), 0));
  const Tensor weights = backend::copy_tensor(executor, ones, data.scalar_type());
  if (!data.has_missing()) return weights;
  const Tensor zeros = backend::create_zeros(executor, data.shape, data.scalar_type());
  for (const Tensor& x : {weights, data.values}) {
    executor.tucker().impute_missing(x, data.observed_mask, {.current = zeros, .previous = zeros},
                                     x);
  }
  return weights;
}

/// Returns the permutation of `order` modes that moves `mode` to the end.
ModeOrder make_trailing_order(int order, int mode) {
  ModeOrder modes = make_identity_order(order);
  std::rotate(modes.begin() + mode, modes.begin() + mode + 1, modes.end());
  return modes;
}

/// Returns the transposed unfolding of the last mode of `x`, in host memory.
Eigen::MatrixXd download_fibres(Executor& executor, const Tensor& x) {
  const Index length = x.shape().back();
  Eigen::MatrixXd identity = Eigen::MatrixXd::Identity(length, length);
  return executor.mode().multiply_unfolding(x, {1, x.size() / length, length}, make_map(identity));
}

/// Returns the regressions of `mode` without their equations, from the SVD of the core.
SliceRegressions orthonormalize_core(Executor& executor, const TuckerModel& model, int mode,
                                     double noise_variance, double min_ridge) {
  const ScalarType scalar_type = model.core.scalar_type();
  const ModeOrder order = make_trailing_order(model.core.order(), mode);
  const StridedView core = StridedView(model.core).transpose_modes(order);
  Eigen::MatrixXd fibres = download_fibres(executor, backend::make_contiguous(executor, core));
  const Index rank = select_min(fibres.rows(), fibres.cols());
  Eigen::MatrixXd basis(fibres.rows(), rank), rotation(rank, fibres.cols());
  Eigen::VectorXd values(rank);
  lapack::gesdd(fibres.rows(), fibres.cols(), fibres.data(), values.data(), basis.data(),
                rotation.data(), executor.create_scratch());
  Shape shape = core.shape(), strides(shape.size(), basis.rows());
  shape.back() = rank;
  for (Index k = std::ssize(shape) - 2, stride = 1; k >= 0; stride *= shape[k--])
    strides[k] = stride;
  const StridedView basis_view(basis.data(), ElementType::float64, shape, strides);
  const Eigen::MatrixXd& factor = model.factors[mode];
  const Eigen::ArrayXd variances =
      values.array().square() / double(factor.rows()) + min_ridge * noise_variance;
  return {.basis_core = backend::copy_tensor(executor, basis_view, scalar_type),
          .current_rows = values.asDiagonal() * rotation * factor.transpose(),
          .ridges = noise_variance / variances.max(std::numeric_limits<double>::min()) + min_ridge};
}

/// Returns the regressors as columns, with one row for each fibre of `mode`.
Eigen::MatrixXd compute_regressors(Executor& executor, const FactorData& data,
                                   const TuckerModel& model, int mode, Tensor basis_core) {
  for (int k : get_projection_order(model, data.order) | std::views::reverse) {
    if (k == mode) continue;
    basis_core =
        backend::compute_mode_product(executor, basis_core, k - (k > mode), model.factors[k]);
  }
  return download_fibres(executor, basis_core);
}

/// Returns `SliceRegressions::packed_grams`: the products of each pair of `regressors`, summed over
/// each slice of `weights`.
Eigen::MatrixXd compute_packed_grams(Executor& executor, const Tensor& weights, Unfolding unfolding,
                                     const Eigen::MatrixXd& regressors) {
  const Index rank = regressors.cols(), pair_count = rank * (rank + 1) / 2;
  // The products have at most as many entries as the tensor.
  const Index block_size =
      select_min(kSliceRegressionOptions.products_per_pass, select_min(pair_count, unfolding.n));
  Eigen::MatrixXd grams(pair_count, unfolding.n), products(regressors.rows(), block_size);
  for (Index first = 0, a = 0, b = 0; first < pair_count; first += block_size) {
    executor.check_cancellation();
    const Index count = select_min(block_size, pair_count - first);
    for (Index column = 0; column < count; ++column) {
      products.col(column) = regressors.col(a).cwiseProduct(regressors.col(b));
      if (b++ == a) ++a, b = 0;
    }
    const MatrixMap block(products.data(), products.rows(), count);
    grams.middleRows(first, count) =
        executor.mode().multiply_unfolding(weights, unfolding, block).transpose();
  }
  return grams;
}

/// `weights` is the result of `zero_missing_entries`.
SliceRegressions build_regressions(Executor& executor, const FactorData& data,
                                   const Tensor& weights, const TuckerModel& model, int mode,
                                   double noise_variance) {
  const double min_ridge =
      kSliceRegressionOptions.min_ridge * get_unit_roundoff(data.scalar_type());
  SliceRegressions regressions =
      orthonormalize_core(executor, model, mode, noise_variance, min_ridge);
  Eigen::MatrixXd regressors =
      compute_regressors(executor, data, model, mode, regressions.basis_core);
  const Unfolding unfolding = Unfolding::from_mode(data.shape, mode);
  regressions.packed_grams = compute_packed_grams(executor, weights, unfolding, regressors);
  // `min_ridge` is centred on the current rows, so that it biases no exact fit.
  regressions.right_hand_side =
      executor.mode().multiply_unfolding(data.values, unfolding, make_map(regressors)).transpose() +
      min_ridge * regressions.current_rows;
  return regressions;
}

}  // namespace

void regress_factors(Executor& executor, FactorData& data, double noise_variance,
                     TuckerModel& model) {
  const Tensor weights = zero_missing_entries(executor, data);
  for (int mode : list_regressed_modes(data, model)) {
    SliceRegressions regressions =
        build_regressions(executor, data, weights, model, mode, noise_variance);
    Eigen::MatrixXd rows = regressions.current_rows;
    regressions.for_each_factorized_row(
        executor, [&](Index row, MatrixMap cholesky_factor, Scratch&) {
          rows.col(row) = regressions.right_hand_side.col(row);
          linalg::solve_cholesky(cholesky_factor, {rows.col(row).data(), rows.rows()});
        });
    Eigen::MatrixXd& factor = model.factors[mode] = rows.transpose();
    lapack::orthonormalize(factor.rows(), factor.cols(), factor.data(), executor.create_scratch());
    const int order = model.core.order();
    const Tensor core = backend::compute_mode_product(executor, regressions.basis_core, order - 1,
                                                      (rows * factor).transpose());
    model.core = backend::copy_tensor(
        executor, StridedView(core).transpose_modes(invert_order(make_trailing_order(order, mode))),
        core.scalar_type());
  }
}

double compute_imputation_variance(Executor& executor, FactorData& data, double noise_variance,
                                   const TuckerModel& model) {
  const Tensor weights = zero_missing_entries(executor, data);
  double total = 0;
  for (int mode : list_regressed_modes(data, model)) {
    const SliceRegressions regressions =
        build_regressions(executor, data, weights, model, mode, noise_variance);
    // A row with no Cholesky factor is undetermined.
    Eigen::VectorXd traces = Eigen::VectorXd::Constant(data.shape[mode], kInfinity);
    regressions.for_each_factorized_row(
        executor, [&](Index row, MatrixMap cholesky_factor, Scratch& scratch) {
          // The regressors are orthonormal, so I - gram is their Gram matrix on the missing
          // entries.
          MatrixMap ratio = regressions.unpack_gram(row, scratch);
          ratio = Eigen::MatrixXd::Identity(ratio.rows(), ratio.cols()) - ratio;
          for (Index r = 0; r < ratio.cols(); ++r) {
            linalg::solve_cholesky(cholesky_factor, {ratio.col(r).data(), ratio.rows()});
          }
          traces[row] = ratio.trace();
        });
    total += traces.sum();
  }
  return noise_variance * total;
}

}  // namespace schatten::factor::tucker
