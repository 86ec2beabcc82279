// Sequentially truncated higher-order SVD (HOSVD) of `FactorData::values`.
#pragma once

#include "factor/tucker/model.hpp"

namespace schatten::factor::tucker {

/// Returns the HOSVD with `ranks`, which are in storage order. Unless `exact`, long modes get
/// approximate singular vectors, which suffice to initialize an iterative solver.
TuckerModel truncate_to_ranks(Executor& executor, const FactorData& data, const Shape& ranks,
                              bool exact);

/// Returns an HOSVD whose ranks are chosen so that its squared error is at most
/// `max_squared_error`.
TuckerModel truncate_to_error(Executor& executor, const FactorData& data, double max_squared_error);

}  // namespace schatten::factor::tucker
