#include "convex/lambda_max.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/scale_factor.hpp"
#include "convex/data_fit_factory.hpp"
#include "convex/problem/penalty_factory.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex {
namespace {

struct LambdaMaxOptions {
  /// Random vectors in the power iteration of the lower bound. Each costs 4 flops per entry.
  Index probe_count = 4;
  /// Relative error of the singular values.
  double spectrum_tolerance = 1e-12;
  /// Multiplies a lower bound, so that it holds despite rounding errors.
  double lower_bound_factor = 1 - 1e-6;
};

constexpr LambdaMaxOptions kOptions;

/// Returns a lam at which the solvers' weights are at most 1, so that nothing overflows.
double compute_reference_lam(const Observations& observations, const loss::LossSpec& spec) {
  const bool is_quadratic = loss::get_traits(loss::make_loss(spec)).degree == 2;
  const ObservationStatistics& statistics = observations.statistics();
  return compute_scale_factor(statistics.max_weight) *
         (is_quadratic ? compute_scale_factor(statistics.max_abs_value) : 1);
}

/// Returns a lower bound on the largest singular value, from one step of block power iteration.
double estimate_spectral_norm(Executor& executor, const Tensor& x, Unfolding unfolding) {
  Scratch scratch = executor.create_scratch();
  const Index column_count = kOptions.probe_count * unfolding.part_count();
  MatrixMap probes = allocate_matrix(scratch, unfolding.real_rows(), column_count);
  MatrixMap image = allocate_matrix(scratch, unfolding.real_rows(), column_count);
  fill_random(probes, 0);
  complete_embedding(probes, unfolding.field);
  executor.mode().apply_gram(x, unfolding, probes, image);
  const double quadratic_form = image.cwiseProduct(probes).sum();
  return quadratic_form > 0 ? std::sqrt(image.squaredNorm() / quadratic_form) : 0;
}

}  // namespace

LambdaMax::LambdaMax(Executor& executor, const Problem& problem, const Observations& observations,
                     split::SplitProblem* split_problem)
    : problem_(problem),
      split_problem_(split_problem),
      data_fit_(create_data_fit(executor, problem, observations, split_problem,
                                compute_reference_lam(observations, problem.loss) *
                                    (split_problem ? split_problem->get_operator_scale() : 1))),
      penalty_(create_penalty(problem.norm, problem.alpha, data_fit_->shape(),
                              data_fit_->properties().order)),
      fractions_(penalty_.n_blocks()) {
  const StridedView& y = observations.data();
  const bool can_reuse_data = data_fit_->properties().is_unweighted_denoising &&
                              data_fit_->scale_factor() == 1 &&
                              y.scalar_type() == ScalarType::float64;
  if (!can_reuse_data || y.shape().all_reduce_max(!y.as_tensor())) return;
  // The gradient of the unweighted squared loss is a multiple of the data, so it needs no copy.
  gradient_ = y.as_tensor();
  gradient_scale_ = 1 / data_fit_->dual_scale_factor();
  const double squared_norm = executor.vector().compute_squared_norm(gradient_);
  loss_at_zero_ = {gradient_scale_ * squared_norm / 2, squared_norm};
}

void LambdaMax::store_gradient(Executor& executor) {
  if (gradient_) return;
  gradient_ = executor.allocate_tensor(data_fit_->shape(), ScalarType::float64);
  loss_at_zero_ = data_fit_->evaluate_at_zero(executor, gradient_);
}

std::vector<Tensor> LambdaMax::integrate_gradient(Executor& executor) const {
  std::vector<Tensor> blocks;
  if (!problem_.norm.has_differences()) return blocks;
  split::DifferenceSystem& system = split_problem_->differences;
  const Tensor potential =
      backend::copy_tensor(executor, StridedView(gradient_), ScalarType::float64);
  system.project_onto_null_space(executor, potential);
  executor.vector().combine_tensors(potential, 1, gradient_, -1, potential);
  system.shift = 0;
  std::ranges::fill(system.weights, 1.0);
  system.solve(executor, potential, 0, potential);
  for (const PenaltyBlock& block : penalty_.blocks()) {
    blocks.push_back(
        executor.allocate_tensor(block.get_argument_shape(potential.shape()), ScalarType::float64));
    executor.split().apply_difference(
        {potential, *block.difference_position, false, 1, 0, blocks.back()});
  }
  return blocks;
}

double LambdaMax::combine_dual_norms(Executor& executor, std::span<const double> dual_norms,
                                     std::span<double> fractions) const {
  return gradient_scale_ * data_fit_->dual_scale_factor() *
         penalty_.split_dual_point(dual_norms, fractions, executor.create_scratch());
}

double LambdaMax::compute_lower_bound(Executor& executor, double lam) {
  std::vector<double> dual_norms(penalty_.n_blocks()), fractions(dual_norms.size());
  if (!gradient_) loss_at_zero_ = data_fit_->evaluate_at_zero(executor, {});
  // The largest singular value is at least the root mean square of all of them.
  for (int b : penalty_.norm_blocks()) {
    dual_norms[b] =
        std::sqrt(loss_at_zero_.squared_gradient_norm / penalty_.block(b).unfolding.rows());
  }
  const double bound =
      kOptions.lower_bound_factor * combine_dual_norms(executor, dual_norms, fractions);
  if (bound > lam || !penalty_.has_unfoldings()) return bound;
  store_gradient(executor);
  for (int b : penalty_.norm_blocks()) {
    dual_norms[b] = estimate_spectral_norm(executor, gradient_, penalty_.block(b).unfolding);
  }
  return kOptions.lower_bound_factor * combine_dual_norms(executor, dual_norms, fractions);
}

double LambdaMax::compute_value(Executor& executor) {
  if (!std::isnan(value_)) return value_;
  store_gradient(executor);
  std::vector<linalg::ModeSvd> spectra(penalty_.n_blocks());
  std::vector<linalg::ModeSvdTask> tasks;
  const std::vector<Tensor> blocks = integrate_gradient(executor);
  for (int b : penalty_.norm_blocks()) {
    const PenaltyBlock& block = penalty_.block(b);
    const linalg::SvdRequirements requirements{
        .absolute_error = block.get_dual_extent() == SpectrumExtent::all_values ? 0 : kInfinity,
        .relative_error = kOptions.spectrum_tolerance,
        .compute_vectors = false};
    const Tensor* dual = blocks.empty() ? &gradient_ : &blocks[b];
    block.request_spectrum(executor, {dual, block.unfolding, requirements, &spectra[b]}, tasks);
  }
  linalg::compute_mode_svds(executor, tasks);
  if (!blocks.empty()) {
    const auto get_values = [&](int b) { return spectra[b].values(); };
    return value_ = data_fit_->dual_scale_factor() *
                    penalty_.evaluate_dual_norm(get_values, executor.create_scratch());
  }
  std::vector<double> dual_norms(penalty_.n_blocks());
  for (int b : penalty_.norm_blocks()) {
    dual_norms[b] = penalty_.block(b).evaluate_dual_norm(spectra[b].values());
  }
  return value_ = combine_dual_norms(executor, dual_norms, fractions_);
}

Tensor LambdaMax::compute_dual_point(Executor& executor) const {
  // The modulus of a complex slope can exceed its limit by a few rounding errors.
  const double margin =
      data_fit_->shape().is_complex() ? 1 - 8 * get_unit_roundoff(ScalarType::float64) : 1;
  if (!problem_.linear_operator) {
    return backend::copy_tensor(executor, StridedView(gradient_), ScalarType::float64,
                                margin * gradient_scale_ * data_fit_->dual_scale_factor());
  }
  const double lam = data_fit_->properties().data_dual_scale_factor;
  const EntrywiseDataFit loss_fit(executor, data_fit_->observations(), problem_.loss, lam);
  const Tensor point = executor.allocate_tensor(loss_fit.shape(), ScalarType::float64);
  loss_fit.evaluate_at_zero(executor, point);
  backend::scale_tensor(executor, point, margin * lam);
  return point;
}

Solution LambdaMax::create_zero_solution(Executor& executor, bool certificate) {
  compute_value(executor);
  const PartitionedShape shape = data_fit_->shape();
  const ScalarType scalar_type = data_fit_->properties().scalar_type;
  Solution solution;
  if (certificate) {
    const StridedView gradient(gradient_);
    const double scale = gradient_scale_ * data_fit_->dual_scale_factor();
    solution.dual_point = compute_dual_point(executor);
    for (double fraction : fractions_) {
      solution.dual_blocks.push_back(
          backend::copy_tensor(executor, gradient, ScalarType::float64, fraction * scale));
    }
  }
  solution.tensor = backend::create_zeros(executor, shape, scalar_type);
  solution.build_component = [=](Executor& caller_executor, int) {
    return backend::create_zeros(caller_executor, shape, scalar_type);
  };
  solution.ranks.assign(shape.mode_count(), 0);
  solution.objective = loss_at_zero_.value * data_fit_->objective_scale_factor();
  solution.lower_bound = solution.objective;
  return solution;
}

}  // namespace schatten::convex
