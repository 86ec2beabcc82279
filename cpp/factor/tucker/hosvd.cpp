#include "factor/tucker/hosvd.hpp"

#include "linalg/leading_vectors.hpp"

namespace schatten::factor::tucker {

TuckerModel truncate_to_ranks(Executor& executor, const FactorData& data, const Shape& ranks,
                              bool exact) {
  TuckerModel model{data.values, std::vector<Eigen::MatrixXd>(ranks.size())};
  const Eigen::MatrixXd empty_initial_basis;
  const auto get_compression_ratio = [&](int k) { return double(ranks[k]) / data.shape[k]; };
  for (int mode : sort_modes(data.order, get_compression_ratio)) {
    if (ranks[mode] == 0) continue;
    model.factors[mode] = linalg::compute_leading_vectors(executor, model.core, mode, ranks[mode],
                                                          exact ? nullptr : &empty_initial_basis);
    model.core = project_modes(executor, model.core, {&mode, 1}, model);
  }
  return model;
}

TuckerModel truncate_to_error(Executor& executor, const FactorData& data,
                              double max_squared_error) {
  TuckerModel model{data.values, std::vector<Eigen::MatrixXd>(data.order.size())};
  Index remaining_mode_count = std::ssize(data.order);
  double remaining_error = max_squared_error;
  // Short modes go first, because their Gram matrices are cheapest. The error that a mode does not
  // use is divided equally among the remaining modes.
  for (int mode : sort_modes(data.order, [&](int k) { return data.shape[k]; })) {
    linalg::TruncatedBasis truncation = linalg::truncate_mode_to_error(
        executor, model.core, mode, remaining_error / remaining_mode_count--);
    remaining_error -= truncation.discarded;
    model.factors[mode] = std::move(truncation.basis);
    model.core = project_modes(executor, model.core, {&mode, 1}, model);
  }
  return model;
}

}  // namespace schatten::factor::tucker
