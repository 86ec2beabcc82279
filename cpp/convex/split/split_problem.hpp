// The parts of a problem with a linear operator or with differences that do not depend on lam.
#pragma once

#include "convex/problem/observations.hpp"
#include "convex/split/operator_system.hpp"

namespace schatten::convex::split {

class SplitProblem {
 public:
  /// Refers to `observations`, and to the arrays and functions of `problem`.
  SplitProblem(Executor& executor, const Observations& observations, const Problem& problem);

  /// Returns whether `problem` is of this kind.
  static bool is_required(const Problem& problem);

  /// The caller's operator is this multiple of the solvers'; 1 if there is none.
  double get_operator_scale() const {
    return operator_system ? operator_system->linear_operator().scale_factor() : 1;
  }

  const Observations& observations;
  PartitionedShape shape;  // of the solution, as stored
  ModeOrder order;
  DifferenceSystem differences;
  std::optional<OperatorSystem> operator_system;
  /// A tensor of ones with the data's shape if there is an intercept, and otherwise empty.
  Tensor intercept_direction;
  /// With an operator, the bounds on the solution as observations in which every entry is missing.
  /// Without one, they are part of `observations`.
  std::optional<backend::ObservationArrays> bounds;
  bool allows_zero;  // the zero tensor is within the bounds
};

}  // namespace schatten::convex::split
