// CP fits by maximum likelihood, on sparse (COO) entries. Each row takes one damped Newton step.
#pragma once

#include "factor/cp/term.hpp"

namespace schatten::factor::cp {

enum class CpLoss {
  squared,
  poisson,   // the model is the mean of counts; the factors must be nonnegative
  logistic,  // the model is the log-odds of labels between 0 and 1
};

/// Returns the term whose squared error is the deviance of `scale` * `data` under `loss`, which is
/// not `squared`. `data` must be real and not split. Its entries must be in `slice_indices`, except
/// for the absent zeros of sparse counts.
std::unique_ptr<TensorFitTerm> make_likelihood_term(const FactorData& data, CpLoss loss,
                                                    const std::vector<int>& factor_indices,
                                                    double scale);

}  // namespace schatten::factor::cp
