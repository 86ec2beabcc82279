#include "loss/loss.hpp"

#include <stdexcept>

namespace schatten::loss {

ScalarLoss make_loss(const LossSpec& spec, double scale_factor) {
  if (spec.name == "squared") return Squared{};
  if (spec.name == "absolute") return Absolute{};
  if (spec.name == "huber") return Huber{{spec.parameter / scale_factor}};
  if (spec.name == "logistic") return Logistic{};
  if (spec.name == "poisson") return Poisson{};
  throw std::invalid_argument(
      "loss='" + spec.name +
      "': it must be 'squared', 'absolute', 'huber', 'logistic' or 'poisson'");
}

LossTraits get_traits(const ScalarLoss& scalar_loss) {
  return std::visit([]<class Loss>(const Loss&) { return Loss::kTraits; }, scalar_loss);
}

}  // namespace schatten::loss
