// The primal and dual points of a problem with a linear operator or with differences.
//
// The dual point is r = -D of the loss, in the domain of its conjugate. The duals of the penalty
// blocks are changed so that the sum of K_b' D_b equals G = A^H r, plus the dual of the bounds.
#include <cmath>

#include "backend/kernels/admm_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "convex/split/null_space_repair.hpp"
#include "convex/split/options.hpp"
#include "convex/split/split_data_fit.hpp"

namespace schatten::convex::split {
namespace {

void assign_sum(Executor& executor, std::initializer_list<backend::LinearTerm> terms) {
  executor.admm().assign_linear_combinations({terms.begin(), terms.size()});
}

}  // namespace

void SplitDataFit::sum_components(Executor& executor, const backend::PrimalPoint& primal,
                                  double scale, const Tensor& out) const {
  if (problem_.bounds) return executor.admm().assemble_solution(terms_[1], primal, scale, out);
  std::vector<backend::LinearTerm> terms;
  for (const Tensor& component : primal.components) terms.push_back({&out, &component, scale});
  executor.admm().assign_linear_combinations(terms);
}

void SplitDataFit::assemble_solution(Executor& executor, const backend::PrimalPoint& primal,
                                     const Tensor& out) const {
  sum_components(executor, primal, scale_factor(), out);
}

void SplitDataFit::store_components(Executor& executor, const backend::AdmmIterate& iterate,
                                    const backend::PrimalDualExtraction& extraction,
                                    const Tensor& solution) const {
  const std::span<const Tensor> components = extraction.components;
  if (!extraction.is_latent) {
    const std::size_t last = terms_.size() - 1;
    if (extraction.is_zero || !is_identity_term(last)) {
      return executor.vector().copy_strided(components[0], StridedView(solution),
                                            !extraction.is_zero);
    }
    // The prox of the last term is within the bounds, and fits the data exactly if lam = 0. It is
    // recomputed because the components may have a higher precision than the states.
    executor.split().apply_term_prox(terms_[last], iterate.split_states[last],
                                     iterate.split_steps[last], components[0]);
    return;
  }
  // Z_b has low rank, whereas X_c does not.
  for (std::size_t c = 0; c < components.size(); ++c) {
    const Tensor& prox = *iterate.blocks[extraction.leading_blocks[c]].stored_prox;
    executor.vector().copy_strided(components[c], StridedView(prox));
  }
  if (!problem_.bounds) return;
  const Tensor &feasible = workspace_.residual,
               &corrected = components[extraction.correction_component];
  sum_components(executor, {components, true}, 1, feasible);
  std::vector<backend::LinearTerm> terms{{&corrected, &feasible, 1}};
  for (const Tensor& other : components) {
    if (&other != &corrected) terms.push_back({&corrected, &other, -1});
  }
  executor.admm().assign_linear_combinations(terms);
}

// Adding D_b u / step_b to each block's dual adds P u to their sum G. The smallest change that
// brings G into the domain is a Dirichlet problem for u on the entries at which G is outside, such
// as the missing ones. It is far smaller than the change for a fixed dual of the loss.
void SplitDataFit::choose_difference_dual(Executor& executor, const backend::AdmmIterate& iterate,
                                          std::span<const Tensor> workspaces,
                                          const Tensor& dual) const {
  backend::VectorKernels& vector = executor.vector();
  DifferenceSystem& system = problem_.differences;
  const auto create_zeros = [&] {
    return backend::create_zeros(executor, shape(), ScalarType::float64);
  };
  const Tensor sum = create_zeros(), velocity = create_zeros(), change = create_zeros();
  double max_eigenvalue = 0;
  for (int b = 0; b < system.count(); ++b) {
    const backend::AdmmBlock& block = iterate.blocks[b];
    assign_sum(executor,
               {{&workspaces[b], block.state, 1}, {&workspaces[b], block.stored_prox, -1}});
    executor.split().apply_difference(
        {workspaces[b], system.position(b), true, 1 / block.step, 1, sum});
    max_eigenvalue += 4 / block.step;
  }
  system.shift = 0;
  for (int step = 0;; ++step) {  // Nesterov's method, in which `sum` is the extrapolated point
    vector.combine_tensors(dual, 1, sum, 0, sum);
    executor.split().project_term_dual(terms_[0], workspace_.proxes[0], dual);
    if (step == DualRepairOptions().refinement_step_count) return;
    vector.combine_tensors(dual, 1 / max_eigenvalue, dual, -1 / max_eigenvalue, sum);
    system.apply(executor, dual, workspaces, change);
    const double momentum = step / (step + 3.0);
    vector.combine_tensors(velocity, momentum, velocity, momentum, change);
    assign_sum(executor, {{&sum, &sum, 1}, {&sum, &change, 1}, {&sum, &velocity, 1}});
  }
}

// The coupling step makes the duals (X - 2 Z + S) / step of all states sum to 0, so those of the
// terms need the smallest repair of the others.
double SplitDataFit::compute_term_duals(Executor& executor, const backend::AdmmIterate& iterate,
                                        const backend::PrimalDualExtraction& extraction) const {
  std::vector<Tensor>& duals = workspace_.term_duals;
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    const Tensor &state = iterate.split_states[k], &prox = workspace_.proxes[k];
    if (k == duals.size())
      duals.push_back(executor.allocate_tensor(state.shape(), ScalarType::float64));
    const double weight = 1 / iterate.split_steps[k];
    assign_sum(executor, {{&duals[k], &prox, 2 * weight},
                          {&duals[k], &state, -weight},
                          {&duals[k], &workspace_.targets[iterate.blocks.size() + k], -weight}});
    executor.split().project_term_dual(terms_[k], prox, duals[k]);
  }
  if (!has_operator()) choose_difference_dual(executor, iterate, extraction.state_duals, duals[0]);
  if (!repair_null_space(executor, problem_, duals, *extraction.dual_point)) return 0;
  double scale = 1;
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    scale = select_min(scale, executor.split().compute_feasible_dual_scale(
                                  terms_[k], workspace_.proxes[k], duals[k]));
  }
  return scale;
}

double SplitDataFit::repair_block_duals(Executor& executor, const backend::AdmmIterate& iterate,
                                        const backend::PrimalDualExtraction& extraction) const {
  const Tensor& deficit = workspace_.residual;
  for (int c = 0; c < std::ssize(extraction.components); ++c) {
    executor.vector().copy_strided(deficit, StridedView(*extraction.dual_point));
    for (std::size_t b = 0; b < iterate.blocks.size(); ++b) {
      if (iterate.blocks[b].component != c) continue;
      executor.vector().combine_tensors(deficit, 1, deficit, -1, extraction.state_duals[b]);
    }
    for (std::size_t b = 0; b < iterate.blocks.size(); ++b) {
      if (iterate.blocks[b].component != c) continue;
      const Tensor& dual = extraction.state_duals[b];
      executor.vector().combine_tensors(dual, 1, dual, extraction.dual_repair_weights[b], deficit);
    }
  }
  return 0;  // the sums hold in float64
}

double SplitDataFit::repair_difference_duals(
    Executor& executor, const backend::AdmmIterate& iterate,
    const backend::PrimalDualExtraction& extraction) const {
  DifferenceSystem& system = problem_.differences;
  const Tensor deficit = executor.allocate_tensor(shape(), ScalarType::float64);
  const auto compute_deficit = [&] {
    executor.vector().copy_strided(deficit, StridedView(*extraction.dual_point));
    for (int b = 0; b < system.count(); ++b) {
      executor.split().apply_difference(
          {extraction.state_duals[b], system.position(b), true, -1, 1, deficit});
    }
  };
  compute_deficit();
  system.shift = 0;
  system.solve(executor, deficit, 0, deficit);
  for (int b = 0; b < system.count(); ++b) {
    executor.split().apply_difference({deficit, system.position(b), false,
                                       1 / iterate.blocks[b].step, 1, extraction.state_duals[b]});
  }
  // The part of the remaining deficit in the null space is the rounding error of the dual point.
  compute_deficit();
  const double squared_error = executor.vector().compute_squared_norm(deficit);
  system.project_onto_null_space(executor, deficit);
  const double squared_null_error = executor.vector().compute_squared_norm(deficit);
  return system.get_pseudo_inverse_bound() *
         std::sqrt(select_max(squared_error - squared_null_error, 0.0));
}

double SplitDataFit::extract_primal_dual(Executor& executor, const backend::AdmmIterate& iterate,
                                         const backend::PrimalDualExtraction& extraction) const {
  const Tensor& solution = couple_states(executor, iterate);
  compute_targets(executor, iterate, solution);
  store_components(executor, iterate, extraction, solution);
  const double scale = compute_term_duals(executor, iterate, extraction);
  backend::scale_tensor(executor, *extraction.dual_point, scale);
  const std::size_t block_count = iterate.blocks.size();
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    backend::scale_tensor(executor, workspace_.term_duals[k], scale);
    assign_sum(executor,
               {{&extraction.state_duals[block_count + k], &workspace_.term_duals[k], -1}});
    assign_sum(executor, {{&extraction.state_primals[block_count + k], &workspace_.proxes[k], 1}});
  }
  const Tensor component = executor.allocate_tensor(shape(), ScalarType::float64);
  for (std::size_t b = 0; b < block_count; ++b) {
    const backend::AdmmBlock& block = iterate.blocks[b];
    const Tensor& dual = extraction.state_duals[b];
    assign_sum(executor, {{&dual, block.state, scale / block.step},
                          {&dual, block.stored_prox, -scale / block.step}});
    if (!has_differences()) continue;
    if (b == 0) executor.vector().copy_strided(component, StridedView(extraction.components[0]));
    apply_state_map(executor, b, block_count, component, extraction.state_primals[b]);
  }
  return has_differences() ? repair_difference_duals(executor, iterate, extraction)
                           : repair_block_duals(executor, iterate, extraction);
}

backend::DataFitBounds SplitDataFit::evaluate_bounds(Executor& executor,
                                                     const backend::PrimalPoint& primal,
                                                     const Tensor&, double dual_scale) const {
  const std::vector<Tensor>& duals = workspace_.term_duals;
  if (!has_operator()) return loss_fit_.evaluate_bounds(executor, primal, duals[0], dual_scale);
  const Tensor rounded = executor.allocate_tensor(shape(), properties_.scalar_type),
               image = executor.allocate_tensor(loss_fit_.shape(), ScalarType::float64);
  sum_components(executor, primal, 1, rounded);
  executor.vector().copy_strided(workspace_.residual, StridedView(rounded));
  problem_.operator_system->linear_operator().apply(executor, &workspace_.residual, image, nullptr);
  if (const Tensor& ones = problem_.intercept_direction) {
    executor.vector().combine_tensors(image, 1, image, workspace_.intercept, ones);
  }
  backend::DataFitBounds bounds =
      loss_fit_.evaluate_bounds(executor, {{&image, 1}, false}, duals[0], dual_scale);
  if (problem_.bounds) {
    bounds.dual_value +=
        executor.admm().evaluate_bounds(terms_[1], primal, duals[1], dual_scale).dual_value;
  }
  return bounds;
}

}  // namespace schatten::convex::split
