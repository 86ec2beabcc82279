#include "factor/tucker/decomposition.hpp"

#include "backend/tensor_operations.hpp"
#include "factor/tucker/fit.hpp"
#include "factor/tucker/hosvd.hpp"
#include "factor/tucker/slice_regression.hpp"

namespace schatten::factor::tucker {
namespace {

/// Converts `result` to the caller's units and mode order.
Decomposition export_result(Executor& executor, const FactorData& data,
                            const TuckerResult& result) {
  backend::scale_tensor(executor, result.model.core, data.scale_factor);
  return {.core = result.model.core,
          .factors = permute_modes(result.model.factors, invert_order(data.order)),
          .relative_error = compute_relative_error(result.squared_error, data.squared_norm),
          .n_iter = result.n_iter,
          .converged = result.converged};
}

Decomposition fit_and_rescale(Executor& executor, const FactorData& data, TuckerModel initial_model,
                              const StoppingCriteria& stopping) {
  return export_result(executor, data,
                       fit_tucker(executor, data, std::move(initial_model), stopping));
}

/// Converts the caller's model to the units and storage order of `data`.
TuckerModel import_model(Executor& executor, const FactorData& data, const StridedView& core,
                         const std::vector<Eigen::MatrixXd>& factors) {
  StridedView stored_core = core.transpose_modes(data.order);
  if (!stored_core.shape().is_split()) stored_core = stored_core.split_as(data.shape);
  return {backend::copy_tensor(executor, stored_core, data.scalar_type(), 1 / data.scale_factor),
          permute_modes(factors, data.order)};
}

/// Imputes the missing entries of `data` from `model`, projects onto its factors, and runs
/// `fit_tucker` from that projection.
TuckerResult fit_from_model(Executor& executor, FactorData& data, TuckerModel model,
                            const StoppingCriteria& stopping) {
  impute_from_model(executor, data, model);
  model = project_onto_factors(executor, data, std::move(model.factors));
  return fit_tucker(executor, data, std::move(model), stopping);
}

}  // namespace

Decomposition decompose_at_ranks(Executor& executor, const FactorData& data, const Shape& ranks,
                                 const StoppingCriteria& stopping) {
  TuckerModel model = truncate_to_ranks(executor, data, permute_modes(ranks, data.order),
                                        /*exact=*/stopping.max_iter == 0);
  return fit_and_rescale(executor, data, std::move(model), stopping);
}

Decomposition decompose_to_error(Executor& executor, const FactorData& data,
                                 double max_relative_error, const StoppingCriteria& stopping) {
  const double max_squared_error = max_relative_error * max_relative_error * data.squared_norm;
  return fit_and_rescale(executor, data, truncate_to_error(executor, data, max_squared_error),
                         stopping);
}

Decomposition decompose_from_model(Executor& executor, FactorData& data, const StridedView& core,
                                   const std::vector<Eigen::MatrixXd>& factors,
                                   const StoppingCriteria& stopping) {
  if (!core) {
    return fit_and_rescale(executor, data,
                           project_onto_factors(executor, data, permute_modes(factors, data.order)),
                           stopping);
  }
  return export_result(
      executor, data,
      fit_from_model(executor, data, import_model(executor, data, core, factors), stopping));
}

Decomposition decompose_with_ridge(Executor& executor, FactorData& data, const StridedView& core,
                                   const std::vector<Eigen::MatrixXd>& factors,
                                   const RidgeRoundSpec& spec) {
  const auto convert_to_variance = [&](double sigma) {
    return std::pow(sigma / data.scale_factor, 2);
  };
  TuckerResult result{.model = import_model(executor, data, core, factors),
                      .squared_error = kInfinity};
  if (!spec.sigma)
    result = fit_from_model(executor, data, std::move(result.model), {.max_iter = 1});
  for (Index round = 1; round <= spec.max_rounds && !result.converged; ++round) {
    executor.check_cancellation();
    const double previous_error = result.squared_error;
    const double noise_variance =
        spec.sigma ? convert_to_variance(*spec.sigma) : previous_error / data.n_observed;
    regress_factors(executor, data, noise_variance, result.model);
    result = fit_from_model(executor, data, std::move(result.model),
                            {.max_iter = spec.sweeps_per_round});
    result.n_iter = round;
    result.converged =
        result.squared_error >= (1 - spec.tol) * previous_error ||
        result.squared_error <= data.n_observed * convert_to_variance(spec.min_sigma);
  }
  return export_result(executor, data, result);
}

double estimate_imputation_error(Executor& executor, FactorData& data, const StridedView& core,
                                 const std::vector<Eigen::MatrixXd>& factors, double sigma) {
  const double variance =
      compute_imputation_variance(executor, data, std::pow(sigma / data.scale_factor, 2),
                                  import_model(executor, data, core, factors));
  const Index missing_count = select_max(data.shape.global_size() - data.n_observed, Index{1});
  return data.scale_factor * std::sqrt(select_max(variance, 0.0) / missing_count);
}

}  // namespace schatten::factor::tucker
