// The CP decomposition of one dense tensor from one start, for callers of the C++ interface.
#pragma once

#include "factor/cp/als.hpp"

namespace schatten::factor::cp {

struct DecompositionSpec {
  Index rank = 1;
  double ridge = 0;  // in the caller's units
  bool nonnegative = false;
  std::uint64_t seed = 0;
};

struct NormalizedModel {
  std::vector<double> weights;           // descending, in the caller's units
  std::vector<Eigen::MatrixXd> factors;  // as `Factor::rows`; each component has norm 1 or is 0
  double relative_error = 0;
  Index n_iter = 0;
  bool converged = false;
};

/// Runs ALS from the spectral initialization, completed with random components.
NormalizedModel decompose_tensor(Executor& executor, FactorData& data,
                                 const DecompositionSpec& spec, const StoppingCriteria& stopping);

}  // namespace schatten::factor::cp
