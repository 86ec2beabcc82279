#include "backend/cpu/admm_pass.hpp"

#include "backend/cpu/admm_kernels.hpp"

namespace schatten::backend::cpu {
namespace {

struct PassPlanOptions {
  /// A tensor with at most this many entries is one task.
  Index min_task_entry_count = 1 << 13;
  /// The columns that a task's matrix products need to run at full speed.
  Index target_column_count = 192;
  /// Scratch memory of up to this many entries is negligible, whatever the size of the tensor.
  Index negligible_entry_count = 1 << 18;
};

constexpr PassPlanOptions kOptions;

}  // namespace

AdmmPassPlan CpuAdmmKernels::plan_admm_pass(const PartitionedShape& shape,
                                            std::span<const Unfolding> unfoldings) {
  const Index size = shape.get_local_entries().count, thread_count = context_.thread_count();
  // Every thread needs a few tasks, and all scratch memory must be small relative to the tensor.
  const Index min_task_count = thread_count > 1 ? 2 * thread_count : 1;
  const Index max_scratch_size = select_max(kOptions.negligible_entry_count, size / 4) /
                                 (thread_count * select_max<Index>(std::ssize(unfoldings), 1));
  const Index max_task_size = select_max(kOptions.min_task_entry_count,
                                         select_min(size / min_task_count, max_scratch_size));
  AdmmPassPlan plan;
  Index slab_size = get_part_count(shape.field()), target_task_size = kTaskEntryCount;
  for (const Unfolding& unfolding : unfoldings) {
    // An operator that mixes entries of several tasks, usually only that of the first mode, is
    // applied before the pass.
    const bool spans_tasks =
        shape.has_split_rows(unfolding) || unfolding.group_size() > max_task_size;
    plan.requires_stored_prox.push_back(spans_tasks);
    if (spans_tasks) continue;
    slab_size = select_max(slab_size, unfolding.group_size());
    target_task_size =
        select_max(target_task_size, unfolding.rows() * kOptions.target_column_count);
  }
  const Index slab_count = size / slab_size;
  const Index slabs_per_task = select_min(target_task_size, max_task_size) / slab_size;
  Index task_count = ceil_div(slab_count, select_max<Index>(slabs_per_task, 1));
  if (task_count > 1) task_count = ceil_div(task_count, thread_count) * thread_count;
  plan.task_entry_count = slab_size * ceil_div(slab_count, task_count);
  return plan;
}

template <class T>
CoupledChunk<T> couple_blocks(const AdmmIterate& iterate, const loss::ScalarLoss& scalar_loss,
                              const ObservationChunk<T>& observations, const StateChunk<T>& chunk,
                              Scratch& scratch) {
  const Index count = chunk.count, component_count = std::ssize(iterate.component_weights);
  T** components = scratch.allocate_array<T*>(component_count);
  for (std::size_t b = 0; b < iterate.blocks.size(); ++b) {
    const int component = iterate.blocks[b].component;
    const T *s = chunk.state[b], *z = chunk.prox[b], weight = T(iterate.blocks[b].average_weight);
    if (b == 0 || component != iterate.blocks[b - 1].component) {
      T* mean = components[component] = scratch.allocate_array<T>(count);
      for_each_index(count, [=](Index i) { mean[i] = weight * (2 * z[i] - s[i]); });
    } else {
      T* mean = components[component];
      for_each_index(count, [=](Index i) { mean[i] += weight * (2 * z[i] - s[i]); });
    }
  }
  T *input = components[0], *estimate = scratch.allocate_array<T>(count);
  for (Index c = 1; c < component_count; ++c) {
    T* sum = c == 1 ? scratch.allocate_array<T>(count) : input;
    for_each_index(count, [=, mean = components[c]](Index i) { sum[i] = input[i] + mean[i]; });
    input = sum;
  }
  apply_loss_prox<T>(scalar_loss, observations, input, T(iterate.loss_step), estimate);
  if (component_count == 1) components[0] = estimate;
  for (Index c = 0; component_count > 1 && c < component_count; ++c) {
    for_each_index(count, [=, x = components[c], weight = T(iterate.component_weights[c])](
                              Index i) { x[i] += weight * (estimate[i] - input[i]); });
  }
  return {components, input, estimate};
}

template CoupledChunk<float> couple_blocks(const AdmmIterate&, const loss::ScalarLoss&,
                                           const ObservationChunk<float>&, const StateChunk<float>&,
                                           Scratch&);
template CoupledChunk<double> couple_blocks(const AdmmIterate&, const loss::ScalarLoss&,
                                            const ObservationChunk<double>&,
                                            const StateChunk<double>&, Scratch&);

}  // namespace schatten::backend::cpu
