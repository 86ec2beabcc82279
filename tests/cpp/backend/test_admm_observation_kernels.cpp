// Compares the `AdmmKernels` that read observations or set the state with plain loops.
#include "backend/admm_fixture.hpp"

namespace {

using namespace schatten;
using namespace schatten::testing;

void test_summary_counts_observed_entries(const AdmmFixture& f) {
  const auto summary = f.kernels.summarize_observations(f.arrays, {-0.5, 0.25});
  CHECK(summary.observed_count == sum_entries([&](Index i) { return f.w[i] > 0; }));
  CHECK(summary.out_of_range_count ==
        sum_entries([&](Index i) { return f.y[i] < -0.5 || f.y[i] > 0.25; }));
  CHECK(summary.max_abs_value ==
        std::ranges::max(generate_entries([&](Index i) { return std::abs(f.y[i]); })));
  CHECK(summary.max_weight == 2 && summary.max_bound_distance == 0);

  backend::ObservationArrays shifted = f.arrays;
  shifted.lower = shifted.upper;
  CHECK(f.kernels.summarize_observations(shifted, {}).max_bound_distance == kUpperBound);
}

void test_first_invalid_entry_follows_the_mode_order(const AdmmFixture& f) {
  const auto is_invalid = [&](Index i) { return f.y[i] < kLowerBound || f.y[i] > kUpperBound; };
  CHECK(f.kernels.count_bound_violations(f.arrays) == sum_entries(is_invalid));
  // The reversed mode order varies the first stored mode fastest.
  Index expected = 0;
  for (Index k = 1; !is_invalid(expected); ++k) {
    expected = (k % kShape[0] * kShape[1] + k / kShape[0]) * kShape[2];
  }
  const auto entry = f.kernels.find_invalid_entry(f.arrays, {.check_bounds = true}, {2, 1, 0});
  CHECK(entry && entry->offset == expected && entry->value == f.y[expected]);
  CHECK(entry->lower == kLowerBound && entry->upper == kUpperBound);
  CHECK(!f.kernels.find_invalid_entry(f.arrays, {.range = {-1, 1}}, {0, 1, 2}));
}

void test_empty_slices_are_found_and_cleared(const AdmmFixture& f) {
  const std::vector<backend::Slice> slices = f.kernels.find_empty_slices(f.arrays);
  CHECK((slices == std::vector<backend::Slice>{{1, 5}}));
  const Entries x = generate_random_entries(2);
  const Tensor tensor = f.upload(x);
  f.kernels.clear_slices(tensor, slices);
  CHECK(f.matches(tensor, [&](Index i) { return i / kShape[2] % kShape[1] == 5 ? 0 : x[i]; }));
}

void test_loss_gradient_uses_scaled_values_and_weights(const AdmmFixture& f) {
  const backend::EntrywiseTerm term{&f.arrays, loss::Huber{{0.5}}, 2, 3};
  const auto get_gradient = [&](Index i) { return 3 * f.w[i] * clip(2 * f.y[i], -0.5, 0.5); };
  const Tensor gradient = f.executor.allocate_tensor(kShape, ScalarType::float64);
  const backend::LossAtZero result = f.kernels.evaluate_loss_gradient(term, gradient);
  CHECK(f.matches(gradient, get_gradient));
  CHECK(f.is_close(result.squared_gradient_norm,
                   sum_entries([&](Index i) { return std::pow(get_gradient(i), 2); })));
  CHECK(f.is_close(result.value, sum_entries([&](Index i) {
                     const double residual = std::abs(2 * f.y[i]);
                     return 3 * f.w[i] *
                            (residual < 0.5 ? residual * residual / 2 : residual / 2 - 0.125);
                   })));
  CHECK(f.kernels.evaluate_loss_gradient(term, {}).squared_gradient_norm ==
        result.squared_gradient_norm);
}

void test_cold_start_imputes_and_clips(const AdmmFixture& f) {
  const backend::MinimizerSums sums = f.kernels.sum_entry_minimizers(f.term);
  CHECK(sums.count == sum_entries([&](Index i) { return f.w[i] > 0; }));
  CHECK(f.is_close(sums.sum, sum_entries([&](Index i) { return f.y[i]; })));
  CHECK(f.is_close(sums.squared_sum, sum_entries([&](Index i) { return f.y[i] * f.y[i]; })));

  const Tensor states[] = {f.upload(f.y), f.upload(f.y)};
  const double shifts[] = {0.25, -1};
  f.kernels.initialize_admm_state(f.term, {states, shifts, 0.5, 0.125});
  for (int b : {0, 1}) {
    CHECK(f.matches(states[b], [&](Index i) {
      return 0.5 * clip(f.w[i] > 0 ? f.y[i] : 0.125, kLowerBound, kUpperBound) + shifts[b];
    }));
  }
}

void test_loaded_state_uses_arrays_or_gradient(const AdmmFixture& f) {
  const Entries a = generate_random_entries(2), b = generate_random_entries(3);
  const StridedView views[] = {make_view(a), make_view(b)};
  const Tensor states[] = {f.upload(a), f.upload(a)};
  const backend::InitialBlock blocks[] = {{&states[0], 2, &views[0], &views[1], 1, 1},
                                          {&states[1], 3, nullptr, nullptr, 0.5, 0.25}};
  f.kernels.load_admm_state(f.term, {blocks, views, 2, 0.5, 4, true});
  CHECK(f.matches(states[0], [&](Index i) { return 0.5 * a[i] + 2 * 4 * b[i]; }));
  CHECK(f.matches(states[1], [&](Index i) {
    const double x = 0.5 * (a[i] + b[i]);
    return x / 2 + 3 * clip(0.5 * f.w[i] * (f.y[i] - x), -0.25, 0.25);
  }));
}

void test_linear_combinations_are_assigned_in_order(const AdmmFixture& f) {
  const Entries a = generate_random_entries(2), b = generate_random_entries(3);
  const Tensor x = f.upload(a), y = f.upload(b);
  const backend::LinearTerm terms[] = {{&x, &y, 3}, {&x, &x, -2}, {&y, &x, 0.5}};
  f.kernels.assign_linear_combinations(terms);
  CHECK(f.matches(x, [&](Index i) { return 3 * b[i] - 2 * a[i]; }));
  CHECK(f.matches(y, [&](Index i) { return 1.5 * b[i] - a[i]; }));
}

void test_bounds_use_the_clipped_sum_of_components(const AdmmFixture& f) {
  const Entries a = generate_random_entries(2), b = generate_random_entries(3);
  const Entries dual = generate_random_entries(4);
  const Tensor components[] = {f.upload(a), f.upload(b)}, out = f.upload(a);
  const auto get_x = [&](Index i) { return clip(a[i] + b[i], kLowerBound, kUpperBound); };
  const auto get_loss = [&](Index i, double x) { return f.w[i] * std::pow(x - f.y[i], 2) / 2; };
  f.kernels.assemble_solution(f.term, {components, true}, 2, out);
  CHECK(f.matches(out, [&](Index i) { return 2 * get_x(i); }));

  const auto bounds = f.kernels.evaluate_bounds(f.term, {components, true}, f.upload(dual), 0.5);
  CHECK(
      f.is_close(bounds.primal_value, sum_entries([&](Index i) { return get_loss(i, get_x(i)); })));
  CHECK(f.is_close(bounds.dual_value, sum_entries([&](Index i) {
                     const double g = 0.5 * dual[i];
                     const double unbounded = f.w[i] > 0 ? f.y[i] - g / f.w[i] : g > 0 ? -1 : 1;
                     const double x = clip(unbounded, kLowerBound, kUpperBound);
                     return get_loss(i, x) + g * x;
                   })));
}

void test_copy_to_host_follows_strides(const AdmmFixture& f) {
  const Tensor tensor = f.upload(f.y);
  Entries copy(kEntryCount);
  f.kernels.copy_to_host(StridedView(tensor).transpose_modes({2, 0, 1}), copy);
  const Index fibre_count = kShape[0] * kShape[1];
  CHECK(copy == generate_entries(
                    [&](Index i) { return f.y[i % fibre_count * kShape[2] + i / fibre_count]; }));
}

}  // namespace

int main() {
  for_each_fixture([](const AdmmFixture& fixture) {
    test_copy_to_host_follows_strides(fixture);
    test_summary_counts_observed_entries(fixture);
    test_first_invalid_entry_follows_the_mode_order(fixture);
    test_empty_slices_are_found_and_cleared(fixture);
    test_loss_gradient_uses_scaled_values_and_weights(fixture);
    test_cold_start_imputes_and_clips(fixture);
    test_loaded_state_uses_arrays_or_gradient(fixture);
    test_linear_combinations_are_assigned_in_order(fixture);
    test_bounds_use_the_clipped_sum_of_components(fixture);
  });
}
