// Once its workspaces have grown, ADMM allocates nothing in an iteration. Without an operator or
// differences, a certificate does not allocate either.
#include <cmath>
#include <new>

#include "backend/cpu/cpu_executor.hpp"
#include "check.hpp"
#include "convex/solver.hpp"

namespace {

std::atomic<long> allocation_count = 0;

}  // namespace

// The linker redirects the library's own calls here, which covers Eigen but not BLAS or OpenMP.
extern "C" void* __real_malloc(std::size_t);
extern "C" void* __wrap_malloc(std::size_t size) {
  ++allocation_count;
  return __real_malloc(size);
}

void* operator new(std::size_t size) { return __wrap_malloc(size); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return __wrap_malloc(size); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  ++allocation_count;
  const auto granularity = static_cast<std::size_t>(alignment);
  return std::aligned_alloc(granularity, (size + granularity - 1) / granularity * granularity);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}

namespace {

using namespace schatten;

/// Returns the number of iterations that allocate. `excludes_certificates` leaves out those that
/// compute one.
long count_allocating_iterations(const convex::Problem& problem, bool excludes_certificates) {
  long iteration_count = 0, allocating_count = 0, previous_count = 0;
  convex::SolverOptions options{.tol = 1e-10, .max_iter = 99};
  options.on_iteration = [&](const convex::IterationRecord& record) {
    ++iteration_count;
    const bool has_allocated =
        allocation_count > std::exchange(previous_count, allocation_count.load());
    allocating_count += has_allocated && (std::isnan(record.gap) || !excludes_certificates);
  };
  cpu::CpuExecutor executor(1);
  convex::Solver solver(options);
  solver.set_problem(executor, problem);
  solver.solve(executor, 0.3);
  std::printf("%ld of %ld iterations allocated\n", allocating_count, iteration_count);
  CHECK(iteration_count >= 40);
  return allocating_count;
}

}  // namespace

int main() {
  // Initialization, acceleration, promotion to float64, the first certificate and rank increases.
  constexpr long kMaxAllocatingCount = 10;
  const Tensor data({60, 20, 18}, ScalarType::float64);
  for (Index i = 0; i < data.size(); ++i) {
    const double noise = hash_counter(i) % 1000 / 5000.0;
    const double signal = std::sin(i / 360 * 0.3) * std::cos(i / 18 % 20) * (1 + i % 18 * 0.1);
    data.data<double>()[i] = hash_counter(~i) % 3 == 0 ? kNaN : signal + noise;
  }
  for (const convex::Norm& norm : {convex::Norm{convex::NormFamily::overlapped, 1, 1, {1, 1, 1}},
                                   convex::Norm{convex::NormFamily::latent, 1, 1, {1, 1, 1}},
                                   convex::Norm{convex::NormFamily::latent, 1.2, 3, {1, 1, 1}}}) {
    CHECK(count_allocating_iterations({.data = StridedView(data), .norm = norm}, false) <=
          kMaxAllocatingCount);
  }

  const convex::TubalNorm tubal{convex::TransformKind::fourier, {0, 1}, {0, 2}};
  CHECK(count_allocating_iterations(
            {.data = StridedView(data), .norm = {.weights = {1, 1, 1}, .tubal = tubal}}, true) <=
        kMaxAllocatingCount);
  const Tensor matrix({80, 120}, ScalarType::float64), targets({80}, ScalarType::float64);
  fill_random(MatrixMap(matrix.data<double>(), matrix.size(), 1), 1);
  fill_random(MatrixMap(targets.data<double>(), targets.size(), 1), 2);
  const convex::Problem regression{
      .data = StridedView(targets),
      .norm = {convex::NormFamily::latent, 1, 1, {1, 1, 1}},
      .loss = {"absolute"},
      .linear_operator = convex::LinearOperator{.shape = {6, 5, 4}, .matrix = StridedView(matrix)}};
  CHECK(count_allocating_iterations(regression, true) <= kMaxAllocatingCount);
}
