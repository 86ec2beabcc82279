// CP fits to sparse (COO) entries, in time and memory proportional to the entry count. They run on
// the host threads and read `FactorData::slice_indices`, never a tensor.
#pragma once

#include "base/matrix/matrix_view.hpp"
#include "factor/cp/term.hpp"

namespace schatten::factor::cp {

/// Consecutive entries of one slice. Column e of `products` is the elementwise product of entry e's
/// rows in the other conjugated factors, followed by at least one zero entry.
struct EntryBatch {
  static constexpr Index kMaxSize = 128;  // the number of entries whose products fit the L1 cache

  MatrixView<double> products;
  const double* values;
  const double* weights;  // null if all are 1
};

/// Sets `predicted` to the entries of the model whose row in the remaining factor is the conjugate
/// of `row`, which is padded like the columns of `products`.
void predict_entries(MatrixView<double> products, const double* row, Field field, double* predicted,
                     Scratch scratch);

/// The fit to a sparse tensor whose absent entries are zero. `compute_mttkrp` requires real data.
class SparseTerm : public TensorFitTerm {
 public:
  using TensorFitTerm::TensorFitTerm;

  const Eigen::MatrixXd& compute_mttkrp(Executor& executor, const Factors& factors,
                                        int mode) override;
  double compute_squared_error(Executor& executor, const Factors& factors) override;

 protected:
  /// Copies the factors that have changed to `padded_factors_`.
  void update_padded_factors(const Factors& factors);

  /// Calls `body(batch)` for each `EntryBatch` of slice `row` of `mode`.
  template <class Body>
  void for_each_batch(Executor& executor, int mode, Index row, Scratch scratch,
                      const Body& body) const {
    visit_batches(executor, mode, row, scratch,
                  std::cref(body));  // a reference needs no allocation
  }

  /// Returns the flops of `for_each_batch` over all slices of a mode.
  double estimate_pass_cost() const;

  Index rank_ = 0;
  /// The conjugated factors, with each row padded by zeros to a multiple of the vector register
  /// width.
  std::vector<Eigen::MatrixXd> padded_factors_;

 private:
  void visit_batches(Executor& executor, int mode, Index row, Scratch scratch,
                     const std::function<void(const EntryBatch&)>& body) const;

  bool is_mttkrp_cached(const Factors& factors, int mode) const {
    return mode == mttkrp_mode_ && mttkrp_version_ == get_mttkrp_version(factors, mode);
  }

  std::vector<Index> padded_versions_;
  Eigen::MatrixXd mttkrp_;  // the last result of `compute_mttkrp`
  int mttkrp_mode_ = 0;
  Index mttkrp_version_ = -1;
};

/// The fit to the observed entries of a tensor with missing entries. Each factor row has its own
/// normal equations.
class ObservedEntryTerm : public SparseTerm {
 public:
  using SparseTerm::SparseTerm;

  double compute_squared_error(Executor& executor, const Factors& factors) override;
  void accumulate_equations(Executor& executor, const Factors& factors, int mode,
                            ProximalDamping damping, NormalEquations& equations) override;
  double estimate_row_equations_cost() const override;
  void accumulate_row_equations(Executor& executor, int mode, Index row, MatrixMap hessian,
                                VectorMap right_hand_side, Scratch scratch) const override;

 private:
  void accumulate_proximal_damping(const Factors& factors, int mode, ProximalDamping damping,
                                   NormalEquations& equations) const;

  /// Sets `sums`, of shape (padded rank, rank), to the Hessian of `row` followed by its transposed
  /// right-hand side, summed over the local entries.
  void compute_local_row_sums(Executor& executor, int mode, Index row, MatrixMap sums,
                              const Scratch& scratch) const;

  /// Sets `global_row_sums_` to those sums over all processes, concatenated for all rows.
  void compute_global_row_sums(Executor& executor, int mode);

  Eigen::MatrixXd global_row_sums_;
};

/// Accumulates only the lower triangle of each row's Hessian, which takes about half the flops. It
/// requires unconstrained factors, whose Cholesky solve reads no more, and real, unweighted data
/// that are not split.
class TriangularObservedEntryTerm final : public ObservedEntryTerm {
 public:
  using ObservedEntryTerm::ObservedEntryTerm;

  void accumulate_row_equations(Executor& executor, int mode, Index row, MatrixMap hessian,
                                VectorMap right_hand_side, Scratch scratch) const override;
};

}  // namespace schatten::factor::cp
