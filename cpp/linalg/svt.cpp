#include "linalg/svt.hpp"

#include "backend/tensor_operations.hpp"
#include "linalg/finite_tensor.hpp"
#include "linalg/truncation_check.hpp"

namespace schatten::linalg {

std::vector<Eigen::VectorXd> compute_singular_values(Executor& executor, const StridedView& x,
                                                     std::span<const int> modes, double tolerance) {
  const FiniteTensor input = make_finite_tensor(executor, x, "x");
  const SvdRequirements requirements{
      .absolute_error = 0,
      .relative_error = tolerance,
      .compute_vectors = false,
      .method = tolerance > 0 ? SvdMethod::double_gram : SvdMethod::accurate};
  std::vector<ModeSvd> spectra(modes.size());
  std::vector<ModeSvdTask> tasks;
  for (int mode : modes) {
    const auto unfolding =
        Unfolding::make_wide(input.tensor.shape(), input.get_storage_position(mode));
    tasks.push_back({&input.tensor, unfolding, requirements, &spectra[tasks.size()]});
  }
  compute_mode_svds(executor, tasks);
  std::vector<Eigen::VectorXd> values;
  for (const ModeSvd& spectrum : spectra) values.push_back(spectrum.values() * input.scale_factor);
  return values;
}

std::vector<double> compute_singular_values(Executor& executor, const StridedView& x, int mode,
                                            double tolerance) {
  const Eigen::VectorXd values =
      compute_singular_values(executor, x, std::span(&mode, 1), tolerance)[0];
  return {values.begin(), values.end()};
}

Tensor SingularValueThresholder::operator()(Executor& executor, const StridedView& x, int mode,
                                            double threshold) {
  const FiniteTensor input = make_finite_tensor(executor, x, "x");
  const Tensor& tensor = input.tensor;
  const auto unfolding = Unfolding::make_wide(tensor.shape(), input.get_storage_position(mode));
  // Every threshold above the Frobenius norm gives zeros. A finite one keeps the shift finite.
  threshold = select_min(threshold / input.scale_factor, 2 * std::sqrt(input.squared_norm));
  spectrum_.values() *= scale_factor_ / input.scale_factor;
  scale_factor_ = input.scale_factor;

  if (std::exchange(field_, unfolding.field) != unfolding.field ||
      spectrum_.basis().rows() != unfolding.real_rows()) {
    spectrum_ = {};
    spectrum_.require_full_svd();  // there is no basis for a warm start
  }
  const double tolerance =
      select_max(tolerance_, kProductRoundoffFactor * get_unit_roundoff(tensor.scalar_type()));
  const SvdRequirements requirements{.value_threshold = threshold,
                                     .absolute_error = 0,
                                     .relative_error = tolerance,
                                     .method = method_};
  compute_verified_mode_svd(executor, {&tensor, unfolding, requirements, &spectrum_},
                            input.squared_norm);

  rank_ = spectrum_.count_values_above(threshold);
  Scratch scratch = executor.create_scratch();
  VectorMap gains = allocate_vector(scratch, rank_);
  gains = 1 - threshold / spectrum_.values().head(rank_).array();
  mode_operator_.set_gains(spectrum_.basis(), gains, 0, tensor.scalar_type(), scratch, field_);
  const Tensor out = executor.allocate_tensor(tensor.shape(), tensor.scalar_type());
  executor.mode().apply_mode_operator(tensor, unfolding, mode_operator_, out);
  backend::scale_tensor(executor, out, input.scale_factor);
  return out;
}

}  // namespace schatten::linalg
