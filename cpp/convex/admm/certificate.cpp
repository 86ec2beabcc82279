// The upper and lower bounds that a primal-dual point proves.
#include "backend/tensor_operations.hpp"
#include "convex/admm/options.hpp"
#include "convex/admm/primal_dual_point.hpp"

namespace schatten::convex::admm {
namespace {

constexpr CertificateOptions kOptions;

linalg::SvdRequirements make_requirements(SpectrumExtent extent, double target_gap) {
  return {.absolute_error = extent == SpectrumExtent::all_values ? 0 : kInfinity,
          .relative_error = kOptions.spectrum_error_fraction * target_gap,
          .compute_vectors = false,
          .method = linalg::SvdMethod::double_gram};
}

}  // namespace

void PrimalDualPoint::compute_spectra(Executor& executor, double target_gap) {
  svd_tasks_.clear();
  for (int b = 0; b < penalty_.n_blocks(); ++b) {
    const PenaltyBlock& block = penalty_.block(b);
    const Tensor& primal = replaces_state() ? components_[block.component] : state_primals_[b];
    block.request_spectrum(
        executor,
        {&primal, block.unfolding, make_requirements(block.get_primal_extent(), target_gap),
         &primal_spectra_[b]},
        svd_tasks_);
    block.request_spectrum(
        executor,
        {&duals_[b], block.unfolding, make_requirements(block.get_dual_extent(), target_gap),
         &dual_spectra_[b]},
        svd_tasks_);
  }
  linalg::compute_mode_svds(executor, svd_tasks_);
}

void PrimalDualPoint::enforce_constraints(Executor& executor) {
  const double margin =
      kOptions.feasibility_roundoff_count * get_unit_roundoff(components_[0].scalar_type());
  // The bounds contain zero, so the sum stays within them if all components are scaled equally.
  const bool scale_equally = data_fit_.properties().has_bounds;
  for (int c = 0; c < penalty_.n_components(); ++c) {
    double scale = 1;
    for (int b = 0; b < penalty_.n_blocks(); ++b) {
      const PenaltyBlock& block = penalty_.block(b);
      if (block.component != c && !scale_equally) continue;
      scale = select_min(scale, block.compute_feasible_scale(primal_spectra_[b].values(), margin));
    }
    backend::scale_tensor(executor, components_[c], scale);
    for (int b : penalty_.norm_blocks()) {
      if (penalty_.block(b).component == c) primal_spectra_[b].values() *= scale;
    }
  }
}

// The sum is also the rate at which the optimum increases as the log of the constraint scale
// decreases.
double PrimalDualPoint::evaluate_support_functions() const {
  double sum = 0;
  for (int b = 0; b < penalty_.n_blocks(); ++b) {
    sum += penalty_.block(b).evaluate_support_function(dual_spectra_[b].values());
  }
  return sum;
}

double PrimalDualPoint::compute_constraint_scale(double target_gap) const {
  const double sensitivity = select_max(1.0, evaluate_support_functions() / bounds_.objective);
  const double margin = kOptions.constraint_margin_fraction * target_gap / sensitivity;
  return 1 - select_min(margin, kOptions.max_constraint_margin);
}

double PrimalDualPoint::compute_dual_norm_bound(Scratch scratch) const {
  // Adding the error of the sums to a leading block increases it by at most the error's dual norm.
  double error_norm = 0;
  for (int b : penalty_.leading_blocks()) {
    const PenaltyBlock& block = penalty_.block(b);
    error_norm += dual_sum_error_ * block.get_dual_norm_bound() / block.weight;
  }
  const auto get_values = [&](int b) { return dual_spectra_[b].values(); };
  return penalty_.evaluate_dual_norm(get_values, scratch) + error_norm;
}

ObjectiveBounds PrimalDualPoint::compute_certificate(Executor& executor, double target_gap) {
  compute_spectra(executor, target_gap);
  enforce_constraints(executor);

  // Scaling a dual point towards zero keeps it in the domain of every conjugate loss, and undoes
  // rounding past the boundary of that domain. With lam = 0 the dual objective is linear, so the
  // point may also be scaled up.
  const double dual_norm = compute_dual_norm_bound(executor.create_scratch());
  const double rounding_factor = 1 - 2 * get_unit_roundoff(dual_point_.scalar_type()) -
                                 6 * get_unit_roundoff(ScalarType::float64);
  const bool can_scale_up = data_fit_.properties().is_exact_fit && dual_norm > 0;
  dual_scale_ = rounding_factor / (can_scale_up ? dual_norm : select_max(dual_norm, 1.0));

  const auto [loss, dual_loss] =
      data_fit_.evaluate_bounds(executor, get_primal_point(), dual_point_, dual_scale_);
  double lower_bound = dual_loss - dual_scale_ * evaluate_support_functions();
  if (!(lower_bound > 0)) lower_bound = dual_scale_ = 0;  // the zero dual point proves this bound

  const auto evaluate_objective = [&](Index skipped_count) {
    const auto get_values = [&](int b) { return primal_spectra_[b].values(); };
    return loss + penalty_.evaluate_norm(get_values, executor.create_scratch(), skipped_count);
  };
  // For large p the norm depends on the largest value alone, which therefore hides no other term.
  const Index dominant_count = penalty_.norm().p == 1 ? 1 : 0;
  return bounds_ = {evaluate_objective(0), lower_bound, evaluate_objective(dominant_count)};
}

}  // namespace schatten::convex::admm
