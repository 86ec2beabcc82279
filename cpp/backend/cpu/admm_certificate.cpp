// The kernels that extract a primal-dual point from the ADMM state and evaluate it.
#include <cmath>

#include "backend/cpu/admm_kernels.hpp"
#include "backend/cpu/admm_pass.hpp"

namespace schatten::backend::cpu {
namespace {

/// The rounding error in a sum of stored components, in unit roundoffs of their absolute sum.
constexpr double kSumRoundoffCount = 4;

template <class T>
StateChunk<double> copy_to_float64(const StateChunk<T>& chunk, Index block_count,
                                   Scratch& scratch) {
  StateChunk<double> copy{chunk.offset, chunk.count, scratch.allocate_array<double*>(block_count),
                          scratch.allocate_array<double*>(block_count)};
  for (Index b = 0; b < block_count; ++b) {
    copy.state[b] = scratch.allocate_array<double>(chunk.count);
    copy.prox[b] = scratch.allocate_array<double>(chunk.count);
    convert_values(chunk.state[b], chunk.count, copy.state[b]);
    convert_values(chunk.prox[b], chunk.count, copy.prox[b]);
  }
  return copy;
}

/// The steps of `extract_primal_dual` on one chunk.
struct ChunkExtractor {
  const EntrywiseTerm& term;
  const AdmmIterate& iterate;
  const PrimalDualExtraction& extraction;

  /// Returns the dual point, and replaces the states of `chunk` by duals that sum to it in every
  /// component.
  double* compute_duals(const ObservationChunk<double>& observations,
                        const CoupledChunk<double>& coupled, const StateChunk<double>& chunk,
                        Scratch& scratch) const {
    const Index count = chunk.count, component_count = std::ssize(extraction.components);
    double** deficits = scratch.allocate_array<double*>(component_count);
    for (Index c = 0; c < component_count; ++c) deficits[c] = allocate_zero_chunk(scratch, count);
    for (std::size_t b = 0; b < iterate.blocks.size(); ++b) {
      double *s = chunk.state[b], *deficit = deficits[iterate.blocks[b].component];
      const double *z = chunk.prox[b], inverse_step = 1 / iterate.blocks[b].step;
      for_each_index(count, [=](Index i) {
        s[i] = inverse_step * (s[i] - z[i]);
        deficit[i] -= s[i];
      });
    }
    // With one component, the sum of its duals needs the smallest repair. The sums of several
    // components differ, so the dual point is the subgradient from the prox of the loss.
    double* point = scratch.allocate_array<double>(count);
    if (component_count == 1) {
      convert_values(deficits[0], count, point, -1);
    } else {
      for_each_index(count, [=, inverse_step = 1 / iterate.loss_step](Index i) {
        point[i] = inverse_step * (coupled.estimate[i] - coupled.prox_input[i]);
      });
    }
    project_dual(term.loss, observations, coupled.estimate, point);
    for (Index c = 0; c < component_count; ++c) add_scaled_chunk(deficits[c], 1, point, count);
    for (std::size_t b = 0; b < iterate.blocks.size(); ++b) {
      const double weight = extraction.dual_repair_weights[b];
      if (weight == 0) continue;
      add_scaled_chunk(chunk.state[b], weight, deficits[iterate.blocks[b].component], count);
    }
    return point;
  }

  /// Stores the components. It overwrites `estimate` and the proxes of `chunk`.
  void store_components(const ObservationChunk<double>& observations,
                        const StateChunk<double>& chunk, double* estimate, Scratch& scratch) const {
    const Index offset = chunk.offset, count = chunk.count;
    if (extraction.is_zero) std::fill_n(estimate, count, 0.0);
    if (!extraction.is_latent) return extraction.components[0].store(offset, count, estimate);
    // Z_b has low rank, whereas X_c does not.
    double* sum = allocate_zero_chunk(scratch, count);
    for (int b : extraction.leading_blocks) add_scaled_chunk(sum, 1, chunk.prox[b], count);
    for_each_index(count, [=, y = observations.y, weight = observations.weight,
                           min_weight = extraction.exact_fit_weight](Index i) {
      estimate[i] = (estimate[i] == y[i]) & (weight[i] > min_weight) ? y[i] : sum[i];
    });
    project_onto_domain(term.loss, observations, estimate);
    double* corrected = chunk.prox[extraction.leading_blocks[extraction.correction_component]];
    for_each_index(count, [=](Index i) { corrected[i] += estimate[i] - sum[i]; });
    for (std::size_t c = 0; c < extraction.components.size(); ++c) {
      extraction.components[c].store(offset, count, chunk.prox[extraction.leading_blocks[c]]);
    }
  }

  /// Stores the dual point, rounds the duals in `duals` into the states of `stored`, and adds the
  /// squared error of their sums to `squared_error`. It overwrites `point`.
  template <class T>
  void store_duals(const StateChunk<double>& duals, const StateChunk<T>& stored, double* point,
                   double& squared_error) const {
    const Index offset = duals.offset, count = duals.count;
    const std::span<const AdmmBlock> blocks = iterate.blocks;
    extraction.dual_point->store(offset, count, point);
    if (blocks.size() == extraction.components.size()) return;
    double* error = point;
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      const bool is_first = b == 0 || blocks[b - 1].component != blocks[b].component;
      const bool is_last = b + 1 == blocks.size() || blocks[b + 1].component != blocks[b].component;
      if (is_first) extraction.dual_point->load(offset, count, error);
      for_each_index(count, [=, to = stored.state[b], from = duals.state[b]](Index i) {
        error[i] -= to[i] = T(from[i]);
      });
      if (is_last) squared_error += sum_terms(count, [=](Index i) { return error[i] * error[i]; });
    }
  }

  template <class T>
  void operator()(const StateChunk<T>& stored, Scratch scratch, double* squared_error) const {
    const StateChunk<double> chunk = copy_to_float64(stored, std::ssize(iterate.blocks), scratch);
    const auto observations = read_chunk<double>(term, chunk.offset, chunk.count, scratch);
    const auto coupled = couple_blocks(iterate, term.loss, observations, chunk, scratch);
    double* point = compute_duals(observations, coupled, chunk, scratch);
    store_components(observations, chunk, coupled.estimate, scratch);
    store_duals(chunk, stored, point, *squared_error);
  }
};

/// Returns one chunk of the solution that `primal` represents.
double* load_solution(const loss::ScalarLoss& scalar_loss, const PrimalPoint& primal,
                      const ObservationChunk<double>& observations, Index offset,
                      Scratch& scratch) {
  const Index count = observations.count;
  const ScalarType scalar_type = primal.components[0].scalar_type();
  double* sum = scratch.allocate_array<double>(count);
  primal.components[0].load(offset, count, sum);
  if (!primal.is_latent) return sum;
  double *summand = scratch.allocate_array<double>(count),
         *abs_sum = scratch.allocate_array<double>(count);
  for_each_index(count, [=](Index i) { abs_sum[i] = std::abs(sum[i]); });
  for (const Tensor& component : primal.components.subspan(1)) {
    component.load(offset, count, summand);
    for_each_index(count, [=](Index i) {
      sum[i] += summand[i];
      abs_sum[i] += std::abs(summand[i]);
    });
  }
  // Rounding alone must not move an entry away from its observed value or past a bound.
  const double tolerance = kSumRoundoffCount * get_unit_roundoff(scalar_type);
  for_each_index(count, [=, y = observations.y, weight = observations.weight](Index i) {
    sum[i] = (weight[i] > 0) & (std::abs(sum[i] - y[i]) <= tolerance * abs_sum[i]) ? y[i] : sum[i];
  });
  project_onto_domain(scalar_loss, observations, sum);
  if (scalar_type == ScalarType::float32) {
    for_each_index(count, [=](Index i) { sum[i] = static_cast<float>(sum[i]); });
  }
  return sum;
}

}  // namespace

double CpuAdmmKernels::extract_primal_dual(const EntrywiseTerm& term, const AdmmIterate& iterate,
                                           const PrimalDualExtraction& extraction) {
  double squared_error = 0;
  dispatch_scalar_type(iterate.blocks[0].state->scalar_type(), [&]<class T>(T) {
    reduce_state_chunks<T>(context_, iterate, {&squared_error, 1},
                           ChunkExtractor{term, iterate, extraction});
  });
  return std::sqrt(squared_error);
}

DataFitBounds CpuAdmmKernels::evaluate_bounds(const EntrywiseTerm& term, const PrimalPoint& primal,
                                              const Tensor& dual_point, double dual_scale) {
  const auto evaluate_chunk = [&](Index offset, Index count, Scratch scratch, double* sums) {
    const auto observations = read_chunk<double>(term, offset, count, scratch);
    const double* x = load_solution(term.loss, primal, observations, offset, scratch);
    sums[0] += evaluate_loss(term.loss, observations, x);
    double* dual = scratch.allocate_array<double>(count);
    dual_point.load(offset, count, dual, dual_scale);
    sums[1] += evaluate_dual_loss(term.loss, observations, dual);
  };
  std::array<double, 2> totals;
  reduce_chunks(context_, dual_point.shape(), totals, evaluate_chunk);
  return {.primal_value = totals[0], .dual_value = totals[1]};
}

void CpuAdmmKernels::assemble_solution(const EntrywiseTerm& term, const PrimalPoint& primal,
                                       double scale, const Tensor& out) {
  for_each_chunk(context_, out.size(), [&](Index offset, Index count, Scratch scratch) {
    const auto observations = read_chunk<double>(term, offset, count, scratch);
    out.store(offset, count, load_solution(term.loss, primal, observations, offset, scratch),
              scale);
  });
}

}  // namespace schatten::backend::cpu
