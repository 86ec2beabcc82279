#include "factor/cp/term.hpp"

#include "base/matrix/complex_embedding.hpp"
#include "factor/cp/dense_term.hpp"
#include "factor/cp/sparse_term.hpp"

namespace schatten::factor::cp {

void Factor::mark_modified() {
  if (field == Field::complex) {
    conjugated_rows = rows;
    for (Index i = 1; i < rows.size(); i += 2) conjugated_rows.data()[i] = -rows.data()[i];
  }
  gram.noalias() = get_conjugate() * get_conjugate().transpose();
  fold_to_embedding(make_map(gram), field);
  ++version;
}

void multiply_entrywise(MatrixMap a, const Eigen::MatrixXd& b, Field field) {
  if (field == Field::real) return void(a.array() *= b.array());
  for (Index i = 0; i < a.size(); i += 2) {
    const auto product =
        std::complex(a.data()[i], a.data()[i + 1]) * std::complex(b.data()[i], b.data()[i + 1]);
    a.data()[i] = product.real();
    a.data()[i + 1] = product.imag();
  }
}

Eigen::MatrixXd TensorFitTerm::multiply_other_grams(const Factors& factors, int mode) const {
  Eigen::MatrixXd gram;
  for (int k = 0; k < order(); ++k) {
    if (k == mode) continue;
    if (gram.size() == 0) {
      gram = get_factor(factors, k).gram;
    } else {
      multiply_entrywise(make_map(gram), get_factor(factors, k).gram, data_.field());
    }
  }
  complete_embedding(make_map(gram), data_.field());
  return gram;
}

void TensorFitTerm::accumulate_equations(Executor& executor, const Factors& factors, int mode,
                                         ProximalDamping, NormalEquations& equations) {
  equations.shared_hessian += weight() * multiply_other_grams(factors, mode);
  equations.right_hand_side += weight() * scale_ * compute_mttkrp(executor, factors, mode);
}

double TensorFitTerm::compute_expanded_error(Executor& executor, const Factors& factors, int mode) {
  const Factor& factor = get_factor(factors, mode);
  const double inner_product =
      scale_ * compute_mttkrp(executor, factors, mode).cwiseProduct(factor.rows).sum();
  const double model_squared_norm =
      multiply_other_grams(factors, /*mode=*/-1).sum() / get_part_count(data_.field());
  return select_max(get_squared_norm() - 2 * inner_product + model_squared_norm, 0.0);
}

Index TensorFitTerm::get_version_excluding(const Factors& factors, int first, int last) const {
  Index version = 0;
  for (int k = 0; k < order(); ++k) {
    if (k < first || k >= last) version += get_factor(factors, k).version;
  }
  return version;
}

std::unique_ptr<TensorFitTerm> make_tensor_fit_term(Executor& executor, FactorData& data,
                                                    const std::vector<int>& factor_indices,
                                                    double weight, double scale) {
  if (data.has_missing() || data.has_weights()) {
    data.index_observed_entries(executor);
    return std::make_unique<ObservedEntryTerm>(data, factor_indices, weight, scale);
  }
  if (data.values) return std::make_unique<DenseTerm>(data, factor_indices, weight, scale);
  return std::make_unique<SparseTerm>(data, factor_indices, weight, scale);
}

}  // namespace schatten::factor::cp
