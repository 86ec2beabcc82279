// The recurrence and the stopping rule of conjugate gradients, on diagonal systems.
#include <cmath>
#include <valarray>

#include "check.hpp"
#include "linalg/conjugate_gradient.hpp"

using schatten::linalg::solve_conjugate_gradient;

namespace {

using Vector = std::valarray<double>;

/// diag(diagonal) x = 1, starting from x = 0, without a preconditioner.
struct DiagonalSystem {
  Vector diagonal;
  Vector solution = 0.0 * diagonal, residual = solution + 1.0, direction = {}, product = {};

  double compute_squared_residual() const { return (residual * residual).sum(); }
  double initialize_direction() {
    direction = residual;
    return compute_squared_residual();
  }
  double compute_curvature() {
    product = diagonal * direction;
    return (direction * product).sum();
  }
  double update_solution(double step_length) {
    solution += step_length * direction;
    residual -= step_length * product;
    return compute_squared_residual();
  }
  void update_direction(double beta) { direction = residual + beta * direction; }
};

void test_needs_one_iteration_per_distinct_eigenvalue() {
  DiagonalSystem system{{1, 1, 4, 4, 9}};
  CHECK(solve_conjugate_gradient(system, {.max_iterations = 10, .relative_tolerance = 1e-10}) == 3);
  CHECK(std::abs(system.solution * system.diagonal - 1.0).max() < 1e-12);
}

void test_stops_at_iteration_limit() {
  DiagonalSystem system{{1, 4, 9}};
  CHECK(solve_conjugate_gradient(system, {.max_iterations = 2, .relative_tolerance = 0}) == 2);
}

// The first iteration halves the norm of this residual.
void test_stops_at_relative_tolerance() {
  DiagonalSystem loose{{1, 3}}, tight{{1, 3}};
  CHECK(solve_conjugate_gradient(loose, {.max_iterations = 10, .relative_tolerance = 0.51}) == 1);
  CHECK(solve_conjugate_gradient(tight, {.max_iterations = 10, .relative_tolerance = 0.49}) == 2);
}

void test_keeps_solution_at_nonpositive_curvature() {
  DiagonalSystem system{{1, -1}};
  CHECK(solve_conjugate_gradient(system, {.max_iterations = 10, .relative_tolerance = 0}) == 0);
  CHECK(std::abs(system.solution).max() == 0);
}

}  // namespace

int main() {
  test_needs_one_iteration_per_distinct_eigenvalue();
  test_stops_at_iteration_limit();
  test_stops_at_relative_tolerance();
  test_keeps_solution_at_nonpositive_curvature();
}
