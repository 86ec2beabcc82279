// Tests every method of the dense convex solver, on two threads.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/tensor_operations.hpp"
#include "convex/admm/continuation.hpp"
#include "convex/solver.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;

constexpr convex::NormFamily kFamilies[] = {convex::NormFamily::overlapped,
                                            convex::NormFamily::latent};
const Shape kSmallShape = {7, 6, 5};
const Shape kFloat32Shape = {23, 21, 18};  // large enough for ADMM to iterate in float32

convex::Norm make_norm(convex::NormFamily family, const Shape& shape, double p = 1, double q = 1) {
  return {family, p, q, Values(shape.size(), 1)};
}

/// Solves at lam = fraction * lambda_max, and checks that the components or dual blocks sum up.
convex::Solution solve_and_verify(const convex::Problem& problem, double fraction,
                                  convex::SolverMethod method = convex::SolverMethod::automatic) {
  cpu::CpuExecutor executor(2);
  convex::Solver solver({.method = method, .certificate = true});
  solver.set_problem(executor, problem);
  const convex::Solution solution =
      solver.solve(executor, fraction * solver.compute_lambda_max(executor));
  CHECK(solution.status == convex::SolverStatus::converged && solution.gap <= 1e-4);
  CHECK(solution.tensor.scalar_type() == problem.data.scalar_type());

  const bool latent = problem.norm.family == convex::NormFamily::latent;
  const Values total = read_values(latent ? solution.tensor : solution.dual_point);
  Values sum(total.size());
  for (int k = 0; k < solution.tensor.order(); ++k) {
    const Values summand =
        read_values(latent ? solution.build_component(executor, k) : solution.dual_blocks[k]);
    std::ranges::transform(sum, summand, sum.begin(), std::plus<>());
  }
  CHECK(sum == total || compute_relative_distance(sum, total) < 1e-5);
  return solution;
}

void test_admm_imputes_missing_entries(convex::NormFamily family, ScalarType scalar_type) {
  const Values truth = make_low_rank(kFloat32Shape);
  const Tensor data = make_tensor(corrupt_values(truth, 0.05, 30), kFloat32Shape, scalar_type);
  const convex::Problem problem{.data = StridedView(data), .norm = make_norm(family, data.shape())};
  CHECK(compute_relative_distance(read_values(solve_and_verify(problem, 0.02).tensor), truth) <
        0.1);
}

void test_admm_supports_every_loss(convex::NormFamily family, ScalarType scalar_type) {
  Values labels = make_low_rank(kSmallShape);
  for (double& label : labels) label = label > 0;
  const Tensor data = make_tensor(corrupt_values(labels, 0, 20), kSmallShape, scalar_type);
  for (const char* name : {"squared", "absolute", "huber", "logistic", "poisson"}) {
    solve_and_verify(
        {.data = StridedView(data), .norm = make_norm(family, kSmallShape), .loss = {name, 0.3}},
        0.4);
  }
}

void test_admm_supports_weights_bounds_and_exponents(convex::NormFamily family,
                                                     ScalarType scalar_type) {
  const Tensor data =
      make_tensor(corrupt_values(make_low_rank(kSmallShape), 0.1), kSmallShape, scalar_type);
  const double weights[] = {1, 0.5, 2, 1, 3}, lower = -1, upper = 2;
  const bool observed_mask[] = {true, true, false, true, true, true};
  const convex::Problem problem{
      .data = StridedView(data),
      .mask = {observed_mask, ElementType::boolean, kSmallShape, {0, 1, 0}},
      .entry_weights = {weights + 4, ElementType::float64, kSmallShape, {0, 0, -1}},
      .lower = {&lower, ElementType::float64, kSmallShape, {0, 0, 0}},
      .upper = {&upper, ElementType::float64, kSmallShape, {0, 0, 0}},
      .norm = make_norm(family, kSmallShape, 1.5, 3)};
  const auto [min_value, max_value] =
      std::ranges::minmax(read_values(solve_and_verify(problem, 0.1).tensor));
  CHECK(min_value >= lower && max_value <= upper);
}

void test_zero_lam_fits_exactly_and_large_lam_gives_zero(convex::NormFamily family,
                                                         ScalarType scalar_type) {
  const Tensor data =
      make_tensor(corrupt_values(make_low_rank(kSmallShape), 0, 20), kSmallShape, scalar_type);
  const convex::Problem problem{.data = StridedView(data), .norm = make_norm(family, kSmallShape)};
  const Values observed = read_values(data), fit = read_values(solve_and_verify(problem, 0).tensor);
  for (std::size_t i = 0; i < observed.size(); ++i)
    CHECK(std::isnan(observed[i]) || fit[i] == observed[i]);
  CHECK(read_values(solve_and_verify(problem, 1.01).tensor) == Values(observed.size()));
}

void test_tall_mode_in_every_position(convex::NormFamily family, ScalarType scalar_type) {
  for (const Shape& shape : {Shape{90, 4, 3}, Shape{4, 90, 3}, Shape{4, 3, 90}}) {
    for (unsigned percent_missing : {0, 5}) {
      const Values truth = make_low_rank(shape);
      const Tensor data =
          make_tensor(corrupt_values(truth, 0.05, percent_missing), shape, scalar_type);
      const convex::Solution solution =
          solve_and_verify({.data = StridedView(data), .norm = make_norm(family, shape)}, 0.05);
      CHECK(compute_relative_distance(read_values(solution.tensor, solution.order), truth) < 0.3);
    }
  }
}

void test_warm_start_matches_cold_start(convex::NormFamily family, ScalarType scalar_type) {
  const Tensor data =
      make_tensor(corrupt_values(make_low_rank(kSmallShape), 0.3), kSmallShape, scalar_type);
  const convex::Problem problem{.data = StridedView(data).transpose_modes({2, 0, 1}),
                                .norm = make_norm(family, kSmallShape)};
  cpu::CpuExecutor executor(2);
  convex::Solver solver({.keep_state = true});
  solver.set_problem(executor, problem);
  const double lambda_max = solver.compute_lambda_max(executor);
  for (double fraction : {0.5, 0.3, 0.2, 0.1}) {
    const double objective = solver.solve(executor, fraction * lambda_max).objective;
    CHECK(std::abs(objective / solve_and_verify(problem, fraction).objective - 1) < 2e-4);
  }
}

void test_newton_matches_admm(ScalarType scalar_type) {
  for (const Shape& shape : {Shape{70, 11, 9}, Shape{5, 4, 1, 6}, Shape{9, 12}}) {
    const Tensor data = make_tensor(corrupt_values(make_low_rank(shape), 0.5), shape, scalar_type);
    const convex::Problem problem{.data = StridedView(data),
                                  .norm = make_norm(convex::NormFamily::latent, shape)};
    const convex::Solution newton = solve_and_verify(problem, 0.1, convex::SolverMethod::newton);
    CHECK(newton.method == convex::SolverMethod::newton);
    CHECK(std::abs(newton.objective /
                       solve_and_verify(problem, 0.1, convex::SolverMethod::admm).objective -
                   1) < 2e-4);
  }
}

void test_alpha_increases_objective(ScalarType scalar_type) {
  const Tensor data =
      make_tensor(corrupt_values(make_low_rank(kSmallShape), 0.1), kSmallShape, scalar_type);
  convex::Problem problem{.data = StridedView(data),
                          .norm = make_norm(convex::NormFamily::latent, kSmallShape)};
  const double unconstrained = solve_and_verify(problem, 0.2).objective;
  problem.alpha = 2;
  CHECK(solve_and_verify(problem, 0.2).objective > 1.01 * unconstrained);
}

void test_continuation_imputes_missing_entries() {
  const Shape shape = {12, 11, 10};
  const Values truth = make_low_rank(shape);
  const Tensor data = make_tensor(corrupt_values(truth, 0, 40), shape);
  const convex::Problem problem{.data = StridedView(data),
                                .norm = make_norm(convex::NormFamily::overlapped, shape)};
  cpu::CpuExecutor executor(2);
  const Tensor start = backend::create_zeros(executor, shape, ScalarType::float64);
  const Tensor imputed =
      convex::admm::run_continuation(executor, problem, StridedView(start), {10, 0.1, 40});
  CHECK(compute_relative_distance(read_values(imputed), truth) < 0.05);
}

void test_solver_is_reusable_after_exception() {
  const Tensor data =
      make_tensor(corrupt_values(make_low_rank(kFloat32Shape), 0.1, 5), kFloat32Shape);
  cpu::CpuExecutor executor(2);
  convex::Solver solver(
      {.tol = 1e-2, .keep_state = true, .on_iteration = [](const convex::IterationRecord& record) {
         if (record.iteration == 2) throw record;
       }});
  solver.set_problem(executor, {.data = StridedView(data),
                                .norm = make_norm(convex::NormFamily::latent, data.shape())});
  CHECK(throws<convex::IterationRecord>([&] { solver.solve(executor, 5); }));
  solver.options().on_iteration = {};
  CHECK(solver.solve(executor, 5).status == convex::SolverStatus::converged);
}

}  // namespace

int main() {
  for (ScalarType scalar_type : kScalarTypes) {
    for (convex::NormFamily family : kFamilies) {
      test_admm_imputes_missing_entries(family, scalar_type);
      test_admm_supports_every_loss(family, scalar_type);
      test_admm_supports_weights_bounds_and_exponents(family, scalar_type);
      test_zero_lam_fits_exactly_and_large_lam_gives_zero(family, scalar_type);
      test_tall_mode_in_every_position(family, scalar_type);
      test_warm_start_matches_cold_start(family, scalar_type);
    }
    test_newton_matches_admm(scalar_type);
    test_alpha_increases_objective(scalar_type);
  }
  test_continuation_imputes_missing_entries();
  test_solver_is_reusable_after_exception();
}
