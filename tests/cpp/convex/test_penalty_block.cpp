// ADMM and its certificate work with a `PenaltyBlock` that the library does not define.
#include <cmath>

#include "backend/cpu/cpu_executor.hpp"
#include "check.hpp"
#include "convex/admm/admm.hpp"
#include "convex/problem/entrywise_data_fit.hpp"

namespace {

using namespace schatten;
using namespace schatten::convex;

class FrobeniusBlock final : public PenaltyBlock {
 public:
  using PenaltyBlock::PenaltyBlock;

  double get_prox_threshold(const ProxParameters&) const override { return 0; }
  double get_small_value_gain() const override { return 0; }
  std::optional<NormGroup> apply_prox(VectorMap values, const ProxParameters& parameters,
                                      VectorMap result) const override {
    result = select_max(1 - parameters.step * weight / values.norm(), 0.0) * values;
    return std::nullopt;
  }
  double get_norm_weight() const override { return weight; }
  double evaluate_norm(VectorMap values) const override { return values.norm(); }
  double evaluate_dual_norm(VectorMap values) const override { return values.norm(); }
  double get_dual_norm_bound() const override { return 1; }
  double compute_feasible_scale(VectorMap, double) const override { return 1; }
  double evaluate_support_function(VectorMap) const override { return 0; }
  SpectrumExtent get_primal_extent() const override { return SpectrumExtent::all_values; }
  SpectrumExtent get_dual_extent() const override { return SpectrumExtent::all_values; }
};

/// The minimum of |W - Y|^2 / 2 + t |W| over the observed entries is t |Y| - t^2 / 2 for t < |Y|.
void test_custom_block_reaches_closed_form_optimum() {
  const Shape shape = {7, 6, 5};
  std::vector<double> values(count_entries(shape));
  double squared_norm = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = i % 11 == 0 ? kNaN : std::sin(0.1 * i * i);
    if (i % 11 != 0) squared_norm += values[i] * values[i];
  }
  const Problem problem{.data = {values.data(), ElementType::float64, shape, {30, 5, 1}},
                        .norm = {NormFamily::overlapped, 2, 1, {1, 0.5, 2}}};
  PenaltyBlockList blocks;
  for (int mode = 0; mode < 3; ++mode) {
    blocks.push_back(std::make_unique<FrobeniusBlock>(BlockDescriptor{
        0, mode, mode, Unfolding::make_wide(shape, mode), problem.norm.weights[mode]}));
  }

  backend::cpu::CpuExecutor executor(1);
  const Observations observations(executor, problem);
  const double lam = 0.8, threshold = lam * (1 + 0.5 + 2);
  const EntrywiseDataFit data_fit(executor, observations, problem.loss, lam);
  const Penalty penalty(problem.norm, std::move(blocks), shape, observations.order());
  const SolverOptions options{.tol = 1e-8};
  IterationHistory history(options, data_fit.objective_scale_factor());
  const Solution solution =
      admm::AdmmSolver().solve(executor, penalty, data_fit, {}, options, history);

  const double expected = threshold * std::sqrt(squared_norm) - threshold * threshold / 2;
  CHECK(solution.status == SolverStatus::converged);
  CHECK(std::abs(solution.objective / expected - 1) <= options.tol);
  CHECK(std::abs(solution.lower_bound / expected - 1) <= options.tol);
}

}  // namespace

int main() { test_custom_block_reaches_closed_form_optimum(); }
