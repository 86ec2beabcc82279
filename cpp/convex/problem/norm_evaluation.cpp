#include "convex/problem/norm_evaluation.hpp"

#include "backend/kernels/split_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "base/scale_factor.hpp"
#include "convex/problem/penalty_factory.hpp"

namespace schatten::convex {

double evaluate_norm(Executor& executor, const StridedView& x, const Norm& norm, bool is_dual) {
  const ModeOrder order = x.get_storage_order();
  const double scale_factor = compute_scale_factor(executor.vector().compute_max_abs(x));
  const Tensor scaled = backend::copy_tensor(executor, x.transpose_modes(order),
                                             ScalarType::float64, 1 / scale_factor);
  const Penalty penalty = create_penalty(norm, kInfinity, scaled.shape(), order);
  std::vector<Tensor> arguments(penalty.n_blocks(), scaled);
  std::vector<linalg::ModeSvd> spectra(penalty.n_blocks());
  std::vector<linalg::ModeSvdTask> tasks;
  for (int b = 0; b < penalty.n_blocks(); ++b) {
    const PenaltyBlock& block = penalty.block(b);
    if (block.difference_position) {
      arguments[b] =
          executor.allocate_tensor(block.get_argument_shape(scaled.shape()), ScalarType::float64);
      executor.split().apply_difference(
          {scaled, *block.difference_position, false, 1, 0, arguments[b]});
    }
    const SpectrumExtent extent = is_dual ? block.get_dual_extent() : block.get_primal_extent();
    const linalg::SvdRequirements requirements{
        .absolute_error = extent == SpectrumExtent::all_values ? 0 : kInfinity,
        .compute_vectors = false};
    block.request_spectrum(executor, {&arguments[b], block.unfolding, requirements, &spectra[b]},
                           tasks);
  }
  linalg::compute_mode_svds(executor, tasks);
  const auto get_values = [&](int b) { return spectra[b].values(); };
  return scale_factor * (is_dual ? penalty.evaluate_dual_norm(get_values, executor.create_scratch())
                                 : penalty.evaluate_norm(get_values, executor.create_scratch()));
}

}  // namespace schatten::convex
