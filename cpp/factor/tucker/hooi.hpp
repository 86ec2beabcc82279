// One sweep of higher-order orthogonal iteration (HOOI).
#pragma once

#include "factor/tucker/model.hpp"

namespace schatten::factor::tucker {

/// Fits each factor of `model` in turn to `x`, which is stored in `order`, and then the core. Reads
/// `x` twice, whatever its number of modes.
void run_hooi_sweep(Executor& executor, const Tensor& x, const ModeOrder& order,
                    TuckerModel& model);

}  // namespace schatten::factor::tucker
