// Selection of a loss by name.
#pragma once

#include <string>

#include "loss/scalar_losses.hpp"

namespace schatten::loss {

struct LossSpec {
  std::string name = "squared";
  double parameter = 0;  // Huber's delta, in the data's units
};

/// Returns the loss that `spec` names, for data that have been divided by `scale_factor`. Throws
/// std::invalid_argument if the name is unknown.
ScalarLoss make_loss(const LossSpec& spec, double scale_factor = 1);

LossTraits get_traits(const ScalarLoss& scalar_loss);

}  // namespace schatten::loss
