// The fused pass over the ADMM states, and the coupling step on one chunk.
#pragma once

#include "backend/cpu/admm_chunk.hpp"
#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/mode_product.hpp"
#include "backend/cpu/tiling.hpp"
#include "backend/kernels/admm_arguments.hpp"
#include "base/prefetch.hpp"

namespace schatten::backend::cpu {

/// The same chunk of entries in every block.
template <class T>
struct StateChunk {
  Index offset, count;
  T** state;  // S_b
  T** prox;   // Z_b
};

template <class T>
struct CoupledChunk {
  T** components;  // X_c
  T* prox_input;   // V
  T* estimate;     // W
};

/// Returns Z_b for `count` entries from `offset` on, which consist of whole slabs.
template <class T>
T* compute_block_prox(const AdmmBlock& block, Index offset, Index count, Scratch& scratch) {
  if (block.stored_prox) return block.stored_prox->data<T>() + offset;
  Unfolding unfolding = block.unfolding;
  if (!unfolding.transposed) unfolding.before = count / unfolding.group_size();
  const Tiling tiling(unfolding);
  T* prox = scratch.allocate_array<T>(count);
  apply_to_tiles(*block.prox_operator, tiling, 0, tiling.count(), block.state->data<T>() + offset,
                 prox, scratch);
  return prox;
}

/// Calls `body(chunk, scratch, sums)` on every local `StateChunk<T>`, and sets `totals` to the
/// global sums. Each task applies the prox operators to its own slabs, so Z_b stays in the cache.
template <class T, class Body>
void reduce_state_chunks(ParallelContext& context, const AdmmIterate& iterate,
                         std::span<double> totals, Body body) {
  const std::span<const AdmmBlock> blocks = iterate.blocks;
  const Index size = blocks[0].state->size(), block_count = std::ssize(blocks);
  const auto run_task = [&](Index task, Scratch scratch, double* sums) {
    const Index first = task * iterate.task_entry_count;
    const Index end = select_min(first + iterate.task_entry_count, size);
    StateChunk<T> chunk{first, 0, scratch.allocate_array<T*>(block_count),
                        scratch.allocate_array<T*>(block_count)};
    for (Index b = 0; b < block_count; ++b) {
      chunk.state[b] = blocks[b].state->data<T>() + first;
      chunk.prox[b] = compute_block_prox<T>(blocks[b], first, end - first, scratch);
    }
    for (; chunk.offset < end; chunk.offset += kChunkSize) {
      chunk.count = select_min(kChunkSize, end - chunk.offset);
      const Index next_count = select_min(kChunkSize, end - chunk.offset - chunk.count);
      for (Index b = 0; size >= kMinPrefetchEntryCount && b < block_count; ++b) {
        if (!blocks[b].stored_prox) continue;  // its prox operator has loaded it into the cache
        prefetch_range(chunk.state[b] + chunk.count, next_count);
        prefetch_range(chunk.prox[b] + chunk.count, next_count);
      }
      body(chunk, Scratch(scratch), sums);
      for (Index b = 0; b < block_count; ++b) {
        chunk.state[b] += chunk.count;
        chunk.prox[b] += chunk.count;
      }
    }
  };
  double cost = 0;
  for (const AdmmBlock& block : blocks) {
    cost += kEntryCost * size + block.prox_operator->cost() * block.unfolding.cols();
  }
  context.reduce_tasks(ceil_div(size, iterate.task_entry_count), cost, totals, run_task);
  blocks[0].state->shape().all_reduce_sum(totals.data(), std::ssize(totals));
}

/// Performs the coupling step that admm_arguments.hpp defines. The results are in `scratch`.
template <class T>
CoupledChunk<T> couple_blocks(const AdmmIterate& iterate, const loss::ScalarLoss& scalar_loss,
                              const ObservationChunk<T>& observations, const StateChunk<T>& chunk,
                              Scratch& scratch);

}  // namespace schatten::backend::cpu
