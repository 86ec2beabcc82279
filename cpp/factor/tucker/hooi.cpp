#include "factor/tucker/hooi.hpp"

#include "linalg/leading_vectors.hpp"

namespace schatten::factor::tucker {
namespace {

/// Updates the factors of `modes`, given `x` projected on all other modes. This is a dimension
/// tree: the modes in each half share one projection on the other half.
void update_factors(Executor& executor, const Tensor& x, std::span<const int> modes,
                    bool update_core, TuckerModel& model) {
  if (modes.size() == 1) {
    Eigen::MatrixXd& factor = model.factors[modes[0]];
    const Index rank = factor.cols() / get_part_count(x.shape().field());
    factor = linalg::compute_leading_vectors(executor, x, modes[0], rank, &factor);
    if (update_core) model.core = project_modes(executor, x, modes, model);
    return;
  }
  const auto first_half = modes.first(modes.size() / 2);
  const auto second_half = modes.subspan(modes.size() / 2);
  update_factors(executor, project_modes(executor, x, second_half, model), first_half,
                 /*update_core=*/false, model);
  update_factors(executor, project_modes(executor, x, first_half, model), second_half, update_core,
                 model);
}

}  // namespace

void run_hooi_sweep(Executor& executor, const Tensor& x, const ModeOrder& order,
                    TuckerModel& model) {
  update_factors(executor, x, get_projection_order(model, order), /*update_core=*/true, model);
}

}  // namespace schatten::factor::tucker
