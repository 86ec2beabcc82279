#include "factor/cp/variational.hpp"

#include "backend/cpu/cpu_executor.hpp"
#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/vector_lanes.hpp"
#include "linalg/nonnegative_least_squares.hpp"

namespace schatten::factor::cp {
namespace {

constexpr Index kBatchSize = 64;  // the number of entries whose products fit the L1 cache

/// The Gaussian prior of each column of a factor, estimated from its posterior.
struct Prior {
  Eigen::VectorXd means, variances;

  Prior(const Eigen::MatrixXd& posterior_means, const Eigen::MatrixXd& posterior_variances,
        double min_variance)
      : means(posterior_means.rowwise().mean()) {
    // A pseudo-observation at zero keeps the variance of a short mode from collapsing irreversibly.
    variances = (posterior_means.colwise() - means).rowwise().squaredNorm() + means.cwiseAbs2();
    variances = (variances + posterior_variances.rowwise().sum()) / double(posterior_means.cols());
    variances = variances.cwiseMax(min_variance);
  }
};

class VariationalSolver {
 public:
  VariationalSolver(Executor& executor, const FactorData& data, Posterior& posterior,
                    const VariationalOptions& options)
      : executor_(executor),
        data_(data),
        posterior_(posterior),
        options_(options),
        order_(std::ssize(posterior.means)),
        rank_(posterior.means[0].rows() - 1),
        block_count_(cpu::count_lane_blocks(rank_ + 2)),
        scratch_(executor.create_scratch()) {
    for (Index k = 0; k < order_; ++k) {
      const Index length = posterior.means[k].cols();
      padded_posteriors_.push_back(scratch_.allocate_array<double>(2 * get_padded_size() * length));
      MatrixMap padded(padded_posteriors_[k], 2 * get_padded_size(), length);
      padded.setZero();
      padded.topRows(rank_ + 1) = posterior.means[k];
      padded.middleRows(get_padded_size(), rank_ + 1) = posterior.variances[k];
    }
  }

  void run_sweep(double variance_weight) {
    double squared_error = 0;
    for (Index k = 0; k < order_; ++k) squared_error = update_mode(k, variance_weight);
    posterior_.noise = select_max(squared_error / double(data_.n_observed), options_.min_variance);
  }

 private:
  Index get_padded_size() const { return block_count_ * cpu::kLaneCount; }

  /// Updates the posterior of all rows of `mode`, and returns the expected squared error.
  double update_mode(Index mode, double variance_weight) {
    const std::vector<Index>& offsets = data_.slice_indices[mode].offsets;
    const Prior prior(posterior_.means[mode], posterior_.variances[mode], options_.min_variance);
    std::vector<const double*> other_factors(padded_posteriors_.begin(), padded_posteriors_.end());
    other_factors.erase(other_factors.begin() + mode);
    // The tasks have about equal entry counts, even if the slices do not.
    const Index task_count = data_.n_observed / cpu::kTaskEntryCount + 1;
    const auto get_first_row = [&](Index task) {
      return std::lower_bound(offsets.begin(), offsets.end() - 1, task * cpu::kTaskEntryCount) -
             offsets.begin();
    };
    const double cost =
        (cpu::kEntryCost * order_ + 2.0 * get_padded_size() * get_padded_size()) * data_.n_observed;
    double total = 0;
    cpu::get_parallel_context(executor_).reduce_tasks(
        task_count, cost, {&total, 1}, [&](Index task, Scratch scratch, double* sum) {
          cpu::Lanes* products = cpu::allocate_lanes(scratch, block_count_ * kBatchSize);
          cpu::Lanes* sums = cpu::allocate_lanes(scratch, block_count_ * (get_padded_size() + 1));
          for (Index row = get_first_row(task), last = get_first_row(task + 1); row < last; ++row) {
            compute_row_sums(mode, row, other_factors.data(), products, sums);
            *sum += solve_row(
                mode, row, prior, variance_weight,
                {cpu::get_lane_scalars(sums), get_padded_size(), get_padded_size() + 1}, scratch);
          }
        });
    return total;
  }

  /// Each entry of slice `row` defines a vector: the product of its rows in the other factors, 1
  /// for the offset, and its value minus the other offsets. Sets `sums` to the lower triangle of
  /// the Gram matrix of these vectors, followed by one column with the sum of their variances.
  void compute_row_sums(Index mode, Index row, const double* const* other_factors,
                        cpu::Lanes* products, cpu::Lanes* sums) {
    const SliceIndex& slices = data_.slice_indices[mode];
    const Index other_count = order_ - 1, end = slices.offsets[row + 1];
    std::fill_n(cpu::get_lane_scalars(sums), get_padded_size() * (get_padded_size() + 1), 0.0);
    for (Index first = slices.offsets[row]; first < end; first += kBatchSize) {
      if (first % cpu::kTaskEntryCount < kBatchSize) executor_.check_cancellation();
      const Index count = select_min(kBatchSize, end - first);
      const Coordinate* coordinates = slices.other_coordinates.data() + first * other_count;
      const auto add_batch = [&, rank = rank_, block_count = block_count_](auto factor_count) {
        run_vectorized([&] {
          gather_regressors(other_factors, factor_count, coordinates, slices.values.data() + first,
                            count, rank, block_count, products,
                            sums + block_count * block_count * cpu::kLaneCount);
          accumulate_gram(products, count, block_count, sums);
        });
      };
      other_count == 2 ? add_batch(std::integral_constant<Index, 2>()) : add_batch(other_count);
    }
  }

  /// Writes the vectors of `count` entries to `products`, and adds their variances to `variances`.
  static void gather_regressors(const double* const* other_factors, Index other_count,
                                const Coordinate* coordinates, const double* values, Index count,
                                Index rank, Index block_count, cpu::Lanes* products,
                                cpu::Lanes* variances) {
    const auto get_row = [=](Index e, Index k) {
      return reinterpret_cast<const cpu::Lanes*>(other_factors[k]) +
             2 * block_count * coordinates[e * other_count + k];
    };
    for (Index b = 0; b < block_count; ++b) {
      cpu::Lanes total = cpu::kZeroLanes;
      for (Index e = 0; e < count; ++e) {
        cpu::Lanes mean = get_row(e, 0)[b], variance = get_row(e, 0)[block_count + b];
        for (Index k = 1; k < other_count; ++k) {
          const cpu::Lanes row_mean = get_row(e, k)[b],
                           row_variance = get_row(e, k)[block_count + b];
          variance = variance * (row_mean * row_mean + row_variance) + mean * mean * row_variance;
          mean *= row_mean;
        }
        products[e * block_count + b] = mean;
        total += variance;
      }
      variances[b] += total;
    }
    cpu::get_lane_scalars(variances)[rank] = 0;
    double offset_variance = 0;
    for (Index e = 0; e < count; ++e) {
      double value = values[e];
      for (Index k = 0; k < other_count; ++k) {
        value -= cpu::get_lane_scalars(get_row(e, k))[rank];
        offset_variance += cpu::get_lane_scalars(get_row(e, k) + block_count)[rank];
      }
      cpu::get_lane_scalars(products + e * block_count)[rank] = 1;
      cpu::get_lane_scalars(products + e * block_count)[rank + 1] = value;
    }
    cpu::get_lane_scalars(variances)[rank + 1] += offset_variance;
  }

  /// Adds the Gram matrix of `count` vectors in `products` to the lower blocks of `gram`.
  static void accumulate_gram(const cpu::Lanes* products, Index count, Index block_count,
                              cpu::Lanes* gram) {
    for (Index a = 0; a < block_count; ++a) {
      for (Index b = a; b < block_count; ++b) {
        cpu::Lanes tile[cpu::kLaneCount];
        cpu::compute_gram_tile([=](Index e) { return products + e * block_count; }, count, a, b,
                               tile);
        for (Index j = 0; j < cpu::kLaneCount; ++j)
          gram[(a * cpu::kLaneCount + j) * block_count + b] += tile[j];
      }
    }
  }

  /// Updates the posterior of `row` from the result of `compute_row_sums`, and returns the expected
  /// squared error of its slice.
  double solve_row(Index mode, Index row, const Prior& prior, double variance_weight,
                   MatrixMap sums, Scratch scratch) {
    const Index size = rank_ + 1;
    auto mean = posterior_.means[mode].col(row), variance = posterior_.variances[mode].col(row);
    sums.diagonal() += variance_weight * sums.col(get_padded_size());
    auto gram = sums.topLeftCorner(size, size);
    gram.triangularView<Eigen::StrictlyUpper>() = gram.transpose();
    MatrixMap hessian = allocate_matrix(scratch, size, size);
    VectorMap prior_weights = allocate_vector(scratch, size), step = allocate_vector(scratch, size);
    const auto compute_negative_gradient = [&] {
      step = sums.row(size).head(size).transpose();
      step.noalias() -= gram * mean;
    };
    prior_weights = posterior_.noise * prior.variances.cwiseInverse();
    hessian = gram;
    hessian.diagonal() += prior_weights + options_.damping * gram.diagonal();
    variance = posterior_.noise * hessian.diagonal().cwiseInverse();
    compute_negative_gradient();
    step += prior_weights.cwiseProduct(prior.means - mean);
    if (lapack::potrf(size, hessian.data())) {
      linalg::solve_cholesky(hessian, step);
      mean += (variance_weight < 1 ? 1 : options_.over_relaxation) * step;
    }
    VectorMap(padded_posteriors_[mode] + 2 * row * get_padded_size(), size) = mean;
    VectorMap(padded_posteriors_[mode] + (2 * row + 1) * get_padded_size(), size) = variance;
    compute_negative_gradient();
    const double squared_error =
        sums(size, size) - mean.dot(sums.row(size).head(size).transpose() + step);
    return select_max(squared_error, 0.0) + variance_weight * gram.diagonal().dot(variance);
  }

  Executor& executor_;
  const FactorData& data_;
  Posterior& posterior_;
  const VariationalOptions options_;
  const Index order_, rank_, block_count_;
  Scratch scratch_;
  /// One array per mode. It stores, for each slice, the padded means and then the padded variances.
  std::vector<double*> padded_posteriors_;
};

}  // namespace

void refine_posterior(Executor& executor, const FactorData& data, Posterior& posterior,
                      std::span<const double> variance_weights, const VariationalOptions& options) {
  VariationalSolver solver(executor, data, posterior, options);
  for (const double variance_weight : variance_weights) solver.run_sweep(variance_weight);
}

}  // namespace schatten::factor::cp
