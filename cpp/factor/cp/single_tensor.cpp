#include "factor/cp/single_tensor.hpp"

#include "factor/cp/fit.hpp"
#include "factor/cp/initialization.hpp"

namespace schatten::factor::cp {
namespace {

constexpr double kMaxLogRidge = 600;  // keeps a rescaled ridge finite

/// Scales each component of `rows` to `target_norm` unless it is 0, and returns the previous norms.
Eigen::VectorXd rescale_components(Eigen::MatrixXd& rows, Index part_count, double target_norm) {
  Eigen::VectorXd norms(rows.rows() / part_count);
  for (Index r = 0; r < norms.size(); ++r) {
    auto component = rows.middleRows(r * part_count, part_count);
    norms[r] = component.norm();
    if (norms[r] > 0) component *= target_norm / norms[r];
  }
  return norms;
}

Factors create_start(Executor& executor, FactorData& data, const DecompositionSpec& spec) {
  const Index part_count = get_part_count(data.field());
  const double mode_count = data.shape.mode_count();
  const double squared_weight =
      data.squared_norm * data.entry_count() / data.n_observed / spec.rank;
  const double log_ridge =
      std::log(spec.ridge) + (2 / mode_count - 2) * std::log(data.scale_factor);
  Factors factors;
  for (const auto& basis : compute_spectral_initialization(executor, data, spec.rank, spec.seed)) {
    Eigen::MatrixXd rows(spec.rank * part_count, basis.cols());
    fill_random(make_map(rows), hash_counter(spec.seed) + factors.size());
    rows.topRows(basis.rows()) = basis;
    if (spec.nonnegative) rows = rows.cwiseAbs();
    rescale_components(rows, part_count, std::pow(squared_weight, 0.5 / mode_count));
    const double ridge = std::exp(select_min(log_ridge, kMaxLogRidge));
    factors.push_back(
        {std::move(rows), Eigen::VectorXd::Constant(basis.cols(), ridge), spec.nonnegative});
  }
  return factors;
}

}  // namespace

NormalizedModel decompose_tensor(Executor& executor, FactorData& data,
                                 const DecompositionSpec& spec, const StoppingCriteria& stopping) {
  const Index part_count = get_part_count(data.field());
  const TensorFitSpec term{&data, make_identity_order(data.shape.mode_count())};
  AlsResult fit = fit_cp(executor, {&term, 1}, {}, create_start(executor, data, spec), stopping,
                         /*is_cold_start=*/data.has_missing());
  Eigen::VectorXd weights = Eigen::VectorXd::Ones(spec.rank);
  for (Eigen::MatrixXd& rows : fit.factors)
    weights.array() *= rescale_components(rows, part_count, 1).array();
  ModeOrder components = make_identity_order(spec.rank);
  std::ranges::stable_sort(components, std::greater<>(), [&](int r) { return weights[r]; });

  NormalizedModel model{.factors = fit.factors,
                        .relative_error = fit.relative_error,
                        .n_iter = fit.n_iter,
                        .converged = fit.converged};
  for (Index r = 0; r < spec.rank; ++r) {
    model.weights.push_back(data.scale_factor * weights[components[r]]);
    for (std::size_t k = 0; k < fit.factors.size(); ++k) {
      model.factors[k].middleRows(r * part_count, part_count) =
          fit.factors[k].middleRows(components[r] * part_count, part_count);
    }
  }
  return model;
}

}  // namespace schatten::factor::cp
