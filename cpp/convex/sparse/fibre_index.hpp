// One unfolding of a sparse (COO) tensor, and its products with thin matrices.
//
// Values are arrays in the order of the COO entries. For such an array x, X denotes the unfolding
// with zeros elsewhere. A product with r vectors costs about 4 r flops per entry, and never forms a
// matrix with one row for each fibre.
#pragma once

#include <Eigen/Core>

#include "backend/cpu/elementwise.hpp"
#include "backend/executor.hpp"

namespace schatten::convex::sparse {

/// A matrix with one row for each index of a mode, and few columns.
using TallMatrix = Eigen::Ref<const Eigen::MatrixXd>;

/// The nonempty fibres of a mode, in compressed sparse column form. Fibre f has the entries in
/// [starts[f], starts[f + 1]).
struct FibreIndex {
  Index length;  // of the mode
  std::span<const std::uint32_t> starts;
  const std::uint32_t* rows;           // each entry's index in this mode, ascending in a fibre
  const std::uint32_t* entry_indices;  // each entry's index in the COO arrays

  Index get_entry_count() const { return starts.back(); }
  /// Returns the cost, for scheduling, of a product with `column_count` vectors.
  double estimate_cost(Index column_count) const {
    return (cpu::kEntryCost + 16.0 * column_count) * get_entry_count();
  }
};

/// Consecutive fibres with about `cpu::kTaskEntryCount` entries in total: one task of a pass.
class FibreBatch {
 public:
  static Index count_batches(const FibreIndex& fibres) {
    return ceil_div(fibres.get_entry_count(), cpu::kTaskEntryCount);
  }
  FibreBatch(const FibreIndex& fibres, Index batch_index);

  /// Returns the batch's values of `x` in fibre order. A separate loop hides the memory latency.
  double* gather_values(const double* x, Scratch& scratch) const;
  /// The inverse of `gather_values`.
  void scatter_values(const double* gathered, double* x) const;

  /// Calls `body(rows, offset, count)` for each fibre, whose gathered values start at `offset`.
  template <class Body>
  void for_each_fibre(Body body) const {
    for (const std::uint32_t* start = begin_; start < end_; ++start) {
      body(fibres_.rows + *start, Index{*start - *begin_}, Index{start[1] - start[0]});
    }
  }

 private:
  const FibreIndex& fibres_;
  const std::uint32_t *begin_, *end_;  // in `fibres_.starts`
};

/// Returns X Y' basis.
Eigen::MatrixXd compute_gram_product(Executor& executor, const FibreIndex& fibres, const double* x,
                                     const double* y, const TallMatrix& basis);

/// Returns the matrix whose row i sums the squared rows of X' basis, over the fibres that have an
/// entry in row i.
Eigen::MatrixXd compute_row_energies(Executor& executor, const FibreIndex& fibres, const double* x,
                                     const TallMatrix& basis);

/// Subtracts left right' X from `values`, at the stored entries.
void subtract_product(Executor& executor, const FibreIndex& fibres, const double* x,
                      const TallMatrix& left, const TallMatrix& right, double* values);

/// Returns X X'.
Eigen::MatrixXd compute_gram_matrix(Executor& executor, const FibreIndex& fibres, const double* x);

}  // namespace schatten::convex::sparse
