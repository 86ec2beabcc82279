#include "factor/cp/als.hpp"

#include "factor/cp/row_update.hpp"

namespace schatten::factor::cp {
namespace {

class AlsMinimizer {
 public:
  AlsMinimizer(Executor& executor, std::span<Term* const> terms, Factors factors,
               const StoppingCriteria& stopping, ScalarType scalar_type, const AlsOptions& options)
      : executor_(executor),
        terms_(terms),
        factors_(std::move(factors)),
        stopping_(stopping),
        scalar_type_(scalar_type),
        options_(options),
        momentum_(options.min_momentum) {
    for (int k = 0; k < std::ssize(factors_); ++k) {
      factors_[k].mark_modified();
      if (!factors_[k].fixed) free_indices_.push_back(k);
    }
    for (const Term* term : terms) {
      zero_model_objective_ += term->weight() * term->get_squared_norm() / 2;
    }
  }

  void run_warm_up() {
    bool is_first_sweep = true;
    for (const ProximalDamping& damping : options_.warm_up_schedule) {
      update_free_factors(std::exchange(is_first_sweep, false), damping);
      balance_column_norms();
    }
  }

  AlsResult minimize() {
    if (stopping_.max_iter == 0) {
      result_.squared_errors = compute_squared_errors();
      record_iterate();
    }
    while (!result_.converged && result_.n_iter < stopping_.max_iter) {
      if (result_.n_iter > 0) update_ridge();
      if (!previous_factors_.empty()) try_extrapolation();
      update_free_factors(/*is_first_sweep=*/result_.n_iter == 0);
      result_.squared_errors = compute_squared_errors();
      balance_column_norms();
      finalize_sweep();
    }
    return std::move(result_);
  }

 private:
  /// In the first sweep the unconstrained factors go first, so that they absorb the signs of the
  /// components.
  void update_free_factors(bool is_first_sweep, ProximalDamping damping = {}) {
    std::vector<int> update_order = free_indices_;
    if (is_first_sweep) {
      std::ranges::stable_partition(update_order, [&](int k) { return !factors_[k].nonnegative; });
    }
    for (int k : update_order) update_factor(executor_, terms_, factors_, k, scalar_type_, damping);
  }

  std::vector<double> compute_squared_errors() {
    std::vector<double> errors;
    for (Term* term : terms_) errors.push_back(term->compute_squared_error(executor_, factors_));
    return errors;
  }

  double compute_objective(const std::vector<double>& squared_errors) const {
    double sum = 0;
    for (std::size_t t = 0; t < terms_.size(); ++t) sum += terms_[t]->weight() * squared_errors[t];
    for (int k : free_indices_) {
      sum += factors_[k].rows.colwise().squaredNorm().dot(factors_[k].ridge);
    }
    return sum / 2;
  }

  /// Gives each component the same norm in all free factors, if there is one term and the ridge is
  /// uniform. The model is unchanged, and the ridge penalty reaches its minimum over the scalings,
  /// which ALS alone approaches slowly.
  void balance_column_norms() {
    const double ridge = factors_[free_indices_[0]].ridge[0];
    const auto has_same_ridge = [&](int k) { return (factors_[k].ridge.array() == ridge).all(); };
    if (terms_.size() > 1 || !std::ranges::all_of(free_indices_, has_same_ridge)) return;
    Eigen::ArrayXd geometric_mean = Eigen::ArrayXd::Ones(factors_[0].rows.rows());
    for (int k : free_indices_) {
      geometric_mean *= factors_[k].gram.diagonal().array().pow(0.5 / free_indices_.size());
    }
    for (int k : free_indices_) {
      const Eigen::ArrayXd norms = factors_[k].gram.diagonal().array().sqrt();
      factors_[k].rows.array().colwise() *=
          (geometric_mean > 0).select(geometric_mean / norms, 1.0).eval();
      factors_[k].mark_modified();
    }
  }

  /// Extrapolates the factors along their last step, and reverts that unless the objective
  /// decreases. The next sweep reuses the contraction that evaluates an accepted extrapolation.
  void try_extrapolation() {
    extrapolate_factors();
    const bool is_accepted = compute_objective(compute_squared_errors()) < result_.objective;
    const double change =
        is_accepted ? options_.momentum_increase_factor : options_.momentum_decrease_factor;
    momentum_ = clip(momentum_ * change, options_.min_momentum, options_.max_momentum);
    if (!is_accepted) restore_factors();
  }

  void extrapolate_factors() {
    for (int k : free_indices_) {
      factors_[k].rows += momentum_ * (result_.factors[k] - previous_factors_[k]);
      if (factors_[k].nonnegative) factors_[k].rows = factors_[k].rows.cwiseMax(0);
      factors_[k].mark_modified();
    }
  }

  void restore_factors() {
    for (int k : free_indices_) {
      factors_[k].rows = result_.factors[k];
      factors_[k].mark_modified();
    }
  }

  /// Returns the ridge for the sweep after the one in `result_`.
  double select_next_ridge() const {
    const RidgeRule& rule = options_.ridge_rule;
    const double ridge = result_.ridge;
    if (rule.error_ratio == 0) return ridge;
    if (result_.relative_error < options_.min_ridge_error) return 0;
    const double target = select_min(rule.error_ratio * result_.squared_errors[0], rule.max_ridge);
    if (std::abs(target - ridge) <= options_.min_ridge_change * ridge) return ridge;
    if (is_settled_) return target;
    return ridge > 0 ? select_min(target, options_.max_ridge_growth * ridge)
                     : options_.initial_ridge_fraction * target;
  }

  void update_ridge() {
    const double ridge = select_next_ridge();
    if (ridge == result_.ridge) return;
    for (int k : free_indices_) factors_[k].ridge.setConstant(ridge);
    result_.objective = compute_objective(result_.squared_errors);
  }

  /// Records the factors, whose squared errors are in `result_`.
  void record_iterate() {
    previous_factors_ = std::exchange(result_.factors, {});
    for (const Factor& factor : factors_) result_.factors.push_back(factor.rows);
    result_.objective = compute_objective(result_.squared_errors);
    result_.relative_error =
        compute_relative_error(result_.squared_errors[0], terms_[0]->get_squared_norm());
    result_.ridge = factors_[free_indices_[0]].ridge[0];
  }

  /// Records the iterate in `result_`, tests convergence and reports progress.
  void finalize_sweep() {
    const double previous_objective = result_.objective;
    record_iterate();
    is_settled_ =
        previous_objective - result_.objective <= options_.settled_tol * result_.objective;
    result_.converged = select_next_ridge() == result_.ridge &&
                        stopping_.is_tolerance_reached(previous_objective, result_.objective,
                                                       zero_model_objective_, scalar_type_);
    ++result_.n_iter;
    if (stopping_.on_sweep) stopping_.on_sweep(result_.n_iter, result_.relative_error);
  }

  Executor& executor_;
  std::span<Term* const> terms_;
  Factors factors_;
  const StoppingCriteria& stopping_;
  ScalarType scalar_type_;
  const AlsOptions& options_;
  double momentum_;
  double zero_model_objective_ = 0;
  bool is_settled_ = false;        // whether the last sweep met `AlsOptions::settled_tol`
  std::vector<int> free_indices_;  // of the factors that are not fixed
  AlsResult result_{.objective = kInfinity};       // the iterate after the last sweep
  std::vector<Eigen::MatrixXd> previous_factors_;  // the iterate before that one
};

}  // namespace

AlsResult run_als(Executor& executor, std::span<Term* const> terms, Factors factors,
                  const StoppingCriteria& stopping, ScalarType scalar_type, bool is_cold_start,
                  const AlsOptions& options) {
  AlsMinimizer minimizer(executor, terms, std::move(factors), stopping, scalar_type, options);
  if (is_cold_start) minimizer.run_warm_up();
  return minimizer.minimize();
}

}  // namespace schatten::factor::cp
