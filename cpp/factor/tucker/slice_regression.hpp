// Ridge regressions of the rows of a Tucker factor on the observed entries of their slices.
//
// Modes are in the data's storage order, and values in its units. The data must not be split. Both
// functions overwrite the missing entries of `data.values`.
#pragma once

#include "factor/tucker/model.hpp"

namespace schatten::factor::tucker {

struct SliceRegressionOptions {
  /// A regression costs rank^2 operations for each entry, so a mode of higher rank has none.
  Index max_rank = 24;
  /// The operations up to which a mode has a regression at any rank.
  double small_cost = 0x1p28;
  /// The minimum ridge, in units of the roundoff of the data's scalar type. It is above the
  /// rounding error of a Gram matrix.
  double min_ridge = 200;
  /// The products of regressors that one pass over the mask sums. It bounds the memory.
  Index products_per_pass = 32;
};

inline constexpr SliceRegressionOptions kSliceRegressionOptions;

/// Replaces each factor of `model` in turn by the solution of its regressions, which shrinks to
/// zero what the observed entries do not determine. The ridge of a regressor is `noise_variance`
/// over the variance of its coefficients.
void regress_factors(Executor& executor, FactorData& data, double noise_variance,
                     TuckerModel& model);

/// Returns the posterior variance of those regressions' predictions, summed over the missing
/// entries and the modes.
double compute_imputation_variance(Executor& executor, FactorData& data, double noise_variance,
                                   const TuckerModel& model);

}  // namespace schatten::factor::tucker
