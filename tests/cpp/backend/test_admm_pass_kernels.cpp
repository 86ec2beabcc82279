// Compares the fused passes of `AdmmKernels` with plain loops.
#include "backend/admm_fixture.hpp"

namespace {

using namespace schatten;
using namespace schatten::testing;

constexpr int kBlockCount = 3;
constexpr double kSteps[] = {0.5, 1, 2}, kNextSteps[] = {0.5, 1.5, 1}, kRelaxation = 1.5;
using BlockComponents = std::array<int, kBlockCount>;

/// A random iterate with one block for each mode, and its coupling step computed by plain loops.
struct SampleIterate {
  SampleIterate(const AdmmFixture& f, const BlockComponents& block_components)
      : component_weights(block_components.back() + 1) {
    std::vector<Unfolding> unfoldings;
    for (int b = 0; b < kBlockCount; ++b) unfoldings.push_back(Unfolding::from_mode(kShape, b));
    const backend::AdmmPassPlan plan = f.kernels.plan_admm_pass(kShape, unfoldings);
    Entries component_steps(component_weights.size());
    for (int b = 0; b < kBlockCount; ++b) component_steps[block_components[b]] += 1 / kSteps[b];
    for (double& step : component_steps) loss_step += step = 1 / step;
    for (int b = 0; b < kBlockCount; ++b) {
      const int c = block_components[b];
      create_block(f, b, unfoldings[b]);
      component_weights[c] = component_steps[c] / loss_step;
      blocks[b] = {&states[b],
                   plan.requires_stored_prox[b] ? &proxes[b] : nullptr,
                   &operators[b],
                   unfoldings[b],
                   c,
                   kSteps[b],
                   component_steps[c] / kSteps[b]};
    }
    iterate = {blocks, component_weights, loss_step, plan.task_entry_count};
    couple_blocks(f);
  }

  /// The prox operator of a block averages each slice with the next one, cyclically.
  void create_block(const AdmmFixture& f, int b, Unfolding unfolding) {
    Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(unfolding.n, unfolding.n);
    for (Index row = 0; row < unfolding.n; ++row) {
      matrix(row, row) = matrix(row, (row + 1) % unfolding.n) = 0.5;
    }
    operators[b].set_dense(matrix, f.scalar_type);
    s[b] = generate_random_entries(10 + b);
    z[b] = generate_entries([&](Index i) {
      const Index row = i / unfolding.after % unfolding.n;
      return (s[b][i] + s[b][i + ((row + 1) % unfolding.n - row) * unfolding.after]) / 2;
    });
    states[b] = f.upload(s[b]);
    proxes[b] = f.upload(z[b]);
  }

  void couple_blocks(const AdmmFixture& f) {
    x.assign(component_weights.size(), Entries(kEntryCount));
    for (Index i = 0; i < kEntryCount; ++i) {
      for (int b = 0; b < kBlockCount; ++b) {
        const double reflection = blocks[b].average_weight * (2 * z[b][i] - s[b][i]);
        x[blocks[b].component][i] += reflection;
        v[i] += reflection;
      }
      const double weight = loss_step * f.w[i];
      estimate[i] = clip((v[i] + weight * f.y[i]) / (1 + weight), kLowerBound, kUpperBound);
      for (std::size_t c = 0; c < x.size(); ++c)
        x[c][i] += component_weights[c] * (estimate[i] - v[i]);
    }
  }

  double get_residual(int b, Index i) const { return x[blocks[b].component][i] - z[b][i]; }
  double get_dual(int b, Index i) const { return (s[b][i] - z[b][i]) / kSteps[b]; }
  double get_updated_state(int b, Index i) const {
    return z[b][i] + kRelaxation * get_residual(b, i) + kNextSteps[b] * get_dual(b, i);
  }
  /// Returns the sum over the blocks and entries of get_term(b, i) / step_b.
  template <class Function>
  double sum_blocks(Function get_term) const {
    double sum = 0;
    for (int b = 0; b < kBlockCount; ++b) {
      sum += sum_entries([&](Index i) { return get_term(b, i); }) / kSteps[b];
    }
    return sum;
  }

  Entries component_weights, v = Entries(kEntryCount), estimate = v;
  double loss_step = 0, residual_norms[kBlockCount] = {};
  std::array<Entries, kBlockCount> s, z;
  std::vector<Entries> x;
  std::array<Tensor, kBlockCount> states, proxes;
  std::array<backend::ModeOperator, kBlockCount> operators;
  std::array<backend::AdmmBlock, kBlockCount> blocks;
  backend::AdmmIterate iterate;
  backend::AdmmUpdate update{kRelaxation, kNextSteps, residual_norms};
};

void test_update_matches_formula(const AdmmFixture& f, const BlockComponents& block_components) {
  SampleIterate sample(f, block_components);
  const Index stride = 12000, offsets[] = {0, 777, 11999};
  backend::StateSample samples[kBlockCount * 3];
  sample.update.sampling = {stride, offsets, samples};
  const auto result = f.kernels.update_admm_state(f.term, sample.iterate, sample.update);
  for (int b = 0; b < kBlockCount; ++b) {
    CHECK(f.matches(sample.states[b], [&](Index i) { return sample.get_updated_state(b, i); }));
    CHECK(f.is_close(std::pow(sample.residual_norms[b], 2),
                     sum_entries([&](Index i) { return std::pow(sample.get_residual(b, i), 2); })));
    for (Index k = 0; k < 3; ++k) {
      CHECK(f.is_close(samples[b * 3 + k].primal, sample.z[b][k * stride + offsets[k]]));
      CHECK(f.is_close(samples[b * 3 + k].dual, sample.get_dual(b, k * stride + offsets[k])));
    }
  }
  const double loss =
      sum_entries([&](Index i) { return f.w[i] * std::pow(sample.estimate[i] - f.y[i], 2) / 2; });
  CHECK(std::abs(result.estimated_loss / loss - 1) < 0.25);  // from a sample of the entries
}

void test_anderson_history_is_recorded_and_combined(const AdmmFixture& f) {
  SampleIterate first(f, {0, 0, 0}), second(f, {0, 1, 2});
  const Shape shape = {backend::kAndersonDepth, kBlockCount, kEntryCount};
  const Tensor states = f.executor.allocate_tensor(shape, f.scalar_type);
  const Tensor residuals = f.executor.allocate_tensor(shape, f.scalar_type);
  first.update.anderson = {&states, &residuals, {3, 2, 1, 0}, 0};
  second.update.anderson = {&states, &residuals, {0, 3, 2, 1}, 1};
  f.kernels.update_admm_state(f.term, first.iterate, first.update);
  const auto result = f.kernels.update_admm_state(f.term, second.iterate, second.update);
  for (int age : {0, 1}) {
    CHECK(f.is_close(result.residual_products[age], second.sum_blocks([&](int b, Index i) {
      return second.get_residual(b, i) * (age == 0 ? second : first).get_residual(b, i);
    })));
  }
  f.kernels.combine_anderson_history(*second.update.anderson, {0, 0.25}, second.states);
  for (int b = 0; b < kBlockCount; ++b) {
    CHECK(f.matches(second.states[b], [&](Index i) {
      return 0.75 * second.get_updated_state(b, i) + 0.25 * first.get_updated_state(b, i);
    }));
  }
}

void test_displacement_is_recorded(const AdmmFixture& f) {
  SampleIterate sample(f, {0, 1, 2});
  const Entries previous = generate_random_entries(2), p = generate_random_entries(3);
  const Tensor previous_prox[] = {f.upload(previous), f.upload(previous), f.upload(previous)};
  const Tensor displacements[] = {f.upload(p), f.upload(p), f.upload(p)};
  sample.update.displacement = {previous_prox, displacements, 2, 2.0};
  const auto products =
      f.kernels.update_admm_state(f.term, sample.iterate, sample.update).displacement_products;
  const auto get_q = [&](int b, Index i) { return sample.z[b][i] - previous[i] - 2 * p[i]; };
  CHECK(f.is_close(products.inner_product,
                   sample.sum_blocks([&](int b, Index i) { return get_q(b, i) * p[i]; })));
  CHECK(f.is_close(products.squared_current_norm,
                   sample.sum_blocks([&](int b, Index i) { return std::pow(get_q(b, i), 2); })));
  CHECK(f.is_close(products.squared_previous_norm,
                   sample.sum_blocks([&](int, Index i) { return p[i] * p[i]; })));
  for (int b = 0; b < kBlockCount; ++b) {
    CHECK(f.matches(previous_prox[b], [&](Index i) { return sample.z[b][i]; }));
    CHECK(f.matches(displacements[b], [&](Index i) { return sample.z[b][i] - previous[i]; }));
  }
}

void test_overlapped_duals_sum_to_the_dual_point(const AdmmFixture& f) {
  const SampleIterate sample(f, {0, 0, 0});
  const Tensor components[] = {f.upload(f.y)}, dual_point = f.upload(f.y);
  const double weights[] = {0.5, 0.25, 0.25};
  const int leading_blocks[] = {0};
  const double error = f.kernels.extract_primal_dual(
      f.term, sample.iterate,
      {components, &dual_point, weights, false, false, leading_blocks, 0, kInfinity});
  CHECK(error < 1000 * get_unit_roundoff(f.scalar_type));
  CHECK(f.matches(components[0], [&](Index i) { return sample.estimate[i]; }));
  const Entries point = f.download(dual_point);
  const Entries dual_sum = generate_entries([&](Index i) {
    return sample.get_dual(0, i) + sample.get_dual(1, i) + sample.get_dual(2, i);
  });
  for (Index i = 0; i < kEntryCount; ++i) {
    // A missing entry has dual 0, unless a bound is active.
    const bool is_interior =
        sample.estimate[i] > kLowerBound + 1e-6 && sample.estimate[i] < kUpperBound - 1e-6;
    if (f.w[i] > 0) CHECK(f.is_close(point[i], dual_sum[i]));
    if (f.w[i] == 0 && is_interior) CHECK(point[i] == 0);
  }
  for (int b = 0; b < kBlockCount; ++b) {
    CHECK(f.matches(sample.states[b], [&](Index i) {
      return sample.get_dual(b, i) + weights[b] * (point[i] - dual_sum[i]);
    }));
  }
}

void test_one_latent_component_restores_feasibility(const AdmmFixture& f) {
  const SampleIterate sample(f, {0, 1, 2});
  const Tensor dual_point = f.upload(f.y);
  const double weights[] = {1, 1, 1};
  const int leading_blocks[] = {0, 1, 2};
  f.kernels.extract_primal_dual(
      f.term, sample.iterate,
      {sample.states, &dual_point, weights, true, false, leading_blocks, 1, kInfinity});
  CHECK(f.matches(dual_point,
                  [&](Index i) { return (sample.estimate[i] - sample.v[i]) / sample.loss_step; }));
  for (int c = 0; c < kBlockCount; ++c) {
    CHECK(f.matches(sample.states[c], [&](Index i) {
      const double sum = sample.z[0][i] + sample.z[1][i] + sample.z[2][i];
      return sample.z[c][i] + (c == 1 ? clip(sum, kLowerBound, kUpperBound) - sum : 0);
    }));
  }
}

}  // namespace

int main() {
  for_each_fixture([](const AdmmFixture& fixture) {
    test_update_matches_formula(fixture, {0, 0, 0});
    test_update_matches_formula(fixture, {0, 0, 1});
    test_update_matches_formula(fixture, {0, 1, 2});
    test_anderson_history_is_recorded_and_combined(fixture);
    test_displacement_is_recorded(fixture);
    test_overlapped_duals_sum_to_the_dual_point(fixture);
    test_one_latent_component_restores_feasibility(fixture);
  });
}
