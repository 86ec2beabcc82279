// Small quadratic programs with nonnegative variables.
#pragma once

#include "base/matrix/dense_matrix.hpp"

namespace schatten::linalg {

/// Minimizes x' H x / 2 - rhs' x over x >= 0, for a positive definite `hessian` H, by block
/// principal pivoting. The positive entries of `x` on entry are the initial free set. Returns
/// false, leaving `x` unchanged, if H is not numerically positive definite.
bool solve_nonnegative_least_squares(MatrixMap hessian, VectorMap rhs, VectorMap x,
                                     Scratch scratch);

/// Solves L L' x = b in place, given the lower Cholesky factor L.
void solve_cholesky(MatrixMap factor, VectorMap x);

}  // namespace schatten::linalg
