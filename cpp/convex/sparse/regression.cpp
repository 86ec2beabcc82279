#include "convex/sparse/regression.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "convex/sparse/entry_vector.hpp"
#include "convex/sparse/fibre_ridge.hpp"
#include "convex/sparse/options.hpp"

namespace schatten::convex::sparse {
namespace {

constexpr RegressionOptions kOptions;
constexpr double kRelativeError = kOptions.roundoff_count * get_unit_roundoff(ScalarType::float64);

/// The entries of a `Regression::Component`, for loops that capture by value.
struct ComponentArrays {
  double *source, *values, *direction_source, *direction_values, *ridge_fit;
};

/// The two fused passes of a conjugate gradient iteration. Each handles all modes chunk by chunk,
/// so that the residual is read from memory once.
struct FusedPasses {
  cpu::ParallelContext& context;
  Index entry_count;
  double* residual;
  std::vector<ComponentArrays> modes = {};

  /// Sets the direction to the negative preconditioned gradient plus `beta` times the previous
  /// direction, and returns the curvature along it.
  double update_direction(double beta) const {
    const auto update_chunk = [&](Index offset, Index count, Scratch scratch, double* sum) {
      double* fit_change = scratch.allocate_array<double>(count);
      std::fill_n(fit_change, count, 0.0);
      for (const ComponentArrays mode : modes) {
        *sum += sum_terms(count, [=, r = residual](Index j) {
          const Index i = offset + j;
          double *p = mode.direction_source, *q = mode.direction_values;
          p[i] = r[i] - mode.source[i] - mode.ridge_fit[i] + beta * p[i];
          fit_change[j] += q[i] = mode.ridge_fit[i] + beta * q[i];
          return p[i] * q[i];
        });
      }
      *sum += sum_terms(count, [=](Index j) { return fit_change[j] * fit_change[j]; });
    };
    double curvature = 0;
    cpu::reduce_chunks(context, entry_count, {&curvature, 1}, update_chunk);
    return curvature;
  }

  /// Takes the step, sets each `ridge_fit` to R - S_k, and returns the sum of their squared norms.
  double update_solution(double step_length) const {
    const auto update_chunk = [&](Index offset, Index count, const Scratch&, double* sum) {
      for (const ComponentArrays mode : modes) {
        for_each_index(count, [=, r = residual](Index j) {
          const Index i = offset + j;
          mode.source[i] += step_length * mode.direction_source[i];
          mode.values[i] += step_length * mode.direction_values[i];
          r[i] -= step_length * mode.direction_values[i];
        });
      }
      for (const ComponentArrays mode : modes) {
        *sum += sum_terms(count, [=, r = residual](Index j) {
          const Index i = offset + j;
          const double difference = mode.ridge_fit[i] = r[i] - mode.source[i];
          return difference * difference;
        });
      }
    };
    double squared_norm = 0;
    cpu::reduce_chunks(context, entry_count, {&squared_norm, 1}, update_chunk);
    return squared_norm;
  }
};

}  // namespace

/// A mode whose factor has a positive rank.
struct Regression::ActiveMode {
  Component& component;
  FibreRidge ridge;
};

Regression::Regression(std::span<const FibreIndex> modes, std::span<const double> data)
    : modes_(modes), data_(data), entry_count_(std::ssize(data)), components_(modes.size()) {}

double* Regression::ensure_allocated(Executor& executor, Tensor& vector) const {
  if (!vector) vector = backend::create_zeros(executor, {entry_count_}, ScalarType::float64);
  return vector.data<double>();
}

double Regression::solve(Executor& executor, const Factors& factors, double tolerance) {
  const bool is_coupled =
      std::ranges::count_if(factors, [](const auto& factor) { return factor.cols() > 0; }) > 1;
  Scratch scratch = executor.create_scratch();
  std::vector<ActiveMode> active_modes;
  for (std::size_t k = 0; k < factors.size(); ++k) {
    if (factors[k].cols() == 0) {
      components_[k] = {};
    } else {
      active_modes.push_back(
          {components_[k], FibreRidge(modes_[k], factors[k], is_coupled, scratch)});
    }
  }
  if (!residual_) data_squared_norm_ = compute_squared_norm(executor, entry_count_, data_.data());
  tolerance = select_max(tolerance, kRelativeError * kRelativeError * data_squared_norm_);
  for (int remaining_iterations = kOptions.max_iterations; remaining_iterations > 0;) {
    run_gauss_seidel_sweep(executor, active_modes);
    if (!is_coupled) break;
    if (run_conjugate_gradient(executor, active_modes, tolerance, remaining_iterations)) break;
  }

  // |V_k|^2 is the inner product of the source and the values of component k.
  double total = compute_squared_norm(executor, entry_count_, get_residual());
  for (const ActiveMode& mode : active_modes) {
    total += compute_dot_product(executor, entry_count_, mode.component.source.data<double>(),
                                 mode.component.values.data<double>());
  }
  rounding_error_ = kRelativeError * (total + data_squared_norm_ / std::sqrt(entry_count_));
  return total / 2;
}

// Fits each component in turn to the data minus the other components. It starts from their values
// and not their sources, because a change in L_k multiplies the error of a source by L_k L_k'.
void Regression::run_gauss_seidel_sweep(Executor& executor, std::span<ActiveMode> active_modes) {
  double* residual = ensure_allocated(executor, residual_);
  const double* data = data_.data();
  if (active_modes.size() == 1) {  // equivalent to the general case, with fewer passes
    double* values = ensure_allocated(executor, active_modes[0].component.values);
    double* source = ensure_allocated(executor, active_modes[0].component.source);
    active_modes[0].ridge.fit_values(executor, data, values);
    for_each_entry(executor, entry_count_,
                   [=](Index i) { source[i] = residual[i] = data[i] - values[i]; });
    return;
  }
  // The first component is fitted first, so it is neither subtracted nor added back.
  for_each_entry(executor, entry_count_, [=](Index i) { residual[i] = data[i]; });
  for (std::size_t k = 1; k < active_modes.size(); ++k) {
    const double* values = ensure_allocated(executor, active_modes[k].component.values);
    for_each_entry(executor, entry_count_, [=](Index i) { residual[i] -= values[i]; });
  }
  for (std::size_t k = 0; k < active_modes.size(); ++k) {
    double* values = ensure_allocated(executor, active_modes[k].component.values);
    double* source = ensure_allocated(executor, active_modes[k].component.source);
    const double weight = k == 0 ? 0 : 1;
    for_each_entry(executor, entry_count_,
                   [=](Index i) { values[i] = residual[i] += weight * values[i]; });
    active_modes[k].ridge.fit_values(executor, values, values);
    for_each_entry(executor, entry_count_, [=](Index i) { source[i] = residual[i] -= values[i]; });
  }
}

// The gradient in V_k has the source S_k - R. The preconditioned gradient has as its values the
// ridge fit of that source, and as its source the residual of the fit, so one pass gives both.
// `linalg::solve_conjugate_gradient` does not apply: the tolerance is absolute, there is a restart
// test, and the direction update is fused with the product.
bool Regression::run_conjugate_gradient(Executor& executor, std::span<ActiveMode> active_modes,
                                        double tolerance, int& remaining_iterations) {
  double* residual = residual_.data<double>();
  FusedPasses passes{cpu::get_parallel_context(executor), entry_count_, residual};
  for (ActiveMode& mode : active_modes) {
    Component& component = mode.component;
    const ComponentArrays arrays{ensure_allocated(executor, component.source),
                                 ensure_allocated(executor, component.values),
                                 ensure_allocated(executor, component.direction_source),
                                 ensure_allocated(executor, component.direction_values),
                                 ensure_allocated(executor, component.ridge_fit)};
    for_each_entry(executor, entry_count_,
                   [=](Index i) { arrays.ridge_fit[i] = residual[i] - arrays.source[i]; });
    passes.modes.push_back(arrays);
  }
  double previous_squared_gradient = kInfinity, squared_source_error = 0;
  for (int iteration = 0; remaining_iterations-- > 0; ++iteration) {
    // After a sweep the gradient of the last mode is zero.
    const std::size_t mode_count = active_modes.size() - (iteration == 0 ? 1 : 0);
    double squared_gradient = 0;
    for (std::size_t k = 0; k < mode_count; ++k) {
      double* ridge_fit = passes.modes[k].ridge_fit;
      squared_gradient += active_modes[k].ridge.fit_values(executor, ridge_fit, ridge_fit);
    }
    if (!(squared_gradient > tolerance)) return true;
    if (squared_gradient < kOptions.restart_threshold * squared_source_error) break;
    const double curvature = passes.update_direction(squared_gradient / previous_squared_gradient);
    if (!(curvature > 0)) break;
    squared_source_error = passes.update_solution(squared_gradient / curvature);
    previous_squared_gradient = squared_gradient;
  }
  return false;
}

}  // namespace schatten::convex::sparse
