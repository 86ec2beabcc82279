// An approximate inverse Hessian of F, with one block for each factor.
#pragma once

#include "convex/sparse/iterate.hpp"

namespace schatten::convex::sparse {

/// A block is the sum of two terms. The diagonal term is that of alternating least squares. The
/// other acts within the factor's column space, where V_k compensates for any change and only the
/// penalty has curvature. Those few directions would otherwise determine the convergence rate.
class Preconditioner {
 public:
  /// Orthogonalizes the columns of each factor, and sets `iterate.tolerance_scale`.
  Preconditioner(Executor& executor, Iterate& iterate);

  /// Returns the product with `x`, which holds the entries of all factors in column-major order.
  Eigen::VectorXd multiply_vector(Eigen::VectorXd x) const;

 private:
  struct Block {
    Eigen::MatrixXd basis;             // the normalized columns of the factor
    Eigen::MatrixXd inverse_diagonal;  // with the shape of the factor
    Eigen::MatrixXd subspace_scales;   // of shape (rank, rank), in the coordinates of `basis`
  };

  static Block build_block(Executor& executor, Iterate& iterate, int mode);

  std::vector<Block> blocks_;
};

}  // namespace schatten::convex::sparse
