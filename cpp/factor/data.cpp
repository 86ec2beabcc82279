#include "factor/data.hpp"

#include <cmath>
#include <stdexcept>

#include "backend/kernels/tucker_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "base/scale_factor.hpp"
#include "linalg/finite_tensor.hpp"

namespace schatten::factor {
namespace {

/// Returns whether the Gram matrices of a tensor with `squared_norm` are in the range of float32.
bool is_well_scaled(double squared_norm) {
  constexpr double kMaxSquaredNorm = 0x1p60;
  return squared_norm < kMaxSquaredNorm && squared_norm > 1 / kMaxSquaredNorm;
}

/// Throws if `data` has no observed entry or an infinite one.
void validate_observed_entries(Executor& executor, const FactorData& data, double max_abs) {
  if (data.n_observed == 0) {
    throw std::invalid_argument("data has no observed entry: from index " +
                                format_index(0, data.shape, data.order) +
                                " on, every entry is NaN or excluded by mask");
  }
  if (std::isinf(max_abs)) {
    // This call throws, and reports the caller's index of the first infinite entry.
    linalg::make_finite_tensor(
        executor, StridedView(data.values).transpose_modes(invert_order(data.order)), "data");
  }
}

/// Sets the entries and statistics of `data` from a scaled copy of `x`. `x` and `mask` are in
/// storage order.
void copy_and_scale(Executor& executor, const StridedView& x, const StridedView& mask,
                    FactorData& data) {
  data.values = executor.allocate_tensor(data.shape, x.scalar_type());
  const backend::ObservedEntrySummary summary =
      executor.tucker().copy_observed_entries(x, mask, data.values);
  data.n_observed = summary.mask.observed_count / get_part_count(data.field());
  validate_observed_entries(executor, data, summary.max_abs);
  data.scale_factor = compute_scale_factor(summary.max_abs);
  backend::scale_tensor(executor, data.values, 1 / data.scale_factor);
  data.squared_norm = executor.vector().compute_squared_norm(data.values);
  if (!data.has_missing()) return;
  data.observed_mask = summary.mask;
  data.mean = executor.tucker().impute_mean(data.values, data.observed_mask);
}

}  // namespace

FactorData FactorData::from_array(Executor& executor, const StridedView& array,
                                  const StridedView& mask) {
  FactorData data{.order = array.get_storage_order()};
  data.order.resize(array.shape().mode_count());
  const StridedView x = array.transpose_modes(data.order);
  data.shape = x.shape();
  data.n_observed = data.entry_count();
  data.values = x.as_tensor();
  const bool requires_copy = data.shape.all_reduce_max(mask || !data.values);
  if (!requires_copy) {
    // A NaN or infinite entry fails this test too.
    data.squared_norm = executor.vector().compute_squared_norm(data.values);
    if (is_well_scaled(data.squared_norm)) return data;
  }
  const StridedView stored_mask = mask.transpose_modes(data.order);
  copy_and_scale(executor, x,
                 data.shape.is_complex() ? stored_mask.broadcast_to_complex() : stored_mask, data);
  return data;
}

void FactorData::index_observed_entries(Executor& executor) {
  if (!slice_indices.empty() || !has_missing()) return;
  const backend::CooEntries entries = executor.cp().extract_observed_entries(values, observed_mask);
  slice_indices = build_slice_indices(executor, shape, entries.coordinates.data(), entries.values);
}

void FactorData::set_entry_weights(Executor& executor, const StridedView& weights) {
  StridedView stored = weights.transpose_modes(order);
  if (shape.is_complex()) stored = stored.broadcast_to_complex();
  const Tensor dense_weights = executor.allocate_tensor(shape, ScalarType::float64);
  const auto summary = executor.tucker().copy_observed_entries(stored, {}, dense_weights);
  const backend::ObservedMask& mask = has_missing() ? observed_mask : summary.mask;
  const backend::CooEntries entries = executor.cp().extract_observed_entries(values, mask);
  slice_indices = build_slice_indices(executor, shape, entries.coordinates.data(), entries.values);
  set_entry_weights(executor, entries.coordinates.data(),
                    executor.cp().extract_observed_entries(dense_weights, mask).values);
}

void FactorData::set_entry_weights(Executor& executor, const Coordinate* coordinates,
                                   std::vector<double> weights) {
  const double scalar_count = n_observed * get_part_count(field());
  weight_scale = 0;
  for (double weight : weights) weight_scale += weight / scalar_count;
  shape.all_reduce_sum(&weight_scale, 1);
  for (double& weight : weights) weight /= weight_scale;
  std::vector<SliceIndex> sorted = build_slice_indices(executor, shape, coordinates, weights);
  for (std::size_t k = 0; k < sorted.size(); ++k)
    slice_indices[k].weights = std::move(sorted[k].values);
  const SliceIndex& slices = slice_indices[0];
  squared_norm = std::inner_product(
      slices.values.begin(), slices.values.end(), slices.weights.begin(), 0.0, std::plus<>(),
      [](double value, double weight) { return weight * value * value; });
  shape.all_reduce_sum(&squared_norm, 1);
}

std::vector<std::pair<int, Index>> FactorData::find_empty_slices(Executor& executor) const {
  if (!has_missing()) return {};
  std::vector<std::vector<Index>> indices_by_mode;
  if (values) {
    indices_by_mode = executor.tucker().find_empty_slices(shape, observed_mask);
  } else {
    for (const SliceIndex& slices : slice_indices) {
      indices_by_mode.push_back(slices.find_empty_slices());
    }
  }
  std::vector<std::pair<int, Index>> empty_slices;
  for (int mode : invert_order(order)) {
    for (Index index : indices_by_mode[mode]) empty_slices.emplace_back(order[mode], index);
  }
  return empty_slices;
}

}  // namespace schatten::factor
