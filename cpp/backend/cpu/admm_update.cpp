// The fused ADMM update, and the combination step of Anderson acceleration.
#include "backend/cpu/admm_kernels.hpp"
#include "backend/cpu/admm_pass.hpp"
#include "backend/cpu/admm_relaxation.hpp"

namespace schatten::backend::cpu {
namespace {

/// The loss is evaluated on one chunk in this many. It only normalizes the estimated duality gap.
constexpr Index kLossSamplingInterval = 17;

template <class T>
void sample_states(const StateSampling& sampling, std::span<const AdmmBlock> blocks,
                   const StateChunk<T>& chunk) {
  const Index offset = blocks[0].state->shape().get_local_entries().first + chunk.offset;
  const Index sample_count = std::ssize(sampling.offsets);
  const Index last = select_min((offset + chunk.count - 1) / sampling.stride, sample_count - 1);
  for (Index sample = offset / sampling.stride; sample <= last; ++sample) {
    const Index i = sample * sampling.stride + sampling.offsets[sample] - offset;
    if (i < 0 || i >= chunk.count) continue;
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      const double z = chunk.prox[b][i];
      sampling.samples[b * sample_count + sample] = {z, (chunk.state[b][i] - z) / blocks[b].step};
    }
  }
}

template <class T>
void sample_loss(const EntrywiseTerm& term, const StateChunk<T>& chunk, const T* estimate,
                 Scratch& scratch, double* sums) {
  double* x = scratch.allocate_array<double>(chunk.count);
  convert_values(estimate, chunk.count, x);
  const auto observations = read_chunk<double>(term, chunk.offset, chunk.count, scratch);
  sums[kLossSum] += evaluate_loss(term.loss, observations, x);
  sums[kLossSampleCount] += chunk.count;
}

template <class T>
void update_chunk(const EntrywiseTerm& term, const AdmmIterate& iterate, const AdmmUpdate& update,
                  const StateChunk<T>& chunk, Scratch& scratch, double* sums) {
  const auto observations = read_chunk<T>(term, chunk.offset, chunk.count, scratch);
  const CoupledChunk<T> coupled = couple_blocks(iterate, term.loss, observations, chunk, scratch);
  if (update.sampling) sample_states(*update.sampling, iterate.blocks, chunk);
  if (chunk.offset / kChunkSize % kLossSamplingInterval == 0) {
    sample_loss(term, chunk, coupled.estimate, scratch, sums);
  }
  T* residual = scratch.allocate_array<T>(chunk.count);
  for (Index b = 0; b < std::ssize(iterate.blocks); ++b) {
    const BlockChunk<T> block_chunk{.block = b,
                                    .offset = chunk.offset,
                                    .count = chunk.count,
                                    .step = iterate.blocks[b].step,
                                    .state = chunk.state[b],
                                    .prox = chunk.prox[b],
                                    .target = coupled.components[iterate.blocks[b].component]};
    relax_chunk(update, block_chunk, residual, sums);
  }
}

}  // namespace

AdmmUpdateResult CpuAdmmKernels::update_admm_state(const EntrywiseTerm& term,
                                                   const AdmmIterate& iterate,
                                                   const AdmmUpdate& update) {
  const Tensor& first_state = *iterate.blocks[0].state;
  Scratch outer_scratch = context_.create_scratch();
  const std::size_t sum_count = kSquaredResiduals + iterate.blocks.size();
  const std::span totals(outer_scratch.allocate_array<double>(sum_count), sum_count);
  dispatch_scalar_type(first_state.scalar_type(), [&]<class T>(T) {
    reduce_state_chunks<T>(context_, iterate, totals,
                           [&](const StateChunk<T>& chunk, Scratch scratch, double* sums) {
                             update_chunk(term, iterate, update, chunk, scratch, sums);
                           });
  });
  AdmmUpdateResult result = collect_update_result(update, totals);
  result.estimated_loss =
      totals[kLossSum] / totals[kLossSampleCount] * first_state.shape().global_size();
  return result;
}

void CpuAdmmKernels::combine_anderson_history(const AndersonHistory& history,
                                              const std::array<double, kAndersonDepth>& weights,
                                              std::span<const Tensor> states) {
  dispatch_scalar_type(states[0].scalar_type(), [&]<class T>(T) {
    for_each_chunk(
        context_, history.states->shape()[2], [&](Index offset, Index max_count, const Scratch&) {
          for (Index b = 0; b < std::ssize(states); ++b) {
            const Index count = select_min(max_count, states[b].size() - offset);
            if (count <= 0) continue;
            T* state = states[b].data<T>() + offset;
            const T* newest = get_history_entries<T>(*history.states, history.slots[0], b) + offset;
            for (int age = 1; age <= history.previous_count; ++age) {
              const T* older =
                  get_history_entries<T>(*history.states, history.slots[age], b) + offset;
              const T weight = T(weights[age]);
              for_each_index(count, [=](Index i) { state[i] += weight * (older[i] - newest[i]); });
            }
          }
        });
  });
}

}  // namespace schatten::backend::cpu
