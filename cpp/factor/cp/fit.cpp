#include "factor/cp/fit.hpp"

#include "factor/cp/group_mean_term.hpp"

namespace schatten::factor::cp {

AlsResult fit_cp(Executor& executor, std::span<const TensorFitSpec> fit_terms,
                 std::span<const GroupMeanSpec> group_mean_terms, Factors factors,
                 const StoppingCriteria& stopping, bool is_cold_start,
                 const RidgeRule& ridge_rule) {
  std::vector<std::unique_ptr<Term>> owned_terms;
  // The least precise term limits the accuracy. Terms with missing entries compute in float64.
  ScalarType scalar_type = ScalarType::float64;
  for (const TensorFitSpec& spec : fit_terms) {
    if (spec.loss != CpLoss::squared) {
      owned_terms.push_back(
          make_likelihood_term(*spec.data, spec.loss, spec.factor_indices, spec.scale_factor));
      continue;
    }
    owned_terms.push_back(make_tensor_fit_term(executor, *spec.data, spec.factor_indices,
                                               spec.weight, spec.scale_factor));
    if (!spec.data->has_missing() && !spec.data->has_weights())
      scalar_type = std::min(scalar_type, spec.data->scalar_type());
  }
  for (const GroupMeanSpec& spec : group_mean_terms) {
    owned_terms.push_back(std::make_unique<GroupMeanTerm>(
        spec.mean_factor_index, spec.grouped_factor_index, spec.groups, spec.weight));
  }
  for (Factor& factor : factors) factor.field = fit_terms[0].data->field();
  std::vector<Term*> terms;
  for (const auto& term : owned_terms) terms.push_back(term.get());
  return run_als(executor, terms, std::move(factors), stopping, scalar_type, is_cold_start,
                 {.ridge_rule = ridge_rule});
}

Eigen::MatrixXd compute_mttkrp(Executor& executor, FactorData& data,
                               std::vector<Eigen::MatrixXd> factor_rows, int mode) {
  Factors factors;
  for (Eigen::MatrixXd& rows : factor_rows) {
    factors.push_back({.rows = std::move(rows), .field = data.field()});
    if (data.shape.is_complex()) factors.back().mark_modified();
  }
  const auto term = make_tensor_fit_term(executor, data, make_identity_order(std::ssize(factors)));
  return data.scale_factor *
         term->compute_mttkrp(executor, factors, invert_order(data.order)[mode]);
}

}  // namespace schatten::factor::cp
