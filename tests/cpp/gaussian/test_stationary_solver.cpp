// The stationary solver finds the constrained minimum, and can be cancelled.
#include "backend/cpu/cpu_executor.hpp"
#include "gaussian/stationary_basis.hpp"
#include "gaussian/stationary_solver.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;

const Shape kShape = {2, 2, 131, 6};  // a channel mode, a fast and a dense cosine transform
constexpr Index kEntryCount = 2 * 2 * 131 * 6;

struct Fixture {
  Fixture() {
    for (Index i = 0; i < kEntryCount; ++i) {
      mask[i] = hash_counter(i) % 3 == 0;
      precisions[i] = 1 + i / 6 % 131;
      gains[i] = 1 / precisions[i];
    }
    const Eigen::MatrixXd rotation{{0.6, 0.8}, {-0.8, 0.6}};
    problem = {.components = {rotation},
               .missing_mask = StridedView(make_tensor_view(mask)),
               .precisions = StridedView(make_tensor_view(precisions)),
               .max_iterations = 200,
               .squared_change_threshold = 1e-10};
  }
  static Tensor make_tensor_view(Values& x) { return {kShape, ScalarType::float64, x.data()}; }

  Values mask = Values(kEntryCount), precisions = mask, gains = mask;
  const Tensor tiles = make_tensor(make_low_rank(kShape), kShape, ScalarType::float32);
  gaussian::StationaryProblem problem;
};

void test_gradient_vanishes_at_missing_entries(Executor& executor, int level_count) {
  Fixture fixture;
  gaussian::StationaryProblem& problem = fixture.problem;
  problem.levels.assign(
      level_count, {problem.missing_mask, StridedView(Fixture::make_tensor_view(fixture.gains))});
  const Values start = read_values(fixture.tiles);
  CHECK(solve_stationary_problem(executor, problem, fixture.tiles) < problem.max_iterations);
  const Values solution = read_values(fixture.tiles);
  gaussian::StationaryBasis(executor, kShape, problem.components)
      .apply_filter(fixture.tiles, problem.precisions, fixture.tiles);
  const Values gradient = read_values(fixture.tiles);
  for (Index i = 0; i < kEntryCount; ++i)
    CHECK(fixture.mask[i] ? std::abs(gradient[i]) < 2e-3 : solution[i] == start[i]);
}

void test_cancellation() {
  struct Cancelled {};
  cpu::CpuExecutor executor(1, [] { throw Cancelled{}; });
  const Fixture fixture;
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // exceeds the polling interval
  bool was_cancelled = false;
  try {
    solve_stationary_problem(executor, fixture.problem, fixture.tiles);
  } catch (const Cancelled&) {
    was_cancelled = true;
  }
  CHECK(was_cancelled);
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    for (int level_count : {0, 1, 2})
      test_gradient_vanishes_at_missing_entries(executor, level_count);
  }
  test_cancellation();
}
