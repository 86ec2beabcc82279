#include "factor/mixture/fit.hpp"

#include "backend/kernels/tucker_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "factor/tucker/fit.hpp"
#include "linalg/leading_vectors.hpp"

namespace schatten::factor::mixture {
namespace {

/// Updates each basis in turn, and returns the least-squares fit to `data.values`.
Tensor run_sweep(Executor& executor, const FactorData& data, const Shape& ranks, Bases& bases) {
  const ModeOrder positions = invert_order(data.order);
  Tensor residual;
  int last_mode = -1;
  for (int mode = 0; mode < std::ssize(ranks); ++mode) {
    if (ranks[mode] == 0) continue;
    executor.check_cancellation();
    residual = data.values;
    for (const auto& [other_mode, basis] : bases) {
      if (other_mode == mode) continue;
      residual = backend::project_out_subspace(executor, residual, positions[other_mode], basis);
    }
    bases[mode] =
        linalg::compute_leading_vectors(executor, residual, positions[mode], ranks[mode], nullptr);
    last_mode = mode;
  }
  if (last_mode < 0) throw std::invalid_argument("ranks must have a positive entry, but all are 0");
  residual =
      backend::project_out_subspace(executor, residual, positions[last_mode], bases[last_mode]);
  executor.vector().combine_tensors(residual, 1, data.values, -1, residual);
  return residual;
}

/// Returns the fit to data with missing entries, from the initial fit `current`. A sweep that does
/// not decrease the error restarts the momentum.
Tensor fit_with_imputation(Executor& executor, FactorData& data, Tensor current, Bases& bases,
                           const MixtureSpec& spec) {
  const double momentum_offset = tucker::TuckerOptions{}.momentum_offset;
  Tensor previous = current;
  double min_error = kInfinity;
  for (Index sweep = 0, success_count = 0; sweep < spec.max_sweeps; ++sweep) {
    const double momentum = success_count / (success_count + momentum_offset);
    executor.tucker().impute_missing(
        data.values, data.observed_mask,
        {.current = current, .previous = previous, .momentum = momentum}, data.values);
    previous = current;
    current = run_sweep(executor, data, spec.ranks, bases);
    const double error =
        executor.tucker().compute_masked_error(data.values, data.observed_mask, current);
    // An increase indicates convergence only if the sweep had no momentum.
    if (error >= (1 - spec.tol) * min_error && (error <= min_error || success_count == 0)) break;
    success_count = error < min_error ? success_count + 1 : 0;
    min_error = select_min(error, min_error);
  }
  return current;
}

}  // namespace

MixtureResult fit_mixture(Executor& executor, FactorData& data, const StridedView& start,
                          Bases bases, const MixtureSpec& spec) {
  Tensor tensor;
  if (data.has_missing()) {
    tensor = backend::copy_tensor(executor, start.transpose_modes(data.order), data.scalar_type(),
                                  1 / data.scale_factor);
    tensor = fit_with_imputation(executor, data, std::move(tensor), bases, spec);
  } else {
    for (Index sweep = 0; sweep < spec.max_sweeps; ++sweep) {
      tensor = run_sweep(executor, data, spec.ranks, bases);
    }
  }
  backend::scale_tensor(executor, tensor, data.scale_factor);
  return {std::move(tensor), std::move(bases)};
}

}  // namespace schatten::factor::mixture
