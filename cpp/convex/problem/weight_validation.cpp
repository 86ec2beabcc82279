#include "convex/problem/weight_validation.hpp"

#include <stdexcept>

#include "base/error_format.hpp"

namespace schatten::convex {

void validate_mode_weights(std::span<const double> weights, NormFamily family) {
  const double excluded_weight = family == NormFamily::latent ? kInfinity : 0;
  for (Index mode = 0; mode < std::ssize(weights); ++mode) {
    const double weight = weights[mode];
    if ((weight > 0 && weight < kInfinity) || weight == excluded_weight) continue;
    throw std::invalid_argument("weights has " + format_number(weight) + " at index (" +
                                std::to_string(mode) + ",); each must be positive and finite, or " +
                                format_number(excluded_weight) + " to exclude the mode");
  }
  if (std::ranges::count(weights, excluded_weight) < std::ssize(weights)) return;
  std::string text;
  for (double weight : weights) text += (text.empty() ? "" : ", ") + format_number(weight);
  throw std::invalid_argument("weights=[" + text + "] includes no mode in the norm; " +
                              "at least one weight must be positive and finite");
}

}  // namespace schatten::convex
