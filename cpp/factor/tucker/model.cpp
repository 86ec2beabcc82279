#include "factor/tucker/model.hpp"

#include "backend/mode_operator.hpp"
#include "backend/tensor_operations.hpp"
#include "base/matrix/complex_embedding.hpp"

namespace schatten::factor::tucker {
namespace {

/// Returns the size of a tensor after projection on `factor`, relative to its size before.
double get_compression_ratio(const Eigen::MatrixXd& factor) {
  return factor.size() > 0 ? double(factor.cols()) / factor.rows() : 1;
}

ModeOrder remove_identity_modes(ModeOrder modes, const TuckerModel& model) {
  std::erase_if(modes, [&](int mode) { return model.factors[mode].size() == 0; });
  return modes;
}

}  // namespace

ModeOrder get_projection_order(const TuckerModel& model, const ModeOrder& order) {
  return remove_identity_modes(
      sort_modes(order, [&](int mode) { return get_compression_ratio(model.factors[mode]); }),
      model);
}

Tensor project_modes(Executor& executor, Tensor x, std::span<const int> modes,
                     const TuckerModel& model) {
  for (int mode : modes) {
    x = backend::compute_mode_product(executor, x, mode, model.factors[mode].transpose());
  }
  return x;
}

TuckerModel project_onto_factors(Executor& executor, const FactorData& data,
                                 std::vector<Eigen::MatrixXd> factors) {
  TuckerModel model{.factors = std::move(factors)};
  for (Eigen::MatrixXd& factor : model.factors) {
    orthonormalize_columns(make_map(factor), data.field(), executor.create_scratch());
  }
  model.core = project_modes(executor, data.values, get_projection_order(model, data.order), model);
  return model;
}

void reconstruct_tensor(Executor& executor, const TuckerModel& model, const Tensor& out) {
  // The mode that expands most goes last, which keeps the intermediate tensors small.
  ModeOrder reversed_order(model.factors.size());
  std::iota(reversed_order.rbegin(), reversed_order.rend(), 0);
  const ModeOrder modes = remove_identity_modes(
      sort_modes(reversed_order,
                 [&](int mode) { return -get_compression_ratio(model.factors[mode]); }),
      model);
  Tensor x = model.core;
  for (int mode : std::span(modes).first(modes.size() - 1)) {
    x = backend::compute_mode_product(executor, x, mode, model.factors[mode]);
  }
  backend::ModeOperator last_factor;
  last_factor.set_dense(model.factors[modes.back()], x.scalar_type());
  executor.mode().apply_mode_operator(x, Unfolding::from_mode(x.shape(), modes.back()), last_factor,
                                      out);
}

}  // namespace schatten::factor::tucker
