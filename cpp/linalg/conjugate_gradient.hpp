// Preconditioned conjugate gradients, generic over the vector space.
#pragma once

#include <concepts>

namespace schatten::linalg {

/// A symmetric positive definite system A x = b with a preconditioner M.
///
/// The system owns the solution x, the residual r = b - A x, the search direction p and the product
/// q = A p. Each operation is a whole step of the recurrence, so it can be one fused pass.
///
///   initialize_direction()         computes r for the initial x, p = M^-1 r; returns <r, M^-1 r>
///   compute_curvature()            q = A p; returns <p, q>
///   update_solution(step_length)   x += step_length p, r -= step_length q; returns <r, M^-1 r>
///   update_direction(beta)         p = M^-1 r + beta p
template <class System>
concept ConjugateGradientSystem = requires(System& system, double scalar) {
  { system.initialize_direction() } -> std::same_as<double>;
  { system.compute_curvature() } -> std::same_as<double>;
  { system.update_solution(scalar) } -> std::same_as<double>;
  system.update_direction(scalar);
};

/// Stopping rule of `solve_conjugate_gradient`.
struct ConjugateGradientOptions {
  /// Maximum number of products with A, apart from the one for the initial residual.
  int max_iterations;
  /// The iteration stops when sqrt(<r, M^-1 r>) is at most this fraction of its initial value.
  double relative_tolerance;
};

/// Improves the solution that `system` holds, and returns the number of completed iterations.
///
/// It also stops at a search direction whose curvature is not positive, which rounding causes in a
/// nearly singular system. The solution is then the last iterate.
template <ConjugateGradientSystem System>
int solve_conjugate_gradient(System& system, const ConjugateGradientOptions& options) {
  double squared_norm = system.initialize_direction();
  const double target = options.relative_tolerance * options.relative_tolerance * squared_norm;
  int iteration = 0;
  for (; iteration < options.max_iterations && squared_norm > target; ++iteration) {
    const double curvature = system.compute_curvature();
    if (!(curvature > 0)) break;
    const double previous_squared_norm = squared_norm;
    squared_norm = system.update_solution(squared_norm / curvature);
    system.update_direction(squared_norm / previous_squared_norm);
  }
  return iteration;
}

}  // namespace schatten::linalg
