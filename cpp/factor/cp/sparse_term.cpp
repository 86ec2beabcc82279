#include "factor/cp/sparse_term.hpp"

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/vector_lanes.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/matrix/gemm.hpp"
#include "factor/cp/row_update.hpp"

namespace schatten::factor::cp {
namespace {

using cpu::kLaneCount;

constexpr Index kBatchSize = EntryBatch::kMaxSize;

/// Sets column e of `out` to the elementwise product of the columns of `factors` that entry e
/// indexes. `FactorCount` is `factor_count`, so that the loop over factors unrolls, or 0.
template <Index FactorCount>
void gather_products(const double* const* factors, Index factor_count,
                     const Coordinate* coordinates, MatrixView<double> out) {
  run_vectorized([=] {
    const Index count = FactorCount > 0 ? FactorCount : factor_count, width = out.stride;
    for (Index lane = 0; lane < width; lane += kLaneCount) {
      for (Index e = 0; e < out.cols; ++e) {
        double* product = out.data + e * width + lane;
        const Coordinate* index = coordinates + e * count;
        const double* first_row = factors[0] + index[0] * width + lane;
#pragma omp simd simdlen(kLaneCount)
        for (Index r = 0; r < kLaneCount; ++r) product[r] = first_row[r];
        for (Index k = 1; k < count; ++k) {
          const double* row = factors[k] + index[k] * width + lane;
#pragma omp simd simdlen(kLaneCount)
          for (Index r = 0; r < kLaneCount; ++r) product[r] *= row[r];
        }
      }
    }
  });
}

/// As `gather_products`, for complex factors.
void gather_complex_products(const double* const* factors, Index factor_count,
                             const Coordinate* coordinates, MatrixView<double> out) {
  run_vectorized([=] {
    for (Index e = 0, width = out.stride; e < out.cols; ++e) {
      double* product = out.data + e * width;
      const Coordinate* index = coordinates + e * factor_count;
      const double* left = factors[0] + index[0] * width;
      if (factor_count == 1) std::copy_n(left, width, product);
      for (Index k = 1; k < factor_count; ++k, left = product) {
        const double* right = factors[k] + index[k] * width;
        for (Index lane = 0; lane < width; lane += kLaneCount) {
          double result[kLaneCount];
          for (Index r = 0; r < kLaneCount; r += 2) {
            const double *a = left + lane + r, *b = right + lane + r;
            result[r] = a[0] * b[0] - a[1] * b[1];
            result[r + 1] = a[0] * b[1] + a[1] * b[0];
          }
          std::copy_n(result, kLaneCount, product + lane);
        }
      }
    }
  });
}

/// Adds the first `rank` entries of products * values to `out`.
void accumulate_weighted_products(MatrixView<double> products, const double* values, Index rank,
                                  double* out) {
  run_vectorized([=] {
    for (Index lane = 0; lane < rank; lane += kLaneCount) {
      double sum[kLaneCount] = {};
      for (Index e = 0; e < products.cols; ++e) {
        const double* product = products.data + e * products.stride + lane;
#pragma omp simd simdlen(kLaneCount)
        for (Index r = 0; r < kLaneCount; ++r) sum[r] += values[e] * product[r];
      }
      for (Index r = 0; r < select_min(kLaneCount, rank - lane); ++r) out[lane + r] += sum[r];
    }
  });
}

/// Copies the conjugated `values` to row `index` of the column-major `matrix`, and to the next row
/// if they are complex.
void set_matrix_row(MatrixView<double> matrix, Index index, const double* values,
                    Field field = Field::real) {
  if (field == Field::complex) {
    for (Index e = 0; e < matrix.cols; ++e) {
      matrix.data[e * matrix.stride + index] = values[2 * e];
      matrix.data[e * matrix.stride + index + 1] = -values[2 * e + 1];
    }
    return;
  }
  for (Index e = 0; e < matrix.cols; ++e) matrix.data[e * matrix.stride + index] = values[e];
}

/// Multiplies each column of the products by the square root of its entry's weight.
void apply_root_weights(const EntryBatch& batch, Index part_count) {
  const MatrixView<double> products = batch.products;
  for (Index e = 0; e < products.cols; ++e) {
    VectorMap(products.data + e * products.stride, products.rows) *=
        std::sqrt(batch.weights[e * part_count]);
  }
}

}  // namespace

void predict_entries(MatrixView<double> products, const double* row, Field field, double* predicted,
                     Scratch scratch) {
  const Index part_count = get_part_count(field);
  MatrixMap weights = allocate_matrix(scratch, products.rows, part_count);
  std::copy_n(row, products.rows, weights.data());
  const MatrixMap matrix(products.data, products.rows, products.cols);
  if (field == Field::real) {
    VectorMap(predicted, products.cols).noalias() = matrix.transpose() * weights.col(0);
    return;
  }
  for (Index r = 0; r < products.rows; r += 2) {
    weights(r + 1, 0) = weights(r, 1) = -row[r + 1];
    weights(r + 1, 1) = -row[r];
  }
  multiply_matrices<double>(MatrixView<double>(weights).transpose(), products,
                            MatrixMap(predicted, 2, products.cols));
}

void SparseTerm::update_padded_factors(const Factors& factors) {
  rank_ = factors[0].rows.rows();
  padded_factors_.resize(order());
  padded_versions_.resize(order(), -1);
  for (int k = 0; k < order(); ++k) {
    const Factor& factor = get_factor(factors, k);
    if (std::exchange(padded_versions_[k], factor.version) == factor.version) continue;
    if (padded_factors_[k].size() == 0) {
      padded_factors_[k].setZero(cpu::count_lane_blocks(rank_ + 1) * kLaneCount, data_.shape[k]);
    }
    padded_factors_[k].topRows(rank_) = factor.get_conjugate();
  }
}

void SparseTerm::visit_batches(Executor& executor, int mode, Index row, Scratch scratch,
                               const std::function<void(const EntryBatch&)>& body) const {
  const SliceIndex& slices = data_.slice_indices[mode];
  const Index other_count = order() - 1, end = slices.offsets[row + 1];
  const double** other_factors = scratch.allocate_array<const double*>(other_count);
  for (int k = 0; k < other_count; ++k) other_factors[k] = padded_factors_[k + (k >= mode)].data();
  const auto buffer =
      MatrixView<double>::allocate(scratch, padded_factors_[0].rows(), kBatchSize, false);
  const auto gather = data_.shape.is_complex() ? gather_complex_products
                      : other_count == 2       ? gather_products<2>
                      : other_count == 3       ? gather_products<3>
                                               : gather_products<0>;
  for (Index first = slices.offsets[row]; first < end; first += kBatchSize) {
    if (first % cpu::kTaskEntryCount < kBatchSize) executor.check_cancellation();
    const MatrixView<double> products = buffer.middle_cols(0, select_min(kBatchSize, end - first));
    gather(other_factors, other_count, slices.other_coordinates.data() + first * other_count,
           products);
    const Index offset = first * get_part_count(data_.field());
    body({products, slices.values.data() + offset,
          data_.has_weights() ? slices.weights.data() + offset : nullptr});
  }
}

double SparseTerm::estimate_pass_cost() const {
  return (cpu::kEntryCost + 4.0 * rank_) * order() * data_.slice_indices[0].values.size();
}

const Eigen::MatrixXd& SparseTerm::compute_mttkrp(Executor& executor, const Factors& factors,
                                                  int mode) {
  if (is_mttkrp_cached(factors, mode)) return mttkrp_;
  update_padded_factors(factors);
  mttkrp_.setZero(rank_, data_.shape[mode]);
  const auto compute_rows = [&](Index first, Index last, const Scratch& scratch) {
    for (Index row = first; row < last; ++row) {
      for_each_batch(executor, mode, row, scratch, [&](const EntryBatch& batch) {
        accumulate_weighted_products(batch.products, batch.values, rank_, mttkrp_.col(row).data());
      });
    }
  };
  for_each_row_range(executor, mttkrp_.cols(), estimate_pass_cost(), compute_rows);
  mttkrp_mode_ = mode;
  mttkrp_version_ = get_mttkrp_version(factors, mode);
  return mttkrp_;
}

double SparseTerm::compute_squared_error(Executor& executor, const Factors& factors) {
  const int mode = is_mttkrp_cached(factors, mttkrp_mode_) ? mttkrp_mode_ : 0;
  return compute_expanded_error(executor, factors, mode);
}

double ObservedEntryTerm::compute_squared_error(Executor& executor, const Factors& factors) {
  update_padded_factors(factors);
  const Index part_count = get_part_count(data_.field());
  Eigen::VectorXd slice_errors = Eigen::VectorXd::Zero(data_.shape[0]);
  const auto compute_slice_errors = [&](Index first, Index last, Scratch scratch) {
    double* predicted = scratch.allocate_array<double>(kBatchSize * part_count);
    for (Index row = first; row < last; ++row) {
      const auto add_batch = [&](const EntryBatch& batch) {
        const MatrixView<double> products = batch.products;
        predict_entries(products, padded_factors_[0].col(row).data(), data_.field(), predicted,
                        scratch);
        slice_errors[row] += sum_terms(products.cols * part_count, [=, scale = scale_](Index e) {
          const double residual = scale * batch.values[e] - predicted[e];
          return residual * residual * (batch.weights ? batch.weights[e] : 1);
        });
      };
      for_each_batch(executor, 0, row, scratch, add_batch);
    }
  };
  for_each_row_range(executor, slice_errors.size(), estimate_pass_cost(), compute_slice_errors);
  double total = slice_errors.sum();
  data_.shape.all_reduce_sum(&total, 1);
  return total;
}

void ObservedEntryTerm::accumulate_equations(Executor& executor, const Factors& factors, int mode,
                                             ProximalDamping damping, NormalEquations& equations) {
  update_padded_factors(factors);
  if (data_.shape.is_split()) compute_global_row_sums(executor, mode);
  if (damping.weight != 0) accumulate_proximal_damping(factors, mode, damping, equations);
}

void ObservedEntryTerm::accumulate_proximal_damping(const Factors& factors, int mode,
                                                    ProximalDamping damping,
                                                    NormalEquations& equations) const {
  const double entry_weight = weight() * damping.weight * data_.n_observed / data_.entry_count();
  const Eigen::MatrixXd hessian = entry_weight * multiply_other_grams(factors, mode);
  equations.shared_hessian += hessian;
  if (!damping.centre_on_mean) {
    equations.right_hand_side.noalias() += hessian * get_factor(factors, mode).rows;
    return;
  }
  // All columns of the MTTKRP of a constant tensor are equal.
  const std::complex<double> mean = entry_weight * scale_ * data_.mean;
  Eigen::MatrixXd column(rank_, 1);
  for (Index r = 0; r < rank_; ++r) {
    column(r) = r % get_part_count(data_.field()) == 0 ? mean.real() : mean.imag();
  }
  for (int k = 0; k < order(); ++k) {
    if (k == mode) continue;
    multiply_entrywise(make_map(column), get_factor(factors, k).get_conjugate().rowwise().sum(),
                       data_.field());
  }
  equations.right_hand_side.colwise() += column.col(0);
}

double ObservedEntryTerm::estimate_row_equations_cost() const {
  return estimate_pass_cost() + 2.0 * rank_ * rank_ * data_.n_observed;
}

void ObservedEntryTerm::compute_local_row_sums(Executor& executor, int mode, Index row,
                                               MatrixMap sums, const Scratch& scratch) const {
  // With the values as an extra row of `products`, one multiplication gives both sums.
  const auto add_batch = [&](const EntryBatch& batch) {
    const MatrixView<double> products = batch.products;
    set_matrix_row(products, rank_, batch.values, data_.field());
    if (batch.weights) apply_root_weights(batch, get_part_count(data_.field()));
    multiply_matrices<double>(products, products.middle_rows(0, rank_).transpose(), sums, 1, 1);
  };
  sums.setZero();
  for_each_batch(executor, mode, row, scratch, add_batch);
  fold_to_embedding(sums, data_.field());
}

void ObservedEntryTerm::compute_global_row_sums(Executor& executor, int mode) {
  const Index padded_rank = padded_factors_[0].rows();
  global_row_sums_.resize(padded_rank, rank_ * data_.shape[mode]);
  const auto compute_rows = [&](Index first, Index last, const Scratch& scratch) {
    for (Index row = first; row < last; ++row) {
      const MatrixMap sums(global_row_sums_.col(row * rank_).data(), padded_rank, rank_);
      compute_local_row_sums(executor, mode, row, sums, scratch);
    }
  };
  for_each_row_range(executor, data_.shape[mode], estimate_row_equations_cost(), compute_rows);
  data_.shape.all_reduce_sum(global_row_sums_.data(), global_row_sums_.size());
}

void ObservedEntryTerm::accumulate_row_equations(Executor& executor, int mode, Index row,
                                                 MatrixMap hessian, VectorMap right_hand_side,
                                                 Scratch scratch) const {
  MatrixMap sums = allocate_matrix(scratch, padded_factors_[0].rows(), rank_);
  if (data_.shape.is_split()) {
    sums = global_row_sums_.middleCols(row * rank_, rank_);
  } else {
    compute_local_row_sums(executor, mode, row, sums, scratch);
  }
  hessian += weight() * sums.topRows(rank_);
  right_hand_side += weight() * scale_ * sums.row(rank_).transpose();
}

void TriangularObservedEntryTerm::accumulate_row_equations(Executor& executor, int mode, Index row,
                                                           MatrixMap hessian,
                                                           VectorMap right_hand_side,
                                                           Scratch scratch) const {
  const Index padded_rank = padded_factors_[0].rows();
  MatrixMap sums = allocate_matrix(scratch, padded_rank, padded_rank);
  sums.setZero();
  for_each_batch(executor, mode, row, scratch, [&](const EntryBatch& batch) {
    set_matrix_row(batch.products, rank_, batch.values);
    add_outer_product<double>(batch.products, sums);
  });
  hessian.triangularView<Eigen::Lower>() += weight() * sums.topLeftCorner(rank_, rank_);
  right_hand_side += weight() * scale_ * sums.row(rank_).head(rank_).transpose();
}

}  // namespace schatten::factor::cp
