#include "factor/cp/row_update.hpp"

#include "linalg/nonnegative_least_squares.hpp"

namespace schatten::factor::cp {
namespace {

/// A term that adds different equations to each row, and its mode that is being updated.
struct RowTerm {
  const Term* term;
  int mode;
};

/// Adds Marquardt damping to the equations hessian * u = right_hand_side, whose columns have the
/// current solutions `current_rows`.
void apply_marquardt_damping(double damping, MatrixMap hessian, MatrixMap right_hand_side,
                             MatrixMap current_rows) {
  for (Index r = 0; r < hessian.rows(); ++r) {
    // A component that is zero in another mode keeps its values here, so it can become nonzero.
    const double shift =
        hessian(r, r) > std::numeric_limits<double>::min() / damping ? damping * hessian(r, r) : 1;
    hessian(r, r) += shift;
    right_hand_side.row(r) += shift * current_rows.row(r);
  }
}

/// Solves for all `rows` with one Cholesky factorization. They must have the same Hessian.
void solve_with_shared_hessian(Executor& executor, NormalEquations& equations, double damping,
                               Eigen::MatrixXd& rows) {
  Eigen::MatrixXd& hessian = equations.shared_hessian;
  const Index rank = hessian.rows();
  hessian.diagonal().array() += equations.diagonal[0];
  apply_marquardt_damping(damping, make_map(hessian), make_map(equations.right_hand_side),
                          make_map(rows));
  if (!lapack::potrf(rank, hessian.data())) return;
  const auto lower = std::as_const(hessian).triangularView<Eigen::Lower>();
  const double cost = kRowUpdateOptions.triangular_solve_slowdown * rank * rows.size();
  for_each_row_range(executor, rows.cols(), cost, [&](Index first, Index last, Scratch scratch) {
    // Triangular solves from the right vectorize along the long side of the block.
    MatrixMap block = allocate_matrix(scratch, last - first, rank);
    block = equations.right_hand_side.middleCols(first, last - first).transpose();
    lower.transpose().solveInPlace<Eigen::OnTheRight>(block);
    lower.solveInPlace<Eigen::OnTheRight>(block);
    rows.middleCols(first, last - first) = block.transpose();
  });
}

/// Assembles and solves the equations of row `index` of `factor`.
void solve_row(Executor& executor, std::span<const RowTerm> row_terms, NormalEquations& equations,
               double damping, Factor& factor, Index index, Scratch scratch) {
  const Index rank = factor.rows.rows();
  MatrixMap hessian = allocate_matrix(scratch, rank, rank);
  VectorMap right_hand_side(equations.right_hand_side.col(index).data(), rank);
  VectorMap row(factor.rows.col(index).data(), rank);
  hessian = equations.shared_hessian;
  hessian.diagonal().array() += equations.diagonal[index];
  for (const auto& [term, mode] : row_terms) {
    term->accumulate_row_equations(executor, mode, index, hessian, right_hand_side, scratch);
  }
  if (!row_terms.empty() && hessian.trace() == 0) {
    row.setZero();  // no observation or penalty involves this row
    return;
  }
  apply_marquardt_damping(damping, hessian, {right_hand_side.data(), rank, 1},
                          {row.data(), rank, 1});
  if (factor.nonnegative) {
    linalg::solve_nonnegative_least_squares(hessian, right_hand_side, row, scratch);
  } else if (lapack::potrf(rank, hessian.data())) {
    linalg::solve_cholesky(hessian, right_hand_side);
    row = right_hand_side;
  }
  for (const auto& [term, mode] : row_terms) {
    term->search_row_step(executor, mode, index, equations.diagonal[index], row, scratch);
  }
}

/// Solves for each row of `factor` with its own Hessian.
void solve_rows_separately(Executor& executor, std::span<const RowTerm> row_terms,
                           NormalEquations& equations, double damping, Factor& factor) {
  const Index rank = factor.rows.rows(), row_count = factor.rows.cols();
  double cost = row_count * estimate_row_solve_cost(rank);
  for (const RowTerm& row_term : row_terms) cost += row_term.term->estimate_row_equations_cost();
  for_each_row_range(executor, row_count, cost,
                     [&](Index first, Index last, const Scratch& scratch) {
                       for (Index index = first; index < last; ++index) {
                         solve_row(executor, row_terms, equations, damping, factor, index, scratch);
                       }
                     });
}

}  // namespace

void update_factor(Executor& executor, std::span<Term* const> terms, Factors& factors,
                   int factor_index, ScalarType scalar_type, ProximalDamping proximal_damping) {
  Factor& factor = factors[factor_index];
  const Index rank = factor.rows.rows(), row_count = factor.rows.cols();
  NormalEquations equations{.shared_hessian = Eigen::MatrixXd::Zero(rank, rank),
                            .right_hand_side = Eigen::MatrixXd::Zero(rank, row_count),
                            .diagonal = factor.ridge};
  std::vector<RowTerm> row_terms;
  for (Term* term : terms) {
    const auto found = std::ranges::find(term->factor_indices(), factor_index);
    if (found == term->factor_indices().end()) continue;
    const auto mode = static_cast<int>(found - term->factor_indices().begin());
    term->accumulate_equations(executor, factors, mode, proximal_damping, equations);
    if (term->estimate_row_equations_cost() > 0) row_terms.push_back({term, mode});
  }
  const double damping = scalar_type == ScalarType::float32 ? kRowUpdateOptions.float32_damping
                                                            : kRowUpdateOptions.float64_damping;
  const bool has_uniform_diagonal = (equations.diagonal.array() == equations.diagonal[0]).all();
  if (row_terms.empty() && has_uniform_diagonal && !factor.nonnegative) {
    solve_with_shared_hessian(executor, equations, damping, factor.rows);
  } else {
    solve_rows_separately(executor, row_terms, equations, damping, factor);
  }
  factor.mark_modified();
}

Eigen::MatrixXd solve_nonnegative_rows(Executor& executor, Eigen::MatrixXd hessian,
                                       Eigen::MatrixXd right_hand_side, Eigen::MatrixXd rows) {
  NormalEquations equations{std::move(hessian), std::move(right_hand_side),
                            Eigen::VectorXd::Zero(rows.cols())};
  Factor factor{.rows = std::move(rows), .nonnegative = true};
  solve_rows_separately(executor, {}, equations, kRowUpdateOptions.float64_damping, factor);
  return std::move(factor.rows);
}

}  // namespace schatten::factor::cp
