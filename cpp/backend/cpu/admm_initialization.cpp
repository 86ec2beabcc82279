// The kernels that set the ADMM state.
#include "backend/cpu/admm_chunk.hpp"
#include "backend/cpu/admm_kernels.hpp"
#include "backend/cpu/elementwise.hpp"

namespace schatten::backend::cpu {

MinimizerSums CpuAdmmKernels::sum_entry_minimizers(const EntrywiseTerm& term) {
  const auto sum_chunk = [&](Index offset, Index count, Scratch scratch, double* sums) {
    const auto chunk = read_chunk<double>(term, offset, count, scratch);
    double* x = scratch.allocate_array<double>(count);
    estimate_minimizers(term.loss, chunk, x);
    sums[0] += sum_terms(count, [=](Index i) { return chunk.weight[i] > 0 ? 1.0 : 0.0; });
    sums[1] += sum_terms(count, [=](Index i) { return chunk.weight[i] > 0 ? x[i] : 0.0; });
    sums[2] += sum_terms(count, [=](Index i) { return chunk.weight[i] > 0 ? x[i] * x[i] : 0.0; });
  };
  std::array<double, 3> totals;
  reduce_chunks(context_, term.arrays->values.shape(), totals, sum_chunk);
  return {.count = totals[0], .sum = totals[1], .squared_sum = totals[2]};
}

void CpuAdmmKernels::initialize_admm_state(const EntrywiseTerm& term, const ColdStart& start) {
  const auto initialize_chunk = [&](Index offset, Index count, Scratch scratch) {
    const auto chunk = read_chunk<double>(term, offset, count, scratch);
    double* x = scratch.allocate_array<double>(count);
    estimate_minimizers(term.loss, chunk, x);
    for_each_index(count, [=, imputed_value = start.imputed_value](Index i) {
      x[i] = chunk.weight[i] > 0 ? x[i] : imputed_value;
    });
    project_onto_domain(term.loss, chunk, x);
    double* state = scratch.allocate_array<double>(count);
    for (std::size_t b = 0; b < start.states.size(); ++b) {
      for_each_index(count, [=, scale = start.scale, shift = start.shifts[b]](Index i) {
        state[i] = scale * x[i] + shift;
      });
      start.states[b].store(offset, count, state);
    }
  };
  for_each_chunk(context_, term.arrays->values.size(), initialize_chunk);
}

void CpuAdmmKernels::load_admm_state(const EntrywiseTerm& term, const InitialIterate& start) {
  const auto load_chunk = [&](Index offset, Index count, Scratch scratch) {
    double *primal = scratch.allocate_array<double>(count),
           *dual = scratch.allocate_array<double>(count);
    double *sum = allocate_zero_chunk(scratch, count),
           *negative_gradient = allocate_zero_chunk(scratch, count);
    for (const StridedView& summand : start.summands) {
      summand.gather(offset, count, primal, start.primal_scale);
      for_each_index(count, [=](Index i) { sum[i] += primal[i]; });
    }
    if (start.use_gradient) {
      const auto chunk = read_chunk<double>(term, offset, count, scratch);
      compute_negative_gradient(term.loss, chunk, sum, negative_gradient);
    }
    for (const InitialBlock& block : start.blocks) {
      if (block.primal) {
        block.primal->gather(offset, count, primal, start.primal_scale);
      } else {
        convert_values(sum, count, primal, 1.0 / start.component_count);
      }
      if (block.dual) {
        block.dual->gather(offset, count, dual, start.dual_scale);
      } else {
        convert_values(negative_gradient, count, dual, block.gradient_weight);
        for_each_index(count, [=, limit = block.max_abs_dual](Index i) {
          dual[i] = clip(dual[i], -limit, limit);
        });
      }
      add_scaled_chunk(primal, block.step, dual, count);
      block.state->store(offset, count, primal);
    }
  };
  for_each_chunk(context_, term.arrays->values.size(), load_chunk);
}

void CpuAdmmKernels::assign_linear_combinations(std::span<const LinearTerm> terms) {
  const auto combine_chunk = [&](Index offset, Index count, Scratch scratch) {
    double *sum = scratch.allocate_array<double>(count),
           *input = scratch.allocate_array<double>(count);
    for (auto term = terms.begin(); term != terms.end();) {
      const Tensor* output = term->output;
      term->input->load(offset, count, sum, term->weight);
      for (++term; term != terms.end() && term->output == output; ++term) {
        term->input->load(offset, count, input);
        add_scaled_chunk(sum, term->weight, input, count);
      }
      output->store(offset, count, sum);
    }
  };
  if (!terms.empty()) for_each_chunk(context_, terms[0].output->size(), combine_chunk);
}

}  // namespace schatten::backend::cpu
