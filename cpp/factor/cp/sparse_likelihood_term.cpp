#include "factor/cp/sparse_likelihood_term.hpp"

#include "base/matrix/gemm.hpp"
#include "factor/cp/row_update.hpp"
#include "factor/cp/sparse_term.hpp"
#include "loss/scalar_losses.hpp"

namespace schatten::factor::cp {
namespace {

struct LikelihoodOptions {
  /// The Hessian's diagonal is multiplied by 1 plus this. A slice with fewer nonzero counts than
  /// components has a singular Hessian.
  double damping = 1e-8;
  /// The step is halved at most this often before the row keeps its value.
  int max_halving_count = 12;
};
constexpr LikelihoodOptions kOptions;

/// A likelihood has the negative log-likelihood `evaluate` of a model entry x for the observation
/// y, its derivatives in x, its minimum over x, and the x that has a given mean.
struct PoissonLikelihood {
  static constexpr double kMinMean = 1e-100;  // keeps the curvature finite

  static double evaluate(double x, double y) { return x - y * simd_log(x); }
  static double evaluate_slope(double x, double y) { return 1 - y / select_max(x, kMinMean); }
  static double evaluate_curvature(double x, double y) {
    return y / select_max(x * x, kMinMean * kMinMean);
  }
  static double evaluate_minimum(double y) { return evaluate(y, y); }
  static double apply_link(double mean) { return mean; }
};

struct LogisticLikelihood {
  static double evaluate(double x, double y) {
    return select_max(x, 0.0) - y * x + simd_log(1 + simd_exp(-std::abs(x)));
  }
  static double evaluate_slope(double x, double y) { return loss::Logistic().evaluate_slope(x, y); }
  static double evaluate_curvature(double x, double) {
    const double odds = simd_exp(-std::abs(x));
    return odds / ((1 + odds) * (1 + odds));
  }
  static double evaluate_minimum(double y) { return -loss::Logistic::compute_negative_entropy(y); }
  static double apply_link(double mean) { return simd_log(mean) - simd_log(1 - mean); }
};

/// With absent zeros, the sum of the model over all entries is computed from the factors' column
/// sums, and a stored entry adds only the rest of its Poisson loss.
template <class Likelihood>
class LikelihoodTerm final : public SparseTerm {
 public:
  LikelihoodTerm(const FactorData& data, const std::vector<int>& factor_indices, double scale)
      : SparseTerm(data, factor_indices, /*weight=*/1, scale),
        absent_slope_(data.has_missing() || data.has_weights() ? 0 : 1),
        unit_weights_(EntryBatch::kMaxSize, 1.0) {
    const SliceIndex& slices = data.slice_indices[0];
    double mean = 0;
    for (std::size_t e = 0; e < slices.values.size(); ++e) {
      const double y = scale * slices.values[e],
                   weight = data.has_weights() ? slices.weights[e] : 1;
      mean += weight * y / data.n_observed;
      min_loss_ += weight * Likelihood::evaluate_minimum(y);
    }
    // The loss is affine in y, and the weights have mean 1.
    const double constant_loss =
        data.n_observed * Likelihood::evaluate(Likelihood::apply_link(mean), mean);
    null_deviance_ = select_max(2 * (constant_loss - min_loss_), 0.0);
  }

  double get_squared_norm() const override { return null_deviance_; }

  double compute_squared_error(Executor& executor, const Factors& factors) override {
    prepare_mode(factors, 0);
    Eigen::VectorXd losses(data_.shape[0]);
    for_each_row_range(executor, losses.size(), 2 * estimate_pass_cost(),
                       [&](Index first, Index last, const Scratch& scratch) {
                         for (Index row = first; row < last; ++row) {
                           losses[row] = compute_row_loss(
                               executor, 0, row, padded_factors_[0].col(row).data(), scratch);
                         }
                       });
    return select_max(0.0, 2 * (losses.sum() - min_loss_));
  }

  void accumulate_equations(Executor&, const Factors& factors, int mode, ProximalDamping,
                            NormalEquations& equations) override {
    prepare_mode(factors, mode);
    equations.right_hand_side.colwise() -= absent_gradient_;
    row_losses_.resize(data_.shape[mode]);
  }

  double estimate_row_equations_cost() const override {
    return 4 * estimate_pass_cost() + 2.0 * rank_ * rank_ * data_.slice_indices[0].values.size() +
           1;
  }

  void accumulate_row_equations(Executor& executor, int mode, Index row, MatrixMap hessian,
                                VectorMap right_hand_side, Scratch scratch) const override {
    const Index padded_rank = padded_factors_[0].rows();
    const auto current = padded_factors_[mode].col(row);
    // The first `rank_` rows are the Hessian, and the next one is the gradient.
    MatrixMap sums = allocate_matrix(scratch, padded_rank, rank_);
    const auto scaled =
        MatrixView<double>::allocate(scratch, padded_rank, EntryBatch::kMaxSize, false);
    double* predicted = scratch.allocate_array<double>(EntryBatch::kMaxSize);
    double* curvatures = scratch.allocate_array<double>(EntryBatch::kMaxSize);
    double loss = absent_gradient_.dot(current.head(rank_));
    sums.setZero();
    for_each_batch(executor, mode, row, scratch, [&](const EntryBatch& batch) {
      const MatrixView<double> products = batch.products;
      loss += compute_batch_loss(batch, current.data(), predicted, scratch);
      differentiate_losses(batch, predicted, curvatures);
      run_vectorized([=, rank = rank_] {
        for (Index e = 0; e < products.cols; ++e) {
          const Index first = e * padded_rank;
#pragma omp simd
          for (Index r = first; r < first + padded_rank; ++r)
            scaled.data[r] = curvatures[e] * products.data[r];
          scaled.data[first + rank] = predicted[e];
        }
      });
      multiply_matrices<double>(scaled.middle_cols(0, products.cols),
                                products.middle_rows(0, rank_).transpose(), sums, 1, 1);
    });
    row_losses_[row] = loss;
    sums.diagonal() *= 1 + kOptions.damping;
    hessian += sums.topRows(rank_);
    right_hand_side +=
        sums.topRows(rank_).lazyProduct(current.head(rank_)) - sums.row(rank_).transpose();
  }

  void search_row_step(Executor& executor, int mode, Index row, double ridge, VectorMap solution,
                       Scratch scratch) const override {
    const auto current = padded_factors_[mode].col(row);
    const double objective = row_losses_[row] + ridge / 2 * current.squaredNorm();
    VectorMap candidate = allocate_vector(scratch, current.size());
    candidate = current;
    candidate.head(rank_) = solution;
    solution = current.head(rank_);
    for (int halving_count = 0; halving_count <= kOptions.max_halving_count; ++halving_count) {
      const double loss = compute_row_loss(executor, mode, row, candidate.data(), scratch);
      if (loss + ridge / 2 * candidate.squaredNorm() <=
          objective + kLossRoundoff * std::abs(objective)) {
        solution = candidate.head(rank_);
        return;
      }
      candidate = (candidate + current) / 2;
    }
  }

 private:
  static constexpr double kLossRoundoff = 1e-14;  // the relative rounding error of a row's loss

  void prepare_mode(const Factors& factors, int mode) {
    update_padded_factors(factors);
    absent_gradient_.setConstant(rank_, absent_slope_);
    for (int k = 0; k < order(); ++k) {
      if (k != mode)
        absent_gradient_.array() *= get_factor(factors, k).rows.rowwise().sum().array();
    }
  }

  const double* get_weights(const EntryBatch& batch) const {
    return batch.weights ? batch.weights : unit_weights_.data();
  }

  /// Sets `predicted` to the model's entries for the padded `row`, and returns their loss.
  double compute_batch_loss(const EntryBatch& batch, const double* row, double* predicted,
                            const Scratch& scratch) const {
    predict_entries(batch.products, row, Field::real, predicted, scratch);
    return sum_terms(batch.products.cols, [=, values = batch.values, weights = get_weights(batch),
                                           scale = scale_, absent_slope = absent_slope_](Index e) {
      return weights[e] *
             (Likelihood::evaluate(predicted[e], scale * values[e]) - absent_slope * predicted[e]);
    });
  }

  /// Replaces each of the `predicted` entries by the slope of its loss, and sets `curvatures`.
  void differentiate_losses(const EntryBatch& batch, double* predicted, double* curvatures) const {
    for_each_index(batch.products.cols, [=, values = batch.values, weights = get_weights(batch),
                                         scale = scale_, absent_slope = absent_slope_](Index e) {
      const double x = predicted[e], y = scale * values[e];
      curvatures[e] = weights[e] * Likelihood::evaluate_curvature(x, y);
      predicted[e] = weights[e] * (Likelihood::evaluate_slope(x, y) - absent_slope);
    });
  }

  double compute_row_loss(Executor& executor, int mode, Index row, const double* padded_row,
                          Scratch scratch) const {
    double* predicted = scratch.allocate_array<double>(EntryBatch::kMaxSize);
    double loss = std::inner_product(padded_row, padded_row + rank_, absent_gradient_.data(), 0.0);
    for_each_batch(executor, mode, row, scratch, [&](const EntryBatch& batch) {
      loss += compute_batch_loss(batch, padded_row, predicted, scratch);
    });
    return loss;
  }

  const double absent_slope_;  // 1 if there are absent zeros, whose loss is the model; otherwise 0
  const std::vector<double> unit_weights_;
  double min_loss_ = 0, null_deviance_ = 0;
  Eigen::VectorXd absent_gradient_;     // of absent_slope_ times the model's sum, for any row
  mutable Eigen::VectorXd row_losses_;  // before the step; each thread writes its own rows
};

}  // namespace

std::unique_ptr<TensorFitTerm> make_likelihood_term(const FactorData& data, CpLoss loss,
                                                    const std::vector<int>& factor_indices,
                                                    double scale) {
  if (loss == CpLoss::poisson)
    return std::make_unique<LikelihoodTerm<PoissonLikelihood>>(data, factor_indices, scale);
  return std::make_unique<LikelihoodTerm<LogisticLikelihood>>(data, factor_indices, scale);
}

}  // namespace schatten::factor::cp
