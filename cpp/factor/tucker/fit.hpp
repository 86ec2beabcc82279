// The least-squares Tucker fit to the observed entries of a dense tensor.
#pragma once

#include "factor/stopping.hpp"
#include "factor/tucker/model.hpp"

namespace schatten::factor::tucker {

struct TuckerOptions {
  /// After k consecutive successful sweeps, the imputed values are extrapolated with Nesterov's
  /// momentum k / (k + momentum_offset). A larger offset increases the momentum more slowly.
  double momentum_offset = 3;
};

struct TuckerResult {
  TuckerModel model;
  double squared_error = 0;
  Index n_iter = 0;
  bool converged = false;
};

/// Improves `initial_model` by HOOI. Missing entries are imputed from the model before each sweep,
/// which decreases the error on the observed entries and converges to a stationary point of it.
TuckerResult fit_tucker(Executor& executor, const FactorData& data, TuckerModel initial_model,
                        const StoppingCriteria& stopping, const TuckerOptions& options = {});

/// Sets the missing entries of `data.values` to those of `model`, whose tensor has the same shape.
void impute_from_model(Executor& executor, FactorData& data, const TuckerModel& model);

}  // namespace schatten::factor::tucker
