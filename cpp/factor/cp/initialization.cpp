#include "factor/cp/initialization.hpp"

#include "base/matrix/complex_embedding.hpp"
#include "factor/cp/term.hpp"
#include "factor/tucker/hosvd.hpp"

namespace schatten::factor::cp {
namespace {

std::vector<Eigen::MatrixXd> run_power_iteration(Executor& executor, FactorData& data, Index rank,
                                                 std::uint64_t seed, int sweep_count) {
  Factors factors;
  for (Index length : data.shape) {
    Factor& factor = factors.emplace_back(Factor{Eigen::MatrixXd(rank, length)});
    fill_random(make_map(factor.rows), hash_counter(seed) + factors.size());
    factor.rows.row(0).setOnes();  // captures the data's mean, which random signs would cancel
  }
  const auto term = make_tensor_fit_term(executor, data, data.order);
  std::vector<Eigen::MatrixXd> bases(factors.size());
  for (int sweep = 0; sweep < sweep_count; ++sweep) {
    for (int k : data.order) {
      const Index count = select_min(rank, data.shape[k]);
      Eigen::MatrixXd basis = term->compute_mttkrp(executor, factors, k).topRows(count).transpose();
      lapack::orthonormalize(basis.rows(), count, basis.data(), executor.create_scratch());
      factors[k].rows.topRows(count) = bases[k] = basis.transpose();
      factors[k].mark_modified();
    }
  }
  return bases;
}

/// Converts a matrix, or the embedding of a complex one, to the layout of `Factor::rows`.
Eigen::MatrixXd convert_to_rows(const Eigen::MatrixXd& basis, Field field) {
  if (field == Field::real) return basis.transpose();
  Eigen::MatrixXcd rows = extract_complex(basis).transpose();
  return MatrixMap(reinterpret_cast<double*>(rows.data()), 2 * rows.rows(), rows.cols());
}

std::vector<Eigen::MatrixXd> compute_hosvd_bases(Executor& executor, const FactorData& data,
                                                 Index rank) {
  Shape ranks;
  for (int k = 0; k < data.shape.mode_count(); ++k)
    ranks.push_back(select_min(rank, data.shape[k]));
  std::vector<Eigen::MatrixXd> bases =
      tucker::truncate_to_ranks(executor, data, ranks, /*exact=*/false).factors;
  for (Eigen::MatrixXd& basis : bases) basis = convert_to_rows(basis, data.field());
  return permute_modes(bases, invert_order(data.order));
}

}  // namespace

std::vector<Eigen::MatrixXd> compute_spectral_initialization(
    Executor& executor, FactorData& data, Index rank, std::uint64_t seed,
    const SpectralInitializationOptions& options) {
  return data.values ? compute_hosvd_bases(executor, data, rank)
                     : run_power_iteration(executor, data, rank, seed, options.power_sweep_count);
}

}  // namespace schatten::factor::cp
