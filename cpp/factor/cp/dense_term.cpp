#include "factor/cp/dense_term.hpp"

#include "factor/stopping.hpp"

namespace schatten::factor::cp {

using backend::ModeGroup;

DenseTerm::DenseTerm(const FactorData& data, const std::vector<int>& factor_indices, double weight,
                     double scale)
    : TensorFitTerm(data, factor_indices, weight, scale),
      local_shape_(data.shape.get_local_shape()),
      axis_count_(static_cast<int>(local_shape_.size())),
      mttkrps_(factor_indices.size()) {
  // The groups minimize the total size of the two partial results.
  const auto count_partial_entries = [&](int boundary) {
    return count_local_entries({0, boundary}) + count_local_entries({boundary, axis_count_});
  };
  for (int k = 2; k < order(); ++k) {
    if (count_partial_entries(k) < count_partial_entries(leading_mode_count_)) {
      leading_mode_count_ = k;
    }
  }
}

std::vector<const Eigen::MatrixXd*> DenseTerm::get_factor_list(const Factors& factors,
                                                               int first_conjugated) {
  std::vector<const Eigen::MatrixXd*> factor_list(axis_count_, &part_factor_);
  for (int k = 0; k < order(); ++k) {
    const Factor& factor = get_factor(factors, k);
    factor_list[k] = k < first_conjugated ? &factor.rows : &factor.get_conjugate();
  }
  if (data_.shape.is_complex()) {
    part_factor_ = Eigen::Matrix2d::Identity().replicate(factor_list[0]->rows() / 2, 1);
  }
  return factor_list;
}

Index DenseTerm::count_local_entries(ModeGroup modes) const {
  return count_entries(std::span(local_shape_).subspan(modes.first, modes.last - modes.first));
}

const Tensor& DenseTerm::compute_partial_result(Executor& executor, const Factors& factors,
                                                ModeGroup kept_modes) {
  CachedResult<Tensor>& partial = kept_modes.first == 0 ? leading_partial_ : trailing_partial_;
  const Index version = get_version_excluding(factors, kept_modes.first, kept_modes.last);
  if (partial.version == version) return partial.value;
  const Shape shape = {count_local_entries(kept_modes), factors[0].rows.rows()};
  if (partial.value.shape() != shape) {
    partial.value = executor.allocate_tensor(shape, ScalarType::float64);
  }
  executor.cp().contract_khatri_rao(data_.values, get_factor_list(factors), kept_modes,
                                    partial.value);
  partial.version = version;
  return partial.value;
}

const Eigen::MatrixXd& DenseTerm::compute_mttkrp(Executor& executor, const Factors& factors,
                                                 int mode) {
  CachedResult<Eigen::MatrixXd>& mttkrp = mttkrps_[mode];
  const Index version = get_mttkrp_version(factors, mode);
  if (mttkrp.version == version) return mttkrp.value;
  const ModeGroup group = mode < leading_mode_count_ ? ModeGroup{0, leading_mode_count_}
                                                     : ModeGroup{leading_mode_count_, axis_count_};
  const Tensor& partial = compute_partial_result(executor, factors, group);
  mttkrp.value.resize(factors[0].rows.rows(), data_.shape[mode]);
  executor.cp().contract_partial_result(data_.shape, partial, get_factor_list(factors), group, mode,
                                        make_map(mttkrp.value));
  mttkrp.version = version;
  return mttkrp.value;
}

double DenseTerm::compute_squared_error(Executor& executor, const Factors& factors) {
  // Prefer a mode whose MTTKRP is cached. Otherwise use the one that the next sweep needs first.
  int mode =
      static_cast<int>(std::ranges::min_element(factor_indices()) - factor_indices().begin());
  for (int k = 0; k < order(); ++k) {
    if (mttkrps_[k].version == get_mttkrp_version(factors, k)) mode = k;
  }
  const double squared_error = compute_expanded_error(executor, factors, mode);
  if (!has_catastrophic_cancellation(squared_error, get_squared_norm(), data_.scalar_type())) {
    return squared_error;
  }
  return executor.cp().compute_cp_residual(
      data_.values, scale_, get_factor_list(factors, leading_mode_count_), leading_mode_count_);
}

}  // namespace schatten::factor::cp
