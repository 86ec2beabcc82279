// The elementwise kernels of `SplitKernels`.
#include "backend/cpu/split_kernels.hpp"

#include "backend/cpu/admm_chunk.hpp"
#include "backend/cpu/admm_relaxation.hpp"
#include "backend/cpu/elementwise.hpp"

namespace schatten::backend::cpu {
namespace {

double* load_chunk(const Tensor& x, Index offset, Index count, Scratch& scratch) {
  double* values = scratch.allocate_array<double>(count);
  x.load(offset, count, values);
  return values;
}

template <class T>
void sample_state(const StateSampling& sampling, const RelaxedState& state, Index block) {
  const Index sample_count = std::ssize(sampling.offsets);
  const double relative_size = double(state.state->size()) / (sampling.stride * sample_count);
  const double scale = std::sqrt(relative_size);
  for (Index sample = 0; sample < sample_count; ++sample) {
    const auto i = Index(relative_size * (sample * sampling.stride + sampling.offsets[sample]));
    const double z = state.prox->data<T>()[i], s = state.state->data<T>()[i];
    sampling.samples[block * sample_count + sample] = {scale * z, scale * (s - z) / state.step};
  }
}

template <class T>
void relax_state(ParallelContext& context, const RelaxedState& state, Index block,
                 const AdmmUpdate& update, std::span<double> totals) {
  if (update.sampling) sample_state<T>(*update.sampling, state, block);
  const auto relax = [&](Index offset, Index count, Scratch scratch, double* sums) {
    const BlockChunk<T> chunk{.block = block,
                              .offset = offset,
                              .count = count,
                              .step = state.step,
                              .state = state.state->data<T>() + offset,
                              .prox = state.prox->data<T>() + offset,
                              .target = state.target->data<T>() + offset};
    relax_chunk(update, chunk, scratch.allocate_array<T>(count), sums);
  };
  reduce_chunks(context, state.state->size(), totals, relax);
}

}  // namespace

double CpuSplitKernels::apply_term_prox(const EntrywiseTerm& term, const Tensor& v, double step,
                                        const Tensor& out) {
  const auto apply_to_chunk = [&](Index offset, Index count, Scratch scratch, double* sum) {
    const auto observations = read_chunk<double>(term, offset, count, scratch);
    double* x = scratch.allocate_array<double>(count);
    apply_loss_prox(term.loss, observations, load_chunk(v, offset, count, scratch), step, x);
    out.store(offset, count, x);
    *sum += evaluate_loss(term.loss, observations, x);
  };
  double value = 0;
  reduce_chunks(context_, v.size(), {&value, 1}, apply_to_chunk);
  return value;
}

AdmmUpdateResult CpuSplitKernels::relax_states(std::span<const RelaxedState> states,
                                               const AdmmUpdate& update) {
  Scratch scratch = context_.create_scratch();
  const std::size_t sum_count = kSquaredResiduals + states.size();
  double *totals = allocate_zero_chunk(scratch, sum_count),
         *sums = allocate_zero_chunk(scratch, sum_count);
  for (Index b = 0; b < std::ssize(states); ++b) {
    dispatch_scalar_type(states[b].state->scalar_type(), [&]<class T>(T) {
      relax_state<T>(context_, states[b], b, update, {sums, sum_count});
    });
    add_scaled_chunk(totals, 1, sums, sum_count);
  }
  return collect_update_result(update, {totals, sum_count});
}

void CpuSplitKernels::project_term_dual(const EntrywiseTerm& term, const Tensor& x,
                                        const Tensor& dual) {
  for_each_chunk(context_, x.size(), [&](Index offset, Index count, Scratch scratch) {
    const auto observations = read_chunk<double>(term, offset, count, scratch);
    project_dual(term.loss, observations, load_chunk(x, offset, count, scratch),
                 dual.data<double>() + offset);
  });
}

double CpuSplitKernels::compute_feasible_dual_scale(const EntrywiseTerm& term, const Tensor& x,
                                                    const Tensor& dual) {
  std::atomic<double> negative_scale = -1;
  for_each_chunk(context_, x.size(), [&](Index offset, Index count, Scratch scratch) {
    const auto observations = read_chunk<double>(term, offset, count, scratch);
    const double* original = dual.data<double>() + offset;
    double* projected = load_chunk(dual, offset, count, scratch);
    project_dual(term.loss, observations, load_chunk(x, offset, count, scratch), projected);
    update_atomic_max(negative_scale, find_max_term(count, [=](Index i) {
                        return original[i] != 0 ? -projected[i] / original[i] : -1;
                      }));
  });
  return -negative_scale;
}

void CpuSplitKernels::combine_entries(EntryOperation operation, const Tensor& a, const Tensor& b,
                                      double shift, const Tensor& out) {
  const double *x = a.data<double>(), *y = b.data<double>();
  const auto apply = [&, z = out.data<double>()](auto function) {
    for_each_element(context_, out.size(), [=](Index i) { z[i] = function(x[i], y[i]); });
  };
  switch (operation) {
    case EntryOperation::multiply_magnitude:
      return apply([](double u, double v) { return std::abs(u) * v; });
    case EntryOperation::shrink:
      return apply([](double u, double v) { return u * select_max(u > 0 ? 1 - v : 1 + v, 0.0); });
    case EntryOperation::divide:
      return apply([shift](double u, double v) { return v + shift != 0 ? u / (v + shift) : 0; });
  }
}

double CpuSplitKernels::compute_dot_product(const Tensor& a, const Tensor& b) {
  return sum_elements(context_, a.size(), [x = a.data<double>(), y = b.data<double>()](Index i) {
    return x[i] * y[i];
  });
}

}  // namespace schatten::backend::cpu
