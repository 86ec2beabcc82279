// The relaxed update of one chunk of one ADMM state, with the records of the acceleration methods.
#pragma once

#include <cmath>

#include "backend/kernels/admm_arguments.hpp"

namespace schatten::backend::cpu {

/// The offset of each reduction in the array of sums of an update.
enum UpdateSumOffset {
  kLossSum,
  kLossSampleCount,
  kDisplacementInnerProduct,
  kSquaredCurrentDisplacement,
  kSquaredPreviousDisplacement,
  kResidualProducts,
  kSquaredResiduals = kResidualProducts + kAndersonDepth  // one for each block
};

template <class T>
struct BlockChunk {
  Index block, offset, count;
  double step;
  T* state;
  const T *prox, *target;
};

/// Returns the first entry of `block` in one slot of a tensor of an `AndersonHistory`.
template <class T>
T* get_history_entries(const Tensor& history, int slot, Index block) {
  return history.data<T>() + (slot * history.shape()[1] + block) * history.shape()[2];
}

template <class T>
void record_displacement(const DisplacementHistory& history, const BlockChunk<T>& chunk,
                         double* sums) {
  const Index count = chunk.count;
  const double weight = 1 / chunk.step;
  const T* z = chunk.prox;
  T* previous_z = history.previous_prox[chunk.block].template data<T>() + chunk.offset;
  T* displacement = history.displacements[chunk.block].template data<T>() + chunk.offset;
  if (history.record_count > 1) {
    const auto current = [=, factor = T(history.extrapolation_factor)](Index i) {
      return z[i] - previous_z[i] - factor * displacement[i];
    };
    sums[kDisplacementInnerProduct] +=
        weight * sum_terms(count, [=](Index i) { return current(i) * displacement[i]; });
    sums[kSquaredCurrentDisplacement] +=
        weight * sum_terms(count, [=](Index i) { return current(i) * current(i); });
    sums[kSquaredPreviousDisplacement] +=
        weight * sum_terms(count, [=](Index i) { return displacement[i] * displacement[i]; });
  }
  if (history.record_count > 0) {
    for_each_index(count, [=](Index i) { displacement[i] = z[i] - previous_z[i]; });
  }
  convert_values(z, count, previous_z);
}

template <class T>
void record_anderson(const AndersonHistory& history, const BlockChunk<T>& chunk, const T* residual,
                     double* sums) {
  const auto get_entries = [&](const Tensor* tensor, int age) {
    return get_history_entries<T>(*tensor, history.slots[age], chunk.block) + chunk.offset;
  };
  convert_values(chunk.state, chunk.count, get_entries(history.states, 0));
  convert_values(residual, chunk.count, get_entries(history.residuals, 0));
  const double weight = 1 / chunk.step;
  for (int age = 0; age <= history.previous_count; ++age) {
    const T* other = get_entries(history.residuals, age);
    sums[kResidualProducts + age] +=
        weight * sum_terms(chunk.count, [=](Index i) { return residual[i] * other[i]; });
  }
}

/// Updates the state as `update_admm_state` specifies. `residual` is a buffer of the chunk's size.
template <class T>
void relax_chunk(const AdmmUpdate& update, const BlockChunk<T>& chunk, T* residual, double* sums) {
  const T *x = chunk.target, *z = chunk.prox, relaxation = T(update.relaxation),
          step_change = T(update.next_steps[chunk.block] / chunk.step - 1);
  T* s = chunk.state;
  sums[kSquaredResiduals + chunk.block] += sum_terms(chunk.count, [=](Index i) {
    const T r = residual[i] = x[i] - z[i];
    s[i] += relaxation * r + step_change * (s[i] - z[i]);
    return r * r;
  });
  if (update.displacement) record_displacement(*update.displacement, chunk, sums);
  if (update.anderson) record_anderson(*update.anderson, chunk, residual, sums);
}

/// Writes the residual norms of `update`, and returns the other `totals` except the loss.
inline AdmmUpdateResult collect_update_result(const AdmmUpdate& update,
                                              std::span<const double> totals) {
  for (std::size_t b = 0; b < totals.size() - kSquaredResiduals; ++b) {
    update.residual_norms[b] = std::sqrt(totals[kSquaredResiduals + b]);
  }
  AdmmUpdateResult result{.displacement_products = {totals[kDisplacementInnerProduct],
                                                    totals[kSquaredCurrentDisplacement],
                                                    totals[kSquaredPreviousDisplacement]}};
  std::copy_n(&totals[kResidualProducts], kAndersonDepth, result.residual_products.begin());
  return result;
}

}  // namespace schatten::backend::cpu
