// Arguments and results of the `AdmmKernels` that read observations.
#pragma once

#include "loss/scalar_losses.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::backend {

/// Arrays of one shape, of which only `values` is required. An entry is observed if its value is
/// not NaN, its mask is nonzero and its weight is positive. A missing entry has y = w = 0.
/// A complex entry is missing if either part is NaN. Its mask and weight are equal in both parts.
struct ObservationArrays {
  StridedView values;  // y
  StridedView mask;
  StridedView weights;       // w; 1 if absent
  StridedView lower, upper;  // bounds on the solution; both or neither
  /// The largest observed weight, from which kernels limit scaled weights so that none overflows.
  double max_weight = 1;
  /// True only if every entry is observed. Kernels then skip the test for missing entries.
  bool is_complete = false;
};

/// The function F(x) = sum_i w_i f(x_i, y_i) on lower <= x <= upper. The dual variable of an entry
/// is minus the slope of its term, which for the squared loss is the weighted residual.
/// For complex entries f is a `ResidualLoss` of the modulus |x_i - y_i|, and there are no bounds.
struct EntrywiseTerm {
  const ObservationArrays* arrays;
  loss::ScalarLoss loss;    // f
  double value_scale = 1;   // multiplies the values and the bounds
  double weight_scale = 1;  // multiplies the weights
};

struct ValueRange {
  double min_value = -kInfinity, max_value = kInfinity;
};

struct ObservationSummary {
  Index observed_count = 0;
  Index out_of_range_count = 0;
  double max_abs_value = 0;  // of the observed entries
  double max_weight = 1;
  /// The largest distance from 0 to an entry's interval [lower, upper].
  double max_bound_distance = 0;
};

/// An observed value is invalid if it is outside `range` or, with `check_bounds`, its own bounds.
struct ValidityCriterion {
  ValueRange range = {};
  bool check_bounds = false;
};

struct InvalidEntry {
  Index offset;  // among the local entries, in storage order
  double value, lower, upper;
};

/// The entries whose global index in the stored mode `position` equals `index`.
struct Slice {
  int position;
  Index index;
  bool operator==(const Slice&) const = default;
};

struct LossAtZero {
  double value;                  // F(0)
  double squared_gradient_norm;  // |grad F(0)|^2
};

/// Sums of 1, x and x^2 over the observed entries, for x = `estimate_minimizer(y)`.
struct MinimizerSums {
  double count, sum, squared_sum;
};

}  // namespace schatten::backend
