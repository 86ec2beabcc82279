#include "factor/cp/learned_prior.hpp"

#include "factor/cp/row_update.hpp"
#include "factor/cp/sparse_term.hpp"

namespace schatten::factor::cp {
namespace {

/// The term sum_r ridge[r] |rows[r, :] - mean[r]|^2 / 2 on one factor. The means and variances of
/// the components are estimated from the factor at construction.
class ComponentPriorTerm : public Term {
 public:
  ComponentPriorTerm(const Factors& factors, int factor_index, double sigma, double min_ridge)
      : Term({factor_index}, /*weight=*/1), means_(factors[factor_index].rows.rowwise().mean()) {
    const Eigen::MatrixXd& rows = factors[factor_index].rows;
    // One more slice at zero keeps the variance of a short mode from collapsing.
    const Eigen::ArrayXd variances = (sum_squared_deviations(rows).array() +
                                      means_.array().square() + min_ridge * sigma * sigma) /
                                     double(rows.cols());
    ridges_ = sigma * sigma / variances.max(std::numeric_limits<double>::min()) + min_ridge;
  }

  double compute_squared_error(Executor&, const Factors& factors) override {
    return ridges_.dot(sum_squared_deviations(get_factor(factors, 0).rows));
  }

  void accumulate_equations(Executor&, const Factors&, int, ProximalDamping,
                            NormalEquations& equations) override {
    equations.shared_hessian.diagonal() += ridges_;
    equations.right_hand_side.colwise() += ridges_.cwiseProduct(means_);
  }

 private:
  Eigen::VectorXd sum_squared_deviations(const Eigen::MatrixXd& rows) const {
    return (rows.colwise() - means_).rowwise().squaredNorm();
  }

  Eigen::VectorXd means_, ridges_;
};

/// Moves the norm of each component into the factor of `mode`, and removes the components whose
/// norm is below `min_norm`, except for the largest.
void normalize_components(Factors& factors, int mode, double min_norm) {
  constexpr double kMinDivisor = 1e-30;  // avoids 0 / 0 for a component that is zero
  Eigen::ArrayXd component_norms = Eigen::ArrayXd::Ones(factors[0].rows.rows());
  for (Factor& factor : factors) {
    const Eigen::ArrayXd norms = factor.rows.rowwise().norm().array().max(kMinDivisor);
    factor.rows.array().colwise() /= norms;
    component_norms *= norms;
  }
  factors[mode].rows.array().colwise() *= component_norms;
  const double threshold = select_min(min_norm, component_norms.maxCoeff());
  std::vector<Index> kept_indices;
  for (Index r = 0; r < component_norms.size(); ++r) {
    if (component_norms[r] >= threshold) kept_indices.push_back(r);
  }
  for (Factor& factor : factors) {
    factor.rows = factor.rows(kept_indices, Eigen::all).eval();
    factor.mark_modified();
  }
}

/// Returns the fit to `data` in the caller's units.
std::unique_ptr<Term> create_fit_term(Executor& executor, FactorData& data) {
  const ModeOrder modes = make_identity_order(std::ssize(data.shape));
  if (!data.has_missing())
    return make_tensor_fit_term(executor, data, modes, /*weight=*/1, data.scale_factor);
  data.index_observed_entries(executor);
  return std::make_unique<TriangularObservedEntryTerm>(data, modes, /*weight=*/1,
                                                       data.scale_factor);
}

void update_mode(Executor& executor, FactorData& data, Factors& factors, int mode, double sigma,
                 const LearnedPriorOptions& options) {
  normalize_components(factors, mode, options.min_component_ratio * sigma);
  // The fit term caches matrices of one rank, and the normalization may have lowered the rank.
  const auto fit_term = create_fit_term(executor, data);
  ComponentPriorTerm prior_term(factors, mode, sigma,
                                options.min_ridge * get_unit_roundoff(data.scalar_type()));
  Term* const terms[] = {fit_term.get(), &prior_term};
  Factor& factor = factors[mode];
  const Eigen::MatrixXd previous_rows = factor.rows;
  update_factor(executor, terms, factors, mode,
                data.has_missing() ? ScalarType::float64 : data.scalar_type(), {});
  factor.rows = previous_rows + options.relaxation * (factor.rows - previous_rows);
  factor.mark_modified();
}

}  // namespace

std::vector<Eigen::MatrixXd> run_prior_sweeps(Executor& executor, FactorData& data,
                                              std::vector<Eigen::MatrixXd> factor_rows,
                                              const PriorSweepSpec& spec,
                                              const LearnedPriorOptions& options) {
  Factors factors;
  for (Eigen::MatrixXd& rows : factor_rows) {
    const Index length = rows.cols();
    factors.push_back({.rows = std::move(rows), .ridge = Eigen::VectorXd::Zero(length)});
  }
  for (Index sweep = 0; sweep < spec.sweep_count; ++sweep) {
    for (int mode = 0; mode < std::ssize(factors); ++mode) {
      executor.check_cancellation();
      update_mode(executor, data, factors, mode, spec.sigma, options);
    }
  }
  std::ranges::transform(factors, factor_rows.begin(), &Factor::rows);
  return factor_rows;
}

}  // namespace schatten::factor::cp
